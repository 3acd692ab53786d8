/* Sits between a trace and its tracker: takes out short runs of events, tells the tracker that they were lost, and
 * marks what it infers against them. */
#pragma once

#include "fsm/tracker.h"

struct gw_trial;

/* Counts of events that the models follow. */
struct gw_marks {
    uint64_t cuts, deleted, inferred, right;
    uint64_t switches_deleted, switches_right;
};

/* The options' listener is the trial's own. Its marks are added to *marks. */
struct gw_trial *gw_trial_new(const struct gw_tracker_opts *opts, unsigned cut_events, struct gw_marks *marks);
struct gw_sink gw_trial_sink(struct gw_trial *trial);
void gw_trial_finish(struct gw_trial *trial, int64_t end_ns); /* Frees it. Accepts NULL. */
