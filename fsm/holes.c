#include "fsm/holes.h"

#include <stdlib.h>

#define PICK_DEPTH 32

void gw_holes_init(struct gw_holes *holes, uint32_t limit)
{
    *holes = (struct gw_holes){ .limit = limit, .last_end_ns = GW_TIME_MIN, .last_gap.end_ns = GW_TIME_MIN };
}

void gw_holes_fini(struct gw_holes *holes)
{
    free(holes->ring);
}

static struct gw_logged_hole *entry(const struct gw_holes *holes, uint64_t index)
{
    return &holes->ring[index & (holes->cap - 1)];
}

static uint64_t oldest(const struct gw_holes *holes)
{
    return holes->count - GW_MIN(holes->count, holes->cap);
}

void gw_holes_begin(struct gw_holes *holes, const struct gw_hole *hole)
{
    if (holes->count == holes->cap && holes->cap < holes->limit) {
        holes->cap = GW_MAX(2 * holes->cap, 4);
        holes->ring = gw_resize(holes->ring, holes->cap, sizeof *holes->ring);
    }
    for (uint64_t i = holes->count; i > oldest(holes) && entry(holes, i - 1)->earliest_ns > hole->begin_ns; i--)
        entry(holes, i - 1)->earliest_ns = hole->begin_ns;
    holes->open_since_ns = holes->open++ ? GW_MIN(holes->open_since_ns, hole->begin_ns) : hole->begin_ns;
    holes->has_cpuless |= hole->gap && hole->cpu == GW_NONE;
    if (hole->gap && hole->end_ns >= holes->last_gap.end_ns)
        holes->last_gap = *hole;
    *entry(holes, holes->count++) = (struct gw_logged_hole){ *hole, hole->begin_ns, holes->last_gap.end_ns };
}

void gw_holes_end(struct gw_holes *holes, int64_t end_ns)
{
    holes->last_end_ns = GW_MAX(holes->last_end_ns, end_ns);
    if (holes->open && --holes->open == 0)
        holes->closed_total_ns = (int64_t)((uint64_t)holes->closed_total_ns +
                                           (uint64_t)GW_MAX(holes->last_end_ns - holes->open_since_ns, 0));
}

int64_t gw_holes_first_begin(const struct gw_holes *holes, uint64_t count)
{
    return count < oldest(holes) ? GW_TIME_MIN : entry(holes, count)->earliest_ns;
}

const struct gw_hole *gw_holes_pick(const struct gw_holes *holes, int64_t after_ns, uint32_t cpu)
{
    const struct gw_hole *latest = holes->last_gap.end_ns >= after_ns ? &holes->last_gap : NULL;
    if (!latest || (cpu == GW_NONE && !holes->has_cpuless))
        return latest;
    const uint64_t first = GW_MAX(oldest(holes), holes->count - GW_MIN(holes->count, PICK_DEPTH));
    for (uint64_t i = holes->count; i > first && entry(holes, i - 1)->reach_ns > after_ns; i--) {
        const struct gw_hole *hole = &entry(holes, i - 1)->hole;
        if (hole->gap && hole->cpu == cpu && hole->end_ns > after_ns)
            return hole;
    }
    return latest;
}

void gw_coming_add(struct gw_coming *coming, const struct gw_hole *hole)
{
    if (coming->passed > coming->holes.len / 2) {
        coming->holes.len -= coming->passed;
        memmove(coming->holes.at, coming->holes.at + coming->passed, coming->holes.len * sizeof *hole);
        coming->passed = 0;
    }
    size_t at = coming->holes.len;
    *GW_PUSH(coming->holes) = *hole;
    for (; at > coming->passed && coming->holes.at[at - 1].begin_ns > hole->begin_ns; at--)
        coming->holes.at[at] = coming->holes.at[at - 1];
    coming->holes.at[at] = *hole;
}
