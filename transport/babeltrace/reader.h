/* Feeds a trace from its folders through libbabeltrace2, in place of the native decoder. The library does not tell how
 * full a packet is, so a gap's window is the whole of the packets that it can lie in. */
#pragma once

#include "transport/folder/find.h"
#include "transport/trace.h"

struct gw_babeltrace;

/* The trace must be new. Whatever cannot be read is reported to it. Free the reader after the trace. */
struct gw_babeltrace *gw_babeltrace_open(const struct gw_found_trace *found, struct gw_trace *trace);

/* Stands for gw_trace_run. */
enum gw_trace_status gw_babeltrace_run(struct gw_babeltrace *reader, size_t budget);

void gw_babeltrace_free(struct gw_babeltrace *reader); /* Accepts NULL. */
