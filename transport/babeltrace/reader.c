#include "transport/babeltrace/reader.h"

#include "transport/babeltrace/binder.h"
#include "transport/babeltrace/graph.h"
#include "transport/folder/timer_mark.h"
#include "transport/stream.h"
#include "transport/stream_name.h"

/* What is known of a lane's stream. */
struct follow {
    struct gw_stream *stream;
    uint32_t models;
    uint64_t seed;
    struct gw_packet_info packet; /* The current one, or else the last. */
    uint64_t events_before_packet;
    int64_t last_event_ns, gap_end_ns;
    int64_t ends_ns[GW_LOSS_LOOKBACK + 1]; /* Of the last packets, newest first. */
    uint64_t timer_closed;                 /* A bit for each, set if the next packet did not begin as it ended. */
    struct gw_hole blind;                  /* Open until the first packet, and after the last. */
    struct gw_hole doubt;                  /* Open while the counter cannot be trusted, if it has a gap. */
    struct gw_gap missing;                 /* Waits for the event that ends it, if it has an id. */
};

struct gw_babeltrace {
    struct gw_bt_graph graph;
    struct gw_bt_binder binder;
    struct gw_trace *trace;
    struct follow *follows;
    struct gw_channel channel; /* Stands in for what only the native decoder knows. */
    size_t budget;
    bool is_running;
};

static void begin_hole(const struct gw_babeltrace *reader, const struct gw_hole *hole)
{
    if (hole->models && reader->binder.sink.on_hole_begin)
        reader->binder.sink.on_hole_begin(reader->binder.sink.ctx, hole);
}

static void end_hole(const struct gw_babeltrace *reader, struct gw_hole *hole, int64_t end_ns)
{
    hole->end_ns = GW_MAX(end_ns, hole->begin_ns);
    if (hole->models && reader->binder.sink.on_hole_end)
        reader->binder.sink.on_hole_end(reader->binder.sink.ctx, hole);
}

static struct gw_hole hole_from(const struct follow *follow, int64_t begin_ns, uint64_t gap)
{
    return (struct gw_hole){ begin_ns, GW_TIME_MAX, gap, .cpu = follow->stream->status.cpu, .models = follow->models };
}

static struct gw_gap gap_from(const struct follow *follow, enum gw_gap_cause cause, int64_t begin_ns)
{
    return (struct gw_gap){
        .id = gw_hash(gw_hash(gw_hash(follow->seed, cause), (uint64_t)begin_ns), follow->stream->status.gaps) | 1,
        .cause = cause,
        .channel = follow->stream->status.channel,
        .cpu = follow->stream->status.cpu,
        .begin_ns = begin_ns,
        .events_lost = GW_COUNT_UNKNOWN,
        .packets_lost = GW_COUNT_UNKNOWN
    };
}

static void report_gap(const struct gw_babeltrace *reader, struct follow *follow, struct gw_gap gap, int64_t end_ns)
{
    gap.outer_begin_ns = gap.begin_ns;
    follow->gap_end_ns = gap.outer_end_ns = gap.end_ns = GW_MAX(end_ns, gap.begin_ns);
    follow->stream->status.gaps++;
    follow->stream->status.events_lost += gap.events_lost == GW_COUNT_UNKNOWN ? 0 : gap.events_lost;
    follow->stream->status.packets_lost += gap.packets_lost == GW_COUNT_UNKNOWN ? 0 : gap.packets_lost;
    if (reader->trace->opts.on_gaps)
        reader->trace->opts.on_gaps(reader->trace->opts.ctx, &gap, 1);
}

static void report_with_hole(const struct gw_babeltrace *reader, struct follow *follow, struct gw_gap gap,
                             int64_t end_ns)
{
    struct gw_hole hole = hole_from(follow, gap.begin_ns, gap.id);
    hole.end_ns = GW_MAX(end_ns, gap.begin_ns);
    hole.events_lost = gap.events_lost == GW_COUNT_UNKNOWN ? 0 : gap.events_lost;
    begin_hole(reader, &hole);
    end_hole(reader, &hole, end_ns);
    report_gap(reader, follow, gap, end_ns);
}

