/* Feeds a trace from its folders. */
#pragma once

#include "transport/folder/find.h"
#include "transport/trace.h"

struct gw_folder;

/* Gives the trace its metadata and streams. From then on gw_trace_run pulls packets as it needs them, until it is
 * done. Whatever cannot be read is reported to the trace. Free the folder only once the trace will not run again. */
struct gw_folder *gw_folder_open(const struct gw_found_trace *found, struct gw_trace *trace);
/* The same, but of a large trace it gives only a window and a margin on either side. */
struct gw_folder *gw_folder_open_around(const struct gw_found_trace *found, struct gw_trace *trace, int64_t from_ns,
                                        int64_t to_ns);
uint64_t gw_folder_bytes(const struct gw_folder *folder);
void gw_folder_free(struct gw_folder *folder); /* Accepts NULL. */

/* Only gives the trace its metadata, and returns whether any packet can be read with it. */
bool gw_folder_read_metadata(const struct gw_found_trace *found, struct gw_trace *trace);
