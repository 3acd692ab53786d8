#include "transport/ctf/ctf2_types.h"

#include <inttypes.h>
#include <string.h>

static const struct gw_type *finish(struct gw_ctf2 *parser, const struct gw_type *draft)
{
    const struct gw_type *type = parser->failed ? NULL : gw_schema_add_type(parser->schema, draft, parser->err);
    parser->failed = !type;
    return type;
}

static uint32_t alignment(struct gw_ctf2 *parser, const json_t *cls, const char *key)
{
    const uint64_t bits = gw_ctf2_number(parser, cls, key, 1);
    parser->failed = parser->failed || gw_check_alignment(bits, parser->err) < 0;
    return (uint32_t)bits;
}

static uint64_t length(struct gw_ctf2 *parser, const json_t *cls)
{
    return (uint64_t)json_integer_value(gw_ctf2_need(parser, cls, "length", JSON_INTEGER));
}

/* The schema's names are those of CTF 1.8, which loses one leading underscore. */
static const char *member_name(struct gw_ctf2 *parser, const char *name)
{
    const size_t len = strlen(name);
    char *declared = gw_arena_alloc(&parser->schema->arena, len + 2, 1);
    declared[0] = '_';
    memcpy(declared + 1, name, len + 1);
    return declared;
}

/* Writes json_array_size(ranges) labels. */
static void read_ranges(struct gw_ctf2 *parser, const json_t *ranges, const char *name, struct gw_label *labels)
{
    for (size_t i = 0; i < json_array_size(ranges); i++) {
        const json_t *low = json_array_get(json_array_get(ranges, i), 0);
        const json_t *high = json_array_get(json_array_get(ranges, i), 1);
        if (!json_is_integer(low) || !json_is_integer(high))
            gw_ctf2_fail(parser, "a range must be two integers");
        labels[i] = (struct gw_label){ name, (uint64_t)json_integer_value(low), (uint64_t)json_integer_value(high) };
    }
}

static void read_mappings(struct gw_ctf2 *parser, const json_t *cls, struct gw_type *type)
{
    json_t *mappings = gw_ctf2_get(parser, cls, "mappings", JSON_OBJECT);
    size_t count = 0;
    for (void *at = json_object_iter(mappings); at; at = json_object_iter_next(mappings, at))
        count += json_array_size(json_object_iter_value(at));
    if (!count)
        return;
    struct gw_label *labels = gw_arena_alloc(&parser->schema->arena, count, sizeof *labels);
    type->labels = labels;
    for (void *at = json_object_iter(mappings); at; at = json_object_iter_next(mappings, at)) {
        const json_t *ranges = json_object_iter_value(at);
        read_ranges(parser, ranges, gw_arena_strdup(&parser->schema->arena, json_object_iter_key(at)),
                    labels + type->label_count);
        type->label_count += json_array_size(ranges);
    }
}

static void read_roles(struct gw_ctf2 *parser, const json_t *cls, struct gw_type *type)
{
    static const char *const names[GW_ROLE_COUNT] = {
        [GW_ROLE_MAGIC] = "packet-magic-number",
        [GW_ROLE_STREAM_ID] = "data-stream-class-id",
        [GW_ROLE_INSTANCE] = "data-stream-id",
        [GW_ROLE_TIME] = "default-clock-timestamp",
        [GW_ROLE_END_TIME] = "packet-end-default-clock-timestamp",
        [GW_ROLE_CONTENT_SIZE] = "packet-content-length",
        [GW_ROLE_SIZE] = "packet-total-length",
        [GW_ROLE_SEQUENCE] = "packet-sequence-number",
        [GW_ROLE_DISCARDED] = "discarded-event-record-counter-snapshot",
        [GW_ROLE_EVENT_ID] = "event-record-class-id",
    };
    const json_t *roles = gw_ctf2_get(parser, cls, "roles", JSON_ARRAY);
    for (size_t i = 0; i < json_array_size(roles); i++) {
        const char *name = json_string_value(json_array_get(roles, i));
        for (unsigned role = 0; name && role < GW_ROLE_COUNT; role++)
            type->roles |= (uint32_t)(strcmp(name, names[role]) == 0) << role;
    }
    if (type->roles >> GW_ROLE_MAGIC & 1)
        parser->schema->big_endian = type->order == GW_ORDER_BIG;
}

