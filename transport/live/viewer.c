#include "transport/live/pull.h"

#include "transport/handover/handover.h"

#include <stdlib.h>

#define PATIENCE_MS_MIN 1500
#define NOTES_PER_LAG 6
#define QUIET_LISTS_MAX 25 /* A relay lists no stream while a session is being cleared. */
#define MINOR_WITH_EAGER_STREAMS 14
#define NO_SESSION UINT64_MAX
#define IDENTITY_BYTES 20 /* Of packetised metadata: the magic number, and the trace's UUID. */
#define FRAGMENT_START 0x1e

void gw_viewer_report(struct gw_live_trace *trace, const struct gw_error *err)
{
    if (!trace->has_failed)
        gw_trace_report(trace->trace, err);
    trace->has_failed = true;
}

void gw_viewer_ask_for_streams(struct gw_viewer *viewer)
{
    if (viewer->is_listing || viewer->is_closed)
        return;
    viewer->is_listing = true;
    gw_wire_send(&viewer->wire, (struct gw_request){ .command = GW_CMD_NEW_STREAMS, .id = viewer->opts.session_id });
    /* Such a relay also sends the streams that appear after it has counted them. The wire can only tell those from a
     * reply of this kind, and this one brings no streams of its own. */
    if (viewer->wire.minor >= MINOR_WITH_EAGER_STREAMS)
        gw_wire_send(&viewer->wire, (struct gw_request){ .command = GW_CMD_NEW_STREAMS, .id = NO_SESSION });
}

void gw_viewer_ask_for_metadata(struct gw_live_trace *trace)
{
    if (!trace->has_metadata || trace->is_fetching_metadata)
        return;
    trace->is_fetching_metadata = true;
    gw_wire_send(&trace->viewer->wire,
                 (struct gw_request){ .command = GW_CMD_GET_METADATA, .id = trace->metadata_id, .owner = trace });
}

/* The relay keeps a closed metadata stream until it has given it all, and twice said that there is no more. */
static void release_metadata(struct gw_viewer *viewer, uint64_t id)
{
    for (int i = 0; i < 3; i++)
        gw_wire_send(&viewer->wire, (struct gw_request){ .command = GW_CMD_GET_METADATA, .id = id });
}

/* NULL for a trace that has been read to its end, which the relay can list again. */
static struct gw_live_trace *trace_of(struct gw_viewer *viewer, const struct gw_listed_stream *listed)
{
    for (size_t i = viewer->traces.len; i--;)
        if (viewer->traces.at[i]->id == listed->trace_id)
            return viewer->traces.at[i];
    const uint64_t key = gw_hash(listed->path_hash, listed->trace_id);
    for (size_t i = 0; i < GW_MIN(viewer->closed_count, GW_CLOSED_TRACES_MAX); i++)
        if (viewer->closed[i] == key)
            return NULL;
    const bool is_read_elsewhere = listed->is_per_process && viewer->status.withholds_processes &&
                                   viewer->opts.on_process && viewer->opts.on_process(viewer->opts.ctx, listed->path);
    struct gw_live_trace *trace = GW_NEW(struct gw_live_trace);
    *trace = (struct gw_live_trace){ .viewer = viewer,
                                     .id = listed->trace_id,
                                     .key = key,
                                     .is_per_process = listed->is_per_process,
                                     .level_ms = viewer->now_ms,
                                     .level_ns = GW_TIME_MIN,
                                     .is_read_elsewhere = is_read_elsewhere,
                                     .trace = is_read_elsewhere ? gw_trace_new_unread()
                                                                : viewer->opts.open_trace(viewer->opts.ctx) };
    gw_trace_tick(trace->trace, viewer->now_ms, UINT64_MAX);
    viewer->has_processes |= listed->is_per_process && !is_read_elsewhere;
    return *GW_PUSH(viewer->traces) = trace;
}

