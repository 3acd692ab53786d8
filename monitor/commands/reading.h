/* Reads finished traces into the analysis, one source after another. */
#pragma once

#include "monitor/app/app.h"
#include "transport/folder/find.h"

struct gw_read_result {
    enum gw_exit_status status; /* The worst of the sources'. */
    bool meets_window;          /* Some source does. */
    int64_t last_ns;            /* Of the last event read, or GW_TIME_MIN. */
    /* If the analysis is_unchecked, all the traces of each source that has overclaimed. It borrows them from the
     * finder, so free only `traces.at`. */
    struct gw_finder again;
};

/* `snapshots` may be NULL. */
struct gw_read_result gw_read_sources(struct gw_app *app, const struct gw_finder *finder,
                                      struct gw_snapshots *snapshots);

int64_t gw_first_event_ns(const struct gw_finder *finder); /* Of all the traces. 0 if there is none. */
