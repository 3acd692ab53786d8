/* Finds the kernel's trace of a span, and the id that its thread has there. */
#pragma once

#include "monitor/answers/why/lanes.h"

/* Sets the lanes' source and trace, which stays NULL if there is none, and *tid. Returns how certain that is. */
enum gw_certainty gw_host_find(struct gw_lanes *lanes, const struct gw_why_span *span, int64_t *tid);

/* The pattern of all sources of one source's host. The caller frees it. */
char *gw_host_pattern(const char *source);
