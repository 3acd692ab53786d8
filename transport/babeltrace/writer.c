#include "transport/babeltrace/writer.h"

#include "core/gap.h"
#include "transport/babeltrace/filler.h"
#include "transport/babeltrace/graph.h"

#include <stdlib.h>
#include <string.h>

/* An event class of the input, and its two copies: each is made when it is first needed. */
struct kind {
    const bt_event_class *original;
    bt_event_class *recorded, *inferred;
    uint64_t inferred_id;
    bool is_switch;
};

struct placed {
    const struct gw_insertion *insertion;
    uint32_t kind;
};

/* The output's side of a lane. */
struct track {
    struct gw_bt_lane *lane;
    bt_stream *stream;
    const bt_clock_class *clock;
    bt_packet *packet; /* The current one, or else the last. */
    bool is_open;
    int64_t now_ns;
    uint64_t lost, counter; /* Events discarded so far, and the counter as it has been written. */
    int64_t running_tid;
    GW_VECTOR(struct placed) pending;
    size_t pending_at;
};

struct writer {
    struct gw_bt_graph graph;
    struct gw_bt_copier copier;
    struct gw_bt_filler filler;
    const struct gw_insertion *insertions;
    size_t insertion_count;
    struct track *tracks;
    size_t track_count;
    GW_VECTOR(struct kind) kinds;
    struct gw_map kind_of_class, kind_of_name, track_of_cpu;
    struct gw_rewrite_totals *totals;
    struct gw_error *err;
};

static uint64_t name_key(const char *name, const bt_stream_class *cls)
{
    return gw_hash(gw_hash_bytes(name, strlen(name)), (uintptr_t)cls);
}

static void list_kinds(struct writer *writer, const bt_stream_class *cls)
{
    const uint64_t count = bt_stream_class_get_event_class_count(cls);
    uint64_t free_id = 0;
    for (uint64_t i = 0; i < count; i++)
        free_id = GW_MAX(free_id, bt_event_class_get_id(bt_stream_class_borrow_event_class_by_index_const(cls, i)) + 1);
    for (uint64_t i = 0; i < count; i++) {
        const bt_event_class *original = bt_stream_class_borrow_event_class_by_index_const(cls, i);
        const char *name = bt_event_class_get_name(original) ? bt_event_class_get_name(original) : "";
        gw_map_put(&writer->kind_of_class, (uintptr_t)original, (uint32_t)writer->kinds.len);
        gw_map_put(&writer->kind_of_name, name_key(name, cls), (uint32_t)writer->kinds.len);
        *GW_PUSH(writer->kinds) =
            (struct kind){ original, .inferred_id = free_id + i, .is_switch = strcmp(name, "sched_switch") == 0 };
    }
}

static int compare_placed(const void *left, const void *right)
{
    const struct gw_insertion *a = ((const struct placed *)left)->insertion,
                              *b = ((const struct placed *)right)->insertion;
    return a->time_ns != b->time_ns ? GW_ORDER(a->time_ns, b->time_ns) : GW_ORDER(a, b);
}

/* An event goes to its CPU's stream, in the first channel that declares it. */
static bool place(struct writer *writer, const struct gw_insertion *insertion, const bt_trace_class *trace_class)
{
    for (uint64_t i = 0; i < bt_trace_class_get_stream_class_count(trace_class); i++) {
        const bt_stream_class *cls = bt_trace_class_borrow_stream_class_by_index_const(trace_class, i);
        const uint32_t kind = gw_map_get(&writer->kind_of_name, name_key(insertion->name, cls));
        const uint32_t track = gw_map_get(&writer->track_of_cpu, gw_hash((uintptr_t)cls, insertion->cpu));
        if (kind != GW_NONE && track != GW_NONE) {
            *GW_PUSH(writer->tracks[track].pending) = (struct placed){ insertion, kind };
            return true;
        }
    }
    return false;
}

