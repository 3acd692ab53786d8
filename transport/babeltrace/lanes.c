#include "transport/babeltrace/lanes.h"

#include "core/event.h"
#include "core/gap.h"

#include <stdio.h>
#include <stdlib.h>

void gw_bt_check(int status)
{
    if (status >= 0)
        return;
    fputs("gapwatch: out of memory in libbabeltrace2\n", stderr);
    _Exit(2);
}

void *gw_bt_made(void *object)
{
    gw_bt_check(object ? 0 : -1);
    return object;
}

void gw_bt_take_error(struct gw_error *err)
{
    const bt_error *error = bt_current_thread_take_error();
    if (error && bt_error_get_cause_count(error))
        gw_error_add(err, "%.400s", bt_error_cause_get_message(bt_error_borrow_cause_by_index(error, 0)));
    if (error)
        bt_error_release(error);
}

const bt_field *gw_bt_member(const bt_field *structure, const char *name)
{
    return structure ? bt_field_structure_borrow_member_field_by_name_const(structure, name) : NULL;
}

int64_t gw_bt_integer(const bt_field *field, int64_t otherwise)
{
    const bt_field_class_type type = field ? bt_field_get_class_type(field) : BT_FIELD_CLASS_TYPE_STRUCTURE;
    if (bt_field_class_type_is(type, BT_FIELD_CLASS_TYPE_SIGNED_INTEGER))
        return bt_field_integer_signed_get_value(field);
    if (bt_field_class_type_is(type, BT_FIELD_CLASS_TYPE_UNSIGNED_INTEGER))
        return (int64_t)bt_field_integer_unsigned_get_value(field);
    return otherwise;
}

static const bt_stream_class *class_of_packet(const bt_packet *packet)
{
    return bt_stream_borrow_class_const(bt_packet_borrow_stream_const(packet));
}

static bool has_range(const bt_message *message)
{
    if (bt_message_get_type(message) == BT_MESSAGE_TYPE_DISCARDED_EVENTS)
        return bt_stream_class_discarded_events_have_default_clock_snapshots(
            bt_stream_borrow_class_const(bt_message_discarded_events_borrow_stream_const(message)));
    return bt_stream_class_discarded_packets_have_default_clock_snapshots(
        bt_stream_borrow_class_const(bt_message_discarded_packets_borrow_stream_const(message)));
}

const bt_clock_snapshot *gw_bt_time(const bt_message *message)
{
    switch (bt_message_get_type(message)) {
    case BT_MESSAGE_TYPE_EVENT:
        return bt_message_event_borrow_stream_class_default_clock_class_const(message)
                   ? bt_message_event_borrow_default_clock_snapshot_const(message)
                   : NULL;
    case BT_MESSAGE_TYPE_PACKET_BEGINNING:
        return bt_stream_class_packets_have_beginning_default_clock_snapshot(
                   class_of_packet(bt_message_packet_beginning_borrow_packet_const(message)))
                   ? bt_message_packet_beginning_borrow_default_clock_snapshot_const(message)
                   : NULL;
    case BT_MESSAGE_TYPE_PACKET_END:
        return bt_stream_class_packets_have_end_default_clock_snapshot(
                   class_of_packet(bt_message_packet_end_borrow_packet_const(message)))
                   ? bt_message_packet_end_borrow_default_clock_snapshot_const(message)
                   : NULL;
    case BT_MESSAGE_TYPE_DISCARDED_EVENTS:
        return has_range(message) ? bt_message_discarded_events_borrow_beginning_default_clock_snapshot_const(message)
                                  : NULL;
    case BT_MESSAGE_TYPE_DISCARDED_PACKETS:
        return has_range(message) ? bt_message_discarded_packets_borrow_beginning_default_clock_snapshot_const(message)
                                  : NULL;
    default:
        return NULL;
    }
}

const bt_clock_snapshot *gw_bt_end_time(const bt_message *message)
{
    if (!has_range(message))
        return NULL;
    return bt_message_get_type(message) == BT_MESSAGE_TYPE_DISCARDED_EVENTS
               ? bt_message_discarded_events_borrow_end_default_clock_snapshot_const(message)
               : bt_message_discarded_packets_borrow_end_default_clock_snapshot_const(message);
}

int64_t gw_bt_ns(const bt_clock_snapshot *time, int64_t otherwise_ns)
{
    int64_t ns;
    if (!time)
        return otherwise_ns;
    if (GW_LIKELY(bt_clock_snapshot_get_ns_from_origin(time, &ns) == BT_CLOCK_SNAPSHOT_GET_NS_FROM_ORIGIN_STATUS_OK))
        return GW_CLAMP(ns, GW_TIME_MIN + 1, GW_TIME_MAX - 2);
    bt_current_thread_clear_error();
    return otherwise_ns;
}

static void fetch(struct gw_bt_lane *lane)
{
    bt_message_array_const messages;
    uint64_t count;
    const bt_message_iterator_next_status status = bt_message_iterator_next(lane->iterator, &messages, &count);
    for (uint64_t i = 0; status == BT_MESSAGE_ITERATOR_NEXT_STATUS_OK && i < count; i++)
        *GW_PUSH(lane->queue) = messages[i];
    if (status == BT_MESSAGE_ITERATOR_NEXT_STATUS_OK)
        return;
    if (status != BT_MESSAGE_ITERATOR_NEXT_STATUS_END) {
        gw_bt_take_error(&lane->err);
        gw_error_add(&lane->err, "libbabeltrace2 cannot read the rest of the stream \"%s\"",
                     lane->stream ? bt_stream_get_name(lane->stream) : "?");
    }
    BT_MESSAGE_ITERATOR_PUT_REF_AND_RESET(lane->iterator);
}

