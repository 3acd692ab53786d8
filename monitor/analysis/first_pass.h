/* Reads a finished trace once, only to learn which models it contradicts. */
#pragma once

#include "fsm/tracker.h"
#include "transport/splice/splice.h"

/* It must not be moved. */
struct gw_first_pass {
    struct gw_trace *trace; /* The caller feeds it and runs it, until it is done or the pass is over. */
    struct gw_tracker_opts opts;
    struct gw_tracker *tracker;
};

/* `snapshots` may be NULL. Faults are left for the real pass to report. */
void gw_first_pass_start(struct gw_first_pass *pass, const struct gw_tracker_opts *opts,
                         struct gw_snapshots *snapshots);
bool gw_first_pass_is_over(const struct gw_first_pass *pass); /* No model has any certainty left to lose. */
uint32_t gw_first_pass_end(struct gw_first_pass *pass); /* Frees the trace, and returns gw_tracker_opts.withdrawn. */