static void read_layout(struct gw_ctf2 *parser, const json_t *cls, struct gw_type *type)
{
    const char *order = gw_ctf2_word(parser, cls, "byte-order");
    const char *bit_order = json_string_value(gw_ctf2_get(parser, cls, "bit-order", JSON_STRING));
    type->order = strcmp(order, "big-endian") == 0 ? GW_ORDER_BIG : GW_ORDER_LITTLE;
    if (type->order == GW_ORDER_LITTLE && strcmp(order, "little-endian") != 0)
        gw_ctf2_fail(parser, "\"%.40s\" is not a byte order", order);
    type->is_reversed = bit_order && (strcmp(bit_order, "last-to-first") == 0) != (type->order == GW_ORDER_BIG);
    type->align_bits = alignment(parser, cls, "alignment");
    type->bits = length(parser, cls);
    if (!type->bits)
        gw_ctf2_fail(parser, "a number's length is 0");
}

static const struct gw_type *number(struct gw_ctf2 *parser, const json_t *cls, const char *kind)
{
    struct gw_type type = { .is_signed = strstr(kind, "-signed-") != NULL, .align_bits = 8 };
    if (kind[0] == 'f')
        read_layout(parser, cls, &type);
    type.kind = strstr(kind, "-floating-") || type.bits > 64 ? GW_TYPE_REAL : GW_TYPE_INTEGER;
    const json_int_t base = json_integer_value(json_object_get(cls, "preferred-display-base"));
    type.base = base == 2 || base == 8 || base == 16 ? (uint8_t)base : 0;
    read_mappings(parser, cls, &type);
    read_roles(parser, cls, &type);
    return finish(parser, &type);
}

/* The scope's name in CTF 1.8. */
static const char *origin_of(struct gw_ctf2 *parser, const char *name)
{
    static const char *const scopes[][2] = {
        { "packet-header", "trace.packet.header" },           { "packet-context", "stream.packet.context" },
        { "event-record-header", "stream.event.header" },     { "event-record-common-context", "stream.event.context" },
        { "event-record-specific-context", "event.context" }, { "event-record-payload", "event.fields" },
    };
    for (size_t i = 0; name && i < GW_COUNT(scopes); i++)
        if (strcmp(name, scopes[i][0]) == 0)
            return scopes[i][1];
    gw_ctf2_fail(parser, "\"%.40s\" is not a scope", name ? name : "");
    return NULL;
}

/* Drafts of the specification have one array, which starts with the origin. */
static void read_location(struct gw_ctf2 *parser, const json_t *cls, const char *key, struct gw_type *type)
{
    const json_t *given = json_object_get(cls, key);
    const bool is_draft = json_is_array(given);
    const json_t *path = is_draft ? given : json_object_get(given, "path");
    const json_t *origin = is_draft ? json_array_get(given, 0) : json_object_get(given, "origin");
    struct gw_location *location = gw_arena_alloc(&parser->schema->arena, 1, sizeof *location);
    const char **names = gw_arena_alloc(&parser->schema->arena, json_array_size(path), sizeof *names);
    *location = (struct gw_location){ origin ? origin_of(parser, json_string_value(origin)) : NULL, .names = names };
    for (size_t i = is_draft; i < json_array_size(path); i++) {
        const json_t *step = json_array_get(path, i);
        if (json_is_string(step))
            names[location->name_count++] = gw_ctf2_keep(parser, step);
        else if (!json_is_null(step))
            gw_ctf2_fail(parser, "a path must be of names and nulls");
        else if (location->name_count)
            location->name_count--;
        else
            location->ups++;
    }
    if (!location->name_count)
        gw_ctf2_fail(parser, "\"%s\" must lead to a field", key);
    type->location = location;
    type->reference = location->name_count ? names[location->name_count - 1] : "";
}