/* The counters of the packets before a rise may have been wrong: see gw_counter_faults. */
static int64_t reach_back(const struct gw_babeltrace *reader, const struct follow *follow, int64_t begin_ns)
{
    const struct gw_counter_faults faults = gw_counter_faults_of(&reader->binder.info);
    const bool has_lost = follow->stream->status.events_lost;
    if (has_lost && faults.can_be_stale && follow->last_event_ns >= follow->packet.begin_ns)
        return GW_MIN(begin_ns, GW_MAX(follow->packet.begin_ns, follow->gap_end_ns));
    if (has_lost || !faults.zero_can_be_false)
        return begin_ns;
    for (size_t i = 0; i < GW_LOSS_LOOKBACK; i++)
        if (faults.zero_is_often_false || follow->timer_closed >> i & 1)
            begin_ns = GW_MIN(begin_ns, follow->ends_ns[i + 1]);
    return begin_ns;
}

/* Returns when the next packet begins. A message about a loss comes just before the packet that reveals it. */
static int64_t note_next_packet(struct gw_bt_lane *lane, struct follow *follow)
{
    const bt_message *next;
    for (size_t i = 0; (next = gw_bt_lane_peek(lane, i)); i++) {
        if (bt_message_get_type(next) == BT_MESSAGE_TYPE_PACKET_BEGINNING) {
            const int64_t begin_ns = gw_bt_ns(gw_bt_time(next), follow->ends_ns[0]);
            follow->timer_closed |= begin_ns != follow->ends_ns[0];
            return begin_ns;
        }
    }
    return follow->ends_ns[0];
}

static void take_discarded_events(struct gw_babeltrace *reader, struct gw_bt_lane *lane, const bt_message *message)
{
    struct follow *follow = &reader->follows[lane->index];
    const int64_t packet_ns = note_next_packet(lane, follow); /* Old tracers' packets overlap. */
    const int64_t begin_ns = GW_MIN(gw_bt_ns(gw_bt_time(message), follow->last_event_ns), packet_ns);
    const int64_t end_ns = gw_bt_ns(gw_bt_end_time(message), begin_ns);
    const uint64_t rise = gw_bt_lanes_count(&reader->graph.lanes, lane, message);
    struct gw_gap gap = gap_from(follow, GW_GAP_DISCARDED, reach_back(reader, follow, begin_ns));
    if (follow->doubt.gap) {
        gap.id = follow->doubt.gap;
        gap.begin_ns = follow->doubt.begin_ns;
    }
    gap.rise = gap.id;
    gap.events_lost = rise;
    gap.packets_lost =
        bt_stream_class_supports_discarded_packets(bt_stream_borrow_class_const(lane->stream)) ? 0 : GW_COUNT_UNKNOWN;
    if (!gw_bt_lane_is_trusted(lane)) {
        if (!follow->doubt.gap) {
            follow->doubt = hole_from(follow, begin_ns, gap.id);
            begin_hole(reader, &follow->doubt);
        }
    } else if (follow->doubt.gap) {
        end_hole(reader, &follow->doubt, end_ns);
        follow->doubt.gap = 0;
        if (rise)
            report_gap(reader, follow, gap, end_ns);
    } else if (rise) {
        report_with_hole(reader, follow, gap, end_ns);
    } else {
        /* A baseline: how much of it the first packet added is not known. */
        struct gw_hole hole = hole_from(follow, begin_ns, 0);
        begin_hole(reader, &hole);
        end_hole(reader, &hole, end_ns);
    }
}

static void close_missing(const struct gw_babeltrace *reader, struct follow *follow, int64_t end_ns)
{
    if (follow->missing.id)
        report_with_hole(reader, follow, follow->missing, end_ns);
    follow->missing.id = 0;
}

static void end_packet(struct gw_babeltrace *reader, const struct gw_bt_lane *lane, const bt_message *message)
{
    struct follow *follow = &reader->follows[lane->index];
    struct gw_trace *trace = reader->trace;
    follow->packet.end_ns = gw_bt_ns(gw_bt_time(message), follow->last_event_ns);
    close_missing(reader, follow, follow->packet.end_ns);
    memmove(follow->ends_ns + 1, follow->ends_ns, sizeof follow->ends_ns - sizeof *follow->ends_ns);
    follow->ends_ns[0] = follow->packet.end_ns;
    follow->timer_closed <<= 1;
    trace->stats.counters.of[GW_COUNTER_COUNTER_DISTRUSTED] += !gw_bt_lane_is_trusted(lane);
    trace->stats.packets++;
    follow->stream->status.packets++;
    if (trace->opts.on_packet_done)
        trace->opts.on_packet_done(trace->opts.ctx, &follow->stream->status, &follow->packet,
                                   follow->stream->status.events - follow->events_before_packet);
    follow->events_before_packet = follow->stream->status.events;
}

