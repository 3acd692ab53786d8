#include "transport/copy/layout.h"

#include "transport/ctf/locate.h"

#include <stdlib.h>

struct builder {
    struct gw_layout *layout;
    struct gw_locator locator;
};

struct copier {
    struct gw_reader reader;
    bool big_endian;
    struct gw_text *out;
};

/* Whether a plain name leads from the field being built to the source. */
static bool is_in_sight(const struct builder *builder, const struct gw_type *type, const struct gw_node *source)
{
    for (size_t i = builder->locator.depth; i--;) {
        const struct gw_node *around = &builder->layout->nodes[builder->locator.frames[i].spot.node];
        if (around->type->kind != GW_TYPE_STRUCT)
            continue;
        GW_EACH_MEMBER (member, around)
            if (member == source)
                return !source->is_dropped;
        if (type->location || strchr(type->reference, '.'))
            break;
    }
    return false;
}

static bool has_label(const struct gw_type *tag, const char *name)
{
    size_t i = 0;
    while (i < tag->label_count && strcmp(tag->labels[i].name, name) != 0)
        i++;
    return i < tag->label_count;
}

/* CTF 1.8 chooses an option by the name of a label. A tag of CTF 2 is given those of one variant's options. */
static bool can_label(const struct gw_node *variant)
{
    const struct gw_type *type = variant->type;
    for (const struct gw_member *option = type->members; option < type->members + type->member_count; option++)
        if (type->location ? !option->name[0] || !option->range_count : !has_label(variant->source->type, option->name))
            return false;
    return !type->location || variant->source->variant == variant;
}

static void link_source(struct builder *builder, struct gw_spot spot)
{
    struct gw_node *nodes = builder->layout->nodes, *node = &nodes[spot.node];
    /* The decoder has found it, unless it is in an event that was refused. */
    if (!gw_locate(&builder->locator, spot)) {
        node->source = node;
        node->is_wrapped = true;
        return;
    }
    const size_t count = builder->locator.found.len;
    node->source = &nodes[builder->locator.found.at[0].node];
    for (size_t i = 0; i < count; i++) {
        nodes[builder->locator.found.at[i].node].is_source = true;
        if (i)
            nodes[builder->locator.found.at[i].node].feeds = node->source;
    }
    const bool is_variant = spot.type->kind == GW_TYPE_VARIANT;
    if (is_variant && !node->source->variant)
        node->source->variant = node;
    node->is_wrapped = count > 1 || !is_in_sight(builder, spot.type, node->source) ||
                       (is_variant ? !can_label(node) : node->source->type->is_signed);
}

static void name_nodes(struct gw_node *node, const struct gw_type *type, const char *name)
{
    *node = (struct gw_node){ type, name };
    if (type->element)
        name_nodes(node + 1, type->element, "");
    struct gw_node *member = node + 1;
    for (size_t i = 0; i < type->member_count; member += type->members[i++].type->nodes)
        name_nodes(member, type->members[i].type, type->members[i].name);
}

static void link_nodes(struct builder *builder, struct gw_spot spot)
{
    const struct gw_type *type = spot.type;
    if (type->reference || type->kind == GW_TYPE_VARIANT)
        link_source(builder, spot);
    struct gw_frame *frame = &builder->locator.frames[builder->locator.depth++];
    *frame = (struct gw_frame){ spot, 0 };
    if (type->element)
        link_nodes(builder, (struct gw_spot){ type->element, spot.node + 1 });
    for (uint32_t node = spot.node + 1; frame->member < type->member_count;
         node += type->members[frame->member++].type->nodes)
        link_nodes(builder, (struct gw_spot){ type->members[frame->member].type, node });
    builder->locator.depth--;
}

static void name_scopes(struct gw_layout *layout, const struct gw_schema *schema, const struct gw_scope *scopes,
                        size_t count)
{
    const struct gw_spot last = gw_scope_spot(scopes, count - 1);
    *layout =
        (struct gw_layout){ schema, gw_alloc(last.node + (last.type ? last.type->nodes : 1), sizeof(struct gw_node)) };
    for (size_t i = 0; i < count; i++)
        if (scopes[i].type)
            name_nodes(layout->scopes[i] = &layout->nodes[gw_scope_spot(scopes, i).node], scopes[i].type, "");
    if (layout->scopes[GW_SCOPE_HEADER])
        layout->scopes[GW_SCOPE_HEADER]->is_dropped = true;
}

static void link_scopes(struct gw_layout *layout, const struct gw_scope *scopes, size_t count)
{
    uint64_t work = 0;
    struct builder builder = { layout, { .scopes = scopes, .work = &work } };
    for (; builder.locator.scope < count; builder.locator.scope++)
        if (scopes[builder.locator.scope].type)
            link_nodes(&builder, gw_scope_spot(scopes, builder.locator.scope));
    free(builder.locator.found.at);
}

