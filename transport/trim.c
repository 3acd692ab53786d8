#include "transport/trim.h"

#include "transport/stream.h"

#include <stdlib.h>

void gw_packet_trim(struct gw_packet *packet, gw_event_chooser *is_chosen, void *ctx, int64_t floor_ns)
{
    GW_VECTOR(struct gw_event_span) spans = { 0 };
    struct gw_value registers[GW_REGISTERS_MAX] = { 0 };
    struct gw_error reported_by_the_merge = { 0 };
    struct gw_cursor cursor = { 0 };
    gw_cursor_open(&cursor, packet, &reported_by_the_merge);
    while (gw_cursor_has_more(&cursor)) {
        struct gw_event_span span = { cursor.reader.at_bits, cursor.end_bits, cursor.reader.clock };
        /* What cannot be decoded stays, to be reported. */
        const bool is_read = gw_cursor_header(&cursor) == GW_STEP_EVENT && gw_cursor_body(&cursor, registers);
        if (is_read && !is_chosen(ctx, cursor.time_ns))
            continue;
        span.end_bits = is_read ? cursor.reader.at_bits : span.end_bits;
        span.floor_ns = GW_MAX(floor_ns, cursor.time_ns);
        if (spans.len && spans.at[spans.len - 1].end_bits == span.begin_bits && cursor.time_ns > floor_ns)
            spans.at[spans.len - 1].end_bits = span.end_bits;
        else
            *GW_PUSH(spans) = span;
        if (!is_read)
            break;
    }
    gw_cursor_fini(&cursor);
    free(packet->spans);
    packet->spans = spans.at;
    packet->span_count = spans.len;
    if (!spans.len)
        packet->info.content_bits = packet->info.header_bits;
}

static bool is_not_before(void *time, int64_t time_ns)
{
    return time_ns >= *(const int64_t *)time;
}

struct inherited {
    const struct gw_inheritance *inheritance;
    uint32_t cpu;
};

static bool has_straddler(const struct inherited *of, int64_t from_ns, int64_t to_ns)
{
    for (size_t i = 0; i < of->inheritance->straddlers.len; i++) {
        const struct gw_straddler *straddler = &of->inheritance->straddlers.at[i];
        if (straddler->cpu == of->cpu && straddler->time_ns >= from_ns && straddler->time_ns <= to_ns)
            return true;
    }
    return false;
}

static bool was_kept(void *inherited, int64_t time_ns)
{
    const struct inherited *of = inherited;
    return (time_ns >= of->inheritance->begins_ns) != has_straddler(of, time_ns, time_ns);
}

bool gw_stream_skip_inherited(struct gw_stream *stream, struct gw_packet *packet)
{
    struct inherited inherited = { &stream->trace->inheritance, packet->info.cpu };
    int64_t begins_ns = inherited.inheritance->begins_ns;
    if (stream->trace->is_resumed && has_straddler(&inherited, packet->info.begin_ns, packet->info.end_ns))
        gw_packet_trim(packet, was_kept, &inherited, begins_ns);
    if (packet->info.begin_ns >= begins_ns)
        return false;
    if (packet->info.end_ns >= begins_ns || packet->spans)
        gw_packet_trim(packet, is_not_before, &begins_ns, begins_ns);
    if (!packet->spans && packet->info.end_ns < begins_ns) {
        stream->first_sequence = packet->info.sequence + 1;
        stream->discarded_before = packet->info.discarded ? packet->info.discarded : stream->discarded_before;
        gw_packet_unref(packet);
        return true;
    }
    packet->info.begin_ns = begins_ns;
    packet->info.end_ns = GW_MAX(packet->info.end_ns, begins_ns);
    return false;
}
