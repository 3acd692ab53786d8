#include "transport/ctf/schema.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#define TYPE_BITS_MAX (UINT64_C(1) << 34)
#define ALIGN_BITS_MAX (1u << 16)
#define VARINT_BITS_MAX 80
#define ENTRIES_MAX 1024

void gw_schema_init(struct gw_schema *schema)
{
    *schema = (struct gw_schema){
        .info = { .buffer_id = -1, .word_bits = -1, .tracer_major = -1, .tracer_minor = -1, .tracer_patch = -1 }
    };
}

void gw_schema_fini(struct gw_schema *schema)
{
    gw_arena_fini(&schema->arena);
    free(schema->environment.at);
    free(schema->clocks.at);
    free(schema->streams.at);
    free(schema->events.at);
    free(schema->named_types.at);
    gw_map_fini(&schema->type_of_name);
}

static void measure_members(struct gw_type *type)
{
    type->is_fixed = type->kind == GW_TYPE_STRUCT;
    type->bits = 0;
    for (size_t i = 0; i < type->member_count; i++) {
        const struct gw_type *member = type->members[i].type;
        type->depth = GW_MAX(type->depth, member->depth + 1);
        type->nodes = GW_MIN(type->nodes + member->nodes, GW_TYPE_NODES_MAX + 1);
        if (type->kind == GW_TYPE_STRUCT) {
            type->align_bits = GW_MAX(type->align_bits, member->align_bits);
            type->is_fixed &= member->is_fixed;
            type->bits = gw_align_up(type->bits, member->align_bits) + member->bits;
        }
    }
}

static void measure_array(struct gw_type *type)
{
    const struct gw_type *element = type->element;
    type->depth += element->depth;
    type->nodes += element->nodes;
    type->align_bits = GW_MAX(type->align_bits, element->align_bits);
    type->is_fixed = element->is_fixed && !type->reference;
    if (type->is_fixed && type->length) {
        const uint64_t stride = gw_align_up(element->bits, element->align_bits);
        if (__builtin_mul_overflow(stride, type->length - 1, &type->bits))
            type->bits = UINT64_MAX;
        type->bits = gw_add_saturated(type->bits, element->bits);
    }
}

static bool has_long_name(const struct gw_type *type)
{
    for (size_t i = 0; i < type->member_count; i++)
        if (strnlen(gw_plain_name(type->members[i].name), GW_FIELD_NAME_MAX + 1) > GW_FIELD_NAME_MAX)
            return true;
    return type->reference && strlen(type->reference) > GW_FIELD_NAME_MAX;
}

int gw_schema_check_limits(const struct gw_schema *schema, struct gw_error *err)
{
    if (schema->arena.bytes > GW_SCHEMA_BYTES_MAX)
        return GW_FAIL(err, "the declarations need more than %u MiB", GW_SCHEMA_BYTES_MAX >> 20);
    if (schema->work > GW_SCHEMA_WORK_MAX)
        return GW_FAIL(err, "the declarations have too many fields, with every alias written out");
    return 0;
}

int gw_check_alignment(uint64_t bits, struct gw_error *err)
{
    if (!bits || bits > ALIGN_BITS_MAX || (bits & (bits - 1)))
        return GW_FAIL(err, "alignment %" PRIu64 " is not a power of two up to %u", bits, ALIGN_BITS_MAX);
    return 0;
}

