/* What a source gives a stream: packets, beacons and its end. Each packet is accounted for once, however often a
 * reconnection or a restart brings it. */
#include "transport/stream.h"
#include "transport/trim.h"

static bool is_replayed(const struct gw_stream *stream)
{
    return stream->trace->replay_from_ns != GW_TIME_MAX;
}

/* For a resumed stream: the packets that end earlier are of no use. */
static int64_t needed_from_ns(const struct gw_stream *stream)
{
    return GW_MIN(stream->place.replay_from_ns, stream->trace->replay_from_ns);
}

static void on_hole(void *ctx, const struct gw_hole *hole)
{
    struct gw_stream *stream = ctx;
    if (!is_replayed(stream) && hole->end_ns < stream->trace->resumed_ns)
        return;
    struct gw_hole told = *hole;
    /* The packets that were not asked for again are no gap. */
    if (stream->is_repeating && is_replayed(stream) && hole->begin_ns < needed_from_ns(stream))
        told.gap = 0;
    if (stream->is_gated)
        stream->trace->gate.on_hole(stream->trace->gate.ctx, stream, &told);
    else
        gw_trace_give_hole(stream->trace, &told);
}

static void on_gaps(void *ctx, const struct gw_gap *gaps, size_t count)
{
    struct gw_stream *stream = ctx;
    struct gw_stream_status *status = &stream->status;
    stream->gaps_met += count;
    /* That the way to such a packet has expired is the only news that it can have. */
    if (stream->is_repeating)
        count = gaps->cause == GW_GAP_DETACHED;
    for (const struct gw_gap *gap = gaps; gap < gaps + count; gap++) {
        if (gap->events_lost != GW_COUNT_UNKNOWN)
            status->events_lost = gw_add_saturated(status->events_lost, gap->events_lost);
        if (gap->packets_lost != GW_COUNT_UNKNOWN && gap->cause != GW_GAP_CLEARED)
            status->packets_lost = gw_add_saturated(status->packets_lost, gap->packets_lost);
    }
    status->gaps += count;
    /* So that nothing is made of this count, if more was lost than it says. */
    if (count && stream->loss.last_with_events && stream->loss.last_with_events->is_last)
        gw_stream_check_end(stream, stream->loss.end_ns);
    if (count && gaps[count - 1].rise && stream->opts.decl->discarded_bits < GW_COUNTER_BITS_SAFE)
        gw_doubts_note(&stream->trace->stats.doubts, GW_DOUBT_COUNTER_NARROW);
    const struct gw_trace_opts *opts = &stream->trace->opts;
    if (count && opts->on_gaps)
        opts->on_gaps(opts->ctx, gaps, count);
    for (size_t i = 0; stream->is_gated && i < count; i++)
        if (gaps[i].cause != GW_GAP_CLEARED)
            stream->trace->gate.on_gap(stream->trace->gate.ctx, stream, &gaps[i]);
}

static void join(struct gw_stream *stream)
{
    stream->heard++;
    if (!stream->is_merged && !stream->is_done)
        gw_merge_join(stream->trace, stream);
}

static void hear(struct gw_stream *stream, int64_t time_ns)
{
    stream->status.heard_ns = GW_MAX(stream->status.heard_ns, time_ns);
    stream->status.told_ns = GW_MAX(stream->status.told_ns, time_ns);
    stream->status.heard_ms = stream->trace->now_ms;
    join(stream);
}

static bool claim_place(struct gw_stream *stream, uint64_t key)
{
    struct gw_trace *trace = stream->trace;
    for (size_t i = trace->places.len; i--;) {
        if (trace->places.at[i].key == key) {
            stream->place = trace->places.at[i];
            trace->places.at[i] = trace->places.at[--trace->places.len];
            return true;
        }
    }
    return false;
}

/* For a resumed stream whose source no longer has the packet that its place is in. */
static void bridge(struct gw_stream *stream, const struct gw_packet_info *info)
{
    const struct gw_place *place = &stream->place;
    const bool is_whole = place->events_done == GW_EVENTS_ALL;
    gw_loss_resume(&stream->loss, info->cpu, place->entered.sequence + is_whole, place->done_ns,
                   place->entered.discarded);
    stream->has_reached_place = true;
}