static void note_attached(struct gw_viewer *viewer)
{
    if (viewer->state != GW_VIEWER_ATTACHING)
        return;
    viewer->state = GW_VIEWER_FOLLOWING;
    viewer->attached_wall_ns = viewer->has_attached ? viewer->attached_wall_ns : viewer->wall_ns;
    viewer->has_attached = true;
    viewer->status.withholds_processes = viewer->wire.minor < MINOR_WITH_EAGER_STREAMS;
    viewer->opts.on_attached(viewer->opts.ctx);
    gw_viewer_ask_for_streams(viewer);
}

static int on_session(void *ctx, const struct gw_listed_session *session)
{
    struct gw_viewer *viewer = ctx;
    viewer->is_found |= session->id == viewer->opts.session_id && strcmp(session->source, viewer->opts.source) == 0;
    return 0;
}

static int on_stream(void *ctx, const struct gw_listed_stream *listed)
{
    struct gw_viewer *viewer = ctx;
    note_attached(viewer);
    viewer->quiet_lists = QUIET_LISTS_MAX;
    struct gw_live_trace *trace = trace_of(viewer, listed);
    if (!trace) {
        if (listed->is_metadata)
            release_metadata(viewer, listed->id);
        return 0;
    }
    if (listed->is_metadata) {
        trace->has_metadata = trace->is_metadata_fresh = true;
        trace->metadata_id = listed->id;
        return 0;
    }
    const uint32_t index = gw_map_get(&trace->pull_of_id, listed->id);
    if (index < trace->pulls.len) {
        gw_pull_relist(trace->pulls.at[index]);
        return 0;
    }
    struct gw_pull *pull = gw_pull_new(trace, listed);
    if (!pull)
        return GW_FAIL(&viewer->wire.err, "a trace has more than %d streams", GW_STREAMS_MAX);
    gw_map_put(&trace->pull_of_id, listed->id, (uint32_t)trace->pulls.len);
    *GW_PUSH(trace->pulls) = pull;
    return 0;
}

static void ask_every_stream(struct gw_viewer *viewer)
{
    for (size_t i = 0; i < viewer->traces.len; i++) {
        struct gw_live_trace *trace = viewer->traces.at[i];
        if (trace->is_metadata_fresh || trace->is_owed)
            gw_viewer_ask_for_metadata(trace);
        for (size_t k = 0; k < trace->pulls.len; k++)
            gw_pull_ask(trace->pulls.at[k]);
    }
}

/* The tracer's clock may differ from ours, so a gap that reaches to the present covers both. */
static int64_t latest_ns(const struct gw_viewer *viewer)
{
    const int64_t heard_ns = viewer->status.heard_ns;
    const int64_t silent_ns = heard_ns == GW_TIME_MIN ? 0 : (int64_t)(viewer->now_ms - viewer->heard_ms) * GW_NS_PER_MS;
    return GW_MIN(GW_MAX(viewer->wall_ns, heard_ns + silent_ns) + viewer->opts.timer_ns, GW_TIME_MAX);
}

static void report_missed(struct gw_viewer *viewer, int64_t since_wall_ns)
{
    const int64_t heard_ns = viewer->status.heard_ns, end_ns = latest_ns(viewer);
    const int64_t begin_ns = (heard_ns == GW_TIME_MIN ? since_wall_ns : GW_MIN(since_wall_ns, heard_ns));
    struct gw_gap gap = { .id = gw_hash(gw_hash(viewer->opts.session_id, viewer->misses++), (uint64_t)end_ns) | 1,
                          .cause = GW_GAP_DETACHED,
                          .cpu = GW_NONE,
                          .events_lost = GW_COUNT_UNKNOWN,
                          .packets_lost = GW_COUNT_UNKNOWN };
    gap.begin_ns = gap.outer_begin_ns = GW_MAX(begin_ns - viewer->opts.timer_ns, 0);
    gap.end_ns = gap.outer_end_ns = end_ns;
    viewer->opts.on_missed(viewer->opts.ctx, &gap);
}

void gw_viewer_cut_off(struct gw_pull *pull)
{
    struct gw_live_trace *trace = pull->owner;
    if (!gw_stream_cut_off(pull->stream, latest_ns(trace->viewer)) && !trace->is_missed && !trace->is_read_elsewhere) {
        trace->is_missed = true;
        report_missed(trace->viewer, pull->in_backlog ? 0 : pull->listed_wall_ns);
    }
    trace->is_cut_off = true;
    gw_pull_end(pull);
}