const struct gw_type *gw_schema_add_type(struct gw_schema *schema, const struct gw_type *draft, struct gw_error *err)
{
    struct gw_type type = *draft;
    schema->work += type.member_count;
    type.depth = type.nodes = 1;
    type.align_bits = GW_MAX(type.align_bits, 1);
    if (type.kind == GW_TYPE_STRUCT || type.kind == GW_TYPE_VARIANT)
        measure_members(&type);
    else if (type.kind == GW_TYPE_ARRAY)
        measure_array(&type);
    else
        type.is_fixed = type.kind != GW_TYPE_STRING && type.bits;

    if (type.depth > GW_TYPE_DEPTH_MAX)
        gw_error_add(err, "types are nested more than %d deep", GW_TYPE_DEPTH_MAX);
    else if (type.nodes > GW_TYPE_NODES_MAX)
        gw_error_add(err, "a type has more than %d fields", GW_TYPE_NODES_MAX);
    else if (type.bits > TYPE_BITS_MAX)
        gw_error_add(err, "a type is larger than 2 GiB");
    else if (has_long_name(&type))
        gw_error_add(err, "a field's name has more than %d bytes", GW_FIELD_NAME_MAX);
    else if (gw_schema_check_limits(schema, err) == 0)
        return gw_arena_copy(&schema->arena, &type, 1, sizeof type);
    return NULL;
}

void gw_schema_name_type(struct gw_schema *schema, const char *name, const struct gw_type *type)
{
    gw_map_put(&schema->type_of_name, gw_hash_bytes(name, strlen(name)), (uint32_t)schema->named_types.len);
    *GW_PUSH(schema->named_types) = type;
}

const struct gw_type *gw_schema_find_type(const struct gw_schema *schema, const char *name)
{
    const uint32_t index = gw_map_get(&schema->type_of_name, gw_hash_bytes(name, strlen(name)));
    return index == GW_NONE ? NULL : schema->named_types.at[index];
}

int gw_schema_add_clock(struct gw_schema *schema, const struct gw_clock *clock, struct gw_error *err)
{
    if (!clock->frequency)
        return GW_FAIL(err, "a clock's frequency is 0");
    if (schema->clocks.len == GW_CLOCKS_MAX)
        return GW_FAIL(err, "the trace has more than %d clocks", GW_CLOCKS_MAX);
    *GW_PUSH(schema->clocks) = *clock;
    schema->info.boot_id = clock->uuid ? clock->uuid : schema->info.boot_id;
    return 0;
}

void gw_schema_add_entry(struct gw_schema *schema, const char *name, const char *text, int64_t number)
{
    if (schema->environment.len < ENTRIES_MAX)
        *GW_PUSH(schema->environment) =
            (struct gw_environment_entry){ gw_arena_strdup(&schema->arena, name),
                                           text ? gw_arena_strdup(&schema->arena, text) : NULL, number };
}

const struct gw_clock *gw_schema_find_clock(const struct gw_schema *schema, const char *name)
{
    for (size_t i = schema->clocks.len; i--;)
        if (strncmp(schema->clocks.at[i].name, name, GW_FIELD_NAME_MAX) == 0)
            return &schema->clocks.at[i];
    return NULL;
}

uint64_t gw_type_bits_max(const struct gw_type *type, uint64_t text_bytes)
{
    if (!type)
        return 0;
    /* Byte-aligned fields follow each other without padding, which keeps the common case exact. */
    const uint64_t padding = type->align_bits > 8 ? type->align_bits - 8 : 0;
    if (type->is_fixed)
        return padding + type->bits;
    if (type->kind == GW_TYPE_INTEGER)
        return VARINT_BITS_MAX;
    if (type->kind == GW_TYPE_STRING || type->kind == GW_TYPE_ARRAY)
        return padding + 8 * text_bytes;
    uint64_t bits = 0;
    for (size_t i = 0; i < type->member_count; i++) {
        const uint64_t member = gw_type_bits_max(type->members[i].type, text_bytes);
        bits = type->kind == GW_TYPE_STRUCT ? bits + member : GW_MAX(bits, member);
    }
    return padding + bits;
}

bool gw_type_is_text(const struct gw_type *type)
{
    return (type->kind == GW_TYPE_STRING && !type->bits) ||
           (type->kind == GW_TYPE_ARRAY && type->element->is_char && type->element->bits == 8 &&
            type->element->align_bits == 8);
}
