#include "transport/splice/settle.h"

#include <stdlib.h>

static void drop_events(struct gw_open_loss *loss, size_t keep)
{
    while (loss->events.len > keep)
        gw_packet_unref(loss->events.at[--loss->events.len].packet);
}

void gw_open_loss_free(struct gw_open_loss *loss)
{
    if (!loss)
        return;
    drop_events(loss, 0);
    free(loss->events.at);
    free(loss->gaps.at);
    free(loss->holes.at);
    free(loss);
}

static bool is_own(const struct gw_group *group, const struct gw_pairing *pairing)
{
    return pairing->printers[GW_SIDE_TRACE].channel == group->channel;
}

static void add_pairing(struct gw_group *group, struct gw_recorded_trace *recorded, const struct gw_channel *channel)
{
    for (size_t i = 0; i < group->pairings->list.len; i++)
        if (is_own(group, group->pairings->list.at[i]) &&
            group->pairings->list.at[i]->printers[GW_SIDE_RECORDER].channel == channel)
            return;
    *GW_PUSH(group->pairings->list) = gw_pairing_new(&group->trace->decoder, group->channel, recorded, channel);
}

static void update_pairings(struct gw_group *group)
{
    for (size_t i = 0; i < group->snapshots->traces.len; i++) {
        struct gw_recorded_trace *recorded = group->snapshots->traces.at[i];
        const struct gw_decoder *decoder = gw_trace_decoder(recorded->trace);
        for (size_t k = 0; k < decoder->channels.len && gw_recorded_trace_is_twin(recorded, &group->trace->decoder);
             k++)
            add_pairing(group, recorded, decoder->channels.at[k]);
    }
    for (size_t i = 0; i < group->pairings->list.len; i++)
        gw_pairing_update(group->pairings->list.at[i]);
}

static bool spans(const struct gw_pairing *pairing, const struct gw_open_loss *loss)
{
    return pairing->shared_count && gw_pairing_spans(pairing, loss->stream->status.cpu, loss->begin_ns, loss->end_ns,
                                                     loss->count != GW_COUNT_UNKNOWN && pairing->has_all);
}

/* The one with the most classes, of those that span the loss. */
static struct gw_pairing *choose_pairing(const struct gw_group *group, const struct gw_open_loss *loss)
{
    struct gw_pairing *best = group->match && spans(group->match->pairing, loss) ? group->match->pairing : NULL;
    for (size_t i = 0; i < group->pairings->list.len; i++) {
        struct gw_pairing *pairing = group->pairings->list.at[i];
        if (is_own(group, pairing) && (!best || pairing->shared_count > best->shared_count) && spans(pairing, loss))
            best = pairing;
    }
    return best;
}

static bool may_gain(const struct gw_pairing *pairing, uint32_t cpu, int64_t begin_ns, int64_t end_ns)
{
    const struct gw_recorded_trace *recorded = pairing->recorded;
    begin_ns = gw_add_ns(begin_ns, -pairing->shift_ns);
    end_ns = gw_add_ns(end_ns, -pairing->shift_ns);
    bool may = recorded->taken_ns < end_ns;
    for (size_t i = 0; i < recorded->rings.len; i++) {
        const struct gw_ring *ring = recorded->rings.at[i];
        if (ring->channel == pairing->printers[GW_SIDE_RECORDER].channel && (cpu == GW_NONE || cpu == ring->cpu))
            may |= gw_ring_may_gain(ring, recorded, begin_ns, end_ns);
    }
    return may;
}

/* For a loss that nothing spans. Only the newest recorder can still be snapshotted. */
static bool may_be_spanned(const struct gw_group *group, const struct gw_open_loss *loss)
{
    const struct gw_pairing *newest = NULL;
    for (size_t i = 0; i < group->pairings->list.len; i++) {
        const struct gw_pairing *pairing = group->pairings->list.at[i];
        if (is_own(group, pairing) && pairing->shared_count &&
            (!newest || pairing->recorded->taken_ns > newest->recorded->taken_ns))
            newest = pairing;
    }
    if (newest)
        return may_gain(newest, loss->stream->status.cpu, loss->begin_ns, loss->end_ns);
    /* The first of those may have been under way already. */
    return group->snapshots->added < loss->snapshots_before + 2;
}

static bool is_unrecorded(const struct gw_group *group)
{
    bool is_paired = false, is_shared = false;
    for (size_t i = 0; i < group->pairings->list.len; i++) {
        const struct gw_pairing *pairing = group->pairings->list.at[i];
        is_paired |= is_own(group, pairing);
        is_shared |= is_own(group, pairing) && pairing->shared_count;
    }
    return is_paired && !is_shared;
}

