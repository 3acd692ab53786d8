#include "transport/live/pull.h"

#include "transport/stream_name.h"

#include <inttypes.h>

#define QUEUE_BYTES_OWN (1u << 20)    /* What a stream can hold without drawing on the shared buffer. */
#define MINOR_WITHOUT_PACKET_RETRY 11 /* From this version on, a packet that has an index can always be had. */
#define MINOR_WITH_CHUNKS 11
#define METADATA_WAIT_MS 5000
#define FIRST_METADATA_WAIT_MS 60000 /* Nothing can be read without it. */
#define ABSENCE_MS_MIN 100
#define CLOCK_SKEW_NS (5 * GW_NS_PER_S)

static void charge(struct gw_pull *pull, size_t queued_bytes)
{
    pull->owner->viewer->opts.buffer->used_bytes += queued_bytes - pull->charged_bytes;
    pull->charged_bytes = queued_bytes;
}

/* A backlog has no alert that is urgent, and is faster to analyse while it is still in the cache. */
static bool has_room(const struct gw_pull *pull)
{
    const struct gw_fetch_buffer *buffer = pull->owner->viewer->opts.buffer;
    return pull->charged_bytes < QUEUE_BYTES_OWN ||
           ((!pull->in_backlog || gw_stream_is_awaited(pull->stream)) && buffer->used_bytes < GW_FETCH_BYTES_MAX);
}

static void expect_metadata(struct gw_live_trace *trace)
{
    trace->owed_ms = trace->is_owed ? trace->owed_ms : trace->viewer->now_ms;
    trace->is_owed = !trace->has_waited_in_vain;
}

static bool waits_for_metadata(const struct gw_pull *pull)
{
    struct gw_live_trace *trace = pull->owner;
    if (!trace->has_failed && !gw_decoder_channel(gw_trace_decoder(trace->trace), pull->channel_id))
        expect_metadata(trace);
    const uint64_t wait_ms =
        trace->is_metadata_fresh && !trace->viewer->is_closed ? FIRST_METADATA_WAIT_MS : METADATA_WAIT_MS;
    if (trace->is_owed && trace->viewer->now_ms - trace->owed_ms > wait_ms) {
        trace->is_owed = false;
        trace->has_waited_in_vain = true;
    }
    return trace->is_owed;
}

static void ask_for_index(struct gw_pull *pull)
{
    struct gw_viewer *viewer = pull->owner->viewer;
    if (pull->index_request == GW_INDEX_REQUEST_SENT || pull->index_request == GW_INDEX_REQUEST_HELD)
        return;
    pull->asked_ms = viewer->now_ms;
    pull->index_request = has_room(pull) ? GW_INDEX_REQUEST_SENT : GW_INDEX_REQUEST_PAUSED;
    if (pull->index_request == GW_INDEX_REQUEST_SENT)
        gw_wire_send(&viewer->wire,
                     (struct gw_request){ .command = GW_CMD_NEXT_INDEX, .id = pull->listed.id, .owner = pull });
}

void gw_pull_ask(struct gw_pull *pull)
{
    struct gw_wire *wire = &pull->owner->viewer->wire;
    if (pull->state == GW_PULL_UNLISTED || pull->state == GW_PULL_ENDED)
        return;
    if (pull->packet_request == GW_PACKET_REQUEST_DUE) {
        if (pull->owner->is_fetching_metadata || waits_for_metadata(pull))
            return;
        pull->packet_request = GW_PACKET_REQUEST_SENT;
        gw_wire_send(wire, pull->fetch);
    }
    /* The next index can move the relay on to another file, so it follows the request for the packet. */
    if (pull->packet_request == GW_PACKET_REQUEST_NONE || wire->minor >= MINOR_WITHOUT_PACKET_RETRY)
        ask_for_index(pull);
}

static void on_taken(void *ctx)
{
    struct gw_pull *pull = ctx;
    charge(pull, gw_stream_queued_bytes(pull->stream));
    if (pull->index_request == GW_INDEX_REQUEST_PAUSED)
        gw_pull_ask(pull);
}

