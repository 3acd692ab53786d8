#include "transport/live/viewer.h"

#include "transport/stream_name.h"

#include <inttypes.h>

#define QUEUE_BYTES_MAX (2u << 20) /* Per stream. Beyond it, the relay's files are the buffer. */

enum stream_state {
    STREAM_IDLE,
    STREAM_PAUSED, /* Its queue is full. */
    STREAM_ASKING,
    STREAM_NEEDS_METADATA, /* It has an index, and waits for the metadata that the packet needs. */
    STREAM_RETRYING,       /* It has an index, and the relay could not give the packet yet. */
    STREAM_ENDED,
};

struct live_stream {
    struct live_trace *owner;
    struct gw_stream *stream;
    struct gw_listed_stream listed;
    enum stream_state state;
    bool in_backlog;
    struct gw_request fetch; /* For the packet of the last index. */
};

struct live_trace {
    struct gw_viewer *viewer;
    uint64_t id, metadata_id;
    bool has_metadata, is_fetching_metadata, has_failed;
    struct gw_trace *trace;
    GW_VECTOR(struct live_stream *) streams;
};

struct gw_viewer {
    struct gw_viewer_opts opts;
    struct gw_wire wire;
    enum gw_viewer_state state;
    uint32_t refusal;
    bool is_listing, is_settled, is_closed, is_caught_up;
    size_t backlog_streams;
    struct gw_packet *packet; /* Being received. */
    GW_VECTOR(struct live_trace *) traces;
};

static void report_once(struct live_trace *trace, const struct gw_error *err)
{
    if (!trace->has_failed)
        gw_trace_report(trace->trace, err);
    trace->has_failed = true;
}

static void ask_for_streams(struct gw_viewer *viewer)
{
    if (viewer->is_listing || viewer->is_closed)
        return;
    viewer->is_listing = true;
    gw_wire_send(&viewer->wire, (struct gw_request){ .command = GW_CMD_NEW_STREAMS, .id = viewer->opts.session_id });
}

static void ask_for_metadata(struct live_trace *trace)
{
    if (!trace->has_metadata || trace->is_fetching_metadata)
        return;
    trace->is_fetching_metadata = true;
    gw_wire_send(&trace->viewer->wire,
                 (struct gw_request){ .command = GW_CMD_GET_METADATA, .id = trace->metadata_id, .owner = trace });
}

static void ask_for_index(struct live_stream *stream)
{
    stream->state = gw_stream_queued_bytes(stream->stream) < QUEUE_BYTES_MAX ? STREAM_ASKING : STREAM_PAUSED;
    if (stream->state == STREAM_ASKING)
        gw_wire_send(&stream->owner->viewer->wire,
                     (struct gw_request){ .command = GW_CMD_NEXT_INDEX, .id = stream->listed.id, .owner = stream });
}

static void ask_for_packet(struct live_stream *stream)
{
    const struct live_trace *trace = stream->owner;
    stream->state = trace->is_fetching_metadata ? STREAM_NEEDS_METADATA : STREAM_ASKING;
    if (stream->state == STREAM_ASKING)
        gw_wire_send(&trace->viewer->wire, stream->fetch);
}

static void on_taken(void *ctx)
{
    struct live_stream *stream = ctx;
    if (stream->state == STREAM_PAUSED)
        ask_for_index(stream);
}

static void check_caught_up(struct gw_viewer *viewer)
{
    if (viewer->is_caught_up || !viewer->is_settled || viewer->backlog_streams)
        return;
    viewer->is_caught_up = true;
    viewer->opts.on_caught_up(viewer->opts.ctx);
}

static void leave_backlog(struct live_stream *stream)
{
    stream->owner->viewer->backlog_streams -= stream->in_backlog;
    stream->in_backlog = false;
    check_caught_up(stream->owner->viewer);
}

static void end_stream(struct live_stream *stream)
{
    stream->state = STREAM_ENDED;
    gw_stream_end(stream->stream);
}

