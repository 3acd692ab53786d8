/* The options that choose among a store's records. */
#pragma once

#include "monitor/cli/options.h"
#include "monitor/store/reader.h"

/* Sets all but filter->records. The filter borrows from the options. A time of day is the latest that the store has,
 * and +DURATION counts from its first event. It is an error if --source or --trace matches nothing. */
int gw_query_filter(const struct gw_options *options, struct gw_store_reader *store, struct gw_filter *filter,
                    struct gw_error *err);

static inline bool gw_filter_has_window(const struct gw_filter *filter)
{
    return filter->from_ns || filter->to_ns;
}
