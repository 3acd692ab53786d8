#include "transport/copy/declare.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#define PACKET_MAGIC 0xc1fc1fc1u
#define UUID_LETTERS 36
#define U8 "integer { size = 8; align = 8; }"
#define U32 "integer { size = 32; align = 8; }"
#define U64 "integer { size = 64; align = 8; }"
#define S64 "integer { size = 64; align = 8; signed = true; }"
#define FLOAT "floating_point { exp_dig = 8; mant_dig = 24; align = 8; }"
#define DOUBLE "floating_point { exp_dig = 11; mant_dig = 53; align = 8; }"
#define UNKNOWN_MARK "\tstring gapwatch_unknown;\n"

static void put_string(struct gw_text *out, const char *text)
{
    gw_text_put(out, "\"");
    for (; *text; text++) {
        if (*text == '\n')
            gw_text_put(out, "\\n");
        else
            gw_text_printf(out, "%s%c", *text == '"' || *text == '\\' ? "\\" : "", *text);
    }
    gw_text_put(out, "\"");
}

static bool is_identifier(const char *name)
{
    const char *at = name;
    while (isalnum((uint8_t)*at) || *at == '_')
        at++;
    return !*at && at > name && !isdigit((uint8_t)name[0]);
}

/* CTF 2 allows any text. Other bytes are spelt in hexadecimal, so that different names stay different. */
static void put_name(struct gw_text *out, const char *name)
{
    gw_text_put(out, isdigit((uint8_t)name[0]) ? "_" : "");
    for (; *name; name++)
        gw_text_printf(out, isalnum((uint8_t)*name) || *name == '_' ? "%c" : "_%02x", (uint8_t)*name);
}

static void put_range(struct gw_text *out, const struct gw_label *range, bool is_signed)
{
    gw_text_printf(out, is_signed ? " = %" PRId64 " ... %" PRId64 ", " : " = %" PRIu64 " ... %" PRIu64 ", ", range->low,
                   range->high);
}

static void put_option_labels(struct gw_text *out, const struct gw_type *variant, bool is_signed)
{
    for (const struct gw_member *option = variant->members; option < variant->members + variant->member_count;
         option++) {
        for (size_t i = 0; i < option->range_count; i++) {
            gw_text_put(out, "\"");
            put_name(out, option->name);
            gw_text_put(out, "\"");
            put_range(out, &option->ranges[i], is_signed);
        }
    }
}

static void put_integer(struct gw_text *out, const struct gw_node *node)
{
    const struct gw_type *type = node->type;
    const bool names_options = node->variant && node->variant->type->location && !node->variant->is_wrapped;
    const bool is_enum = names_options || type->label_count;
    gw_text_printf(out, "%sinteger { size = %zu; align = 8; signed = %s; base = %d;%s }", is_enum ? "enum : " : "",
                   8 * gw_number_bytes(type), type->is_signed ? "true" : "false", type->base ? type->base : 10,
                   type->is_char && type->bits == 8 ? " encoding = UTF8;" : "");
    if (!is_enum)
        return;
    gw_text_put(out, " { ");
    if (names_options)
        put_option_labels(out, node->variant->type, type->is_signed);
    for (size_t i = 0; !names_options && i < type->label_count; i++) {
        put_string(out, type->labels[i].name);
        put_range(out, &type->labels[i], type->is_signed);
    }
    gw_text_put(out, "}");
}

static void put_member(struct gw_text *out, const struct gw_node *node, const char *name, bool is_unwrapped);

static void put_members(struct gw_text *out, const struct gw_node *node)
{
    if (!node)
        return;
    GW_EACH_MEMBER (member, node)
        if (!member->is_dropped)
            put_member(out, member, member->name, false);
}

/* Options that have a tag of their own go by their numbers. */
static void put_wrapped_variant(struct gw_text *out, const struct gw_node *node)
{
    gw_text_put(out, "struct {\n\tenum : " U32 " { ");
    for (size_t i = 0; i < node->type->member_count; i++)
        gw_text_printf(out, "option_%zu = %zu, ", i, i);
    gw_text_put(out, "} gapwatch_tag;\n\tvariant <gapwatch_tag> {\n");
    size_t option = 0;
    GW_EACH_MEMBER (member, node) {
        char name[32];
        snprintf(name, sizeof name, "option_%zu", option++);
        put_member(out, member, name, false);
    }
    gw_text_put(out, "\t} value;\n\t}");
}

static void put_type(struct gw_text *out, const struct gw_node *node)
{
    const struct gw_type *type = node->type;
    if (type->kind == GW_TYPE_INTEGER) {
        put_integer(out, node);
    } else if (type->kind == GW_TYPE_REAL && (type->bits == 32 || type->bits == 64)) {
        gw_text_put(out, type->bits == 32 ? FLOAT : DOUBLE);
    } else if (type->kind == GW_TYPE_REAL) {
        gw_text_printf(out, "struct { " U8 " bytes[%zu]; }", gw_number_bytes(type));
    } else if (type->kind == GW_TYPE_STRING) {
        gw_text_put(out, "string");
    } else if (type->kind == GW_TYPE_ARRAY) {
        gw_text_put(out, "struct {\n\t" U64 " gapwatch_length;\n");
        put_member(out, node, "items", true);
        gw_text_put(out, "\t}");
    } else if (node->is_wrapped) {
        put_wrapped_variant(out, node);
    } else {
        gw_text_put(out, node->source ? "variant <" : "struct");
        put_name(out, node->source ? node->source->name : "");
        gw_text_put(out, node->source ? "> {\n" : " {\n");
        put_members(out, node);
        gw_text_put(out, "\t}");
    }
}