static void cut_off_unlisted(struct gw_viewer *viewer, bool may_hide_streams)
{
    for (size_t i = 0; i < viewer->traces.len; i++) {
        const struct gw_live_trace *trace = viewer->traces.at[i];
        for (size_t k = 0; k < trace->pulls.len; k++)
            if (trace->pulls.at[k]->state == GW_PULL_UNLISTED)
                gw_viewer_cut_off(trace->pulls.at[k]);
    }
    if (may_hide_streams)
        report_missed(viewer, viewer->is_settled ? viewer->listed_wall_ns : 0);
}

static void on_new_streams(struct gw_viewer *viewer, const struct gw_reply *reply)
{
    const bool was_rejoining = viewer->is_rejoining;
    viewer->is_listing = false;
    viewer->is_closed = reply->status != GW_STATUS_OK && reply->status != GW_NEW_STREAMS_NONE;
    if (viewer->is_rejoining && (reply->status != GW_NEW_STREAMS_NONE || viewer->quiet_lists++ >= QUIET_LISTS_MAX)) {
        /* A process's buffers can come and go while there is no connection, and leave no sign. */
        cut_off_unlisted(viewer, viewer->is_settled && (viewer->has_processes || !viewer->starts_over));
        viewer->is_rejoining = false;
    }
    if (!viewer->is_rejoining)
        viewer->listed_wall_ns = viewer->wall_ns;
    if (reply->len || viewer->is_closed || !viewer->is_settled || was_rejoining)
        ask_every_stream(viewer);
    viewer->is_settled = true;
}

static int refuse(struct gw_viewer *viewer, uint32_t status)
{
    viewer->state = GW_VIEWER_REFUSED;
    viewer->refusal = status;
    return GW_FAIL(&viewer->wire.err, "%s",
                   status == GW_ATTACH_UNKNOWN    ? "it was destroyed"
                   : status == GW_ATTACH_NOT_LIVE ? "it is not live"
                   : status == GW_ATTACH_ALREADY  ? "it still has a viewer"
                                                  : "the relay refused");
}

/* A hash of the start of the metadata, up to the trace's UUID: in CTF 2, of its first fragment. 0 if it is cut short.
 */
static uint64_t identity_of(const struct gw_packet *bytes)
{
    if (bytes->len < IDENTITY_BYTES)
        return 0;
    const uint8_t *end = bytes->data[0] == FRAGMENT_START ? memchr(bytes->data + 1, FRAGMENT_START, bytes->len - 1)
                                                          : bytes->data + IDENTITY_BYTES;
    return end ? gw_hash_bytes((const char *)bytes->data, (size_t)(end - bytes->data)) | 1 : 0;
}

/* A relay that has restarted gives the same ids to other traces. */
static bool is_same_trace(struct gw_live_trace *trace, const struct gw_packet *bytes)
{
    const uint64_t identity = identity_of(bytes);
    trace->identity = trace->identity ? trace->identity : identity;
    return !identity || identity == trace->identity;
}

static int on_metadata(struct gw_live_trace *trace, const struct gw_packet *bytes)
{
    trace->is_fetching_metadata = false;
    if (!bytes) {
        gw_trace_metadata_done(trace->trace);
        for (size_t i = 0; i < trace->pulls.len; i++)
            if (trace->pulls.at[i]->packet_request != GW_PACKET_REQUEST_NONE)
                gw_pull_ask(trace->pulls.at[i]);
        return 0;
    }
    if (trace->is_metadata_fresh) {
        if (!is_same_trace(trace, bytes))
            return refuse(trace->viewer, GW_ATTACH_UNKNOWN);
        gw_trace_restart_metadata(trace->trace);
    }
    trace->is_metadata_fresh = trace->is_owed = false;
    struct gw_error err = { 0 };
    if (gw_trace_add_metadata(trace->trace, bytes->data, bytes->len, &err) < 0) {
        gw_error_add(&err, "cannot load the metadata");
        gw_viewer_report(trace, &err);
    }
    gw_viewer_ask_for_metadata(trace);
    return 0;
}

