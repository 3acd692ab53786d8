#include "transport/stream.h"

#include <inttypes.h>
#include <stdlib.h>

#define FLUSH_SPREAD_NS (100 * GW_NS_PER_MS) /* A stop closes the packets of all streams within this. */

struct gw_stream *gw_trace_add_stream(struct gw_trace *trace, const struct gw_stream_opts *opts)
{
    if (trace->streams.len == GW_STREAMS_MAX)
        return NULL;
    struct gw_stream *stream = GW_NEW(struct gw_stream);
    stream->trace = trace;
    stream->opts = *opts;
    stream->opts.name = gw_strdup(opts->name);
    stream->opts.channel = gw_strdup(opts->channel);
    stream->status = (struct gw_stream_status){ .index = (uint32_t)trace->streams.len,
                                                .channel = stream->opts.channel,
                                                .cpu = opts->cpu,
                                                .packet_ns = GW_TIME_MIN,
                                                .heard_ns = GW_TIME_MIN,
                                                .told_packet_ns = GW_TIME_MIN,
                                                .told_ns = GW_TIME_MIN,
                                                .heard_ms = trace->now_ms };
    stream->bound_ns = stream->last_event_ns = stream->awaited_ns = stream->skip_until_ns = GW_TIME_MIN;
    stream->first_held_ns = GW_TIME_MAX;
    gw_closings_init(&stream->closings);
    *GW_PUSH(trace->streams) = stream;
    gw_merge_join(trace, stream);
    if (trace->is_open)
        gw_stream_blind(stream, trace->now_ns);
    return stream;
}

void gw_stream_free(struct gw_stream *stream)
{
    while (stream->queue) {
        struct gw_packet *next = stream->queue->next;
        gw_packet_unref(stream->queue);
        stream->queue = next;
    }
    gw_packet_unref(stream->current);
    gw_loss_fini(&stream->loss);
    gw_cursor_fini(&stream->cursor);
    gw_decoded_fini(&stream->decoded);
    free(stream->held.at);
    free((char *)stream->opts.name);
    free((char *)stream->opts.channel);
    free(stream);
}

/* A stop flushes every stream. One whose buffer is full has no packet to flush, and so never reports its last loss. A
 * snapshot takes its streams one after another, from buffers that overwrite. */
bool gw_stream_check_end(struct gw_stream *stream, int64_t end_ns)
{
    struct gw_trace *trace = stream->trace;
    const struct gw_trace_info *info = &trace->decoder.metadata.schema.info;
    const int64_t stopped_ns = stream->loss.end_ns;
    if (info->is_snapshot || !gw_trace_is_lttng(info) || stopped_ns >= trace->opts.count_to_ns)
        return false;
    const enum gw_fill fill = gw_loss_last_fill(&stream->loss);
    if (fill == GW_FILL_PARTLY || (fill == GW_FILL_NEARLY && end_ns - stopped_ns < FLUSH_SPREAD_NS))
        return false;
    gw_doubts_add(&trace->stats.doubts, &(struct gw_doubts){ .found = 1U << GW_DOUBT_ENDED_FULL,
                                                             .full_cpu = stream->status.cpu,
                                                             .full_ns = stopped_ns });
    return true;
}

void gw_stream_blind(struct gw_stream *stream, int64_t since_ns)
{
    if (stream->is_blind || !stream->trace->is_open)
        return;
    stream->is_blind = true;
    stream->ordinary_end = stream->decoded.next;
    stream->blind = (struct gw_hole){ .begin_ns = since_ns,
                                      .end_ns = GW_TIME_MAX,
                                      .cpu = stream->opts.cpu,
                                      .models = stream->opts.decl ? stream->opts.decl->models : UINT32_MAX };
    if (stream->trace->sink.on_hole_begin)
        stream->trace->sink.on_hole_begin(stream->trace->sink.ctx, &stream->blind);
}