static void open_track(struct writer *writer, struct gw_bt_lane *lane)
{
    const bt_stream_class *cls = bt_stream_borrow_class_const(lane->stream);
    writer->tracks[lane->index] = (struct track){ lane, gw_bt_copy_stream(&writer->copier, lane->stream),
                                                  bt_stream_class_borrow_default_clock_class_const(cls),
                                                  .now_ns = GW_TIME_MIN, .running_tid = -1 };
    if (!bt_stream_class_packets_have_beginning_default_clock_snapshot(cls) ||
        !bt_stream_class_packets_have_end_default_clock_snapshot(cls))
        return;
    gw_map_put(&writer->track_of_cpu, gw_hash((uintptr_t)cls, lane->cpu), (uint32_t)lane->index);
    if (gw_map_get(&writer->track_of_cpu, gw_hash((uintptr_t)cls, GW_NONE)) == GW_NONE)
        gw_map_put(&writer->track_of_cpu, gw_hash((uintptr_t)cls, GW_NONE), (uint32_t)lane->index);
}

static void on_start(void *ctx)
{
    struct writer *writer = ctx;
    struct gw_bt_lanes *lanes = &writer->graph.lanes;
    for (size_t i = 0; i < lanes->len; i++)
        if (lanes->at[i].err.text[0])
            *writer->err = lanes->at[i].err;
    if (writer->err->text[0] || !lanes->len)
        return;

    const bt_trace *trace = bt_stream_borrow_trace_const(lanes->at[0].stream);
    const bt_trace_class *trace_class = bt_trace_borrow_class_const(trace);
    gw_bt_copier_init(&writer->copier, bt_self_message_iterator_borrow_component(writer->graph.iterator), trace);
    gw_bt_check(bt_trace_set_environment_entry_string(writer->copier.trace, "repaired_by", "gapwatch " GW_VERSION));
    if (writer->graph.found->uuid)
        gw_bt_check(
            bt_trace_set_environment_entry_string(writer->copier.trace, "repaired_from", writer->graph.found->uuid));
    for (uint64_t i = 0; i < bt_trace_class_get_stream_class_count(trace_class); i++)
        list_kinds(writer, bt_trace_class_borrow_stream_class_by_index_const(trace_class, i));
    writer->tracks = gw_alloc(writer->track_count = lanes->len, sizeof *writer->tracks);
    for (size_t i = 0; i < lanes->len; i++)
        open_track(writer, &lanes->at[i]);
    for (size_t i = 0; i < writer->insertion_count; i++)
        writer->totals->unplaced += !place(writer, &writer->insertions[i], trace_class);
    for (struct track *track = writer->tracks; track < writer->tracks + lanes->len; track++)
        if (track->pending.len)
            qsort(track->pending.at, track->pending.len, sizeof *track->pending.at, compare_placed);
}

/* GW_TIME_MAX when the track has no insertion left. */
static int64_t pending_ns(const struct track *track)
{
    return track->pending_at < track->pending.len
               ? GW_MAX(track->pending.at[track->pending_at].insertion->time_ns, track->now_ns)
               : GW_TIME_MAX;
}

/* The first tick of the clock that is not before a time. */
static uint64_t cycles_at(const bt_clock_class *clock, int64_t time_ns)
{
    int64_t origin_ns = 0;
    bt_clock_class_cycles_to_ns_from_origin(clock, 0, &origin_ns);
    const uint64_t frequency = bt_clock_class_get_frequency(clock);
    const uint64_t ns = time_ns > origin_ns ? (uint64_t)time_ns - (uint64_t)origin_ns : 0;
    const long double rest = (long double)(ns % GW_NS_PER_S) * (long double)frequency / GW_NS_PER_S;
    return ns / GW_NS_PER_S * frequency + (uint64_t)rest + (rest > (long double)(uint64_t)rest);
}

