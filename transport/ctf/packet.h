/* A packet of a data stream, and a cursor that walks its events. */
#pragma once

#include "transport/ctf/decoder.h"

/* Some events of a packet that follow one another. */
struct gw_event_span {
    uint64_t begin_bits, end_bits;
    uint64_t clock;   /* Before the first. */
    int64_t floor_ns; /* The first bears no earlier time. */
};

/* A packet's content is either in `data`, or left in a file and read a window at a time, so that memory does not grow
 * with the size of the tracer's sub-buffers. */
struct gw_packet {
    struct gw_packet *next;
    _Atomic unsigned refs; /* Observers may keep a packet that another thread decodes. */
    struct gw_packet_info info;
    size_t len;                  /* Bytes of content that exist. Fewer than info says, in a truncated packet. */
    const char *path;            /* NULL when the content is in `data`. Outlives the packet. */
    const char *file;            /* If not NULL, it has the same content as `data`, and outlives the packet too. */
    uint64_t offset;             /* In the stream's file. */
    struct gw_event_span *spans; /* If not NULL, a cursor reads only these. They are the packet's own. */
    size_t span_count;
    bool replayed;
    bool is_last;       /* Of its stream, where that is known in advance. */
    bool starts_folder; /* The packet before it is in another chunk or snapshot. */
    uint8_t data[];
};

struct gw_cursor {
    struct gw_reader reader;
    const struct gw_channel *channel;
    uint64_t id; /* Of the current event, whose header has been read. */
    int64_t time_ns;
    uint64_t end_bits;
    uint64_t header_bits; /* Where the last header that took the slow path began. */
    const struct gw_packet *packet;
    size_t spans_entered;
    int64_t floor_ns;
    GW_VECTOR(uint8_t) window;
    bool keeps_window; /* Texts still point into it, so an event that lies beyond it fails. */
    struct gw_error *err;
};

enum gw_step { GW_STEP_EVENT, GW_STEP_END, GW_STEP_ERROR };

/* With room for len bytes, and one reference. */
struct gw_packet *gw_packet_new(size_t len);
struct gw_packet *gw_packet_ref(struct gw_packet *packet);
struct gw_packet *gw_packet_in_file(struct gw_packet *packet); /* A reference that keeps as little memory as it can. */
void gw_packet_unref(struct gw_packet *packet);                /* Accepts NULL. */

static inline bool gw_packet_is_empty(const struct gw_packet *packet)
{
    return packet->info.content_bits <= packet->info.header_bits;
}

/* Whether the channel's largest event would no longer have fitted. */
static inline bool gw_packet_lacks_room(const struct gw_packet_info *info)
{
    return info->packet_bits - info->content_bits < info->channel->any_bits_max;
}

/* A sub-buffer's size is a power of two, and a packet that is closed early is cut short. */
static inline bool gw_packet_may_be_full(const struct gw_packet_info *info)
{
    return !(info->packet_bits & (info->packet_bits - 1)) && gw_packet_lacks_room(info);
}

/* A cursor starts zeroed and can be opened on one packet after another. Causes of failure go to err. */
void gw_cursor_open(struct gw_cursor *cursor, const struct gw_packet *packet, struct gw_error *err);
void gw_cursor_fini(struct gw_cursor *cursor);

bool gw_cursor_has_more(struct gw_cursor *cursor); /* It then stands at the next event's header. */
enum gw_step gw_cursor_header_slow(struct gw_cursor *cursor);
const struct gw_event_code *gw_cursor_body_slow(struct gw_cursor *cursor, struct gw_value *registers);

/* Like gw_cursor_body, with a program from gw_decoder_compile. */
bool gw_cursor_body_as(struct gw_cursor *cursor, const struct gw_event_code *code, struct gw_value *registers);

/* Reads the next event's id and time. */
GW_INLINE enum gw_step gw_cursor_header(struct gw_cursor *cursor)
{
    struct gw_reader *reader = &cursor->reader;
    const struct gw_short_header *header = &cursor->channel->short_header;
    if (GW_LIKELY(header->bits && reader->at_bits % 8 == 0 && reader->at_bits + header->bits <= reader->limit_bits)) {
        const uint64_t word = gw_load_le64(reader->data + (reader->at_bits - reader->base_bits) / 8);
        cursor->id = word & header->id_mask;
        if (GW_LIKELY(cursor->id < header->id_end)) {
            reader->clock = gw_clock_advance(reader->clock, word >> header->time_shift, header->time_mask);
            reader->at_bits += header->bits;
            cursor->time_ns = gw_channel_ns(cursor->channel, reader->clock);
            return GW_STEP_EVENT;
        }
    }
    return gw_cursor_header_slow(cursor);
}

/* Reads the bound fields of the event whose header was just read. Texts stay valid until the cursor next moves. NULL
 * on failure. */
GW_INLINE const struct gw_event_code *gw_cursor_body(struct gw_cursor *cursor, struct gw_value *registers)
{
    struct gw_reader *reader = &cursor->reader;
    if (GW_LIKELY(cursor->id < cursor->channel->events.len)) {
        const struct gw_event_code *code = &cursor->channel->events.at[cursor->id];
        const uint64_t end_bits = reader->at_bits + code->plain_bits;
        if (GW_LIKELY(code->is_plain && reader->at_bits % 8 == 0 && end_bits <= reader->limit_bits)) {
            const uint8_t *block = reader->data + (reader->at_bits - reader->base_bits) / 8;
            reader->at_bits = end_bits;
            for (uint32_t i = 0; i < code->read_count; i++)
                gw_read_plain(&code->reads[i], block, registers);
            return code;
        }
    }
    return gw_cursor_body_slow(cursor, registers);
}