static const struct gw_type *array_of(struct gw_ctf2 *parser, const json_t *cls, const char *kind,
                                      const struct gw_type *element)
{
    struct gw_type type = { .kind = GW_TYPE_ARRAY,
                            .element = element,
                            .align_bits = alignment(parser, cls, "minimum-alignment") };
    if (kind[0] == 's')
        type.length = length(parser, cls);
    else
        read_location(parser, cls, "length-field-location", &type);
    return finish(parser, &type);
}

static const struct gw_type *array(struct gw_ctf2 *parser, const json_t *cls, const char *kind)
{
    return array_of(parser, cls, kind, gw_ctf2_type(parser, cls, "element-field-class"));
}

/* 0 for UTF-8. */
static uint64_t wide_unit_bits(struct gw_ctf2 *parser, const json_t *cls)
{
    const char *encoding = json_string_value(gw_ctf2_get(parser, cls, "encoding", JSON_STRING));
    if (!encoding || strcmp(encoding, "utf-8") == 0)
        return 0;
    if (strncmp(encoding, "utf-16", 6) != 0 && strncmp(encoding, "utf-32", 6) != 0)
        gw_ctf2_fail(parser, "\"%.40s\" is not an encoding", encoding);
    return strncmp(encoding, "utf-16", 6) == 0 ? 16 : 32;
}

static const struct gw_type *bytes(struct gw_ctf2 *parser, const json_t *cls, const char *kind)
{
    const bool is_char = strstr(kind, "-string") && !wide_unit_bits(parser, cls);
    return array_of(
        parser, cls, kind,
        finish(parser, &(struct gw_type){ GW_TYPE_INTEGER, .is_char = is_char, .align_bits = 8, .bits = 8 }));
}

static const struct gw_type *string(struct gw_ctf2 *parser, const json_t *cls, const char *kind)
{
    (void)kind;
    const char *encoding = json_string_value(json_object_get(cls, "encoding"));
    const enum gw_byte_order order = encoding && strstr(encoding, "be") ? GW_ORDER_BIG : GW_ORDER_LITTLE;
    return finish(parser,
                  &(struct gw_type){ GW_TYPE_STRING, order, .align_bits = 8, .bits = wide_unit_bits(parser, cls) });
}

static const struct gw_type *structure(struct gw_ctf2 *parser, const json_t *cls, const char *kind)
{
    (void)kind;
    const json_t *given = gw_ctf2_get(parser, cls, "member-classes", JSON_ARRAY);
    const size_t count = json_array_size(given);
    struct gw_member *members = gw_arena_alloc(&parser->schema->arena, count, sizeof *members);
    for (size_t i = 0; i < count && !parser->failed; i++) {
        const char *name = gw_ctf2_word(parser, json_array_get(given, i), "name");
        members[i].name = member_name(parser, name);
        members[i].type = gw_ctf2_type(parser, json_array_get(given, i), "field-class");
        if (!members[i].type && parser->depth == 1)
            gw_error_add(parser->err, "field \"%.64s\"", name);
    }
    return finish(parser, &(struct gw_type){ GW_TYPE_STRUCT, .align_bits = alignment(parser, cls, "minimum-alignment"),
                                             .members = members, .member_count = count });
}

static struct gw_member option(struct gw_ctf2 *parser, const json_t *given, const json_t *ranges)
{
    struct gw_label *labels = gw_arena_alloc(&parser->schema->arena, json_array_size(ranges), sizeof *labels);
    read_ranges(parser, ranges, "", labels);
    const char *name = json_string_value(json_object_get(given, "name"));
    return (struct gw_member){ name ? member_name(parser, name) : "", gw_ctf2_type(parser, given, "field-class"),
                               labels, json_array_size(ranges) };
}