void gw_layout_of_event(struct gw_layout *layout, const struct gw_schema *schema, const struct gw_channel *channel,
                        const struct gw_event_decl *event)
{
    const struct gw_scope scopes[] = { { "stream.event.header", channel->decl.event_header },
                                       { "stream.event.context", channel->decl.event_context },
                                       { "event.context", event ? event->context : NULL },
                                       { "event.fields", event ? event->fields : NULL } };
    name_scopes(layout, schema, scopes, GW_COUNT(scopes));
    link_scopes(layout, scopes, GW_COUNT(scopes));
}

void gw_layout_of_packet(struct gw_layout *layout, const struct gw_schema *schema, const struct gw_channel *channel)
{
    static const char *const own[] = { "timestamp_begin", "timestamp_end",  "content_size",
                                       "packet_size",     "packet_seq_num", "events_discarded" };
    const struct gw_scope scopes[] = { { "trace.packet.header", schema->packet_header },
                                       { "stream.packet.context", channel->decl.packet_context } };
    name_scopes(layout, schema, scopes, GW_COUNT(scopes));
    if (layout->scopes[1]) {
        GW_EACH_MEMBER (member, layout->scopes[1]) {
            member->is_dropped = member->type->roles != 0;
            for (size_t i = 0; i < GW_COUNT(own); i++)
                member->is_dropped |= strcmp(gw_plain_name(member->name), own[i]) == 0;
        }
    }
    link_scopes(layout, scopes, GW_COUNT(scopes));
}

void gw_layout_fini(struct gw_layout *layout)
{
    free(layout->nodes);
}

struct gw_node *gw_node_member(struct gw_node *structure, const char *name)
{
    if (!structure)
        return NULL;
    GW_EACH_MEMBER (member, structure)
        if (strcmp(gw_plain_name(member->name), name) == 0)
            return member;
    return NULL;
}

static bool chooses(const struct gw_node *variant, size_t option, const struct gw_label *range)
{
    return variant->type->location ||
           strcmp(gw_plain_name(range->name), gw_plain_name(variant->type->members[option].name)) == 0;
}

/* Those that may choose an option. */
static const struct gw_label *ranges_of(const struct gw_node *variant, size_t option, size_t *count)
{
    const struct gw_member *member = &variant->type->members[option];
    *count = variant->type->location ? member->range_count : variant->source->type->label_count;
    return variant->type->location ? member->ranges : variant->source->type->labels;
}

/* Adds the tag, if the copy has one of its own. NULL if no option is chosen. */
static struct gw_node *choose(struct gw_node *variant, struct gw_text *out)
{
    size_t option = 0, count;
    GW_EACH_MEMBER (member, variant) {
        for (const struct gw_label *range = ranges_of(variant, option, &count); count--; range++) {
            if (variant->source->value - range->low > range->high - range->low || !chooses(variant, option, range))
                continue;
            gw_put_number(out, option, variant->is_wrapped ? sizeof(uint32_t) : 0);
            return member;
        }
        option++;
    }
    return NULL;
}

static uint64_t count_items(const struct gw_node *array, struct gw_text *out)
{
    const uint64_t length = array->source ? array->source->value : array->type->length;
    gw_put_number(out, length, array->is_wrapped ? sizeof length : 0);
    return length;
}

static void put_integer(struct gw_node *node, uint64_t value, struct gw_text *out)
{
    node->value = value;
    if (node->feeds)
        node->feeds->value = value;
    gw_put_number(out, value, gw_number_bytes(node->type));
}

static const char *take_bytes(struct copier *copier, uint64_t len)
{
    const uint8_t *bytes = copier->reader.data + (copier->reader.at_bits - copier->reader.base_bits) / 8;
    copier->reader.at_bits += 8 * len;
    return (const char *)bytes;
}

static uint64_t take_bits(struct copier *copier, const struct gw_type *type, uint64_t bits)
{
    const struct gw_read read = {
        .size = bits,
        .is_signed = type->is_signed,
        .big_endian = type->order == GW_ORDER_NATIVE ? copier->big_endian : type->order == GW_ORDER_BIG,
        .is_reversed = type->is_reversed,
    };
    copier->reader.at_bits += bits;
    return gw_reader_load(&copier->reader, copier->reader.at_bits - bits, &read);
}

static uint64_t take_varint(struct copier *copier, bool is_signed)
{
    uint64_t word = 0, bits = 0;
    for (uint8_t byte = 0x80; byte & 0x80; bits = GW_MIN(bits + 7, 64)) {
        byte = (uint8_t)*take_bytes(copier, 1);
        word |= bits < 64 ? (uint64_t)(byte & 0x7f) << bits : 0;
    }
    return gw_extend(word, bits, is_signed);
}

static void put_utf8(struct gw_text *out, uint64_t point)
{
    point = point > 0x10ffff || point >> 11 == 0x1b ? 0xfffd : point;
    unsigned rest = point < 0x80 ? 0 : point < 0x800 ? 1 : point < 0x10000 ? 2 : 3;
    gw_put_number(out, (rest ? 0xff80U >> rest : 0) | point >> 6 * rest, 1);
    while (rest--)
        gw_put_number(out, 0x80 | (point >> 6 * rest & 0x3f), 1);
}