void gw_stream_unblind(struct gw_stream *stream, int64_t time_ns)
{
    stream->is_blind = stream->has_jumped_back = false;
    stream->blind.end_ns = GW_MAX(time_ns, stream->blind.begin_ns);
    if (stream->trace->sink.on_hole_end)
        stream->trace->sink.on_hole_end(stream->trace->sink.ctx, &stream->blind);
}

const struct gw_stream_status *gw_stream_status(const struct gw_stream *stream)
{
    return &stream->status;
}

const struct gw_channel *gw_stream_channel(const struct gw_stream *stream)
{
    return stream->opts.decl;
}

int64_t gw_stream_last_event_ns(const struct gw_stream *stream)
{
    return gw_loss_last_event_ns(&stream->loss);
}

size_t gw_stream_queued_packets(const struct gw_stream *stream)
{
    return stream->trace->holder ? stream->trace->holder->queued(stream, stream->queued_packets, SIZE_MAX)
                                 : stream->queued_packets;
}

size_t gw_stream_queued_bytes(const struct gw_stream *stream)
{
    return stream->trace->holder ? stream->trace->holder->queued(stream, stream->queued_bytes, stream->held_bytes)
                                 : stream->queued_bytes;
}

bool gw_stream_is_awaited(const struct gw_stream *stream)
{
    return stream->status.heard_ns < stream->awaited_ns;
}

bool gw_stream_await(struct gw_stream *stream, int64_t time_ns)
{
    const uint64_t heard = stream->heard;
    stream->awaited_ns = GW_MAX(stream->awaited_ns, time_ns);
    if (!stream->is_ended && gw_stream_is_awaited(stream) && stream->opts.on_taken)
        stream->opts.on_taken(stream->opts.ctx);
    return stream->heard != heard;
}

/* The loss accounting for a packet rests on the last few that had events and a counter that can be believed. */
static void note_done(struct gw_stream *stream, const struct gw_packet *packet)
{
    struct gw_place *place = &stream->place;
    place->events_done = GW_EVENTS_ALL;
    place->done_ns = stream->bound_ns;
    if (gw_packet_is_empty(packet) || packet->info.discarded != place->entered.discarded)
        return;
    int64_t *anchor = &stream->anchors_ns[stream->anchor_count++ % GW_COUNT(stream->anchors_ns)];
    if (stream->anchor_count > GW_COUNT(stream->anchors_ns))
        place->replay_from_ns = *anchor;
    *anchor = packet->info.end_ns;
}

void gw_stream_tell_packet_done(struct gw_stream *stream, const struct gw_packet *packet)
{
    const struct gw_trace_opts *opts = &stream->trace->opts;
    if (opts->on_packet_done)
        opts->on_packet_done(opts->ctx, &stream->status, &packet->info,
                             stream->status.events - stream->events_before_packet);
}

static void count_packet(struct gw_stream *stream, const struct gw_packet *packet)
{
    note_done(stream, packet);
    stream->trace->stats.packets++;
    stream->trace->stats.bytes += packet->info.packet_bits / 8;
    stream->status.packets++;
    stream->status.bytes += packet->info.packet_bits / 8;
    gw_stream_tell_packet_done(stream, packet);
}

static void leave_packet(struct gw_stream *stream, enum gw_step step)
{
    struct gw_packet *packet = stream->current;
    const bool truncated = 8 * (uint64_t)packet->len < packet->info.content_bits; /* Its source has said so. */
    if (step == GW_STEP_ERROR && !truncated && !stream->has_failed) {
        stream->has_failed = true;
        gw_error_add(&stream->err, "skipping the rest of the packet at byte %" PRIu64 " of \"%s\"", packet->offset,
                     stream->opts.name);
        gw_trace_report(stream->trace, &stream->err);
    }
    stream->err.text[0] = '\0';
    if (step == GW_STEP_ERROR || truncated) {
        stream->is_repeating = stream->repeats == GW_EVENTS_ALL;
        gw_loss_unread(&stream->loss, GW_GAP_UNDECODABLE, stream->bound_ns, packet->info.end_ns,
                       packet->info.channel->models);
        stream->is_repeating = false;
    }
    stream->last_event_ns = gw_packet_is_empty(packet) ? stream->last_event_ns : stream->bound_ns;
    stream->bound_ns = GW_MAX(stream->bound_ns, packet->info.end_ns);
    stream->current = NULL;
    if (stream->repeats != GW_EVENTS_ALL)
        count_packet(stream, packet);
    gw_packet_unref(packet);
}