static void take_message(struct gw_babeltrace *reader, struct gw_bt_lane *lane, const bt_message *message)
{
    struct follow *follow = &reader->follows[lane->index];
    switch (bt_message_get_type(message)) {
    case BT_MESSAGE_TYPE_PACKET_BEGINNING:
        note_next_packet(lane, follow);
        follow->packet.begin_ns = gw_bt_ns(gw_bt_time(message), follow->last_event_ns);
        follow->packet.discarded = lane->counter;
        if (!follow->stream->status.packets)
            end_hole(reader, &follow->blind, follow->packet.begin_ns);
        break;
    case BT_MESSAGE_TYPE_PACKET_END:
        end_packet(reader, lane, message);
        break;
    case BT_MESSAGE_TYPE_DISCARDED_EVENTS:
        take_discarded_events(reader, lane, message);
        break;
    case BT_MESSAGE_TYPE_DISCARDED_PACKETS:
        follow->missing = gap_from(follow, GW_GAP_PACKETS_MISSING,
                                   follow->stream->status.events ? follow->last_event_ns : follow->ends_ns[0]);
        bt_message_discarded_packets_get_count(message, &follow->missing.packets_lost);
        break;
    default:
        break;
    }
}

static void end_stream(struct gw_babeltrace *reader, const struct gw_bt_lane *lane)
{
    struct follow *follow = &reader->follows[lane->index];
    const int64_t end_ns = GW_MAX(follow->last_event_ns, follow->ends_ns[0]);
    if (lane->err.text[0])
        gw_trace_report(reader->trace, &lane->err);
    if (!follow->stream)
        return;
    close_missing(reader, follow, end_ns);
    if (follow->doubt.gap)
        end_hole(reader, &follow->doubt, end_ns);
    follow->stream->is_ended = follow->stream->is_done = follow->stream->status.is_ended = true;
    follow->blind = hole_from(follow, end_ns, 0);
    begin_hole(reader, &follow->blind);
}

static void take_event(struct gw_babeltrace *reader, const struct gw_bt_lane *lane, const bt_message *message)
{
    struct gw_trace *trace = reader->trace;
    struct follow *follow = &reader->follows[lane->index];
    const int64_t time_ns = follow->last_event_ns = lane->key;
    follow->stream->status.events++;
    trace->stats.events += time_ns >= trace->opts.count_from_ns && time_ns < trace->opts.count_to_ns;
    trace->stats.counters.of[GW_COUNTER_TIME_BACKWARDS] += time_ns < trace->now_ns;
    trace->stats.first_ns = trace->stats.first_ns == GW_TIME_MAX ? time_ns : trace->stats.first_ns;
    trace->now_ns = trace->stats.last_ns = GW_MAX(time_ns, trace->now_ns);
    gw_bt_binder_give(&reader->binder, bt_message_event_borrow_event_const(message), trace->now_ns, lane->cpu);
}

/* All that lies before a lane's next event is taken at once, so holes are known ahead of their time. */
static size_t on_next(void *ctx, const bt_message **messages, size_t room)
{
    (void)messages, (void)room;
    struct gw_babeltrace *reader = ctx;
    for (struct gw_bt_lane *lane; reader->budget && (lane = gw_bt_lanes_first(&reader->graph.lanes));) {
        if (lane->key != INT64_MIN) {
            take_event(reader, lane, gw_bt_lane_peek(lane, 0));
            gw_bt_lane_drop(lane);
            reader->budget--;
        }
        struct follow *follow = &reader->follows[lane->index];
        const bt_message *next = NULL;
        const bool is_followed = follow->stream;
        while (is_followed && (next = gw_bt_lane_peek(lane, 0)) && bt_message_get_type(next) != BT_MESSAGE_TYPE_EVENT) {
            take_message(reader, lane, next);
            gw_bt_lane_drop(lane);
        }
        if (next) {
            lane->key = gw_bt_ns(gw_bt_time(next), follow->last_event_ns);
            close_missing(reader, follow, lane->key);
        } else {
            end_stream(reader, lane);
        }
        gw_bt_lanes_settle(&reader->graph.lanes, !next);
    }
    return 0;
}

/* A stream's name is the path of its first file: CHANNEL_CPU, or CHANNEL_CPU_NUMBER if all of the trace's are. */
static bool are_numbered(const struct gw_bt_lanes *lanes, const bt_stream_class *cls)
{
    for (const struct gw_bt_lane *lane = lanes->at; lane < lanes->at + lanes->len; lane++) {
        const char *name = lane->stream ? bt_stream_get_name(lane->stream) : NULL;
        size_t len = name ? strlen(name) : 0;
        if (name && bt_stream_borrow_class_const(lane->stream) == cls && gw_name_take_number(name, &len) != lane->cpu)
            return true;
    }
    return false;
}

