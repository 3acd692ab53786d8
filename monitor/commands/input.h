/* The INPUT of `why`, `stats` and `check`: a store, or a folder of traces. */
#pragma once

#include "monitor/answers/query.h"
#include "monitor/app/options.h"

/* Fills in the query, with the options' selection as its filter. A folder is first analysed, whole and with the
 * options' settings, into a temporary store that goes with the query. gw_query_close must follow, also after a failure.
 */
int gw_input_open(const struct gw_options *options, const char *path, struct gw_query *query, struct gw_error *err);