/* Moves the stream's place to a packet, and returns how many of its events an earlier run has given. */
static uint64_t note_entered(struct gw_stream *stream, const struct gw_packet_info *info)
{
    struct gw_place *place = &stream->place;
    const bool is_same = info->sequence == place->entered.sequence && info->begin_ns == place->entered.begin_ns &&
                         place->events_done != GW_EVENTS_ALL;
    place->entered = gw_mark_of(info, info->discarded ? info->discarded : place->entered.discarded);
    place->events_done = is_same ? place->events_done : 0;
    stream->events_before_packet = stream->status.events - place->events_done;
    return place->events_done;
}

/* Returns how many of the packet's events to skip. In a replay they are given, but not counted. */
static uint64_t find_repeats(struct gw_stream *stream, const struct gw_packet_info *info)
{
    const int order = stream->is_replaying ? gw_mark_compare(info, &stream->place.entered) : 1;
    const bool is_done = order < 0 || (order == 0 && stream->place.events_done == GW_EVENTS_ALL);
    const uint64_t given = is_done ? GW_EVENTS_ALL : note_entered(stream, info);
    stream->is_replaying = order < 0;
    stream->repeats = order <= 0 ? given : 0;
    return given - stream->repeats;
}

static enum gw_step decode(struct gw_stream *stream)
{
    return gw_decoded_fill(&stream->decoded, &stream->cursor, stream->opts.cpu, stream->trace->registers);
}

static enum gw_step enter_packet(struct gw_stream *stream)
{
    struct gw_packet *packet = stream->current = stream->queue;
    stream->queue = packet->next;
    stream->queued_packets--;
    stream->queued_bytes -= sizeof *packet + packet->len;
    stream->bound_ns = packet->info.begin_ns;
    if (stream->is_blind && packet->info.begin_ns >= stream->trace->now_ns)
        gw_stream_unblind(stream, packet->info.begin_ns);
    uint64_t given = find_repeats(stream, &packet->info);
    if (stream->opts.on_taken)
        stream->opts.on_taken(stream->opts.ctx);
    if (packet->info.end_ns < stream->skip_until_ns)
        return GW_STEP_END;
    gw_cursor_open(&stream->cursor, packet, &stream->err);
    struct gw_decoded *decoded = &stream->decoded;
    enum gw_step step = decode(stream);
    for (; step == GW_STEP_EVENT && (given || decoded->next->time_ns < stream->trace->stats.read_from_ns);
         given -= given > 0) {
        stream->bound_ns = decoded->next++->time_ns;
        step = decoded->next < decoded->end ? step : decode(stream);
    }
    return step;
}

void gw_stream_advance(struct gw_stream *stream)
{
    enum gw_step step = stream->current ? decode(stream) : GW_STEP_END;
    while (step != GW_STEP_EVENT && (stream->current || stream->queue)) {
        if (stream->current)
            leave_packet(stream, step);
        else
            step = enter_packet(stream);
    }
    stream->has_event = stream->current != NULL;
    if (!stream->has_event && stream->is_ended) {
        stream->is_done = true;
        if (!stream->has_heir)
            gw_stream_blind(stream, stream->bound_ns);
        gw_cursor_fini(&stream->cursor);
        gw_decoded_fini(&stream->decoded);
    }
}