/* An array's lengths follow its name. is_unwrapped is for one whose structure has been opened. */
static void put_member(struct gw_text *out, const struct gw_node *node, const char *name, bool is_unwrapped)
{
    const struct gw_node *item = node + is_unwrapped;
    while (item->type->kind == GW_TYPE_ARRAY && !item->is_wrapped)
        item++;
    gw_text_put(out, "\t");
    put_type(out, item);
    gw_text_put(out, " ");
    put_name(out, name);
    for (; node < item; node++) {
        gw_text_put(out, "[");
        if (node->source)
            put_name(out, node->is_wrapped ? "gapwatch_length" : node->source->name);
        else
            gw_text_unsigned(out, node->type->length);
        gw_text_put(out, "]");
    }
    gw_text_put(out, ";\n");
}

bool gw_are_declared_alike(const struct gw_node *one, const struct gw_node *other)
{
    struct gw_text a = { 0 }, b = { 0 };
    put_member(&a, one, "", false);
    put_member(&b, other, "", false);
    const bool are_alike = strcmp(gw_text_string(&a), gw_text_string(&b)) == 0;
    free(a.at);
    free(b.at);
    return are_alike;
}

static void put_scope(struct gw_text *out, const char *name, const struct gw_node *scope, const char *more)
{
    if (!scope && !more[0])
        return;
    gw_text_printf(out, "%s := struct {\n", name);
    put_members(out, scope);
    gw_text_printf(out, "%s};\n", more);
}

static void put_attribute(struct gw_text *out, const char *name, const char *text)
{
    if (!text)
        return;
    gw_text_printf(out, "%s = ", name);
    put_string(out, text);
    gw_text_put(out, ";\n");
}

static void put_entry(struct gw_text *out, const struct gw_environment_entry *entry)
{
    put_name(out, entry->name);
    if (entry->text)
        put_attribute(out, "", entry->text);
    else
        gw_text_printf(out, " = %" PRId64 ";\n", entry->number);
}

static bool is_among(const char *name, const struct gw_environment_entry *entries, size_t count)
{
    while (count && strcmp(entries[count - 1].name, name) != 0)
        count--;
    return count > 0;
}

void gw_declare_trace(struct gw_text *out, const struct gw_schema *schema, const uint8_t uuid[GW_UUID_BYTES],
                      const struct gw_environment_entry *more, size_t more_count)
{
    gw_text_put(out, "/* CTF 1.8 */\n\ntrace {\nmajor = 1;\nminor = 8;\nbyte_order = le;\nuuid = \"");
    for (size_t i = 0; i < GW_UUID_BYTES; i++)
        gw_text_printf(out, "%s%02x", i >= 4 && i <= 10 && i % 2 == 0 ? "-" : "", uuid[i]);
    gw_text_put(out, "\";\npacket.header := struct {\n\t" U32 " magic;\n\t" U8 " uuid[16];\n\t" U64
                     " stream_id;\n\t" U64 " stream_instance_id;\n};\n};\n\nenv {\n");
    for (size_t i = 0; i < schema->environment.len; i++) {
        const struct gw_environment_entry *entry = &schema->environment.at[i];
        if (entry->name[0] && !is_among(entry->name, entry + 1, schema->environment.len - i - 1) &&
            !is_among(entry->name, more, more_count))
            put_entry(out, entry);
    }
    for (size_t i = 0; i < more_count; i++)
        put_entry(out, &more[i]);
    gw_text_put(out, "};\n");
}

static const char *clock_name(const struct gw_channel *channel)
{
    return channel->clock.name && is_identifier(channel->clock.name) ? channel->clock.name : "unnamed";
}

static void put_clock(struct gw_text *out, const struct gw_channel *channel)
{
    const struct gw_clock *clock = &channel->clock;
    /* Readers want an offset in cycles that is not negative. */
    const uint64_t behind_s = clock->offset_cycles < 0 ? -(uint64_t)clock->offset_cycles / clock->frequency + 1 : 0;
    gw_text_put(out, "\nclock {\n");
    put_attribute(out, "name", clock_name(channel));
    put_attribute(out, "uuid", clock->uuid && strlen(clock->uuid) == UUID_LETTERS ? clock->uuid : NULL);
    put_attribute(out, "description", clock->description);
    gw_text_printf(out,
                   "freq = %" PRIu64 ";\nprecision = %" PRIu64 ";\noffset_s = %" PRId64 ";\noffset = %" PRIu64
                   ";\nabsolute = %s;\n};\n",
                   clock->frequency, clock->precision, (int64_t)((uint64_t)clock->offset_s - behind_s),
                   (uint64_t)clock->offset_cycles + behind_s * clock->frequency, clock->is_absolute ? "true" : "false");
}

