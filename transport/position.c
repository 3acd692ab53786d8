#include "transport/position.h"

#include "transport/stream.h"

#include <stdlib.h>

/* Little-endian words of 64 bits: this, the merge's time, and then each stream's. */
#define FORMAT UINT64_C(0x0000000173707767)
#define HEAD_WORDS 2
#define STREAM_WORDS 12
#define STRADDLERS_NS (60 * GW_NS_PER_S) /* So long after the cut, the packets that held them have been read. */

/* Of the places that are no stream's. Each holds two numbers. */
enum { INHERITANCE_KEY, STRADDLER_KEY, CUT_KEY };

static uint8_t *put(uint8_t *at, uint64_t word)
{
    for (unsigned i = 0; i < sizeof word; i++)
        *at++ = (uint8_t)(word >> 8 * i);
    return at;
}

static uint8_t *put_mark(uint8_t *at, const struct gw_mark *mark)
{
    return put(put(put(put(at, mark->sequence), (uint64_t)mark->begin_ns), (uint64_t)mark->end_ns), mark->discarded);
}

static uint8_t *put_place(uint8_t *at, const struct gw_place *place)
{
    at = put_mark(put_mark(put(at, place->key), &place->accounted), &place->entered);
    return put(put(put(at, place->events_done), (uint64_t)place->done_ns), (uint64_t)place->replay_from_ns);
}

static uint8_t *put_pair(uint8_t *at, uint64_t key, int64_t time_ns, int64_t other)
{
    return put_place(at, &(struct gw_place){ key, .done_ns = other, .replay_from_ns = time_ns });
}

void *gw_position_save(const struct gw_trace *trace, size_t *len)
{
    const struct gw_inheritance *inheritance = &trace->inheritance;
    const int64_t now_ns = GW_MAX(trace->now_ns, trace->resumed_ns); /* A replay starts earlier. */
    const size_t straddlers =
        now_ns < gw_add_ns(inheritance->begins_ns, STRADDLERS_NS) ? inheritance->straddlers.len : 0;
    uint8_t *bytes = gw_alloc(HEAD_WORDS + STREAM_WORDS * (trace->streams.len + trace->places.len + straddlers + 2),
                              sizeof(uint64_t));
    uint8_t *at = put(put(bytes, FORMAT), (uint64_t)now_ns);
    for (size_t i = 0; i < trace->streams.len; i++) {
        const struct gw_stream *stream = trace->streams.at[i];
        struct gw_place place = stream->place;
        if (stream->current && stream->repeats != GW_EVENTS_ALL) {
            place.events_done = stream->status.events - stream->events_before_packet;
            place.done_ns = GW_MAX(place.done_ns, stream->bound_ns);
        }
        if (stream->has_place)
            at = put_place(at, &place);
    }
    for (size_t i = 0; i < trace->places.len; i++)
        at = put_place(at, &trace->places.at[i]);
    if (inheritance->has_offset)
        at = put_pair(at, INHERITANCE_KEY, inheritance->begins_ns, inheritance->offset_ns);
    for (size_t i = 0; i < straddlers; i++)
        at = put_pair(at, STRADDLER_KEY, inheritance->straddlers.at[i].time_ns, inheritance->straddlers.at[i].cpu);
    if (trace->cut_ns != GW_TIME_MIN)
        at = put_pair(at, CUT_KEY, trace->cut_ns, 0);
    *len = (size_t)(at - bytes);
    return bytes;
}

static uint64_t take(const uint8_t **at)
{
    *at += sizeof(uint64_t);
    return gw_load_le64(*at - sizeof(uint64_t));
}

static int64_t take_time(const uint8_t **at)
{
    const int64_t ns = (int64_t)take(at);
    return GW_CLAMP(ns, GW_TIME_MIN, GW_TIME_MAX - 1);
}

static void take_mark(const uint8_t **at, struct gw_mark *mark)
{
    mark->sequence = take(at);
    mark->begin_ns = take_time(at);
    mark->end_ns = take_time(at);
    mark->discarded = take(at);
}

static void take_place(struct gw_trace *trace, const struct gw_place *place)
{
    struct gw_inheritance *inheritance = &trace->inheritance;
    if (place->key == INHERITANCE_KEY) {
        inheritance->begins_ns = place->replay_from_ns;
        inheritance->offset_ns = place->done_ns;
        inheritance->has_offset = true;
    } else if (place->key == STRADDLER_KEY) {
        *GW_PUSH(inheritance->straddlers) = (struct gw_straddler){ place->replay_from_ns, (uint32_t)place->done_ns };
    } else if (place->key == CUT_KEY) {
        trace->cut_ns = place->replay_from_ns;
    } else {
        *GW_PUSH(trace->places) = *place;
    }
}

int gw_position_resume(struct gw_trace *trace, const void *bytes, size_t len, struct gw_error *err)
{
    const uint8_t *at = bytes;
    const size_t words = len / sizeof(uint64_t);
    if (len % sizeof(uint64_t) || words % STREAM_WORDS != HEAD_WORDS || take(&at) != FORMAT)
        return GW_FAIL(err, "the saved position is damaged, or was written by a newer gapwatch");
    if (trace->is_resumed)
        return 0;
    trace->is_resumed = true;
    trace->now_ns = trace->resumed_ns = take_time(&at);
    while (at < (const uint8_t *)bytes + len) {
        struct gw_place place = { take(&at) };
        take_mark(&at, &place.accounted);
        take_mark(&at, &place.entered);
        place.events_done = take(&at);
        place.done_ns = take_time(&at);
        place.replay_from_ns = take_time(&at);
        take_place(trace, &place);
    }
    return 0;
}

void gw_position_replay(struct gw_trace *trace, int64_t from_ns)
{
    trace->replay_from_ns = from_ns;
    trace->now_ns = GW_TIME_MIN;
}