static struct live_trace *trace_of(struct gw_viewer *viewer, uint64_t id)
{
    for (size_t i = viewer->traces.len; i--;)
        if (viewer->traces.at[i]->id == id)
            return viewer->traces.at[i];
    struct live_trace *trace = GW_NEW(struct live_trace);
    *trace = (struct live_trace){ .viewer = viewer, .id = id, .trace = viewer->opts.open_trace(viewer->opts.ctx) };
    return *GW_PUSH(viewer->traces) = trace;
}

static void note_attached(struct gw_viewer *viewer)
{
    if (viewer->state != GW_VIEWER_ATTACHING)
        return;
    viewer->state = GW_VIEWER_FOLLOWING;
    viewer->opts.on_attached(viewer->opts.ctx);
    ask_for_streams(viewer);
}

static int on_stream(void *ctx, const struct gw_listed_stream *listed)
{
    struct gw_viewer *viewer = ctx;
    note_attached(viewer);
    struct live_trace *trace = trace_of(viewer, listed->trace_id);
    if (listed->is_metadata) {
        trace->has_metadata = true;
        trace->metadata_id = listed->id;
        return 0;
    }
    struct live_stream *stream = GW_NEW(struct live_stream);
    *stream = (struct live_stream){ .owner = trace, .listed = *listed };
    size_t len = strlen(listed->name);
    const uint32_t cpu = gw_name_take_number(listed->name, &len);
    char *channel = gw_strndup(listed->name, len);
    stream->stream = gw_trace_add_stream(
        trace->trace,
        &(struct gw_stream_opts){ listed->name, channel, cpu < GW_CPUS_MAX ? cpu : GW_NONE, NULL, stream, on_taken });
    free(channel);
    if (!stream->stream) {
        free(stream);
        return GW_FAIL(&viewer->wire.err, "a trace has more than %d streams", GW_STREAMS_MAX);
    }
    stream->in_backlog = !viewer->is_settled && !viewer->opts.from_now;
    viewer->backlog_streams += stream->in_backlog;
    *GW_PUSH(trace->streams) = stream;
    return 0;
}

static void ask_idle_streams(struct gw_viewer *viewer)
{
    for (size_t i = 0; i < viewer->traces.len; i++) {
        struct live_trace *trace = viewer->traces.at[i];
        if (!gw_trace_decoder(trace->trace)->metadata.total_bytes)
            ask_for_metadata(trace);
        for (size_t k = 0; k < trace->streams.len; k++) {
            if (trace->streams.at[k]->state == STREAM_IDLE)
                ask_for_index(trace->streams.at[k]);
            else if (trace->streams.at[k]->state == STREAM_RETRYING)
                ask_for_packet(trace->streams.at[k]);
        }
    }
}

static void on_new_streams(struct gw_viewer *viewer, const struct gw_reply *reply)
{
    viewer->is_listing = false;
    viewer->is_closed = reply->status != GW_STATUS_OK && reply->status != GW_NEW_STREAMS_NONE;
    if (reply->len || viewer->is_closed || !viewer->is_settled)
        ask_idle_streams(viewer);
    viewer->is_settled = true;
    check_caught_up(viewer);
}

static void follow_flags(struct live_trace *trace, uint32_t flags)
{
    if (flags & GW_FLAG_NEW_METADATA)
        ask_for_metadata(trace);
    if (flags & GW_FLAG_NEW_STREAMS)
        ask_for_streams(trace->viewer);
}

static void skip_packet(struct live_stream *stream, struct gw_error *err)
{
    gw_error_add(err, "skipping the packet at byte %" PRIu64 " of \"%s\"", stream->fetch.offset, stream->listed.name);
    report_once(stream->owner, err);
    gw_stream_damaged(stream->stream);
    ask_for_index(stream);
}