const bt_message *gw_bt_lane_peek(struct gw_bt_lane *lane, size_t ahead)
{
    while (lane->queue_at + ahead >= lane->queue.len) {
        if (!lane->iterator)
            return NULL;
        fetch(lane);
    }
    return lane->queue.at[lane->queue_at + ahead];
}

void gw_bt_lane_drop(struct gw_bt_lane *lane)
{
    bt_message_put_ref(lane->queue.at[lane->queue_at++]);
    if (lane->queue_at == lane->queue.len)
        lane->queue_at = lane->queue.len = 0;
}

static void identify(struct gw_bt_lane *lane)
{
    const bt_message *message;
    for (size_t i = 0; (message = gw_bt_lane_peek(lane, i)); i++) {
        if (bt_message_get_type(message) == BT_MESSAGE_TYPE_STREAM_BEGINNING) {
            lane->stream = bt_message_stream_beginning_borrow_stream_const(message);
            bt_stream_get_ref(lane->stream);
        } else if (bt_message_get_type(message) == BT_MESSAGE_TYPE_PACKET_BEGINNING) {
            const bt_packet *packet = bt_message_packet_beginning_borrow_packet_const(message);
            const int64_t cpu = gw_bt_integer(gw_bt_member(bt_packet_borrow_context_field_const(packet), "cpu_id"), -1);
            lane->cpu = cpu >= 0 && cpu < GW_CPUS_MAX ? (uint32_t)cpu : GW_NONE;
            lane->begin_ns = gw_bt_ns(gw_bt_time(message), 0);
            return;
        }
    }
}

void gw_bt_lanes_open(struct gw_bt_lanes *lanes, const struct gw_found_trace *found, bt_self_message_iterator *self,
                      size_t count)
{
    *lanes = (struct gw_bt_lanes){ .at = gw_alloc(count, sizeof *lanes->at), .len = count, .found = found };
    bt_self_component_filter *filter = (bt_self_component_filter *)bt_self_message_iterator_borrow_component(self);
    for (size_t i = 0; i < count; i++) {
        struct gw_bt_lane *lane = *GW_PUSH(lanes->heap) = &lanes->at[i];
        *lane = (struct gw_bt_lane){ .key = INT64_MIN, .index = i, .cpu = GW_NONE };
        if (bt_message_iterator_create_from_message_iterator(
                self, bt_self_component_filter_borrow_input_port_by_index(filter, i), &lane->iterator) < 0) {
            lane->iterator = NULL;
            gw_bt_take_error(&lane->err);
            gw_error_add(&lane->err, "libbabeltrace2 cannot open a stream");
        }
        identify(lane);
    }
}

void gw_bt_lanes_fini(struct gw_bt_lanes *lanes)
{
    for (size_t i = 0; i < lanes->len; i++) {
        struct gw_bt_lane *lane = &lanes->at[i];
        while (lane->queue.len)
            gw_bt_lane_drop(lane);
        free(lane->queue.at);
        bt_stream_put_ref(lane->stream);
        bt_message_iterator_put_ref(lane->iterator);
    }
    free(lanes->at);
    free(lanes->heap.at);
    free(lanes->first_packets.list.at);
    *lanes = (struct gw_bt_lanes){ 0 };
}

void gw_bt_lanes_settle(struct gw_bt_lanes *lanes, bool is_done)
{
    struct gw_bt_lane **heap = lanes->heap.at, *lane = heap[is_done ? --lanes->heap.len : 0];
    size_t at = 0;
    for (size_t child = 1; child < lanes->heap.len; child = 2 * at + 1) {
        child += child + 1 < lanes->heap.len && heap[child + 1]->key < heap[child]->key;
        if (heap[child]->key >= lane->key)
            break;
        heap[at] = heap[child];
        at = child;
    }
    heap[at] = lane;
}

uint64_t gw_bt_lanes_count(struct gw_bt_lanes *lanes, struct gw_bt_lane *lane, const bt_message *message)
{
    uint64_t change;
    if (bt_message_discarded_events_get_count(message, &change) != BT_PROPERTY_AVAILABILITY_AVAILABLE) {
        const struct gw_first_packet *first = gw_first_packets_find(
            &lanes->first_packets, lanes->found, bt_stream_class_get_id(bt_stream_borrow_class_const(lane->stream)),
            lane->cpu, lane->begin_ns);
        if (!first)
            return GW_COUNT_UNKNOWN;
        lane->counter = lane->trusted_counter = first->discarded;
        return first->sequence ? 0 : first->discarded;
    }
    /* The library subtracts in 64 bits whatever the counter's width, and believes a false zero. */
    lane->counter += change;
    uint64_t rise = lane->counter - lane->trusted_counter;
    if (lane->counter < lane->trusted_counter) {
        const bool has_wrapped = lane->counter && lane->trusted_counter <= UINT32_MAX && (uint32_t)rise <= INT32_MAX;
        if (!has_wrapped)
            return 0;
        rise = (uint32_t)rise;
    }
    lane->trusted_counter = lane->counter;
    return rise;
}
