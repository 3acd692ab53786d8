/* The metadata of a copy, in the text of CTF 1.8, and the headers that it declares. */
#pragma once

#include "transport/copy/layout.h"

#define GW_UUID_BYTES 16
#define GW_INFERRED_MARK "gapwatch_inferred" /* A payload field that inferred events have, and no others. */

/* The trace, with its environment and some more entries. */
void gw_declare_trace(struct gw_text *out, const struct gw_schema *schema, const uint8_t uuid[GW_UUID_BYTES],
                      const struct gw_environment_entry *more, size_t more_count);
void gw_declare_clocks(struct gw_text *out, const struct gw_decoder *decoder);
void gw_declare_channel(struct gw_text *out, const struct gw_decoder *decoder, const struct gw_channel *channel);

/* What is added to an event's payload. */
enum gw_mark_kind {
    GW_MARK_NONE,
    GW_MARK_INFERRED, /* What gw_put_marks adds. */
    GW_MARK_UNKNOWN,  /* A text that names the fields whose values are mere fillers. */
    GW_MARK_KINDS
};

void gw_declare_event(struct gw_text *out, const struct gw_event_decl *event, const struct gw_layout *layout,
                      uint64_t id, enum gw_mark_kind mark);

bool gw_are_declared_alike(const struct gw_node *one, const struct gw_node *other);

struct gw_packet_head {
    const struct gw_channel *channel;
    const uint8_t *uuid;
    uint64_t instance, begin_cycles, end_cycles, content_bytes, packet_bytes, sequence, discarded;
};

/* What gw_layout_of_packet keeps of the context follows it. Its length depends on the channel alone. */
void gw_put_packet_head(struct gw_text *out, const struct gw_packet_head *head);
void gw_put_marks(struct gw_text *out, float confidence, int64_t earliest_ns, int64_t latest_ns, const char *unknown);

GW_INLINE void gw_put_event_header(struct gw_text *out, uint64_t id, uint64_t cycles)
{
    gw_put_number(out, id, sizeof(uint32_t));
    gw_put_number(out, cycles, sizeof cycles);
}
