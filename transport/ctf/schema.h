/* A trace's layout as its metadata declares it. It only grows, and everything in it lives until the schema ends. */
#pragma once

#include "core/alloc.h"
#include "core/error.h"
#include "core/event.h"
#include "core/map.h"

#define GW_METADATA_BYTES_MAX (64u << 20)
#define GW_METADATA_TOO_LARGE "it is larger than the limit of %u MiB", GW_METADATA_BYTES_MAX >> 20
#define GW_DECLARATIONS_MAX (1u << 18)
#define GW_DECLARATION_BYTES_MAX (8u << 20)
#define GW_FRAGMENT_VALUES_MAX (1u << 18)
#define GW_METADATA_VALUES_MAX (1u << 22) /* JSON values. LTTng spends some 20 bytes or more on each. */
#define GW_SCHEMA_BYTES_MAX (64u << 20)
#define GW_SCHEMA_WORK_MAX (1u << 25) /* Steps of compiling, each about one comparison of names. */
#define GW_CLOCKS_MAX 1024
#define GW_FIELD_NAME_MAX 512
#define GW_TYPE_DEPTH_MAX 48
#define GW_TYPE_NODES_MAX 16384 /* Fields in one type, with every alias written out. */

enum gw_type_kind { GW_TYPE_INTEGER, GW_TYPE_REAL, GW_TYPE_STRING, GW_TYPE_STRUCT, GW_TYPE_ARRAY, GW_TYPE_VARIANT };
enum gw_byte_order { GW_ORDER_NATIVE, GW_ORDER_LITTLE, GW_ORDER_BIG };

/* What a field of a header means. CTF 2 says so, and CTF 1.8 goes by the field's name. */
enum gw_role {
    GW_ROLE_MAGIC,
    GW_ROLE_STREAM_ID,
    GW_ROLE_INSTANCE,
    GW_ROLE_TIME,
    GW_ROLE_END_TIME,
    GW_ROLE_CONTENT_SIZE,
    GW_ROLE_SIZE,
    GW_ROLE_SEQUENCE,
    GW_ROLE_DISCARDED,
    GW_ROLE_EVENT_ID,
    GW_ROLE_COUNT
};

/* How CTF 2 refers to a field. */
struct gw_location {
    const char *origin; /* A scope, as CTF 1.8 names it. NULL for the structure around the referring field. */
    size_t ups;
    const char *const *names;
    size_t name_count;
};

struct gw_member {
    const char *name; /* As declared, with any leading underscore. In CTF 2, one is added. */
    const struct gw_type *type;
    const struct gw_label *ranges; /* The tags that choose an option, in CTF 2. */
    size_t range_count;
};

struct gw_type {
    enum gw_type_kind kind;
    enum gw_byte_order order;
    bool is_signed, is_char;
    bool is_reversed; /* Its bits run against its byte order. */
    bool is_fixed;    /* Every value takes `bits`. */
    uint8_t base;     /* In which an integer is to be shown. 0 means 10. */
    uint32_t align_bits, depth, nodes;
    uint32_t roles; /* A bit for each gw_role. */
    /* 0 for an integer of variable length. Of a string, its code unit, or 0 for a byte. Any number of more than 64 is a
     * GW_TYPE_REAL, and cannot be bound. */
    uint64_t bits;
    const char *clock;             /* The clock that an integer's value updates. */
    const struct gw_label *labels; /* An enumeration is an integer with labels. */
    size_t label_count;
    const struct gw_member *members; /* Of a structure, or the options of a variant. */
    size_t member_count;
    const struct gw_type *element;
    uint64_t length;
    const char *reference;              /* The field that holds a sequence's length or a variant's tag. */
    const struct gw_location *location; /* The way to it, in CTF 2. */
};

struct gw_clock {
    const char *name;
    uint64_t frequency;
    int64_t offset_s, offset_cycles;
    const char *uuid, *description; /* May be NULL. */
    uint64_t precision;
    bool is_absolute; /* Its origin is the Unix epoch. */
};

struct gw_stream_decl {
    uint64_t id;
    const struct gw_type *packet_context, *event_header, *event_context;
    const char *clock; /* In CTF 2. */
};

struct gw_event_decl {
    const char *name;
    uint64_t id, stream_id;
    const struct gw_type *context, *fields;
    const char *emf_uri; /* May be NULL. */
    int log_level;       /* -1 if it has none. */
};

struct gw_environment_entry {
    const char *name, *text; /* The text is NULL for a number. */
    int64_t number;
};

struct gw_schema {
    struct gw_arena arena;
    unsigned version; /* Of CTF: 1 or 2, and 0 until the text shows it. */
    uint64_t work;
    bool has_trace, big_endian;
    struct gw_trace_info info;
    const struct gw_type *packet_header;
    GW_VECTOR(struct gw_environment_entry) environment; /* Regenerated metadata can repeat a name. */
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
int gw_schema_add_clock(struct gw_schema *schema, const struct gw_clock *clock, struct gw_error *err);
const struct gw_clock *gw_schema_find_clock(const struct gw_schema *schema, const char *name); /* The last, or NULL. */

void gw_schema_add_entry(struct gw_schema *schema, const char *name, const char *text,
                         int64_t number); /* Copies them. */

/* Fails once the schema has taken more memory or work than it may. */
int gw_schema_check_limits(const struct gw_schema *schema, struct gw_error *err);
int gw_check_alignment(uint64_t bits, struct gw_error *err);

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
