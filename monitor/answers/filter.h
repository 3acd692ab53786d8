/* Turns the options that choose among records into a store's filter. */
#pragma once

#include "monitor/answers/selection.h"
#include "monitor/store/reader.h"

/* Sets all but filter->records. The filter borrows from the options. A time of day is the latest that the store has,
 * and +DURATION counts from its first event. It is an error if --source, --trace or a --comm matches nothing. */
int gw_query_filter(const struct gw_selection *selection, struct gw_store_reader *store, struct gw_filter *filter,
                    struct gw_error *err);

static inline bool gw_filter_has_window(const struct gw_filter *filter)
{
    return filter->from_ns || filter->to_ns;
}
