#include "transport/handover/twins.h"

#include "core/map.h"

#include <stdlib.h>

#define DIGIT_BITS 11
#define UNCOUNTED_WEIGHT (INT64_C(1) << 30) /* One event that goes missing unseen outweighs all that are counted. */

/* A radix sort, since this runs on the loop. It is stable. */
static void sort(struct gw_twins *twins)
{
    const struct gw_stamp *stamps = twins->stamps.at;
    const size_t len = twins->stamps.len;
    uint32_t *spare = gw_alloc(len + 1, sizeof *spare);
    int64_t first_ns = GW_TIME_MAX, last_ns = GW_TIME_MIN;
    twins->order = gw_alloc(len + 1, sizeof *twins->order);
    for (uint32_t i = 0; i < len; i++) {
        twins->order[i] = i;
        first_ns = GW_MIN(first_ns, stamps[i].time_ns);
        last_ns = GW_MAX(last_ns, stamps[i].time_ns);
    }
    for (unsigned shift = 0; len && shift < 64 && (last_ns - first_ns) >> shift; shift += DIGIT_BITS) {
        uint32_t starts[GW_BIT(DIGIT_BITS) + 1] = { 0 }, *from = twins->order;
#define DIGIT(index) ((uint64_t)(stamps[index].time_ns - first_ns) >> shift & (GW_BIT(DIGIT_BITS) - 1))
        for (size_t i = 0; i < len; i++)
            starts[DIGIT(i) + 1]++;
        for (size_t i = 1; i < GW_COUNT(starts); i++)
            starts[i] += starts[i - 1];
        for (size_t i = 0; i < len; i++)
            spare[starts[DIGIT(from[i])]++] = from[i];
#undef DIGIT
        twins->order = spare;
        spare = from;
    }
    free(spare);
}

/* A thread writes both records of an event before it comes to its next. So the second record belongs to the latest
 * first one with its print that has no twin yet, on whichever CPU. */
static void pair_in_order(struct gw_twins *twins, bool new_is_first, int64_t reach_ns)
{
    struct gw_stamp *stamps = twins->stamps.at;
    struct gw_map latest_of_print = { 0 };
    uint32_t *earlier = gw_alloc(twins->stamps.len + 1, sizeof *earlier);
    for (size_t i = 0; i < twins->stamps.len; i++) {
        const uint32_t index = twins->order[i];
        struct gw_stamp *stamp = &stamps[index];
        if (stamp->is_private || stamp->twin != GW_NONE)
            continue;
        const uint32_t latest = gw_map_get(&latest_of_print, stamp->print);
        if (stamp->is_new == new_is_first) {
            earlier[index] = latest;
            gw_map_put(&latest_of_print, stamp->print, index);
        } else if (latest != GW_NONE && stamp->time_ns - stamps[latest].time_ns <= reach_ns) {
            stamp->twin = latest;
            stamps[latest].twin = index;
            if (earlier[latest] == GW_NONE)
                gw_map_remove(&latest_of_print, stamp->print);
            else
                gw_map_put(&latest_of_print, stamp->print, earlier[latest]);
        }
    }
    gw_map_fini(&latest_of_print);
    free(earlier);
}

void gw_twins_pair(struct gw_twins *twins, int64_t reach_ns)
{
    sort(twins);
    /* The session that started first stamps first, except in a program that started after both. */
    pair_in_order(twins, false, reach_ns);
    pair_in_order(twins, true, reach_ns);
}

int64_t gw_twins_choose(const struct gw_twins *twins, const struct gw_cut_range *range)
{
    const int64_t middle_ns = range->from_ns + (range->to_ns - range->from_ns) / 2;
    int64_t best_ns = GW_TIME_MIN, last_ns = range->after_ns;
    int64_t cost = 0, least = INT64_MAX; /* Beyond that of a cut before all events. */
    bool is_best_inside = false;
    for (size_t i = 0; i < twins->stamps.len; i++) {
        const struct gw_stamp *stamp = &twins->stamps.at[twins->order[i]];
        const int64_t time_ns = stamp->time_ns;
        last_ns = stamp->is_new ? last_ns : GW_MAX(last_ns, time_ns);
        if (stamp->twin == GW_NONE && !stamp->is_private) {
            const int64_t weight = (stamp->is_new ? range->old_has_lost : range->new_has_lost) ? 1 : UNCOUNTED_WEIGHT;
            cost += stamp->is_new ? weight : -weight;
        }
        if (stamp->twin == GW_NONE || stamp->is_new || time_ns <= range->after_ns)
            continue;
        const bool is_inside = time_ns >= range->from_ns && time_ns <= range->to_ns;
        if (is_inside != is_best_inside ? is_inside
            : cost != least             ? cost < least
                                        : llabs(time_ns - middle_ns) < llabs(best_ns - middle_ns)) {
            best_ns = time_ns;
            least = cost;
            is_best_inside = is_inside;
        }
    }
    return best_ns == GW_TIME_MIN ? last_ns + 1 : best_ns;
}

int64_t gw_twins_choose_silence(const struct gw_twins *twins, const struct gw_cut_range *range)
{
    int64_t last_ns = range->from_ns, best_ns = range->to_ns, longest_ns = 0;
    for (size_t i = 0; i <= twins->stamps.len && last_ns < range->to_ns; i++) {
        const int64_t time_ns =
            i < twins->stamps.len ? GW_MIN(twins->stamps.at[twins->order[i]].time_ns, range->to_ns) : range->to_ns;
        if (time_ns - last_ns > longest_ns) {
            longest_ns = time_ns - last_ns;
            best_ns = time_ns;
        }
        last_ns = GW_MAX(last_ns, time_ns);
    }
    return GW_MAX(best_ns, range->after_ns + 1);
}

void gw_twins_fini(struct gw_twins *twins)
{
    free(twins->stamps.at);
    free(twins->order);
}
