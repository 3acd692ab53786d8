/* Counts a source's gaps and what is recovered of them, and gives both out as records. */
#include "monitor/analysis/follower.h"

#include <stdlib.h>

void gw_source_note_short_count(struct gw_source *source, const struct gw_follower *follower)
{
    const struct gw_doubts *doubts = &gw_follower_stats(follower)->doubts;
    source->is_count_short |=
        gw_doubts_have(doubts, GW_DOUBT_ENDED_FULL) || gw_doubts_have(doubts, GW_DOUBT_COUNTER_NARROW);
}

void gw_follower_take_gaps(void *ctx, const struct gw_gap *gaps, size_t count)
{
    struct gw_follower *follower = ctx;
    struct gw_source *source = follower->source;
    /* The windows of one rise share a count, so they are in the window together or not at all. */
    bool is_inside = false, is_nearby = false;
    for (size_t i = 0; i < count; i++) {
        is_inside |= gw_source_touches(source, gaps[i].begin_ns, gaps[i].end_ns);
        is_nearby |= gw_source_touches(source, gaps[i].outer_begin_ns, gaps[i].outer_end_ns);
    }
    source->tally.summary.nearby_gaps += is_nearby && !is_inside;
    if (!is_inside)
        return;
    struct gw_gap *told = memcpy(gw_alloc(count, sizeof *told), gaps, count * sizeof *told);
    GW_TELL(source, on_gaps, follower, told, count);
    size_t losses = 0;
    for (size_t i = 0; i < count; i++) {
        gw_follower_emit(follower, GW_OUT_GAP, &told[i]);
        if (source->tally.summary.has_window)
            gw_span_widen(&follower->reach, (struct gw_span){ told[i].begin_ns, told[i].end_ns });
        if (told[i].cause != GW_GAP_CLEARED) {
            gw_tally_gap(&source->tally, &told[i]);
            told[losses++] = told[i];
        }
    }
    gw_source_note_short_count(source, follower);
    if (losses)
        GW_TELL(source, on_findings, source, GW_OUT_GAP, told, losses);
    free(told);
}

static void on_spliced(void *ctx, const struct gw_spliced *spliced)
{
    struct gw_follower *follower = ctx;
    struct gw_source *source = follower->source;
    struct gw_recovery *told = gw_alloc(spliced->gap_count, sizeof *told);
    bool is_inside = false;
    size_t carrier = 0;
    for (size_t i = 0; i < spliced->gap_count; i++) {
        const struct gw_gap *gap = &spliced->gaps[i];
        is_inside |= gw_source_touches(source, gap->begin_ns, gap->end_ns);
        carrier = gap->events_lost == GW_COUNT_UNKNOWN ? carrier : i;
        told[i] = (struct gw_recovery){ gap->id, gap->cpu, gap->begin_ns, gap->end_ns, spliced->result };
    }
    told[carrier].events_recovered = spliced->events_recovered;
    for (size_t i = 0; is_inside && i < spliced->gap_count; i++) {
        source->tally.summary.recoveries[spliced->result]++;
        source->tally.summary.events_recovered += told[i].events_recovered;
        gw_follower_emit(follower, GW_OUT_RECOVERY, &told[i]);
    }
    if (is_inside)
        GW_TELL(source, on_spliced, source, spliced);
    free(told);
}

void gw_follower_splice(struct gw_follower *follower, struct gw_snapshots *snapshots)
{
    follower->snapshots = snapshots;
    follower->splice = gw_splice_new(follower->trace, &(struct gw_splice_opts){ snapshots, follower, on_spliced });
}

void gw_source_gap(struct gw_source *source, const struct gw_gap *gap)
{
    gw_tally_gap(&source->tally, gap);
    gw_emit(source->analysis->subscribers, GW_OUT_GAP, &source->origin, gap);
    GW_TELL(source, on_findings, source, GW_OUT_GAP, gap, 1);
}