static bool is_member(const struct gw_group *group, const struct gw_stream *stream)
{
    return group->is_single ? stream == group->stream : strcmp(stream->opts.channel, group->stream->opts.channel) == 0;
}

/* The time up to which the group's streams have given all their events. Asks their source to reach wanted_ns. */
static int64_t heard_until(const struct gw_group *group, int64_t wanted_ns)
{
    int64_t heard_ns = GW_TIME_MAX;
    for (size_t i = 0; i < group->trace->streams.len; i++) {
        struct gw_stream *stream = group->trace->streams.at[i];
        if (!is_member(group, stream))
            continue;
        gw_stream_await(stream, wanted_ns);
        if (!stream->is_ended && stream->is_merged)
            heard_ns = GW_MIN(heard_ns, stream->status.heard_ns);
    }
    return heard_ns;
}

static void start_match(struct gw_group *group, struct gw_pairing *pairing, const struct gw_open_loss *loss)
{
    int64_t from_ns = gw_add_ns(loss->outer_begin_ns, -2 * group->reach_ns);
    for (size_t i = 0; i < group->histories.len; i++)
        from_ns = GW_MAX(from_ns, group->histories.at[i]->dropped_until_ns);
    if (group->match && group->match->pairing == pairing && group->match->done_ns >= from_ns)
        return;
    gw_match_free(group->match);
    group->match =
        gw_match_new(pairing, group->is_single ? loss->stream->status.cpu : GW_NONE, group->reach_ns, from_ns);
    group->strays_from_ns = group->settled_ns;
}

/* Whether a snapshot to come could change what is found up to a time. After the trace's last event, none could. */
static bool lacks_snapshot(const struct gw_group *group, int64_t until_ns)
{
    int64_t last_ns = group->losses->outer_end_ns;
    for (size_t i = 0; i < group->histories.len; i++) {
        const struct gw_history *history = group->histories.at[i];
        if (history->packets.len)
            last_ns = GW_MAX(last_ns, history->packets.at[history->packets.len - 1]->info.end_ns);
    }
    const struct gw_match *match = group->match;
    return group->snapshots->are_coming && match->done_ns <= last_ns &&
           may_gain(match->pairing, match->cpu, match->done_ns, GW_MIN(until_ns, last_ns));
}

enum progress { THERE, WAITING, OVERDUE };

/* Compares the events up to a time, and if it can, as far again as the search reaches, to spare the next loss a step.
 */
static enum progress advance(struct gw_group *group, int64_t until_ns, bool is_overdue)
{
    struct gw_match *match = group->match;
    if (match->done_ns >= until_ns)
        return THERE;
    int64_t further_ns = gw_add_ns(until_ns, group->reach_ns);
    const int64_t heard_ns = heard_until(group, further_ns);
    const bool is_lacking = lacks_snapshot(group, until_ns);
    group->snapshots->are_wanted |= is_lacking;
    if (heard_ns < until_ns || is_lacking)
        return is_overdue ? OVERDUE : WAITING;
    further_ns = GW_MIN(further_ns, heard_ns);
    while (further_ns > until_ns && lacks_snapshot(group, further_ns))
        further_ns = until_ns + (further_ns - until_ns) / 2;
    for (size_t i = 0; i < group->histories.len; i++)
        gw_match_follow(match, group->histories.at[i]);
    gw_match_advance(match, further_ns, gw_add_ns(group->losses->outer_begin_ns, -group->reach_ns));
    return THERE;
}

static void take(struct gw_open_loss *loss, struct gw_single *single)
{
    *GW_PUSH(loss->events) = *single;
    single->cls = NULL;
}

static bool is_counted(const struct gw_open_loss *loss)
{
    return loss->count != GW_COUNT_UNKNOWN && loss->pairing->has_all;
}

/* Across a break in the recorder, a kernel event's twin is not looked at. */
static bool is_in_its_run(const struct gw_group *group, const struct gw_open_loss *loss, const struct gw_single *single)
{
    return !group->is_single || gw_pairing_spans(loss->pairing, single->cpu, GW_MIN(single->time_ns, loss->end_ns),
                                                 GW_MAX(single->time_ns, loss->end_ns), is_counted(loss));
}