struct gw_pull *gw_pull_new(struct gw_live_trace *trace, const struct gw_listed_stream *listed)
{
    struct gw_viewer *viewer = trace->viewer;
    struct gw_pull *pull = GW_NEW(struct gw_pull);
    *pull = (struct gw_pull){ .owner = trace,
                              .listed = *listed,
                              .state = GW_PULL_LISTED,
                              .listed_wall_ns = viewer->listed_wall_ns,
                              .in_backlog = !viewer->is_settled && !viewer->opts.from_now,
                              .starts_midway = !viewer->is_settled && viewer->opts.from_now };
    size_t len = strlen(listed->name);
    const uint32_t cpu = gw_name_take_number(listed->name, &len);
    char *channel = gw_strndup(listed->name, len);
    pull->stream = gw_trace_add_stream(trace->trace, &(struct gw_stream_opts){ .name = listed->name,
                                                                               .channel = channel,
                                                                               .cpu = cpu < GW_CPUS_MAX ? cpu : GW_NONE,
                                                                               .ctx = pull,
                                                                               .on_taken = on_taken,
                                                                               .starts_midway = pull->starts_midway,
                                                                               .timer_ns = viewer->opts.timer_ns });
    free(channel);
    if (!pull->stream) {
        free(pull);
        return NULL;
    }
    viewer->backlog_streams += pull->in_backlog;
    return pull;
}

void gw_pull_free(struct gw_pull *pull)
{
    charge(pull, 0);
    free(pull);
}

static void leave_backlog(struct gw_pull *pull)
{
    pull->owner->viewer->backlog_streams -= pull->in_backlog;
    pull->in_backlog = false;
}

void gw_pull_end(struct gw_pull *pull)
{
    pull->state = GW_PULL_ENDED;
    leave_backlog(pull);
    gw_stream_end(pull->stream);
}

void gw_pull_disconnect(struct gw_pull *pull)
{
    if (pull->state != GW_PULL_ENDED)
        pull->state = GW_PULL_UNLISTED;
    pull->index_request = GW_INDEX_REQUEST_NONE;
    pull->packet_request = GW_PACKET_REQUEST_NONE;
    pull->is_level = false;
    gw_stream_rejoin(pull->stream);
}

void gw_pull_relist(struct gw_pull *pull)
{
    if (pull->state == GW_PULL_UNLISTED)
        pull->state = GW_PULL_LISTED;
}

static void hear(struct gw_viewer *viewer, int64_t time_ns)
{
    viewer->first_heard_ns = viewer->first_heard_ns == GW_TIME_MIN ? time_ns : viewer->first_heard_ns;
    viewer->heard_ms = time_ns > viewer->status.heard_ns ? viewer->now_ms : viewer->heard_ms;
    viewer->status.heard_ns = GW_MAX(viewer->status.heard_ns, time_ns);
}

static void skip_packet(struct gw_pull *pull, struct gw_error *err)
{
    gw_error_add(err, "skipping the packet at byte %" PRIu64 " of \"%s\"", pull->fetch.offset, pull->listed.name);
    gw_viewer_report(pull->owner, err);
    gw_stream_damaged(pull->stream);
}

/* A new connection starts at the relay's earliest packet. */
static bool is_wanted(const struct gw_pull *pull, int64_t end_ns)
{
    const struct gw_stream_status *status = gw_stream_status(pull->stream);
    const struct gw_viewer *viewer = pull->owner->viewer;
    if (pull->owner->is_read_elsewhere)
        return false;
    if (pull->starts_midway && viewer->starts_over && status->packet_ns == GW_TIME_MIN)
        return end_ns > (status->heard_ns != GW_TIME_MIN ? status->heard_ns : viewer->first_heard_ns);
    return end_ns >= gw_stream_wanted_from_ns(pull->stream);
}

static void take_packet_index(struct gw_pull *pull, const struct gw_reply *reply)
{
    const uint64_t len = reply->content_bits / 8 + (reply->content_bits % 8 != 0);
    pull->fetch = (struct gw_request){ .command = GW_CMD_GET_PACKET,
                                       .id = pull->listed.id,
                                       .offset = reply->offset,
                                       .len = (uint32_t)len,
                                       .owner = pull };
    pull->channel_id = reply->channel_id;
    if (len && len <= GW_PACKET_BYTES_MAX) {
        pull->packet_request = GW_PACKET_REQUEST_DUE;
    } else {
        struct gw_error err = { 0 };
        gw_error_add(&err, "the relay says that it has %" PRIu64 " bytes", len);
        skip_packet(pull, &err);
    }
}