void gw_declare_clocks(struct gw_text *out, const struct gw_decoder *decoder)
{
    struct gw_map declared = { 0 };
    for (size_t i = 0; i < decoder->channels.len; i++) {
        const char *name = clock_name(decoder->channels.at[i]);
        const uint64_t key = gw_hash_bytes(name, strlen(name));
        if (gw_map_get(&declared, key) == GW_NONE)
            put_clock(out, decoder->channels.at[i]);
        gw_map_put(&declared, key, 0);
    }
    gw_map_fini(&declared);
}

static void put_time(struct gw_text *out, const struct gw_channel *channel, const char *name)
{
    gw_text_printf(out, "\tinteger { size = 64; align = 8; map = clock.%s.value; } %s;\n", clock_name(channel), name);
}

void gw_declare_channel(struct gw_text *out, const struct gw_decoder *decoder, const struct gw_channel *channel)
{
    struct gw_layout packet, events;
    gw_layout_of_packet(&packet, &decoder->metadata.schema, channel);
    gw_layout_of_event(&events, &decoder->metadata.schema, channel, NULL);
    gw_text_printf(out, "\nstream {\nid = %" PRIu64 ";\npacket.context := struct {\n", channel->decl.id);
    put_time(out, channel, "timestamp_begin");
    put_time(out, channel, "timestamp_end");
    gw_text_put(out, "\t" U64 " content_size;\n\t" U64 " packet_size;\n");
    gw_text_put(out, gw_channel_has(channel, GW_PACKET_SEQUENCE) ? "\t" U64 " packet_seq_num;\n" : "");
    gw_text_put(out, gw_channel_has(channel, GW_PACKET_DISCARDED) ? "\t" U64 " events_discarded;\n" : "");
    put_members(out, packet.scopes[1]);
    gw_text_put(out, "};\nevent.header := struct {\n\t" U32 " id;\n");
    put_time(out, channel, "timestamp");
    gw_text_put(out, "};\n");
    put_scope(out, "event.context", events.scopes[GW_SCOPE_COMMON], "");
    gw_text_put(out, "};\n");
    gw_layout_fini(&packet);
    gw_layout_fini(&events);
}

void gw_put_packet_head(struct gw_text *out, const struct gw_packet_head *head)
{
    gw_put_number(out, PACKET_MAGIC, sizeof(uint32_t));
    gw_text_add(out, (const char *)head->uuid, GW_UUID_BYTES);
    const uint64_t numbers[] = { head->channel->decl.id, head->instance,          head->begin_cycles,
                                 head->end_cycles,       8 * head->content_bytes, 8 * head->packet_bytes };
    for (size_t i = 0; i < GW_COUNT(numbers); i++)
        gw_put_number(out, numbers[i], sizeof(uint64_t));
    gw_put_number(out, head->sequence, gw_channel_has(head->channel, GW_PACKET_SEQUENCE) ? sizeof(uint64_t) : 0);
    gw_put_number(out, head->discarded, gw_channel_has(head->channel, GW_PACKET_DISCARDED) ? sizeof(uint64_t) : 0);
}

void gw_declare_event(struct gw_text *out, const struct gw_event_decl *event, const struct gw_layout *layout,
                      uint64_t id, enum gw_mark_kind mark)
{
    static const char *const marks[GW_MARK_KINDS] = {
        "",
        "\t" U8 " " GW_INFERRED_MARK ";\n\t" FLOAT " gapwatch_confidence;\n\t" S64 " gapwatch_earliest_ns;\n\t" S64
        " gapwatch_latest_ns;\n" UNKNOWN_MARK,
        UNKNOWN_MARK,
    };
    gw_text_put(out, "\nevent {\n");
    put_attribute(out, "name", event->name);
    gw_text_printf(out, "id = %" PRIu64 ";\nstream_id = %" PRIu64 ";\n", id, event->stream_id);
    if (event->log_level >= 0)
        gw_text_printf(out, "loglevel = %d;\n", event->log_level);
    put_attribute(out, "model.emf.uri", event->emf_uri);
    put_scope(out, "context", layout->scopes[GW_SCOPE_SPECIFIC], "");
    put_scope(out, "fields", layout->scopes[GW_SCOPE_PAYLOAD], marks[mark]);
    gw_text_put(out, "};\n");
}

void gw_put_marks(struct gw_text *out, float confidence, int64_t earliest_ns, int64_t latest_ns, const char *unknown)
{
    uint32_t word;
    memcpy(&word, &confidence, sizeof word);
    gw_put_number(out, 1, 1);
    gw_put_number(out, word, sizeof word);
    gw_put_number(out, (uint64_t)earliest_ns, sizeof earliest_ns);
    gw_put_number(out, (uint64_t)latest_ns, sizeof latest_ns);
    /* For an empty string, babeltrace2 2.0.4 prints what an earlier event left in its buffer. */
    unknown = unknown[0] ? unknown : "-";
    gw_text_add(out, unknown, strlen(unknown) + 1);
}
