/* After a restart, the models are given events that an earlier run has analysed, so that they know what it knew. This
 * keeps them from giving out anything twice. */
#pragma once

#include "core/alloc.h"
#include "core/map.h"
#include "fsm/tracker.h"

/* The latest time that has been noted for each key. A zeroed one is empty. */
struct gw_ends {
    struct gw_map index;
    GW_VECTOR(int64_t) ends_ns;
};

void gw_ends_note(struct gw_ends *marks, uint64_t key, int64_t end_ns);
int64_t gw_ends_get(const struct gw_ends *marks, uint64_t key); /* GW_TIME_MIN if there is none. */
void gw_ends_fini(struct gw_ends *marks);                       /* Leaves it empty. */

/* Each returns the part of a record from a time on, which may be in `part`, or NULL if there is none. */
const struct gw_interval *gw_interval_from(const struct gw_interval *interval, int64_t from_ns,
                                           struct gw_interval *part);
const struct gw_thread_totals *gw_thread_from(const struct gw_thread_totals *totals, int64_t from_ns,
                                              struct gw_thread_totals *part);

/* What earlier runs have given out of one trace. */
struct gw_replay {
    struct gw_progress progress;
    struct gw_ends marks; /* Where each lane's and thread's records end, unless that is before settled_ns. */
    bool is_whole;        /* The models start where they first did, and the marks are all there. */
};

void gw_replay_note_interval(struct gw_replay *replay, const struct gw_interval *interval);
void gw_replay_note_thread(struct gw_replay *replay, const struct gw_thread_totals *totals);

/* Whether an incoherence or an inferred event that the tracker gives now is a repeat. */
static inline bool gw_replay_is_repeat(const struct gw_replay *replay, const struct gw_tracker *tracker)
{
    return replay && gw_tracker_progress(tracker).now_ns <= replay->progress.now_ns;
}

/* What is new of a record that the tracker gives now. See gw_interval_from. */
const struct gw_interval *gw_replay_interval(const struct gw_replay *replay, const struct gw_tracker *tracker,
                                             const struct gw_interval *interval, struct gw_interval *part);
const struct gw_thread_totals *gw_replay_thread(const struct gw_replay *replay, const struct gw_tracker *tracker,
                                                const struct gw_thread_totals *totals, struct gw_thread_totals *part);

/* Whether the earlier run can have given no part of an interval that begins then. */
static inline bool gw_replay_is_new(const struct gw_replay *replay, int64_t begin_ns)
{
    return begin_ns >= replay->progress.now_ns;
}