static int on_payload(void *ctx, const struct gw_reply *reply, uint64_t at, const uint8_t *bytes, size_t len)
{
    struct gw_viewer *viewer = ctx;
    if (!viewer->payload)
        viewer->payload = gw_packet_new((size_t)reply->len);
    memcpy(viewer->payload->data + at, bytes, len);
    return 0;
}

static void attach(struct gw_viewer *viewer)
{
    /* Until something has been heard, there is no telling what came before "now" from what came after. */
    const bool from_now = viewer->opts.from_now && viewer->status.heard_ns == GW_TIME_MIN;
    viewer->starts_over = viewer->has_attached && !from_now;
    gw_wire_send(&viewer->wire,
                 (struct gw_request){ .command = GW_CMD_ATTACH, .id = viewer->opts.session_id, .from_now = from_now });
}

static int on_reply(void *ctx, const struct gw_reply *reply)
{
    struct gw_viewer *viewer = ctx;
    struct gw_packet *payload = viewer->payload;
    viewer->payload = NULL;
    int rc = 0;
    switch (reply->request.command) {
    case GW_CMD_CONNECT:
        gw_wire_send(&viewer->wire, (struct gw_request){ .command = GW_CMD_CREATE_VIEWER });
        break;
    case GW_CMD_CREATE_VIEWER:
        if (reply->status != GW_STATUS_OK)
            return GW_FAIL(&viewer->wire.err, "it refused a new viewer");
        if (viewer->needs_finding)
            gw_wire_send(&viewer->wire, (struct gw_request){ .command = GW_CMD_LIST_SESSIONS });
        else
            attach(viewer);
        break;
    case GW_CMD_LIST_SESSIONS:
        if (!viewer->is_found)
            return refuse(viewer, GW_ATTACH_UNKNOWN);
        attach(viewer);
        break;
    case GW_CMD_ATTACH:
        if (reply->status != GW_STATUS_OK)
            return refuse(viewer, reply->status);
        note_attached(viewer);
        break;
    case GW_CMD_NEW_STREAMS:
        if (reply->request.id != NO_SESSION)
            on_new_streams(viewer, reply);
        break;
    case GW_CMD_NEXT_INDEX:
        gw_pull_index(reply->request.owner, reply);
        break;
    case GW_CMD_GET_PACKET:
        gw_pull_packet(reply->request.owner, reply, payload);
        break;
    case GW_CMD_GET_METADATA:
        rc = reply->request.owner ? on_metadata(reply->request.owner, payload) : 0;
        gw_packet_unref(payload);
        break;
    }
    viewer->status.is_caught_up |= viewer->is_settled && !viewer->backlog_streams;
    return rc;
}

static void start_wire(struct gw_viewer *viewer)
{
    viewer->state = GW_VIEWER_ATTACHING;
    gw_wire_init(&viewer->wire, &(struct gw_wire_handler){ viewer, on_session, on_stream, on_payload, on_reply });
}

struct gw_viewer *gw_viewer_new(const struct gw_viewer_opts *opts)
{
    struct gw_viewer *viewer = GW_NEW(struct gw_viewer);
    viewer->opts = *opts;
    gw_pace_init(&viewer->pace, &opts->buffer->idle_sessions, opts->timer_ns);
    viewer->first_heard_ns = viewer->status.heard_ns = GW_TIME_MIN;
    start_wire(viewer);
    return viewer;
}

void gw_viewer_disconnect(struct gw_viewer *viewer)
{
    gw_wire_fini(&viewer->wire);
    start_wire(viewer);
    gw_packet_unref(viewer->payload);
    viewer->payload = NULL;
    viewer->is_found = viewer->is_listing = viewer->is_closed = false;
    viewer->needs_finding = true;
    viewer->is_rejoining = viewer->has_attached;
    viewer->quiet_lists = 0;
    for (size_t i = 0; i < viewer->traces.len; i++) {
        struct gw_live_trace *trace = viewer->traces.at[i];
        trace->has_metadata = trace->is_fetching_metadata = false;
        for (size_t k = 0; k < trace->pulls.len; k++)
            gw_pull_disconnect(trace->pulls.at[k]);
    }
}