static const struct gw_type *variant(struct gw_ctf2 *parser, const json_t *cls, const char *kind)
{
    (void)kind;
    const json_t *options = gw_ctf2_need(parser, cls, "options", JSON_ARRAY);
    struct gw_member *members = gw_arena_alloc(&parser->schema->arena, json_array_size(options), sizeof *members);
    struct gw_type type = { .kind = GW_TYPE_VARIANT, .members = members, .member_count = json_array_size(options) };
    read_location(parser, cls, "selector-field-location", &type);
    for (size_t i = 0; i < type.member_count && !parser->failed; i++) {
        const json_t *given = json_array_get(options, i);
        members[i] = option(parser, given, gw_ctf2_need(parser, given, "selector-field-ranges", JSON_ARRAY));
    }
    return finish(parser, &type);
}

/* A variant whose last option is empty, and takes every other value. */
static const struct gw_type *optional(struct gw_ctf2 *parser, const json_t *cls, const char *kind)
{
    (void)kind;
    static const struct gw_label truth = { "", 1, UINT64_MAX }, any = { "", 0, UINT64_MAX };
    const json_t *ranges = gw_ctf2_get(parser, cls, "selector-field-ranges", JSON_ARRAY);
    struct gw_member *members = gw_arena_alloc(&parser->schema->arena, 2, sizeof *members);
    struct gw_type type = { .kind = GW_TYPE_VARIANT, .members = members, .member_count = 2 };
    read_location(parser, cls, "selector-field-location", &type);
    members[0] = option(parser, cls, ranges);
    if (!ranges)
        members[0] = (struct gw_member){ "", members[0].type, &truth, 1 };
    members[1] = (struct gw_member){ "", finish(parser, &(struct gw_type){ GW_TYPE_STRUCT }), &any, 1 };
    return finish(parser, &type);
}

static const struct gw_type *read_class(struct gw_ctf2 *parser, const json_t *cls)
{
    static const struct {
        const char *kind;
        const struct gw_type *(*read)(struct gw_ctf2 *parser, const json_t *cls, const char *kind);
    } readers[] = {
        { "fixed-length-unsigned-integer", number },
        { "fixed-length-signed-integer", number },
        { "structure", structure },
        { "null-terminated-string", string },
        { "static-length-string", bytes },
        { "dynamic-length-string", bytes },
        { "static-length-blob", bytes },
        { "dynamic-length-blob", bytes },
        { "static-length-array", array },
        { "dynamic-length-array", array },
        { "variant", variant },
        { "optional", optional },
        { "fixed-length-bit-array", number },
        { "fixed-length-bit-map", number },
        { "fixed-length-boolean", number },
        { "fixed-length-floating-point-number", number },
        { "variable-length-unsigned-integer", number },
        { "variable-length-signed-integer", number },
        /* These are of the drafts. */
        { "fixed-length-unsigned-enumeration", number },
        { "fixed-length-signed-enumeration", number },
        { "variable-length-unsigned-enumeration", number },
        { "variable-length-signed-enumeration", number },
    };
    const char *kind = gw_ctf2_word(parser, cls, "type");
    for (size_t i = 0; i < GW_COUNT(readers); i++)
        if (strcmp(kind, readers[i].kind) == 0)
            return readers[i].read(parser, cls, kind);
    gw_ctf2_fail(parser, "\"%.64s\" is not a type of field class", kind);
    return NULL;
}

const struct gw_type *gw_ctf2_type(struct gw_ctf2 *parser, const json_t *object, const char *key)
{
    const char *alias = json_string_value(json_object_get(object, key));
    const struct gw_type *type = NULL;
    if (++parser->depth > GW_TYPE_DEPTH_MAX)
        gw_ctf2_fail(parser, "types are nested more than %d deep", GW_TYPE_DEPTH_MAX);
    else if (!alias)
        type = read_class(parser, gw_ctf2_need(parser, object, key, JSON_OBJECT));
    else if (!(type = gw_schema_find_type(parser->schema, alias)))
        gw_ctf2_fail(parser, "the alias \"%.64s\" is not declared", alias);
    parser->depth--;
    return parser->failed ? NULL : type;
}