/* Whether an heir's stream goes on from its elder's with this packet. In a later run, every stream starts out blind. */
static bool follows_cut(const struct gw_stream *stream, const struct gw_packet_info *info)
{
    const int64_t begins_ns = stream->trace->inheritance.begins_ns;
    if (begins_ns == GW_TIME_MIN)
        return false;
    return stream->trace->is_resumed ? info->begin_ns == begins_ns || info->sequence == stream->first_sequence
                                     : !stream->is_blind;
}

static void start_accounting(struct gw_stream *stream, const struct gw_packet_info *info)
{
    struct gw_trace *trace = stream->trace;
    const struct gw_trace_info *about = &trace->decoder.metadata.schema.info;
    const uint64_t key = gw_hash(gw_hash(gw_hash(trace->seed, info->channel->decl.id), info->instance), info->cpu);
    stream->opts.decl = info->channel;
    stream->opts.cpu = stream->status.cpu = info->cpu;
    gw_loss_init(&stream->loss, &(struct gw_loss_opts){ .seed = key,
                                                        .channel = stream->opts.channel,
                                                        .faults = gw_counter_faults_of(about),
                                                        .sees_clears = stream->opts.timer_ns != 0,
                                                        .counters = &trace->stats.counters,
                                                        .ctx = stream,
                                                        .on_hole = on_hole,
                                                        .on_gaps = on_gaps });
    stream->has_place = stream->is_resuming = claim_place(stream, key);
    stream->is_replaying = stream->is_resuming && is_replayed(stream);
    if (stream->is_resuming)
        return;
    const bool is_inherited = follows_cut(stream, info);
    if (info->sequence && !is_inherited && trace->opts.on_unobserved)
        trace->opts.on_unobserved(trace->opts.ctx, &(struct gw_unobserved){ GW_TIME_MIN, info->begin_ns, info->cpu });
    const struct gw_mark first = gw_mark_of(info, 0);
    stream->place = (struct gw_place){ key, first, first, 0, info->begin_ns, GW_TIME_MIN };
    if (is_inherited) {
        gw_loss_resume(&stream->loss, info->cpu, info->sequence, info->begin_ns, stream->discarded_before);
        stream->loss.was_detached = false;
        return;
    }
    /* It had no packet when reading broke off, and its first ones have expired since. */
    const int64_t left_ns = stream->is_rejoining ? stream->status.heard_ns : trace->resumed_ns;
    if (left_ns != GW_TIME_MIN && info->sequence && info->begin_ns > left_ns && !stream->opts.starts_midway)
        gw_loss_resume(&stream->loss, info->cpu, stream->first_sequence, left_ns, stream->discarded_before);
}

static void account(struct gw_stream *stream, struct gw_packet *packet)
{
    const struct gw_trace_opts *opts = &stream->trace->opts;
    if (opts->on_packet_in)
        opts->on_packet_in(opts->ctx, &stream->status, packet);
    if (stream->is_resuming)
        stream->loss.discarded = stream->place.accounted.discarded;
    stream->is_gated = stream->trace->gate.ctx;
    gw_loss_account(&stream->loss, packet);
    stream->is_gated = false;
    stream->place.accounted = gw_mark_of(&packet->info, stream->loss.discarded);
    stream->has_place = true;
    stream->is_resuming = stream->is_rejoining = false;
}

/* Brings the loss accounting to where an earlier run had it. Returns whether the packet has events to give. */
static bool repeat(struct gw_stream *stream, struct gw_packet *packet)
{
    const int order = gw_mark_compare(&packet->info, &stream->place.entered);
    stream->has_reached_place |= order == 0;
    stream->loss.was_detached &= order > 0;
    stream->is_repeating = true;
    gw_loss_account(&stream->loss, packet);
    stream->is_repeating = false;
    return order > 0 || (order == 0 && stream->place.events_done != GW_EVENTS_ALL) ||
           (is_replayed(stream) && packet->info.end_ns >= needed_from_ns(stream));
}