static bool was_active(const struct gw_live_trace *trace)
{
    int64_t event_ns = GW_TIME_MIN, heard_ns = GW_TIME_MIN;
    for (size_t i = 0; i < trace->pulls.len; i++) {
        const int64_t last_ns = gw_stream_last_event_ns(trace->pulls.at[i]->stream);
        event_ns = GW_MAX(event_ns, last_ns);
        heard_ns = GW_MAX(heard_ns, gw_stream_status(trace->pulls.at[i]->stream)->heard_ns);
    }
    return event_ns != GW_TIME_MIN && heard_ns - event_ns < trace->viewer->opts.timer_ns / 2;
}

/* Before 2.14, a relay hangs up on a process's streams as it exits, whatever has not been read. That is at least the
 * packet that the exit closed, which is mostly empty. This is whether there is a reason to think that it was not. */
static bool may_have_lost_its_tail(const struct gw_pull *pull)
{
    struct gw_live_trace *trace = pull->owner;
    const struct gw_viewer *viewer = trace->viewer;
    if (!trace->is_per_process)
        return false;
    trace->was_active = trace->is_exiting ? trace->was_active : was_active(trace);
    trace->is_exiting = true;
    const uint64_t absence_ms = (uint64_t)GW_MAX(2 * viewer->opts.timer_ns / GW_NS_PER_MS, ABSENCE_MS_MIN);
    return trace->was_active || !pull->is_level || viewer->now_ms - pull->level_ms > absence_ms;
}

/* A viewer that attaches while the session is being destroyed is told to retry, and then finds no files. */
static bool may_have_hung_up_early(const struct gw_pull *pull)
{
    const bool is_unread = !pull->starts_midway && gw_stream_status(pull->stream)->packet_ns == GW_TIME_MIN;
    return pull->owner->viewer->wire.minor >= MINOR_WITH_CHUNKS && (is_unread || may_have_lost_its_tail(pull));
}

static void take_index(struct gw_pull *pull, const struct gw_reply *reply)
{
    const struct gw_channel *channel = gw_decoder_channel(gw_trace_decoder(pull->owner->trace), reply->channel_id);
    const int64_t end_ns = channel ? gw_channel_ns(channel, reply->end_cycles) : GW_TIME_MAX;
    const bool is_end = reply->status == GW_INDEX_HUP || reply->status == GW_INDEX_EOF;
    const bool wants_all = !pull->starts_midway || pull->owner->viewer->starts_over;
    /* A relay lists a stream for a moment after it has let go of its files. */
    if (is_end && ((pull->state == GW_PULL_LISTED && wants_all) || pull->state == GW_PULL_CLOSING)) {
        gw_viewer_cut_off(pull);
        return;
    }
    if (is_end && may_have_hung_up_early(pull)) {
        pull->state = GW_PULL_CLOSING;
        gw_pull_ask(pull);
        return;
    }
    /* It forgets a stream that it has given in full, and hangs up again on any other. */
    const bool is_forgotten = pull->state == GW_PULL_CLOSING && reply->status == GW_INDEX_ERROR;
    const bool shows_files =
        reply->status != GW_INDEX_RETRY || gw_stream_status(pull->stream)->packet_ns == GW_TIME_MIN;
    if (shows_files || pull->state == GW_PULL_CLOSING)
        pull->state = GW_PULL_OPEN;
    pull->is_level = reply->status != GW_STATUS_OK;
    if (reply->status == GW_STATUS_OK) {
        gw_pace_note_activity(&pull->owner->viewer->pace, pull->owner->viewer->now_ms);
        if (is_wanted(pull, end_ns))
            take_packet_index(pull, reply);
        gw_pull_ask(pull);
        return;
    }
    pull->level_ms = pull->asked_ms;
    leave_backlog(pull);
    if (reply->status == GW_INDEX_INACTIVE && channel) {
        if (pull == pull->owner->pulls.at[0] && end_ns > gw_stream_status(pull->stream)->heard_ns)
            gw_pace_note_beacon(&pull->owner->viewer->pace, pull->asked_ms, end_ns);
        hear(pull->owner->viewer, end_ns);
        gw_stream_beacon(pull->stream, end_ns);
    } else if (is_end || is_forgotten) {
        gw_pull_end(pull);
        gw_viewer_ask_for_streams(pull->owner->viewer);
    } else if (reply->status != GW_INDEX_RETRY && reply->status != GW_INDEX_INACTIVE) {
        struct gw_error err = { 0 };
        gw_error_add(&err, "the relay cannot read the rest of the stream \"%s\"; see its log", pull->listed.name);
        gw_viewer_report(pull->owner, &err);
        gw_stream_damaged(pull->stream);
        gw_pull_end(pull);
        pull->owner->is_cut_off = true;
    }
}

