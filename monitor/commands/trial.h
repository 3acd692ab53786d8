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

/* Adds to *marks. The options outlive it. *sink is the tracker's, and becomes the trial's. */
struct gw_trial *gw_trial_new(const struct gw_tracker_opts *opts, unsigned cut_events, struct gw_marks *marks,
                              struct gw_sink *sink);
void gw_trial_mark(struct gw_trial *trial, const struct gw_inferred *inferred);
/* After the last event, and before the tracker finishes. These two accept NULL. */
void gw_trial_close_cuts(struct gw_trial *trial, int64_t end_ns);
void gw_trial_free(struct gw_trial *trial);