void gw_stream_push(struct gw_stream *stream, struct gw_packet *packet)
{
    const struct gw_packet_info *info = &packet->info;
    if (stream->trace->holder &&
        stream->trace->holder->hold(stream, (struct gw_held_item){ GW_HELD_PACKET, info->end_ns, packet }))
        return;
    if (stream->trace->inheritance.begins_ns != GW_TIME_MIN && gw_stream_skip_inherited(stream, packet))
        return;
    const int64_t end_ns = info->end_ns;
    if (!stream->loss.started)
        start_accounting(stream, info);
    else if (stream->is_rejoining && gw_mark_compare(info, &stream->last_pushed) <= 0) {
        gw_packet_unref(packet);
        return;
    }
    stream->last_pushed = gw_mark_of(info, 0);
    if (stream->is_resuming && !stream->has_reached_place && gw_mark_compare(info, &stream->place.entered) > 0)
        bridge(stream, info);
    const uint64_t gaps = stream->gaps_met;
    bool has_events = end_ns >= stream->trace->stats.read_from_ns;
    if (!stream->is_resuming || gw_mark_compare(info, &stream->place.accounted) > 0)
        account(stream, packet);
    else
        has_events = repeat(stream, packet);
    if (!has_events) {
        /* An idle stream's next packet can begin long after the part that is read. */
        if (stream->is_blind && end_ns < stream->trace->stats.read_from_ns)
            gw_stream_unblind(stream, end_ns);
        stream->bound_ns = end_ns;
        gw_packet_unref(packet);
        hear(stream, end_ns);
        return;
    }
    gw_closings_packet(stream, packet, stream->gaps_met > gaps || stream->loss.pending_count);
    *(stream->queue ? &stream->queue_tail->next : &stream->queue) = packet;
    stream->queue_tail = packet;
    stream->queued_packets++;
    stream->queued_bytes += sizeof *packet + packet->len;
    stream->status.packet_ns = end_ns;
    stream->status.told_packet_ns = GW_MAX(stream->status.told_packet_ns, end_ns);
    stream->status.packet_span_ns = end_ns - info->begin_ns;
    stream->status.packet_ms = stream->trace->now_ms;
    hear(stream, end_ns);
    if (stream->trace->gate.ctx)
        stream->trace->gate.on_packet(stream->trace->gate.ctx, stream, packet);
}

void gw_stream_beacon(struct gw_stream *stream, int64_t time_ns)
{
    if (stream->trace->holder && stream->trace->holder->hold(stream, (struct gw_held_item){ GW_HELD_BEACON, time_ns }))
        return;
    /* A relay repeats its last beacon, also when the tracer has gone. */
    if (time_ns > stream->status.heard_ns) {
        gw_closings_beacon(stream, time_ns);
        hear(stream, time_ns);
    }
    stream->loss.was_detached = false;
    gw_stream_bound(stream, time_ns);
}

void gw_stream_bound(struct gw_stream *stream, int64_t time_ns)
{
    /* Behind queued packets, the same one or a later one will do. */
    if (time_ns <= stream->bound_ns || stream->has_event || stream->queue)
        return;
    stream->bound_ns = time_ns;
    if (stream->is_blind && time_ns >= stream->trace->now_ns)
        gw_stream_unblind(stream, time_ns);
    join(stream);
}

void gw_stream_damaged(struct gw_stream *stream)
{
    if (stream->trace->holder &&
        stream->trace->holder->hold(stream, (struct gw_held_item){ GW_HELD_DAMAGE, GW_TIME_MIN }))
        return;
    stream->loss.damaged = true;
}

void gw_stream_removed(struct gw_stream *stream)
{
    stream->loss.was_removed = true;
}

void gw_stream_end(struct gw_stream *stream)
{
    if (stream->trace->holder && stream->trace->holder->hold(stream, (struct gw_held_item){ GW_HELD_END, GW_TIME_MIN }))
        return;
    stream->is_ended = stream->status.is_ended = true;
    join(stream);
}

void gw_stream_rejoin(struct gw_stream *stream)
{
    stream->is_rejoining = stream->loss.was_detached = true;
}

int64_t gw_stream_wanted_from_ns(const struct gw_stream *stream)
{
    if (!stream->loss.started)
        return GW_TIME_MIN;
    if (stream->is_resuming)
        return GW_MAX(needed_from_ns(stream), stream->last_pushed.end_ns);
    return stream->is_rejoining ? stream->last_pushed.end_ns : GW_TIME_MIN;
}

bool gw_stream_cut_off(struct gw_stream *stream, int64_t end_ns)
{
    if (stream->loss.started)
        gw_loss_unread(&stream->loss, GW_GAP_DETACHED, stream->status.heard_ns, end_ns, stream->opts.decl->models);
    gw_stream_end(stream);
    return stream->loss.started;
}