/* An event must lie inside its packet, so a packet opens early for those that were lost before it. */
static uint64_t opening(const struct track *track, const bt_clock_snapshot *time)
{
    const uint64_t cycles = bt_clock_snapshot_get_value(time);
    return pending_ns(track) < gw_bt_ns(time, 0) ? GW_MIN(cycles, cycles_at(track->clock, pending_ns(track))) : cycles;
}

static void follow_switch(struct writer *writer, struct track *track, const bt_field *payload)
{
    writer->totals->chain_breaks +=
        track->running_tid >= 0 && track->running_tid != gw_bt_integer(gw_bt_member(payload, "prev_tid"), -1);
    track->running_tid = gw_bt_integer(gw_bt_member(payload, "next_tid"), -1);
}

static bt_message *insert_event(struct writer *writer, struct track *track)
{
    const uint64_t cycles = cycles_at(track->clock, track->now_ns = pending_ns(track));
    const struct placed *placed = &track->pending.at[track->pending_at++];
    struct kind *kind = &writer->kinds.at[placed->kind];
    if (!kind->inferred)
        kind->inferred = gw_bt_copy_event_class(&writer->copier, kind->original, bt_stream_borrow_class(track->stream),
                                                kind->inferred_id, gw_bt_filler_mark);
    bt_message *message = gw_bt_made(bt_message_event_create_with_packet_and_default_clock_snapshot(
        writer->graph.iterator, kind->inferred, track->packet, cycles));
    bt_event *event = bt_message_event_borrow_event(message);
    gw_bt_filler_fill(&writer->filler, &writer->copier, placed->insertion, event);
    if (kind->is_switch)
        follow_switch(writer, track, bt_event_borrow_payload_field(event));
    writer->totals->inferred++;
    return message;
}

static struct kind *kind_of(const struct writer *writer, const bt_event *event)
{
    return &writer->kinds.at[gw_map_get(&writer->kind_of_class, (uintptr_t)bt_event_borrow_class_const(event))];
}

static bt_message *copy_event(struct writer *writer, struct track *track, const bt_event *from,
                              const bt_clock_snapshot *time)
{
    struct kind *kind = kind_of(writer, from);
    if (!kind->recorded)
        kind->recorded = gw_bt_copy_event_class(&writer->copier, kind->original, bt_stream_borrow_class(track->stream),
                                                bt_event_class_get_id(kind->original), NULL);
    bt_self_message_iterator *self = writer->graph.iterator;
    bt_message *message = gw_bt_made(time ? bt_message_event_create_with_packet_and_default_clock_snapshot(
                                                self, kind->recorded, track->packet, bt_clock_snapshot_get_value(time))
                                          : bt_message_event_create_with_packet(self, kind->recorded, track->packet));
    bt_event *to = bt_message_event_borrow_event(message);
    const bt_field *payload = bt_event_borrow_payload_field_const(from);
    gw_bt_copy_field(bt_event_borrow_common_context_field_const(from), bt_event_borrow_common_context_field(to));
    gw_bt_copy_field(bt_event_borrow_specific_context_field_const(from), bt_event_borrow_specific_context_field(to));
    gw_bt_copy_field(payload, bt_event_borrow_payload_field(to));
    if (kind->is_switch) {
        follow_switch(writer, track, payload);
        gw_bt_filler_learn(&writer->filler, payload);
    }
    writer->totals->recorded++;
    return message;
}

static void open_packet(struct track *track, const bt_packet *like)
{
    bt_packet *packet = gw_bt_made(bt_packet_create(track->stream));
    gw_bt_copy_field(bt_packet_borrow_context_field_const(like), bt_packet_borrow_context_field(packet));
    bt_packet_put_ref(track->packet);
    track->packet = packet;
    track->is_open = true;
}

/* The counter is written as the tracer wrote it, false zeros included, but without its baseline: the copy's packets
 * are numbered from 0, so that would pass for a loss. Returns NULL if the counter stays as it is. */
