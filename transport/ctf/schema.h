/* A trace's layout as its metadata declares it. It only grows, and everything in it lives until the schema ends. */
#pragma once

#include "core/alloc.h"
#include "core/error.h"
#include "core/event.h"
#include "core/map.h"

#define GW_METADATA_BYTES_MAX (64u << 20)
#define GW_SCHEMA_BYTES_MAX (160u << 20)
#define GW_TYPE_DEPTH_MAX 48
#define GW_TYPE_NODES_MAX 16384 /* Fields in one type, with every alias written out. */

enum gw_type_kind { GW_TYPE_INTEGER, GW_TYPE_REAL, GW_TYPE_STRING, GW_TYPE_STRUCT, GW_TYPE_ARRAY, GW_TYPE_VARIANT };
enum gw_byte_order { GW_ORDER_NATIVE, GW_ORDER_LITTLE, GW_ORDER_BIG };

struct gw_member {
    const char *name; /* As declared, with any leading underscore. */
    const struct gw_type *type;
};

struct gw_type {
    enum gw_type_kind kind;
    enum gw_byte_order order;
    bool is_signed, is_char;
    bool is_fixed; /* Every value takes `bits`. */
    uint32_t align_bits, depth, nodes;
    uint64_t bits;
    const char *clock;             /* The clock that an integer's value updates. */
    const struct gw_label *labels; /* An enumeration is an integer with labels. */
    size_t label_count;
    const struct gw_member *members; /* Of a structure, or the options of a variant. */
    size_t member_count;
    const struct gw_type *element;
    uint64_t length;
    const char *reference; /* The field that holds a sequence's length or a variant's tag. */
};

struct gw_clock {
    const char *name;
    uint64_t frequency;
    int64_t offset_s, offset_cycles;
};

struct gw_stream_decl {
    uint64_t id;
    const struct gw_type *packet_context, *event_header, *event_context;
};

struct gw_event_decl {
    const char *name;
    uint64_t id, stream_id;
    const struct gw_type *context, *fields;
};

struct gw_schema {
    struct gw_arena arena;
    bool has_trace, big_endian;
    struct gw_trace_info info;
    const struct gw_type *packet_header;
    GW_VECTOR(struct gw_clock) clocks;
    GW_VECTOR(struct gw_stream_decl) streams;
    GW_VECTOR(struct gw_event_decl) events;
    GW_VECTOR(const struct gw_type *) named_types;
    struct gw_map type_of_name;
};

void gw_schema_init(struct gw_schema *schema);
void gw_schema_fini(struct gw_schema *schema);

/* Copies a draft into the schema, with its size, alignment and depth worked out. NULL when it exceeds a limit. */
const struct gw_type *gw_schema_add_type(struct gw_schema *schema, const struct gw_type *draft, struct gw_error *err);
void gw_schema_name_type(struct gw_schema *schema, const char *name, const struct gw_type *type);
const struct gw_type *gw_schema_find_type(const struct gw_schema *schema, const char *name);

/* The most bits that a value can take, padding included, if no field of variable size exceeds text_bytes. */
uint64_t gw_type_bits_max(const struct gw_type *type, uint64_t text_bytes);
bool gw_type_is_text(const struct gw_type *type);

/* CTF prefixes a name with an underscore to keep it from clashing with a keyword. */
static inline const char *gw_plain_name(const char *name)
{
    return name + (name[0] == '_');
}

static inline uint64_t gw_align_up(uint64_t bits, uint64_t align_bits)
{
    return (bits + align_bits - 1) & ~(align_bits - 1);
}
