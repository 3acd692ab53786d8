/* LTTng keeps `index/NAME.idx` beside each stream file. Reading does not need it, but it shows what should be there. */
#pragma once

#include "transport/trace.h"

/* For a folder that nothing writes any more. Reports to the trace each stream file that lacks packets which its index
 * lists. on_missing, which may be NULL, gets the path of each that is not there at all. */
void gw_indexes_check(const char *folder, struct gw_trace *trace, void (*on_missing)(void *ctx, const char *path),
                      void *ctx);

bool gw_index_exists(const char *stream_path);