void gw_viewer_give_up(struct gw_viewer *viewer)
{
    gw_viewer_disconnect(viewer);
    /* Any session can have gained streams since they were last listed. */
    cut_off_unlisted(viewer, true);
}

static void close_trace(struct gw_viewer *viewer, size_t index)
{
    struct gw_live_trace *trace = viewer->traces.at[index];
    if (trace->is_read_elsewhere)
        gw_trace_free(trace->trace);
    else
        viewer->opts.close_trace(viewer->opts.ctx, trace->trace);
    for (size_t i = 0; i < trace->pulls.len; i++)
        gw_pull_free(trace->pulls.at[i]);
    free(trace->pulls.at);
    gw_map_fini(&trace->pull_of_id);
    if (trace->has_metadata && !viewer->is_closed)
        release_metadata(viewer, trace->metadata_id);
    viewer->closed[viewer->closed_count++ % GW_CLOSED_TRACES_MAX] = trace->key;
    free(trace);
    viewer->traces.at[index] = viewer->traces.at[--viewer->traces.len];
}

void gw_viewer_free(struct gw_viewer *viewer)
{
    if (!viewer)
        return;
    while (viewer->traces.len) {
        gw_trace_abandon(viewer->traces.at[0]->trace);
        close_trace(viewer, 0);
    }
    free(viewer->traces.at);
    gw_pace_fini(&viewer->pace);
    gw_packet_unref(viewer->payload);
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

const struct gw_viewer_status *gw_viewer_status(const struct gw_viewer *viewer)
{
    return &viewer->status;
}

/* The time that has passed since the trace was level with the tracer, less the time that it has covered since. */
static uint64_t lag_of(const struct gw_live_trace *trace, uint64_t now_ms)
{
    const struct gw_trace_stats *stats = gw_trace_stats(trace->trace);
    if (trace->is_level || stats->first_ns > stats->last_ns)
        return 0;
    const int64_t from_ns = trace->level_ns == GW_TIME_MIN ? stats->first_ns : trace->level_ns;
    const uint64_t covered_ms = (uint64_t)(GW_MAX(stats->last_ns - from_ns, 0) / GW_NS_PER_MS);
    return now_ms - trace->level_ms - GW_MIN(covered_ms, now_ms - trace->level_ms);
}

/* One that is far behind after a suspension or an outage gains ground again, and is left to catch up. */
static void shed_if_hopeless(struct gw_live_trace *trace, uint64_t now_ms)
{
    const uint64_t lag_ms = lag_of(trace, now_ms), lag_ms_max = trace->viewer->opts.lag_ms_max;
    if (!lag_ms_max || now_ms - trace->noted_ms < lag_ms_max / NOTES_PER_LAG)
        return;
    if (trace->noted_lag_ms >= lag_ms_max && lag_ms > trace->noted_lag_ms &&
        gw_trace_skip(trace->trace, gw_add_ns(gw_trace_stats(trace->trace)->last_ns, (int64_t)lag_ms * GW_NS_PER_MS)))
        gw_trace_notice(trace->trace,
                        "%.1f s behind and losing ground, so those events are skipped; loss is still counted",
                        (double)lag_ms / 1000);
    trace->noted_ms = now_ms;
    trace->noted_lag_ms = lag_ms;
}

uint64_t gw_viewer_poll_ms(const struct gw_viewer *viewer)
{
    return viewer->pace.poll_ms;
}

uint64_t gw_viewer_next_poll_ms(struct gw_viewer *viewer)
{
    /* A process's own buffers may not outlast a longer wait. */
    bool is_active = !viewer->is_settled || viewer->has_processes || viewer->is_rejoining || viewer->is_closed;
    uint64_t tick_ms = UINT64_MAX;
    for (size_t i = 0; i < viewer->traces.len; i++) {
        const struct gw_live_trace *trace = viewer->traces.at[i];
        for (size_t k = 0; k < trace->pulls.len; k++) {
            const struct gw_pull *pull = trace->pulls.at[k];
            const uint64_t of_stream_ms =
                gw_pace_tick_ms(&viewer->pace, viewer->now_ms, gw_stream_status(pull->stream)->heard_ns);
            is_active |= !pull->is_level;
            tick_ms = GW_MIN(tick_ms, of_stream_ms);
        }
    }
    if (is_active)
        gw_pace_note_activity(&viewer->pace, viewer->now_ms);
    return gw_pace_next_ms(&viewer->pace, viewer->now_ms, tick_ms);
}

void gw_viewer_poll(struct gw_viewer *viewer, uint64_t now_ms, int64_t wall_ns)
{
    viewer->now_ms = now_ms;
    viewer->wall_ns = wall_ns;
    viewer->listed_wall_ns = viewer->listed_wall_ns ? viewer->listed_wall_ns : wall_ns;
    viewer->status.lag_ms = 0;
    const bool is_following = viewer->state == GW_VIEWER_FOLLOWING && viewer->is_settled;
    if (is_following) {
        /* The flag for new streams only comes with a packet, which would miss a process that starts on a quiet host. */
        gw_viewer_ask_for_streams(viewer);
        if (!viewer->is_rejoining)
            ask_every_stream(viewer);
    }
    const uint64_t patience_ms = (uint64_t)GW_MAX(3 * viewer->opts.timer_ns / GW_NS_PER_MS, PATIENCE_MS_MIN);
    for (size_t i = 0; i < viewer->traces.len; i++) {
        /* A stream is only silent if the relay says so. */
        struct gw_live_trace *trace = viewer->traces.at[i];
        const struct gw_pull *awaited = gw_trace_awaited(trace->trace);
        gw_trace_tick(trace->trace, now_ms, awaited && awaited->is_level ? patience_ms : UINT64_MAX);
        if (is_following)
            viewer->status.lag_ms = GW_MAX(viewer->status.lag_ms, lag_of(trace, now_ms));
        /* Once the session has ended, no more can pile up. */
        if (is_following && !viewer->is_closed && !trace->is_read_elsewhere)
            shed_if_hopeless(trace, now_ms);
    }
}

void gw_viewer_expect_heirs(struct gw_viewer *viewer)
{
    for (size_t i = 0; i < viewer->traces.len; i++)
        if (!viewer->traces.at[i]->is_read_elsewhere)
            gw_trace_expect_heir(viewer->traces.at[i]->trace);
}

static void note_level(struct gw_live_trace *trace, enum gw_trace_status status)
{
    const struct gw_pull *awaited = gw_trace_awaited(trace->trace);
    trace->is_level = status != GW_TRACE_BUSY && (!awaited || awaited->is_level);
    if (!trace->is_level)
        return;
    /* The relay's word is as old as the question, and this process may have stood still since. */
    trace->level_ms = awaited ? awaited->level_ms : trace->viewer->now_ms;
    trace->level_ns = GW_MAX(gw_trace_stats(trace->trace)->last_ns,
                             awaited ? gw_stream_status(awaited->stream)->heard_ns : GW_TIME_MIN);
}

bool gw_viewer_work(struct gw_viewer *viewer, size_t budget)
{
    bool is_busy = false;
    /* Part of a list of streams is not a whole trace yet. */
    if (!viewer->is_settled || (viewer->wire.in_body && viewer->wire.reply.request.command == GW_CMD_NEW_STREAMS) ||
        (viewer->is_rejoining && viewer->state == GW_VIEWER_FOLLOWING))
        return false;
    for (size_t i = viewer->traces.len; i--;) {
        struct gw_live_trace *trace = viewer->traces.at[i];
        const enum gw_trace_status status = gw_trace_run(trace->trace, budget);
        note_level(trace, status);
        is_busy |= status == GW_TRACE_BUSY;
        if (status != GW_TRACE_DONE || trace->is_fetching_metadata || (!trace->pulls.len && !viewer->is_closed))
            continue;
        viewer->status.is_cut_short |=
            !trace->is_per_process && !trace->is_cut_off && gw_trace_was_cut_short(trace->trace);
        close_trace(viewer, i);
    }
    if (viewer->is_closed && !viewer->traces.len)
        viewer->state = GW_VIEWER_ENDED;
    return is_busy;
}
