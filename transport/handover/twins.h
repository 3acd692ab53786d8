/* Pairs the events that two sessions hold of the same stretch, and chooses where to cut them. Does no I/O. */
#pragma once

#include "core/alloc.h"

/* One session's record of an event. Twins have the same print. */
struct gw_stamp {
    int64_t time_ns;
    uint64_t print;
    uint32_t twin; /* An index. GW_NONE if the other session does not hold the event. */
    uint32_t stream : 30;
    bool is_new : 1;
    bool is_private : 1; /* Only its own session could hold it. */
};

/* A zeroed one is empty. */
struct gw_twins {
    GW_VECTOR(struct gw_stamp) stamps; /* Added by the caller, and never moved. */
    uint32_t *order;                   /* By time. */
};

struct gw_cut_range {
    int64_t after_ns;                /* The old session's events up to here have been given. */
    int64_t from_ns, to_ns;          /* Between these, twins that straddle the cut are all known. */
    bool old_has_lost, new_has_lost; /* Such a session's missing events are counted. */
};

/* Twins are at most reach_ns apart. */
void gw_twins_pair(struct gw_twins *twins, int64_t reach_ns);

/* The old session's stamp of an event that both hold, such that the fewest others go missing. With none, it is just
 * after that session's last event. */
int64_t gw_twins_choose(const struct gw_twins *twins, const struct gw_cut_range *range);

/* For a new session that has written nothing yet: the end of the old one's longest silence in the range. */
int64_t gw_twins_choose_silence(const struct gw_twins *twins, const struct gw_cut_range *range);

/* Whether an event is given from this record of it. Twins go by the old one's time, so exactly one of them is. */
static inline bool gw_stamp_is_kept(const struct gw_twins *twins, const struct gw_stamp *stamp, int64_t cut_ns)
{
    const struct gw_stamp *judged = stamp->is_new && stamp->twin != GW_NONE ? &twins->stamps.at[stamp->twin] : stamp;
    return (judged->time_ns >= cut_ns) == stamp->is_new;
}

void gw_twins_fini(struct gw_twins *twins);