static void follow_flags(struct gw_live_trace *trace, uint32_t flags)
{
    if (flags & GW_FLAG_NEW_METADATA)
        gw_viewer_ask_for_metadata(trace);
    if (flags & GW_FLAG_NEW_STREAMS)
        gw_viewer_ask_for_streams(trace->viewer);
}

void gw_pull_index(struct gw_pull *pull, const struct gw_reply *reply)
{
    follow_flags(pull->owner, reply->flags);
    if (reply->flags & GW_FLAG_NEW_METADATA && reply->status == GW_STATUS_OK)
        expect_metadata(pull->owner);
    if (pull->packet_request == GW_PACKET_REQUEST_NONE) {
        pull->index_request = GW_INDEX_REQUEST_NONE;
        take_index(pull, reply);
    } else {
        pull->index_request = GW_INDEX_REQUEST_HELD;
        pull->next = *reply;
    }
}

static int read_header(const struct gw_pull *pull, const struct gw_reply *reply, struct gw_packet *packet,
                       struct gw_error *err)
{
    if (!packet || reply->len != reply->request.len)
        return GW_FAIL(err, "the relay cannot read it; see its log");
    const enum gw_decode_status result = gw_decoder_read_packet(gw_trace_decoder(pull->owner->trace), packet->data,
                                                                packet->len, packet->len, &packet->info, err);
    if (result != GW_DECODE_OK)
        return result == GW_DECODE_SHORT ? GW_FAIL(err, "it is shorter than its header") : -1;
    const struct gw_channel *channel = gw_stream_channel(pull->stream);
    if (channel && channel != packet->info.channel)
        return GW_FAIL(err, "it belongs to another channel");
    if ((packet->info.content_bits + 7) / 8 > packet->len)
        return GW_FAIL(err, "it is longer than the relay's index says");
    return 0;
}

void gw_pull_packet(struct gw_pull *pull, const struct gw_reply *reply, struct gw_packet *packet)
{
    struct gw_viewer *viewer = pull->owner->viewer;
    struct gw_error err;
    err.text[0] = '\0';
    follow_flags(pull->owner, reply->flags);
    if (!packet && (reply->status == GW_PACKET_RETRY || reply->flags)) {
        pull->packet_request = GW_PACKET_REQUEST_DUE;
        return;
    }
    pull->packet_request = GW_PACKET_REQUEST_NONE;
    if (read_header(pull, reply, packet, &err) < 0) {
        gw_packet_unref(packet);
        skip_packet(pull, &err);
    } else {
        /* Under a flood, the relay may never say that it has no more. */
        if (packet->info.end_ns > viewer->attached_wall_ns + CLOCK_SKEW_NS &&
            viewer->wall_ns > viewer->attached_wall_ns + CLOCK_SKEW_NS)
            leave_backlog(pull);
        hear(viewer, packet->info.end_ns);
        packet->offset = reply->request.offset;
        packet->replayed = pull->in_backlog;
        gw_stream_push(pull->stream, packet);
        charge(pull, gw_stream_queued_bytes(pull->stream));
    }
    if (pull->index_request == GW_INDEX_REQUEST_HELD) {
        pull->index_request = GW_INDEX_REQUEST_NONE;
        take_index(pull, &pull->next);
    } else {
        gw_pull_ask(pull);
    }
}