static void on_index(struct live_stream *stream, const struct gw_reply *reply)
{
    struct gw_error err;
    err.text[0] = '\0';
    follow_flags(stream->owner, reply->flags);
    if (reply->status == GW_STATUS_OK) {
        const uint64_t len = reply->content_bits / 8 + (reply->content_bits % 8 != 0);
        stream->fetch =
            (struct gw_request){ GW_CMD_GET_PACKET, stream->listed.id, reply->offset, (uint32_t)len, false, stream };
        if (len && len <= GW_PACKET_BYTES_MAX) {
            ask_for_packet(stream);
        } else {
            gw_error_add(&err, "the relay says that it has %" PRIu64 " bytes", len);
            skip_packet(stream, &err);
        }
        return;
    }
    stream->state = STREAM_IDLE;
    if (reply->status == GW_INDEX_INACTIVE) {
        const struct gw_channel *channel =
            gw_decoder_channel(gw_trace_decoder(stream->owner->trace), reply->channel_id);
        if (channel)
            gw_stream_beacon(stream->stream, gw_channel_ns(channel, reply->end_cycles));
    } else if (reply->status == GW_INDEX_HUP || reply->status == GW_INDEX_EOF) {
        end_stream(stream);
        ask_for_streams(stream->owner->viewer);
    } else if (reply->status != GW_INDEX_RETRY) {
        gw_error_add(&err, "the relay cannot read the rest of the stream \"%s\"; see its log", stream->listed.name);
        report_once(stream->owner, &err);
        gw_stream_damaged(stream->stream);
        end_stream(stream);
    }
    leave_backlog(stream);
}

static void on_packet(struct live_stream *stream, const struct gw_reply *reply)
{
    struct gw_viewer *viewer = stream->owner->viewer;
    struct gw_packet *packet = viewer->packet;
    struct gw_error err;
    err.text[0] = '\0';
    viewer->packet = NULL;
    follow_flags(stream->owner, reply->flags);
    if (!packet && (reply->status == GW_PACKET_RETRY || reply->flags)) {
        stream->state = STREAM_RETRYING;
        return;
    }
    if (!packet || reply->len != reply->request.len) {
        gw_error_add(&err, "the relay cannot read it; see its log");
    } else if (gw_decoder_read_packet(gw_trace_decoder(stream->owner->trace), packet->data, packet->len, packet->len,
                                      &packet->info, &err) == GW_RUN_OK) {
        packet->offset = reply->request.offset;
        packet->replayed = stream->in_backlog;
        gw_stream_push(stream->stream, packet);
        ask_for_index(stream);
        return;
    }
    gw_packet_unref(packet);
    skip_packet(stream, &err);
}

static void on_metadata(struct live_trace *trace, const struct gw_reply *reply)
{
    trace->is_fetching_metadata = false;
    if (reply->len) {
        ask_for_metadata(trace);
        return;
    }
    gw_trace_metadata_done(trace->trace);
    for (size_t i = 0; i < trace->streams.len; i++)
        if (trace->streams.at[i]->state == STREAM_NEEDS_METADATA)
            ask_for_packet(trace->streams.at[i]);
}

static int on_payload(void *ctx, const struct gw_reply *reply, uint64_t at, const uint8_t *bytes, size_t len)
{
    struct gw_viewer *viewer = ctx;
    if (reply->request.command == GW_CMD_GET_PACKET) {
        if (!viewer->packet)
            viewer->packet = gw_packet_new((size_t)reply->len);
        memcpy(viewer->packet->data + at, bytes, len);
        return 0;
    }
    struct live_trace *trace = reply->request.owner;
    struct gw_error err = { 0 };
    if (trace && gw_trace_add_metadata(trace->trace, bytes, len, &err) < 0) {
        gw_error_add(&err, "cannot load the metadata");
        report_once(trace, &err);
    }
    return 0;
}

static int on_reply(void *ctx, const struct gw_reply *reply)
{
    struct gw_viewer *viewer = ctx;
    switch (reply->request.command) {
    case GW_CMD_CONNECT:
        gw_wire_send(&viewer->wire, (struct gw_request){ .command = GW_CMD_CREATE_VIEWER });
        break;
    case GW_CMD_CREATE_VIEWER:
        if (reply->status != GW_STATUS_OK)
            return GW_FAIL(&viewer->wire.err, "it refused a new viewer");
        gw_wire_send(&viewer->wire, (struct gw_request){ .command = GW_CMD_ATTACH,
                                                         .id = viewer->opts.session_id,
                                                         .from_now = viewer->opts.from_now });
        break;
    case GW_CMD_ATTACH:
        viewer->refusal = reply->status;
        if (reply->status != GW_STATUS_OK)
            viewer->state = GW_VIEWER_REFUSED;
        note_attached(viewer);
        break;
    case GW_CMD_NEW_STREAMS:
        on_new_streams(viewer, reply);
        break;
    case GW_CMD_NEXT_INDEX:
        on_index(reply->request.owner, reply);
        break;
    case GW_CMD_GET_PACKET:
        on_packet(reply->request.owner, reply);
        break;
    case GW_CMD_GET_METADATA:
        if (reply->request.owner)
            on_metadata(reply->request.owner, reply);
        break;
    case GW_CMD_LIST_SESSIONS:
        break;
    }
    return 0;
}