/* Takes the recorder's singles in the loss's window. Before the first twin, the trace may not have been started. */
static void claim(const struct gw_group *group, struct gw_open_loss *loss)
{
    const struct gw_match *match = group->match;
    if (loss->pairing)
        return;
    loss->pairing = match->pairing;
    const int64_t from_ns = GW_MAX(loss->outer_begin_ns, GW_MIN(loss->begin_ns, match->first_twin_ns));
    for (size_t i = gw_match_find(match, from_ns); i < match->singles.len; i++) {
        struct gw_single *single = &match->singles.at[i];
        if (single->time_ns > loss->outer_end_ns)
            break;
        if (!single->cls || single->cpu != loss->stream->status.cpu)
            continue;
        if (!single->packet)
            loss->has_orphans |= single->time_ns >= loss->begin_ns;
        else if (single->time_ns >= loss->begin_ns || is_in_its_run(group, loss, single))
            take(loss, single);
    }
    loss->has_orphans |= match->from_ns > loss->begin_ns ||
                         (match->fault_begin_ns <= loss->outer_end_ns && match->fault_end_ns >= loss->outer_begin_ns);
    loss->surplus = is_counted(loss) ? (int64_t)loss->events.len - (int64_t)GW_MIN(loss->count, INT64_MAX) : 0;
}

/* A stray is an event of the recorder that has no twin, and lies in no loss. Returns how many of `wanted` there are in
 * a stretch. Its thread did nothing between its two stamps, so an early one can be moved up to where the merge waits.
 */
static int64_t take_strays(const struct gw_group *group, const struct gw_open_loss *loss, struct gw_open_loss *taker,
                           int64_t begin_ns, int64_t end_ns, int64_t wanted)
{
    const struct gw_match *match = group->match;
    int64_t found = 0;
    begin_ns = GW_MAX(begin_ns, GW_MAX(group->strays_from_ns, match->first_twin_ns));
    for (size_t i = gw_match_find(match, begin_ns); found < wanted && i < match->singles.len; i++) {
        struct gw_single *single = &match->singles.at[i];
        if (single->time_ns >= end_ns)
            break;
        if (!single->cls || !single->packet || !is_in_its_run(group, loss, single))
            continue;
        found++;
        if (taker) {
            take(taker, single);
            taker->events.at[taker->events.len - 1].time_ns = GW_MAX(single->time_ns, taker->outer_begin_ns);
        }
    }
    return found;
}

static int compare_times(const void *left, const void *right)
{
    const struct gw_single *a = left, *b = right;
    return a->time_ns != b->time_ns ? GW_ORDER(a->time_ns, b->time_ns) : GW_ORDER(a->at_bits, b->at_bits);
}

static int64_t strays_begin_ns(const struct gw_group *group, const struct gw_open_loss *loss)
{
    return gw_add_ns(loss->outer_begin_ns, -group->reach_ns);
}

/* Strays up to this time are the loss's to take, before the merge passes them. One comes before the loss that counted
 * it if the recorder stamps first, and otherwise after it. */
static int64_t strays_end_ns(const struct gw_group *group, const struct gw_open_loss *loss)
{
    const int64_t next_ns = loss->next ? loss->next->outer_begin_ns : GW_TIME_MAX;
    const int64_t later_ns = GW_MIN(gw_add_ns(loss->outer_end_ns, group->reach_ns), next_ns);
    return GW_MIN(GW_MAX(loss->outer_end_ns, loss->pairing->votes < 0 ? later_ns : GW_TIME_MIN),
                  group->match->last_traced_ns);
}

static bool has_strays(const struct gw_group *group, const struct gw_open_loss *loss)
{
    return take_strays(group, loss, NULL, strays_begin_ns(group, loss), strays_end_ns(group, loss), 1);
}

/* A thread that is held up between its two stamps has its event counted in one loss, and recorded at the time of
 * another, or of none. So a surplus and a shortfall that are within reach cancel out. Returns whether the loss's do. */
static bool balance(const struct gw_group *group, struct gw_open_loss *loss, bool is_for_real)
{
    struct gw_open_loss *taker = is_for_real ? loss : NULL;
    const int64_t near_ns = gw_add_ns(loss->outer_end_ns, group->reach_ns), own_ns = strays_end_ns(group, loss);
    int64_t surplus = loss->surplus + take_strays(group, loss, taker, strays_begin_ns(group, loss), own_ns, INT64_MAX);
    for (struct gw_open_loss *other = loss->next; surplus && other && other->outer_begin_ns <= near_ns;
         other = other->next) {
        const int64_t lent =
            surplus > 0 ? GW_CLAMP(-other->surplus, 0, surplus) : GW_CLAMP(-other->surplus, surplus, 0);
        surplus -= lent;
        other->surplus += is_for_real ? lent : 0;
    }
    surplus += take_strays(group, loss, taker, own_ns, near_ns, -surplus);
    /* The last packet closes some time after its session has stopped, and the recorder has gone on. */
    const bool has_stopped =
        surplus > 0 && group->match->last_traced_ns <= loss->outer_end_ns && surplus <= loss->surplus;
    if (is_for_real && loss->events.len)
        qsort(loss->events.at, loss->events.len, sizeof *loss->events.at, compare_times);
    if (is_for_real && has_stopped)
        drop_events(loss, loss->events.len - (size_t)surplus);
    return !surplus || has_stopped;
}

