/* The streams of a trace as libbabeltrace2 gives them, one iterator each. They are merged here, because its own muxer
 * stops where time runs backwards. */
#pragma once

#include "transport/babeltrace/first_packets.h"

#include <babeltrace2/babeltrace.h>

#define GW_BT_IS(type, kind) bt_field_class_type_is(type, BT_FIELD_CLASS_TYPE_##kind)

struct gw_bt_lane {
    int64_t key; /* Set by the user: the lane with the lowest goes first. */
    size_t index;
    const bt_stream *stream; /* NULL if not even its beginning could be read. */
    uint32_t cpu;
    int64_t begin_ns;    /* Of its first packet. */
    struct gw_error err; /* Why it ends early, if it does. */

    /* The tracer's discard counter: as the current packet has it, and as it was when last trusted. */
    uint64_t counter, trusted_counter;

    bt_message_iterator *iterator; /* NULL once it has ended. */
    GW_VECTOR(const bt_message *) queue;
    size_t queue_at;
};

struct gw_bt_lanes {
    struct gw_bt_lane *at;
    size_t len;
    GW_VECTOR(struct gw_bt_lane *) heap;
    const struct gw_found_trace *found;
    struct gw_first_packets first_packets;
};

/* One lane for each input port of the iterator's filter. All keys start at INT64_MIN. */
void gw_bt_lanes_open(struct gw_bt_lanes *lanes, const struct gw_found_trace *found, bt_self_message_iterator *self,
                      size_t count);
void gw_bt_lanes_fini(struct gw_bt_lanes *lanes);

static inline struct gw_bt_lane *gw_bt_lanes_first(const struct gw_bt_lanes *lanes)
{
    return lanes->heap.len ? lanes->heap.at[0] : NULL;
}

/* Puts the first lane back in its place after its key has changed, or takes it out if it is done. */
void gw_bt_lanes_settle(struct gw_bt_lanes *lanes, bool is_done);

/* The message that many after the next one. NULL past the end. */
const bt_message *gw_bt_lane_peek(struct gw_bt_lane *lane, size_t ahead);
void gw_bt_lane_drop(struct gw_bt_lane *lane);

/* Follows the lane's counter through a "discarded events" message, and returns the number of events that it shows to
 * be lost: GW_COUNT_UNKNOWN if that cannot be told, and 0 for a baseline or a counter that cannot be trusted. */
uint64_t gw_bt_lanes_count(struct gw_bt_lanes *lanes, struct gw_bt_lane *lane, const bt_message *message);

static inline bool gw_bt_lane_is_trusted(const struct gw_bt_lane *lane)
{
    return lane->counter == lane->trusted_counter;
}

/* When a message is stamped, or for a loss, when its range begins or ends. NULL if it has no time. */
const bt_clock_snapshot *gw_bt_time(const bt_message *message);
const bt_clock_snapshot *gw_bt_end_time(const bt_message *message);
int64_t gw_bt_ns(const bt_clock_snapshot *time, int64_t otherwise_ns);

/* A structure's member of that name. NULL if there is no such member, or no structure. */
const bt_field *gw_bt_member(const bt_field *structure, const char *name);
int64_t gw_bt_integer(const bt_field *field, int64_t otherwise);

/* In version 2.0.4, the value of an empty string is whatever an earlier event left in its buffer. */
static inline const char *gw_bt_text(const bt_field *field)
{
    return bt_field_string_get_length(field) ? bt_field_string_get_value(field) : "";
}

void gw_bt_take_error(struct gw_error *err); /* Moves the library's root cause into err. */

/* For the calls that fail only when memory has run out, which ends the program. */
void gw_bt_check(int status);
void *gw_bt_made(void *object) __attribute__((returns_nonnull));
