/* The form in which a copy holds fields of either version of CTF: whole bytes, little-endian and unpadded, and with
 * only the kinds of field that CTF 1.8 has. */
#pragma once

#include "core/text.h"
#include "transport/ctf/compile.h"
#include "transport/ctf/packet.h"

enum gw_event_scope { GW_SCOPE_HEADER, GW_SCOPE_COMMON, GW_SCOPE_SPECIFIC, GW_SCOPE_PAYLOAD, GW_SCOPES_MAX };

/* One field. Those inside it follow it, as gw_spot numbers them. */
struct gw_node {
    const struct gw_type *type;
    const char *name;             /* As declared. Empty for an array's item. */
    uint64_t value;               /* Of an integer, as it was last copied. */
    size_t copied_at, copied_len; /* Where in the output it was last copied to. */
    /* The length of a sequence, or the tag of a variant. Where CTF 1.8 cannot name that field, the copy has a structure
     * with a length or a tag of its own in this one's place. */
    struct gw_node *source;
    bool is_wrapped;
    bool is_dropped;               /* The copy does not have it. */
    bool is_source;                /* Of some other field. */
    struct gw_node *feeds;         /* The source that it stands in for, in another option of a variant. */
    const struct gw_node *variant; /* The first whose tag it is. */
};

struct gw_layout {
    const struct gw_schema *schema;
    struct gw_node *nodes;
    struct gw_node *scopes[GW_SCOPES_MAX]; /* NULL for one that is absent. */
};

/* For an event that its decoder has compiled, or with NULL, for what all events of the channel have. */
void gw_layout_of_event(struct gw_layout *layout, const struct gw_schema *schema, const struct gw_channel *channel,
                        const struct gw_event_decl *event);

/* Its two scopes are the header and the context. All is dropped but the fields that mean nothing to CTF itself. */
void gw_layout_of_packet(struct gw_layout *layout, const struct gw_schema *schema, const struct gw_channel *channel);
void gw_layout_fini(struct gw_layout *layout);

/* Adds the scopes from `first` on to out. The decoder must have read the same bits without fault. */
void gw_layout_copy(struct gw_layout *layout, size_t first, struct gw_reader reader, struct gw_text *out);

/* The same for the event that a cursor has just read, whose body began at body_bits. */
void gw_layout_copy_event(struct gw_layout *layout, const struct gw_cursor *cursor, uint64_t body_bits,
                          struct gw_text *out);

/* Adds a value that is as empty as the field allows. */
void gw_layout_blank(struct gw_node *node, struct gw_text *out);

struct gw_node *gw_node_member(struct gw_node *structure, const char *name); /* NULL if either is absent. */

#define GW_EACH_MEMBER(member, node) \
    for (__typeof__(&*(node)) member = (node) + 1; member < (node) + (node)->type->nodes; member += member->type->nodes)

static inline size_t gw_number_bytes(const struct gw_type *type)
{
    return type->bits ? (size_t)(type->bits + 7) / 8 : sizeof(uint64_t);
}

GW_INLINE void gw_put_number(struct gw_text *out, uint64_t value, size_t bytes)
{
#if __BYTE_ORDER__ == __ORDER_BIG_ENDIAN__
    value = __builtin_bswap64(value);
#endif
    memcpy(gw_text_room(out, sizeof value), &value, sizeof value);
    out->len += bytes;
}