static void follow_lane(struct gw_babeltrace *reader, const struct gw_bt_lane *lane)
{
    const char *path = bt_stream_get_name(lane->stream) ? bt_stream_get_name(lane->stream) : "";
    const char *name = strrchr(path, '/') ? strrchr(path, '/') + 1 : path;
    const bt_stream_class *cls = bt_stream_borrow_class_const(lane->stream);
    size_t len = strlen(name);
    gw_name_take_number(name, &len);
    size_t shorter = len;
    if (gw_name_take_number(name, &shorter) == lane->cpu && are_numbered(&reader->graph.lanes, cls))
        len = shorter;
    char *channel = gw_strndup(name, len);
    struct gw_stream *stream = gw_trace_add_stream(reader->trace, &(struct gw_stream_opts){ path, channel, lane->cpu });
    free(channel);
    if (!stream) {
        struct gw_error err = { 0 };
        gw_error_add(&err, "skipping \"%s\": a trace can have at most %d streams", path, GW_STREAMS_MAX);
        gw_trace_report(reader->trace, &err);
        return;
    }
    struct follow *follow = &reader->follows[lane->index];
    const uint64_t seed = gw_hash_bytes(reader->binder.info.id, strlen(reader->binder.info.id));
    *follow = (struct follow){ stream,
                               gw_bt_binder_models(&reader->binder, lane->stream),
                               gw_hash(gw_hash(seed, bt_stream_class_get_id(cls)), bt_stream_get_id(lane->stream)),
                               .packet = { .channel = &reader->channel, .cpu = lane->cpu },
                               .last_event_ns = lane->begin_ns,
                               .gap_end_ns = GW_TIME_MIN };
    for (size_t i = 0; i < GW_COUNT(follow->ends_ns); i++)
        follow->ends_ns[i] = lane->begin_ns;
    follow->blind = hole_from(follow, GW_TIME_MIN, 0);
    begin_hole(reader, &follow->blind);
}

static void on_start(void *ctx)
{
    struct gw_babeltrace *reader = ctx;
    const struct gw_bt_lanes *lanes = &reader->graph.lanes;
    const struct gw_trace_opts *opts = &reader->trace->opts;
    reader->follows = gw_alloc(lanes->len, sizeof *reader->follows);
    for (const struct gw_bt_lane *lane = lanes->at; lane < lanes->at + lanes->len; lane++) {
        if (!lane->stream)
            continue;
        if (!reader->binder.sink.bind) {
            gw_bt_binder_describe(&reader->binder, bt_stream_borrow_trace_const(lane->stream));
            opts->on_open(opts->ctx, &reader->binder.info, &reader->binder.sink);
            gw_bt_binder_bind(&reader->binder, bt_stream_borrow_trace_const(lane->stream));
            if (opts->on_classes)
                opts->on_classes(opts->ctx);
        }
        follow_lane(reader, lane);
    }
}

struct gw_babeltrace *gw_babeltrace_open(const struct gw_found_trace *found, struct gw_trace *trace)
{
    struct gw_babeltrace *reader = GW_NEW(struct gw_babeltrace);
    struct gw_error err = { 0 };
    reader->trace = trace;
    if (gw_timer_mark_covers(found->folders.at[0]))
        gw_trace_note_flush_timer(trace);
    reader->graph = (struct gw_bt_graph){ found, reader, on_start, on_next };
    reader->is_running = gw_bt_graph_open(&reader->graph, &err) == 0;
    if (!reader->is_running)
        gw_trace_report(trace, &err);
    return reader;
}

enum gw_trace_status gw_babeltrace_run(struct gw_babeltrace *reader, size_t budget)
{
    struct gw_error err = { 0 };
    reader->budget = budget;
    reader->is_running = reader->is_running && gw_bt_graph_run(&reader->graph, &err) > 0;
    if (err.text[0])
        gw_trace_report(reader->trace, &err);
    return reader->is_running ? GW_TRACE_BUSY : GW_TRACE_DONE;
}

void gw_babeltrace_free(struct gw_babeltrace *reader)
{
    if (!reader)
        return;
    gw_bt_graph_fini(&reader->graph);
    gw_bt_binder_fini(&reader->binder);
    free(reader->follows);
    free(reader);
}
