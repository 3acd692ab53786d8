#include "transport/ctf/batch.h"

#include <stdlib.h>

#define VALUES_PER_EVENT 3     /* On average. A batch ends early if its events need more. */
#define BITS_PER_EVENT_MIN 128 /* The same. */
#define PREFETCH_BYTES 512     /* With many streams, each one's bytes have left the cache by its next turn. */

static void reserve(struct gw_decoded *decoded, const struct gw_packet *packet, uint32_t cpu)
{
    const size_t cap = (size_t)GW_MIN(1 + packet->info.content_bits / BITS_PER_EVENT_MIN, GW_BATCH_EVENTS);
    if (cap <= decoded->cap)
        return;
    gw_decoded_fini(decoded);
    decoded->cap = cap;
    decoded->events = gw_alloc(cap, sizeof *decoded->events);
    decoded->values = gw_alloc(cap * VALUES_PER_EVENT + GW_SPARE_VALUES, sizeof *decoded->values);
    for (size_t i = 0; i < cap; i++)
        decoded->events[i] = (struct gw_event){ .cpu = cpu, .slots = decoded->values };
}

struct filling {
    struct gw_event *event, *events_end;
    struct gw_value *values, *values_end;
};

GW_INLINE bool has_room(const struct filling *to)
{
    return to->event < to->events_end && to->values < to->values_end;
}

/* Whether a whole batch of short timestamps would leave the clock where a cycle is simply a nanosecond. */
static bool has_plain_clock(const struct gw_channel *channel, uint64_t cycles)
{
    return channel->clock.frequency == GW_NS_PER_S &&
           channel->short_header.time_mask < GW_TIME_MAX / 2 / GW_BATCH_EVENTS &&
           (cycles | ((uint64_t)channel->offset_ns + cycles)) < GW_TIME_MAX / 2;
}

/* Takes the events that have a short header and a plain body, as far as they are in memory. */
GW_APART void add_plain(struct filling *to, struct gw_cursor *cursor)
{
    const struct gw_channel *channel = cursor->channel;
    const struct gw_short_header header = channel->short_header;
    struct gw_reader *reader = &cursor->reader;
    if (!header.bits || reader->at_bits % 8 || reader->at_bits >= reader->limit_bits || !has_room(to) ||
        !has_plain_clock(channel, reader->clock))
        return;
    const uint8_t *at = reader->data + (reader->at_bits - reader->base_bits) / 8;
    uint64_t left_bytes = (reader->limit_bits - reader->at_bits) / 8;
    const struct gw_event_code *codes = channel->events.at;
    const uint64_t id_end = GW_MIN(header.id_end, channel->events.len);
    uint64_t clock = reader->clock;
    struct gw_event *event = to->event;
    do {
        __builtin_prefetch(at + PREFETCH_BYTES);
        const uint64_t word = gw_load_le64(at), id = word & header.id_mask;
        if (id >= id_end || codes[id].short_bytes - 1 >= left_bytes)
            break;
        const struct gw_event_code *code = &codes[id];
        clock = gw_clock_advance(clock, word >> header.time_shift, header.time_mask);
        event->time_ns = (int64_t)((uint64_t)channel->offset_ns + clock);
        event->handler = code->handler;
        at += code->short_bytes;
        left_bytes -= code->short_bytes;
        if (code->read_count) {
            struct gw_value *slots = to->values - code->first_slot;
            event->slots = slots;
            for (uint32_t i = 0; i < code->read_count; i++)
                gw_read_plain(&code->reads[i], at - code->plain_bits / 8, slots);
            to->values += code->slot_span;
            to->events_end = to->values < to->values_end ? to->events_end : event + 1;
        }
    } while (++event < to->events_end);
    reader->at_bits = reader->base_bits + 8 * (uint64_t)(at - reader->data);
    reader->clock = clock;
    to->event = event;
}

static enum gw_step add_any(struct filling *to, struct gw_cursor *cursor, struct gw_value *registers)
{
    const enum gw_step step = gw_cursor_header(cursor);
    const struct gw_event_code *code = step == GW_STEP_EVENT ? gw_cursor_body(cursor, registers) : NULL;
    if (!code)
        return step == GW_STEP_END ? step : GW_STEP_ERROR;
    *to->event = (struct gw_event){ cursor->time_ns, code->handler, to->event->cpu, to->values - code->first_slot };
    to->event++;
    for (uint32_t i = 0; i < code->slot_span; i++)
        *to->values++ = registers[code->first_slot + i];
    return step;
}

enum gw_step gw_decoded_fill(struct gw_decoded *decoded, struct gw_cursor *cursor, uint32_t cpu,
                             struct gw_value *registers)
{
    reserve(decoded, cursor->packet, cpu);
    struct gw_value *values = decoded->values + GW_SLOTS_MAX;
    struct filling to = { decoded->events, decoded->events + decoded->cap, values,
                          values + decoded->cap * VALUES_PER_EVENT };
    const enum gw_step first = add_any(&to, cursor, registers);
    /* An event that needs more of the file, or is at fault, is left to begin the next batch. */
    cursor->keeps_window = true;
    while (first == GW_STEP_EVENT) {
        add_plain(&to, cursor);
        const struct gw_cursor before = *cursor;
        if (!has_room(&to) || add_any(&to, cursor, registers) != GW_STEP_EVENT) {
            *cursor = before;
            cursor->err->text[0] = '\0';
            break;
        }
    }
    cursor->keeps_window = false;
    decoded->next = decoded->events;
    decoded->end = to.event;
    return first;
}

void gw_decoded_fini(struct gw_decoded *decoded)
{
    free(decoded->events);
    free(decoded->values);
    *decoded = (struct gw_decoded){ 0 };
}