static enum progress claim_neighbours(struct gw_group *group, const struct gw_open_loss *loss, bool is_overdue)
{
    const int64_t near_ns = gw_add_ns(loss->outer_end_ns, group->reach_ns);
    int64_t end_ns = near_ns;
    for (const struct gw_open_loss *other = loss->next; other && other->outer_begin_ns <= near_ns; other = other->next)
        end_ns = GW_MAX(end_ns, other->outer_end_ns);
    const enum progress progress = advance(group, gw_add_ns(end_ns, group->reach_ns), is_overdue);
    for (struct gw_open_loss *other = loss->next; progress == THERE && other && other->outer_begin_ns <= near_ns;
         other = other->next) {
        if (other->outer_end_ns <= end_ns && spans(loss->pairing, other))
            claim(group, other);
        else
            group->strays_from_ns = GW_MAX(group->strays_from_ns, other->outer_end_ns);
    }
    return progress;
}

/* With no count to check, the twins around the loss are all that vouches for the recorder. */
static enum gw_recovery_result judge_uncounted(const struct gw_group *group, const struct gw_open_loss *loss)
{
    if (loss->has_orphans || has_strays(group, loss) || loss->events.len > loss->count)
        return GW_RECOVERY_MISMATCHED;
    return loss->pairing->has_all && loss->count == GW_COUNT_UNKNOWN ? GW_RECOVERY_WHOLE : GW_RECOVERY_PARTIAL;
}

static enum gw_recovery_result judge(const struct gw_group *group, struct gw_open_loss *loss)
{
    if (!is_counted(loss))
        return judge_uncounted(group, loss);
    if (balance(group, loss, false))
        return balance(group, loss, true) ? GW_RECOVERY_WHOLE : GW_RECOVERY_MISMATCHED;
    /* Strays that no count has room for are of a time when the trace was paused. */
    if (!loss->surplus)
        return GW_RECOVERY_WHOLE;
    if (!gw_pairing_spans(loss->pairing, loss->stream->status.cpu, loss->begin_ns, loss->end_ns, false))
        return GW_RECOVERY_NOT_SPANNED;
    const bool lost_statedump =
        loss->surplus < 0 && group->match->statedump_ns >= gw_add_ns(loss->outer_begin_ns, -group->reach_ns);
    return lost_statedump ? judge_uncounted(group, loss) : GW_RECOVERY_MISMATCHED;
}

static enum progress compare(struct gw_group *group, struct gw_open_loss *loss, bool is_overdue,
                             enum gw_recovery_result *result)
{
    update_pairings(group);
    struct gw_pairing *pairing = loss->pairing ? loss->pairing : choose_pairing(group, loss);
    if (!pairing) {
        /* In user space, classes are declared as programs start. */
        group->is_unrecorded = is_unrecorded(group) && group->is_single;
        const bool waits = group->snapshots->are_coming && !group->is_unrecorded && may_be_spanned(group, loss);
        group->snapshots->are_wanted |= waits;
        *result = is_unrecorded(group) ? GW_RECOVERY_NOT_RECORDED : GW_RECOVERY_NOT_SPANNED;
        return !waits ? THERE : is_overdue ? OVERDUE : WAITING;
    }
    if (!loss->pairing || !group->match)
        start_match(group, pairing, loss);
    enum progress progress = advance(group, gw_add_ns(loss->outer_end_ns, group->reach_ns), is_overdue);
    if (progress == THERE)
        claim(group, loss);
    if (progress == THERE && (loss->surplus || has_strays(group, loss)))
        progress = claim_neighbours(group, loss, is_overdue);
    if (progress == THERE)
        *result = judge(group, loss);
    return progress;
}

bool gw_group_settle(struct gw_group *group, struct gw_open_loss *loss, bool is_overdue,
                     enum gw_recovery_result *result)
{
    const enum progress progress = compare(group, loss, is_overdue, result);
    if (progress == WAITING)
        return false;
    *result = progress == OVERDUE ? GW_RECOVERY_LATE : *result;
    group->settled_ns = GW_MAX(group->settled_ns, loss->outer_end_ns);
    if (!loss->pairing)
        group->strays_from_ns = GW_MAX(group->strays_from_ns, loss->outer_end_ns);
    if (!gw_recovery_has_worked(*result))
        drop_events(loss, 0);
    return true;
}
