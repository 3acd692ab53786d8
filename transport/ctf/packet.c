#include "transport/ctf/packet.h"

#include "core/file.h"

#include <inttypes.h>
#include <stdlib.h>

#define WINDOW_BYTES 65536

struct gw_packet *gw_packet_new(size_t len)
{
    struct gw_packet *packet = gw_resize(NULL, 1, sizeof *packet + len + GW_DATA_SLACK_BYTES);
    *packet = (struct gw_packet){ .refs = 1, .len = len };
    memset(packet->data + len, 0, GW_DATA_SLACK_BYTES);
    return packet;
}

struct gw_packet *gw_packet_ref(struct gw_packet *packet)
{
    packet->refs++;
    return packet;
}

struct gw_packet *gw_packet_in_file(struct gw_packet *packet)
{
    if (packet->path || !packet->file || packet->spans)
        return gw_packet_ref(packet);
    struct gw_packet *light = gw_packet_new(0);
    *light = *packet;
    light->refs = 1;
    light->next = NULL;
    light->path = packet->file;
    return light;
}

void gw_packet_unref(struct gw_packet *packet)
{
    if (!packet || --packet->refs)
        return;
    free(packet->spans);
    free(packet);
}

void gw_cursor_open(struct gw_cursor *cursor, const struct gw_packet *packet, struct gw_error *err)
{
    const struct gw_packet_info *info = &packet->info;
    cursor->packet = packet;
    cursor->channel = info->channel;
    cursor->err = err;
    cursor->header_bits = UINT64_MAX;
    cursor->spans_entered = 0;
    cursor->floor_ns = GW_TIME_MIN;
    cursor->end_bits = packet->spans ? 0 : GW_MIN(info->content_bits, 8 * (uint64_t)packet->len);
    cursor->reader = (struct gw_reader){
        .data = packet->data,
        .at_bits = info->header_bits,
        .limit_bits = packet->path ? 0 : cursor->end_bits,
        .clock = gw_channel_has(info->channel, GW_PACKET_BEGIN) ? info->begin_cycles : cursor->reader.clock,
    };
}

void gw_cursor_fini(struct gw_cursor *cursor)
{
    free(cursor->window.at);
    *cursor = (struct gw_cursor){ 0 };
}

/* Slides the window up to the reader's position, and widens it if it was there already. */
static int refill(struct gw_cursor *cursor)
{
    struct gw_reader *reader = &cursor->reader;
    const uint64_t first = reader->at_bits / 8;
    const uint64_t held = reader->limit_bits > reader->at_bits ? reader->limit_bits / 8 - first : 0;
    const size_t len = (size_t)GW_MIN(GW_MAX(2 * held, WINDOW_BYTES), (cursor->end_bits + 7) / 8 - first);
    GW_RESERVE(cursor->window, len + GW_DATA_SLACK_BYTES);
    memset(cursor->window.at + len, 0, GW_DATA_SLACK_BYTES);

    if (gw_file_read(cursor->packet->path, cursor->packet->offset + first, cursor->window.at, len, cursor->err) < 0)
        return -1;
    reader->data = cursor->window.at;
    reader->base_bits = 8 * first;
    reader->limit_bits = GW_MIN(8 * (first + len), cursor->end_bits);
    return 0;
}

static int run(struct gw_cursor *cursor, const struct gw_program *program, struct gw_value *registers)
{
    for (;;) {
        struct gw_reader attempt = cursor->reader;
        const enum gw_decode_status result = gw_program_run(program, &attempt, registers);
        if (result == GW_DECODE_OK) {
            cursor->reader = attempt;
            return 0;
        }
        if (result == GW_DECODE_INVALID)
            return GW_FAIL(cursor->err, "an event has an impossible length or variant tag");
        if (attempt.limit_bits >= cursor->end_bits)
            return GW_FAIL(cursor->err, "an event runs past the end of its packet");
        if (cursor->keeps_window || refill(cursor) < 0)
            return -1;
    }
}

bool gw_cursor_has_more(struct gw_cursor *cursor)
{
    if (cursor->reader.at_bits < cursor->end_bits)
        return true;
    if (cursor->spans_entered == cursor->packet->span_count)
        return false;
    /* With no limit yet, the header takes the slow path, which applies the floor. */
    const struct gw_event_span *span = &cursor->packet->spans[cursor->spans_entered++];
    cursor->reader = (struct gw_reader){ cursor->packet->data, .at_bits = span->begin_bits, .clock = span->clock };
    cursor->end_bits = span->end_bits;
    cursor->floor_ns = span->floor_ns;
    return true;
}

enum gw_step gw_cursor_header_slow(struct gw_cursor *cursor)
{
    if (!gw_cursor_has_more(cursor))
        return GW_STEP_END;
    if (cursor->reader.at_bits == cursor->header_bits) {
        gw_error_add(cursor->err, "an event has no size");
        return GW_STEP_ERROR;
    }
    cursor->header_bits = cursor->reader.at_bits;
    if (!cursor->packet->path)
        cursor->reader.limit_bits = cursor->end_bits;
    struct gw_value registers[GW_REGISTERS_MAX];
    registers[GW_HEADER_SLOT_ID].u = 0;
    memset(registers + GW_SLOTS_MAX, 0, (GW_REGISTERS_MAX - GW_SLOTS_MAX) * sizeof *registers);
    if (run(cursor, &cursor->channel->event_header, registers) < 0)
        return GW_STEP_ERROR;
    cursor->id = registers[GW_HEADER_SLOT_ID].u;
    const int64_t time_ns = gw_channel_ns(cursor->channel, cursor->reader.clock);
    cursor->time_ns = GW_MAX(time_ns, cursor->floor_ns);
    cursor->floor_ns = GW_TIME_MIN;
    return GW_STEP_EVENT;
}

const struct gw_event_code *gw_cursor_body_slow(struct gw_cursor *cursor, struct gw_value *registers)
{
    const struct gw_channel *channel = cursor->channel;
    if (cursor->id >= channel->events.len || !channel->events.at[cursor->id].is_declared) {
        gw_error_add(cursor->err, "event id %" PRIu64 " is not in the metadata", cursor->id);
        return NULL;
    }
    const struct gw_event_code *code = &channel->events.at[cursor->id];
    if (code->is_ambiguous) {
        gw_error_add(cursor->err, "the metadata gives id %" PRIu64 " to two events", cursor->id);
        return NULL;
    }
    return gw_cursor_body_as(cursor, code, registers) ? code : NULL;
}

bool gw_cursor_body_as(struct gw_cursor *cursor, const struct gw_event_code *code, struct gw_value *registers)
{
    if (code->rereads_header)
        cursor->reader.at_bits = cursor->header_bits;
    return run(cursor, &code->program, registers) == 0;
}