static bt_message *copy_discarded_events(struct writer *writer, struct track *track, const bt_message *from)
{
    const uint64_t rise = gw_bt_lanes_count(&writer->graph.lanes, track->lane, from);
    track->lost += rise == GW_COUNT_UNKNOWN ? 1 : rise;
    const uint64_t change = (gw_bt_lane_is_trusted(track->lane) ? track->lost : 0) - track->counter;
    if (!change)
        return NULL;
    track->counter += change;
    const bt_clock_snapshot *begin = gw_bt_time(from);
    bt_message *message =
        gw_bt_made(begin ? bt_message_discarded_events_create_with_default_clock_snapshots(
                               writer->graph.iterator, track->stream,
                               track->packet ? bt_clock_snapshot_get_value(begin) : opening(track, begin),
                               bt_clock_snapshot_get_value(gw_bt_end_time(from)))
                         : bt_message_discarded_events_create(writer->graph.iterator, track->stream));
    bt_message_discarded_events_set_count(message, change);
    return message;
}

static bt_message *copy_discarded_packets(const struct writer *writer, const struct track *track,
                                          const bt_message *from)
{
    const bt_clock_snapshot *begin = gw_bt_time(from);
    bt_message *message =
        gw_bt_made(begin ? bt_message_discarded_packets_create_with_default_clock_snapshots(
                               writer->graph.iterator, track->stream, bt_clock_snapshot_get_value(begin),
                               opening(track, gw_bt_end_time(from)))
                         : bt_message_discarded_packets_create(writer->graph.iterator, track->stream));
    uint64_t count;
    if (bt_message_discarded_packets_get_count(from, &count) == BT_PROPERTY_AVAILABILITY_AVAILABLE)
        bt_message_discarded_packets_set_count(message, count);
    return message;
}

static bt_message *copy_message(struct writer *writer, struct track *track, const bt_message *from)
{
    bt_self_message_iterator *self = writer->graph.iterator;
    const bt_clock_snapshot *time = gw_bt_time(from);
    switch (bt_message_get_type(from)) {
    case BT_MESSAGE_TYPE_EVENT:
        track->now_ns = GW_MAX(track->now_ns, gw_bt_ns(time, GW_TIME_MIN));
        return copy_event(writer, track, bt_message_event_borrow_event_const(from), time);
    case BT_MESSAGE_TYPE_PACKET_BEGINNING:
        open_packet(track, bt_message_packet_beginning_borrow_packet_const(from));
        return gw_bt_made(time ? bt_message_packet_beginning_create_with_default_clock_snapshot(self, track->packet,
                                                                                                opening(track, time))
                               : bt_message_packet_beginning_create(self, track->packet));
    case BT_MESSAGE_TYPE_PACKET_END:
        track->is_open = false;
        track->now_ns = GW_MAX(track->now_ns, gw_bt_ns(time, GW_TIME_MIN));
        return gw_bt_made(time ? bt_message_packet_end_create_with_default_clock_snapshot(
                                     self, track->packet, bt_clock_snapshot_get_value(time))
                               : bt_message_packet_end_create(self, track->packet));
    case BT_MESSAGE_TYPE_DISCARDED_EVENTS:
        return copy_discarded_events(writer, track, from);
    case BT_MESSAGE_TYPE_DISCARDED_PACKETS:
        return copy_discarded_packets(writer, track, from);
    case BT_MESSAGE_TYPE_STREAM_BEGINNING:
        return gw_bt_made(bt_message_stream_beginning_create(self, track->stream));
    case BT_MESSAGE_TYPE_STREAM_END:
        return gw_bt_made(bt_message_stream_end_create(self, track->stream));
    default:
        return NULL;
    }
}

