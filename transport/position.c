#include "transport/position.h"

#include "transport/stream.h"

#include <stdlib.h>

/* Little-endian words of 64 bits: this, the merge's time, and then each stream's. */
#define FORMAT UINT64_C(0x0000000173707767)
#define HEAD_WORDS 2
#define STREAM_WORDS 12
#define INHERITANCE_KEY 0 /* Of a place that is no stream's, and holds an heir's clock offset and its first time. */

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

void *gw_position_save(const struct gw_trace *trace, size_t *len)
{
    uint8_t *bytes =
        gw_alloc(HEAD_WORDS + STREAM_WORDS * (trace->streams.len + trace->places.len + 1), sizeof(uint64_t));
    uint8_t *at = put(put(bytes, FORMAT), (uint64_t)trace->now_ns);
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
    const struct gw_inheritance *inheritance = &trace->inheritance;
    if (inheritance->has_offset)
        at = put_place(at, &(struct gw_place){ INHERITANCE_KEY, .done_ns = inheritance->offset_ns,
                                               .replay_from_ns = inheritance->begins_ns });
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
        struct gw_place *place = GW_PUSH(trace->places);
        place->key = take(&at);
        take_mark(&at, &place->accounted);
        take_mark(&at, &place->entered);
        place->events_done = take(&at);
        place->done_ns = take_time(&at);
        place->replay_from_ns = take_time(&at);
        if (place->key == INHERITANCE_KEY) {
            trace->inheritance = (struct gw_inheritance){ place->replay_from_ns, place->done_ns, .has_offset = true };
            trace->places.len--;
        }
    }
    return 0;
}

void gw_position_replay(struct gw_trace *trace, int64_t from_ns)
{
    trace->replay_from_ns = from_ns;
    trace->now_ns = GW_TIME_MIN;
}
