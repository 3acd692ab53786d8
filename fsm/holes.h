/* A log of the holes that can hide one kind of change. A hole costs the same however many instances it touches: each
 * remembers the log's count, and looks at what it missed when it is next seen. */
#pragma once

#include "core/alloc.h"
#include "core/event.h"

struct gw_logged_hole {
    struct gw_hole hole;
    int64_t earliest_ns; /* Of this hole and all that were logged after it: a hole can be revealed late. */
    int64_t reach_ns;    /* The latest end of a counted loss, among this hole and all before it. */
};

/* A zeroed log is ready once `limit` is set. */
struct gw_holes {
    uint64_t count; /* Of holes that have begun. */
    uint32_t open;
    bool has_cpuless;    /* Some gap was of no CPU. */
    uint32_t cap, limit; /* How many holes it remembers now, and at most. Powers of two. */
    int64_t last_end_ns;
    int64_t open_since_ns, closed_total_ns;
    struct gw_logged_hole *ring;
    struct gw_hole last_gap; /* The counted loss that ends last. */
};

void gw_holes_init(struct gw_holes *holes, uint32_t limit);
void gw_holes_fini(struct gw_holes *holes);
void gw_holes_begin(struct gw_holes *holes, const struct gw_hole *hole);
void gw_holes_end(struct gw_holes *holes, int64_t end_ns);

/* When the first hole logged at or after `count` began. GW_TIME_MIN if that has been forgotten. */
int64_t gw_holes_first_begin(const struct gw_holes *holes, uint64_t count);

/* The counted loss after a time that is likeliest to hold a missing event: on the given CPU if there is one, and as
 * late as can be. NULL if none reaches past that time. */
const struct gw_hole *gw_holes_pick(const struct gw_holes *holes, int64_t after_ns, uint32_t cpu);

/* The end of the last hole, or now_ns while one is open. */
static inline int64_t gw_holes_until(const struct gw_holes *holes, int64_t now_ns)
{
    return holes->open ? now_ns : holes->last_end_ns;
}

/* A clock that runs only while a hole is open. Compare its readings modulo 2^64. */
static inline uint64_t gw_holes_clock(const struct gw_holes *holes, int64_t now_ns)
{
    return (uint64_t)holes->closed_total_ns + (holes->open ? (uint64_t)(now_ns - holes->open_since_ns) : 0);
}

/* The holes that are known ahead of their time, by their begin. A zeroed one is empty. */
struct gw_coming {
    GW_VECTOR(struct gw_hole) holes;
    size_t passed; /* So many at the front no longer count. */
};

void gw_coming_add(struct gw_coming *coming, const struct gw_hole *hole);

static inline const struct gw_hole *gw_coming_next(const struct gw_coming *coming)
{
    return coming->passed < coming->holes.len ? &coming->holes.at[coming->passed] : NULL;
}
