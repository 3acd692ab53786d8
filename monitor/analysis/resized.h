/* The traces that resizes have made of one session, read as one. transport/handover does the work. */
#pragma once

#include "monitor/analysis/source.h"

/* The trace that one with this metadata goes on from, or NULL. */
struct gw_trace *gw_source_find_elder(const struct gw_source *source, const struct gw_trace_info *info);

bool gw_source_is_handing_over(const struct gw_source *source);