struct gw_viewer *gw_viewer_new(const struct gw_viewer_opts *opts)
{
    struct gw_viewer *viewer = GW_NEW(struct gw_viewer);
    viewer->opts = *opts;
    gw_wire_init(&viewer->wire, &(struct gw_wire_handler){ viewer, NULL, on_stream, on_payload, on_reply });
    return viewer;
}

static void close_trace(struct gw_viewer *viewer, size_t index)
{
    struct live_trace *trace = viewer->traces.at[index];
    viewer->opts.close_trace(viewer->opts.ctx, trace->trace);
    for (size_t i = 0; i < trace->streams.len; i++)
        free(trace->streams.at[i]);
    free(trace->streams.at);
    /* The relay keeps a closed metadata stream until it has twice said that there is no more. */
    for (int i = 0; i < 2 && trace->has_metadata && !viewer->is_closed; i++)
        gw_wire_send(&viewer->wire, (struct gw_request){ .command = GW_CMD_GET_METADATA, .id = trace->metadata_id });
    free(trace);
    viewer->traces.at[index] = viewer->traces.at[--viewer->traces.len];
}

void gw_viewer_free(struct gw_viewer *viewer)
{
    if (!viewer)
        return;
    while (viewer->traces.len) {
        struct live_trace *trace = viewer->traces.at[0];
        for (size_t i = 0; i < trace->streams.len; i++)
            end_stream(trace->streams.at[i]);
        gw_trace_run(trace->trace, SIZE_MAX);
        close_trace(viewer, 0);
    }
    free(viewer->traces.at);
    gw_packet_unref(viewer->packet);
    gw_wire_fini(&viewer->wire);
    free(viewer);
}

struct gw_wire *gw_viewer_wire(struct gw_viewer *viewer)
{
    return &viewer->wire;
}

enum gw_viewer_state gw_viewer_state(const struct gw_viewer *viewer)
{
    return viewer->state;
}

uint32_t gw_viewer_refusal(const struct gw_viewer *viewer)
{
    return viewer->refusal;
}

void gw_viewer_poll(struct gw_viewer *viewer, uint64_t now_ms)
{
    if (viewer->state != GW_VIEWER_FOLLOWING || !viewer->is_settled)
        return;
    /* The flag for new streams only comes with a packet, which would miss a process that starts on a quiet host. */
    ask_for_streams(viewer);
    ask_idle_streams(viewer);
    for (size_t i = 0; i < viewer->traces.len; i++)
        gw_trace_tick(viewer->traces.at[i]->trace, now_ms, viewer->opts.patience_ms);
}

bool gw_viewer_work(struct gw_viewer *viewer, size_t budget)
{
    bool is_busy = false;
    /* Part of a list of streams is not a whole trace yet. */
    if (!viewer->is_settled || (viewer->wire.in_body && viewer->wire.reply.request.command == GW_CMD_NEW_STREAMS))
        return false;
    for (size_t i = viewer->traces.len; i--;) {
        const struct live_trace *trace = viewer->traces.at[i];
        const enum gw_trace_status status = gw_trace_run(trace->trace, budget);
        is_busy |= status == GW_TRACE_BUSY;
        if (status == GW_TRACE_DONE && !trace->is_fetching_metadata && (trace->streams.len || viewer->is_closed))
            close_trace(viewer, i);
    }
    if (viewer->is_closed && !viewer->traces.len)
        viewer->state = GW_VIEWER_ENDED;
    return is_busy;
}