static bool is_insertion_next(const struct writer *writer, const struct track *track, const bt_message *next)
{
    const int64_t time_ns = pending_ns(track), next_ns = gw_bt_ns(gw_bt_time(next), GW_TIME_MAX);
    if (time_ns != next_ns || time_ns == GW_TIME_MAX)
        return time_ns < next_ns;
    if (bt_message_get_type(next) != BT_MESSAGE_TYPE_EVENT)
        return true;
    /* At one instant, what was lost follows what was recorded, unless it is what makes the recorded event possible. */
    const bt_event *event = bt_message_event_borrow_event_const(next);
    const struct gw_insertion *insertion = track->pending.at[track->pending_at].insertion;
    if (kind_of(writer, event)->is_switch && track->running_tid >= 0 &&
        track->running_tid != gw_bt_integer(gw_bt_member(bt_event_borrow_payload_field_const(event), "prev_tid"), -1))
        return true;
    return insertion->latest_ns == time_ns && insertion->earliest_ns < time_ns;
}

/* Takes one step on a track. Returns NULL if that gives no message. */
static bt_message *advance(struct writer *writer, struct track *track, const bt_message *next)
{
    bt_self_message_iterator *self = writer->graph.iterator;
    if (track->is_open && is_insertion_next(writer, track, next))
        return insert_event(writer, track);
    /* What is inferred after the stream's last packet gets a packet of its own. */
    if (bt_message_get_type(next) == BT_MESSAGE_TYPE_STREAM_END && track->is_open) {
        track->is_open = false;
        return gw_bt_made(bt_message_packet_end_create_with_default_clock_snapshot(
            self, track->packet, cycles_at(track->clock, track->now_ns)));
    }
    if (bt_message_get_type(next) == BT_MESSAGE_TYPE_STREAM_END && track->packet && pending_ns(track) != GW_TIME_MAX) {
        open_packet(track, track->packet);
        return gw_bt_made(bt_message_packet_beginning_create_with_default_clock_snapshot(
            self, track->packet, cycles_at(track->clock, pending_ns(track))));
    }
    bt_message *message = copy_message(writer, track, next);
    gw_bt_lane_drop(track->lane);
    return message;
}

static size_t on_next(void *ctx, const bt_message **messages, size_t room)
{
    struct writer *writer = ctx;
    struct gw_bt_lane *lane;
    size_t count = 0;
    while (count < room && !writer->err->text[0] && (lane = gw_bt_lanes_first(&writer->graph.lanes))) {
        struct track *track = &writer->tracks[lane->index];
        messages[count] = advance(writer, track, gw_bt_lane_peek(lane, 0));
        count += messages[count] != NULL;
        const bt_message *next = gw_bt_lane_peek(lane, 0);
        if (next)
            lane->key = GW_MIN(gw_bt_ns(gw_bt_time(next), GW_TIME_MAX), pending_ns(track));
        else if (lane->err.text[0])
            *writer->err = lane->err;
        else
            writer->totals->unplaced += track->pending.len - track->pending_at;
        gw_bt_lanes_settle(&writer->graph.lanes, !next);
    }
    return count;
}

int gw_babeltrace_rewrite(const struct gw_found_trace *found, const struct gw_insertion *insertions, size_t count,
                          const char *folder, struct gw_rewrite_totals *totals, struct gw_error *err)
{
    struct writer writer = { .graph = { found, folder, &writer, on_start, on_next },
                             .insertions = insertions,
                             .insertion_count = count,
                             .totals = totals,
                             .err = err };
    if (gw_bt_graph_open(&writer.graph, err) == 0)
        gw_bt_graph_run(&writer.graph, err);
    if (err->text[0])
        return -1;
    for (size_t i = 0; i < writer.track_count; i++) {
        bt_packet_put_ref(writer.tracks[i].packet);
        bt_stream_put_ref(writer.tracks[i].stream);
        free(writer.tracks[i].pending.at);
    }
    gw_bt_copier_fini(&writer.copier);
    gw_bt_graph_fini(&writer.graph);
    gw_bt_filler_fini(&writer.filler);
    free(writer.tracks);
    free(writer.kinds.at);
    gw_map_fini(&writer.kind_of_class);
    gw_map_fini(&writer.kind_of_name);
    gw_map_fini(&writer.track_of_cpu);
    return 0;
}
