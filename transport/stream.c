#include "transport/stream.h"

#include <inttypes.h>
#include <stdlib.h>

static void on_hole(void *ctx, const struct gw_hole *hole)
{
    const struct gw_sink *sink = &((struct gw_stream *)ctx)->trace->sink;
    if (!sink->on_hole_begin)
        return;
    sink->on_hole_begin(sink->ctx, hole);
    sink->on_hole_end(sink->ctx, hole);
}

static void on_gaps(void *ctx, const struct gw_gap *gaps, size_t count)
{
    const struct gw_trace_opts *opts = &((struct gw_stream *)ctx)->trace->opts;
    if (opts->on_gaps)
        opts->on_gaps(opts->ctx, gaps, count);
}

struct gw_stream *gw_trace_add_stream(struct gw_trace *trace, const struct gw_stream_opts *opts)
{
    if (trace->streams.len == GW_STREAMS_MAX)
        return NULL;
    struct gw_stream *stream = GW_NEW(struct gw_stream);
    stream->trace = trace;
    stream->opts = *opts;
    stream->opts.name = gw_strdup(opts->name);
    stream->opts.channel = gw_strdup(opts->channel);
    stream->status = (struct gw_stream_status){ (uint32_t)trace->streams.len, stream->opts.channel, opts->cpu };
    stream->bound_ns = GW_TIME_MIN;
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
    free((char *)stream->opts.name);
    free((char *)stream->opts.channel);
    free(stream);
}

void gw_stream_blind(struct gw_stream *stream, int64_t since_ns)
{
    if (stream->is_blind || !stream->trace->is_open)
        return;
    stream->is_blind = true;
    stream->blind = (struct gw_hole){ .begin_ns = since_ns,
                                      .end_ns = GW_TIME_MAX,
                                      .cpu = stream->opts.cpu,
                                      .models = stream->opts.decl ? stream->opts.decl->models : UINT32_MAX };
    if (stream->trace->sink.on_hole_begin)
        stream->trace->sink.on_hole_begin(stream->trace->sink.ctx, &stream->blind);
}

void gw_stream_unblind(struct gw_stream *stream, int64_t time_ns)
{
    stream->is_blind = false;
    stream->blind.end_ns = GW_MAX(time_ns, stream->blind.begin_ns);
    if (stream->trace->sink.on_hole_end)
        stream->trace->sink.on_hole_end(stream->trace->sink.ctx, &stream->blind);
}

static void hear(struct gw_stream *stream)
{
    stream->heard++;
    if (!stream->is_merged && !stream->is_done)
        gw_merge_join(stream->trace, stream);
}

static void start_accounting(struct gw_stream *stream, const struct gw_packet_info *info)
{
    struct gw_trace *trace = stream->trace;
    const struct gw_trace_info *about = &trace->decoder.metadata.schema.info;
    const bool is_ust = about->tracer_name && strcmp(about->tracer_name, "lttng-ust") == 0;
    stream->opts.decl = info->channel;
    stream->opts.cpu = stream->status.cpu = info->cpu;
    gw_loss_init(&stream->loss,
                 &(struct gw_loss_opts){
                     .seed = gw_hash(gw_hash(gw_hash(trace->seed, info->channel->decl.id), info->instance), info->cpu),
                     .channel = stream->opts.channel,
                     .zero_can_be_false = about->tracer_major > 2 || about->tracer_minor >= 13,
                     .zero_is_often_false = is_ust,
                     .counters = &trace->stats.counters,
                     .ctx = stream,
                     .on_hole = on_hole,
                     .on_gaps = on_gaps });
}

void gw_stream_push(struct gw_stream *stream, struct gw_packet *packet)
{
    if (!stream->loss.started)
        start_accounting(stream, &packet->info);
    const struct gw_trace_opts *opts = &stream->trace->opts;
    if (opts->on_packet_in)
        opts->on_packet_in(opts->ctx, &stream->status, packet);
    gw_loss_account(&stream->loss, packet);
    *(stream->queue ? &stream->queue_tail->next : &stream->queue) = packet;
    stream->queue_tail = packet;
    stream->queued_packets++;
    stream->queued_bytes += sizeof *packet + packet->len;
    hear(stream);
}

void gw_stream_beacon(struct gw_stream *stream, int64_t time_ns)
{
    /* A relay repeats its last beacon, also when the tracer has gone. Behind queued packets, a later one will do. */
    if (time_ns <= stream->bound_ns || stream->has_event || stream->queue)
        return;
    stream->bound_ns = time_ns;
    if (stream->is_blind && time_ns >= stream->trace->now_ns)
        gw_stream_unblind(stream, time_ns);
    hear(stream);
}

void gw_stream_damaged(struct gw_stream *stream)
{
    stream->loss.damaged = true;
}

void gw_stream_end(struct gw_stream *stream)
{
    stream->is_ended = true;
    hear(stream);
}

size_t gw_stream_queued_packets(const struct gw_stream *stream)
{
    return stream->queued_packets;
}

size_t gw_stream_queued_bytes(const struct gw_stream *stream)
{
    return stream->queued_bytes;
}

static void leave_packet(struct gw_stream *stream, enum gw_step step)
{
    const struct gw_packet *packet = stream->current;
    const bool truncated = 8 * (uint64_t)packet->len < packet->info.content_bits; /* Its source has said so. */
    if (step == GW_STEP_ERROR && !truncated && !stream->has_failed) {
        stream->has_failed = true;
        gw_error_add(&stream->err, "skipping the rest of the packet at byte %" PRIu64 " of \"%s\"", packet->offset,
                     stream->opts.name);
        gw_trace_report(stream->trace, &stream->err);
    }
    stream->err.text[0] = '\0';
    if (step == GW_STEP_ERROR || truncated)
        gw_loss_undecodable(&stream->loss, stream->bound_ns, packet->info.end_ns, packet->info.channel->models);
    stream->bound_ns = GW_MAX(stream->bound_ns, packet->info.end_ns);
    stream->trace->stats.packets++;
    stream->trace->stats.bytes += packet->info.packet_bits / 8;
    stream->status.packets++;
    stream->status.bytes += packet->info.packet_bits / 8;
    const struct gw_trace_opts *opts = &stream->trace->opts;
    if (opts->on_packet_done)
        opts->on_packet_done(opts->ctx, &stream->status, &packet->info,
                             stream->status.events - stream->events_before_packet);
    stream->events_before_packet = stream->status.events;
    gw_packet_unref(stream->current);
    stream->current = NULL;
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
    if (stream->opts.on_taken)
        stream->opts.on_taken(stream->opts.ctx);
    gw_cursor_open(&stream->cursor, packet, &stream->err);
    return gw_cursor_header(&stream->cursor);
}

void gw_stream_advance(struct gw_stream *stream, enum gw_step step)
{
    do {
        if (stream->current)
            leave_packet(stream, step);
    } while (stream->queue && (step = enter_packet(stream)) != GW_STEP_EVENT);
    stream->has_event = stream->current != NULL;
    if (!stream->has_event && stream->is_ended) {
        stream->is_done = true;
        gw_stream_blind(stream, stream->bound_ns);
        gw_cursor_fini(&stream->cursor);
    }
}
