/* The compiled form of a trace's metadata: programs for its packets, and for the events of each channel. */
#pragma once

#include "transport/ctf/compile.h"
#include "transport/ctf/metadata.h"

#define GW_CHANNELS_MAX 4096
#define GW_EVENT_ID_MAX (1u << 19) /* Also of the highest ids of all channels together. */
#define GW_PACKET_BYTES_MAX (UINT64_C(1) << 30)
#define GW_PACKET_HEADER_BYTES_MAX 4096 /* With its context. */
#define GW_TEXT_BYTES_DEFAULT 4096      /* Assumed of a field of variable size when a loss window is sized. */

/* In a batch, each event keeps only the values from its first slot to its last, and a sink may look at any slot. So
 * there are GW_SLOTS_MAX spare values on either side. */
#define GW_SPARE_VALUES ((size_t)2 * GW_SLOTS_MAX)

struct gw_event_code {
    /* A plain event is one block on a byte, and needs only gw_read_plain. */
    bool is_plain, is_declared;
    bool is_ambiguous;   /* Two events have its id. */
    bool rereads_header; /* A length or tag is in the event's header, so the program starts there. */
    uint32_t handler;    /* GW_NONE unless it is wanted. */
    uint32_t read_count;
    uint16_t first_slot, slot_span; /* Those that are read lie within these. */
    uint64_t short_bytes;           /* Of a plain event with its channel's short header. 0 for any other. */
    const struct gw_read *reads;
    uint64_t plain_bits;
    struct gw_program program;
    uint64_t text_slots; /* A bit for each. */
    const char *name;
    const struct gw_binding *binding; /* NULL unless it is wanted. */
    size_t decl;                      /* Its index among the schema's events. */
};

/* LTTng's two usual event headers, little-endian and unpadded, which one load decodes. */
struct gw_short_header {
    uint64_t bits; /* 0 when the channel has another header. */
    uint64_t id_mask, id_end, time_mask;
    unsigned time_shift;
};

enum gw_packet_slot {
    GW_PACKET_MAGIC = GW_ROLE_MAGIC,
    GW_PACKET_STREAM_ID = GW_ROLE_STREAM_ID,
    GW_PACKET_INSTANCE = GW_ROLE_INSTANCE,
    GW_PACKET_BEGIN = GW_ROLE_TIME,
    GW_PACKET_END = GW_ROLE_END_TIME,
    GW_PACKET_CONTENT_SIZE = GW_ROLE_CONTENT_SIZE,
    GW_PACKET_SIZE = GW_ROLE_SIZE,
    GW_PACKET_SEQUENCE = GW_ROLE_SEQUENCE,
    GW_PACKET_DISCARDED = GW_ROLE_DISCARDED,
    GW_PACKET_CPU,
    GW_PACKET_SLOT_COUNT
};

struct gw_channel {
    struct gw_short_header short_header;
    GW_VECTOR(struct gw_event_code) events; /* By id. */
    struct gw_clock clock;
    int64_t offset_ns;
    struct gw_program event_header, packet; /* The latter covers the packet's header and context. */
    struct gw_stream_decl decl;
    uint32_t index;
    uint32_t packet_fields; /* A bit for each gw_packet_slot that its packets have. */
    unsigned discarded_bits;
    uint32_t models; /* Those that the channel feeds. */
    /* The most room that one event can need: of each model, of the scheduler, and of all. */
    uint64_t model_bits_max[GW_MODELS_MAX], scheduler_bits_max, any_bits_max;
};

struct gw_decoder {
    struct gw_metadata metadata;
    struct gw_program packet_header;
    uint32_t header_fields;
    GW_VECTOR(struct gw_channel *) channels;
    struct gw_map channel_of_id;
    size_t streams_done, events_done;
    size_t event_ids; /* Up to the highest, over all channels. */
};

struct gw_packet_info {
    const struct gw_channel *channel;
    uint64_t header_bits, content_bits, packet_bits;
    uint64_t begin_cycles, end_cycles;
    int64_t begin_ns, end_ns;
    uint64_t instance, sequence, discarded;
    uint32_t cpu;
};

void gw_decoder_init(struct gw_decoder *decoder);
void gw_decoder_fini(struct gw_decoder *decoder);

/* Takes more metadata, and compiles the channels in it. What came before a fault stays usable. */
int gw_decoder_feed(struct gw_decoder *decoder, const void *bytes, size_t len, struct gw_error *err);

/* Whether more of this copy of the metadata would be of no use, after a fault or past a limit. */
bool gw_decoder_is_refused(const struct gw_decoder *decoder);

/* Offers the sink each event class that is new since the last call, and compiles it as the sink binds it. */
int gw_decoder_bind(struct gw_decoder *decoder, const struct gw_sink *sink, struct gw_error *err);

/* For a class that is declared: the fields that its sink was offered, and another program for it, which lives as long
 * as the decoder. */
void gw_decoder_fields(const struct gw_decoder *decoder, const struct gw_channel *channel, uint64_t id,
                       struct gw_field_list *list);
int gw_decoder_compile(struct gw_decoder *decoder, const struct gw_channel *channel, uint64_t id,
                       const struct gw_binding *binding, struct gw_event_code *code, struct gw_error *err);

/* Whether a packet's first len bytes name another trace than the metadata does. */
bool gw_decoder_is_foreign(const struct gw_decoder *decoder, const uint8_t *data, size_t len);

const struct gw_channel *gw_decoder_channel(const struct gw_decoder *decoder, uint64_t id); /* NULL if undeclared. */

/* Reads the header and context from a packet's first len bytes, which GW_DATA_SLACK_BYTES must follow. A packet that
 * does not give its size is taken to have rest_bytes. GW_DECODE_SHORT leaves err untouched. */
enum gw_decode_status gw_decoder_read_packet(const struct gw_decoder *decoder, const uint8_t *data, size_t len,
                                             uint64_t rest_bytes, struct gw_packet_info *info, struct gw_error *err);

int64_t gw_clock_offset_ns(const struct gw_clock *clock);
int64_t gw_channel_scale_ns(const struct gw_channel *channel, uint64_t cycles);
uint64_t gw_channel_cycles(const struct gw_channel *channel, int64_t time_ns); /* The first tick that is not earlier. */

GW_INLINE int64_t gw_channel_ns(const struct gw_channel *channel, uint64_t cycles)
{
    const int64_t ns = (int64_t)((uint64_t)channel->offset_ns + cycles);
    if (GW_LIKELY(channel->clock.frequency == GW_NS_PER_S && (cycles | (uint64_t)ns) < GW_TIME_MAX))
        return ns;
    return gw_channel_scale_ns(channel, cycles);
}

static inline bool gw_channel_has(const struct gw_channel *channel, enum gw_packet_slot slot)
{
    return channel->packet_fields >> slot & 1;
}

static inline bool gw_channel_declares(const struct gw_channel *channel, uint64_t id)
{
    return id < channel->events.len && channel->events.at[id].is_declared && !channel->events.at[id].is_ambiguous;
}