static void copy_wide_string(struct copier *copier, const struct gw_type *type)
{
    for (uint64_t unit = 1, lead = 0; unit;) {
        unit = take_bits(copier, type, type->bits);
        const bool is_trail = lead && unit >> 10 == 0x37;
        if (lead)
            put_utf8(copier->out, is_trail ? 0x10000 + ((lead & 0x3ff) << 10 | (unit & 0x3ff)) : lead);
        lead = unit >> 10 == 0x36 ? unit : 0;
        if (!lead && !is_trail)
            put_utf8(copier->out, unit);
    }
}

static void copy(struct copier *copier, struct gw_node *node);

static void copy_array(struct copier *copier, struct gw_node *node)
{
    const struct gw_type *item = node->type->element;
    const uint64_t length = count_items(node, copier->out);
    if (item->kind == GW_TYPE_INTEGER && item->bits == 8 && item->align_bits == 8 && !item->is_reversed) {
        gw_text_add(copier->out, take_bytes(copier, length), (size_t)length);
        return;
    }
    /* After an item that takes no bits, none does. */
    for (uint64_t i = 0, before = UINT64_MAX; i < length && copier->reader.at_bits != before; i++) {
        before = copier->reader.at_bits;
        copy(copier, node + 1);
    }
}

static void copy(struct copier *copier, struct gw_node *node)
{
    const struct gw_type *type = node->type;
    const size_t len = copier->out->len;
    copier->reader.at_bits = gw_align_up(copier->reader.at_bits, type->align_bits);
    switch (type->kind) {
    case GW_TYPE_INTEGER:
        put_integer(node, type->bits ? take_bits(copier, type, type->bits) : take_varint(copier, type->is_signed),
                    copier->out);
        break;
    case GW_TYPE_REAL:
        for (uint64_t left = type->bits, bits; left; left -= bits) {
            bits = type->bits <= 64 ? left : GW_MIN(left, 8);
            gw_put_number(copier->out, take_bits(copier, type, bits), (size_t)(bits + 7) / 8);
        }
        break;
    case GW_TYPE_STRING:
        if (type->bits) {
            copy_wide_string(copier, type);
        } else {
            const size_t bytes = strlen(take_bytes(copier, 0)) + 1;
            gw_text_add(copier->out, take_bytes(copier, bytes), bytes);
        }
        break;
    case GW_TYPE_STRUCT:
        GW_EACH_MEMBER (member, node)
            copy(copier, member);
        break;
    case GW_TYPE_ARRAY:
        copy_array(copier, node);
        break;
    case GW_TYPE_VARIANT: {
        struct gw_node *option = choose(node, copier->out);
        if (option)
            copy(copier, option);
        break;
    }
    }
    if (node->is_dropped)
        copier->out->len = len;
    node->copied_at = len;
    node->copied_len = copier->out->len - len;
}

void gw_layout_copy(struct gw_layout *layout, size_t first, struct gw_reader reader, struct gw_text *out)
{
    struct copier copier = { reader, layout->schema->big_endian, out };
    for (size_t i = first; i < GW_SCOPES_MAX; i++)
        if (layout->scopes[i])
            copy(&copier, layout->scopes[i]);
}

void gw_layout_copy_event(struct gw_layout *layout, const struct gw_cursor *cursor, uint64_t body_bits,
                          struct gw_text *out)
{
    const bool needs_header = cursor->channel->events.at[cursor->id].rereads_header;
    struct gw_reader reader = cursor->reader;
    reader.at_bits = needs_header ? cursor->header_bits : body_bits;
    gw_layout_copy(layout, needs_header ? GW_SCOPE_HEADER : GW_SCOPE_COMMON, reader, out);
}

/* A tag's value must choose some option. */
static uint64_t first_tag(const struct gw_node *variant)
{
    size_t count;
    for (size_t option = 0; option < variant->type->member_count; option++)
        for (const struct gw_label *range = ranges_of(variant, option, &count); count--; range++)
            if (chooses(variant, option, range))
                return range->low;
    return 0;
}

void gw_layout_blank(struct gw_node *node, struct gw_text *out)
{
    switch (node->type->kind) {
    case GW_TYPE_INTEGER:
        put_integer(node, node->variant ? first_tag(node->variant) : 0, out);
        break;
    case GW_TYPE_REAL:
        for (size_t i = gw_number_bytes(node->type); i--;)
            gw_put_number(out, 0, 1);
        break;
    case GW_TYPE_STRING:
        gw_put_number(out, 0, 1);
        break;
    case GW_TYPE_STRUCT:
        GW_EACH_MEMBER (member, node)
            gw_layout_blank(member, out);
        break;
    case GW_TYPE_ARRAY:
        if (node->is_wrapped)
            node->source->value = 0;
        for (uint64_t left = count_items(node, out), before = UINT64_MAX; left && out->len != before; left--) {
            before = out->len;
            gw_layout_blank(node + 1, out);
        }
        break;
    case GW_TYPE_VARIANT:
        if (node->is_wrapped)
            node->source->value = first_tag(node);
        if ((node = choose(node, out)))
            gw_layout_blank(node, out);
        break;
    }
}
