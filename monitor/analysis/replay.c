#include "monitor/analysis/replay.h"

#include <stdlib.h>
#include <string.h>

void gw_ends_note(struct gw_ends *marks, uint64_t key, int64_t end_ns)
{
    const uint32_t at = gw_map_get(&marks->index, key);
    if (at != GW_NONE) {
        marks->ends_ns.at[at] = GW_MAX(marks->ends_ns.at[at], end_ns);
        return;
    }
    gw_map_put(&marks->index, key, (uint32_t)marks->ends_ns.len);
    *GW_PUSH(marks->ends_ns) = end_ns;
}

int64_t gw_ends_get(const struct gw_ends *marks, uint64_t key)
{
    const uint32_t at = gw_map_get(&marks->index, key);
    return at == GW_NONE ? GW_TIME_MIN : marks->ends_ns.at[at];
}

void gw_ends_fini(struct gw_ends *marks)
{
    gw_map_fini(&marks->index);
    free(marks->ends_ns.at);
    *marks = (struct gw_ends){ 0 };
}

const struct gw_interval *gw_interval_from(const struct gw_interval *interval, int64_t from_ns,
                                           struct gw_interval *part)
{
    if (interval->begin_ns >= from_ns)
        return interval;
    *part = *interval;
    part->begin_ns = from_ns;
    part->edges &= (uint8_t)~GW_STAY_BEGINS;
    part->causes = NULL;
    return from_ns < interval->end_ns ? part : NULL;
}

/* The thread may have run for all of the time that is cut off, or for none of it. */
const struct gw_thread_totals *gw_thread_from(const struct gw_thread_totals *totals, int64_t from_ns,
                                              struct gw_thread_totals *part)
{
    if (totals->end_ns <= from_ns)
        return NULL;
    if (totals->begin_ns >= from_ns)
        return totals;
    const int64_t cut_ns = from_ns - totals->begin_ns, left_ns = totals->end_ns - from_ns;
    const int64_t share_ns =
        gw_whole_ns((double)totals->cpu_estimate_ns * (double)left_ns / (double)(cut_ns + left_ns));
    *part = *totals;
    part->begin_ns = from_ns;
    part->cpu_max_ns = GW_MIN(totals->cpu_max_ns, left_ns);
    part->cpu_min_ns = GW_CLAMP(totals->cpu_min_ns - cut_ns, 0, part->cpu_max_ns);
    part->cpu_estimate_ns = GW_CLAMP(share_ns, part->cpu_min_ns, part->cpu_max_ns);
    return part;
}

static uint64_t lane_of(const struct gw_subject *subject)
{
    const struct gw_datum *key = &subject->key;
    const uint64_t model = gw_hash_bytes(subject->model, strlen(subject->model));
    if (key->kind == GW_FIELD_TEXT)
        return gw_hash(model, gw_hash_bytes(key->value.text, strnlen(key->value.text, (size_t)key->value.len)));
    return gw_hash(model, key->kind == GW_FIELD_OTHER ? (uint64_t)subject->tid : key->value.u);
}

void gw_replay_note_interval(struct gw_replay *replay, const struct gw_interval *interval)
{
    gw_ends_note(&replay->marks, lane_of(&interval->subject), interval->end_ns);
}

void gw_replay_note_thread(struct gw_replay *replay, const struct gw_thread_totals *totals)
{
    gw_ends_note(&replay->marks, (uint64_t)totals->tid, totals->end_ns);
}

/* A record can still begin before the end of the last period: that of an idle CPU, or of a thread just seen. */
static int64_t given_until_ns(const struct gw_replay *replay, const struct gw_tracker *tracker, uint64_t key,
                              int64_t end_ns)
{
    const struct gw_progress *progress = &replay->progress;
    const bool has_no_older =
        replay->is_whole && (end_ns >= progress->settled_ns || !gw_replay_is_repeat(replay, tracker));
    const int64_t mark_ns = gw_ends_get(&replay->marks, key);
    return GW_MAX(mark_ns, has_no_older ? progress->cut_ns : progress->settled_ns);
}

const struct gw_interval *gw_replay_interval(const struct gw_replay *replay, const struct gw_tracker *tracker,
                                             const struct gw_interval *interval, struct gw_interval *part)
{
    if (gw_replay_is_new(replay, interval->begin_ns))
        return interval;
    return gw_interval_from(interval, given_until_ns(replay, tracker, lane_of(&interval->subject), interval->end_ns),
                            part);
}

const struct gw_thread_totals *gw_replay_thread(const struct gw_replay *replay, const struct gw_tracker *tracker,
                                                const struct gw_thread_totals *totals, struct gw_thread_totals *part)
{
    return gw_thread_from(totals, given_until_ns(replay, tracker, (uint64_t)totals->tid, totals->end_ns), part);
}
