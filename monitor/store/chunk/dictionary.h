/* The strings and forms of a level that is being made. */
#pragma once

#include "core/map.h"
#include "monitor/store/chunk/run.h"

#define GW_NAME_CACHE_BITS 6
#define GW_GOLDEN UINT64_C(0x9e3779b97f4a7c15)

struct gw_dictionary {
    struct gw_head head; /* Without its chunks. */
    struct gw_text form_bytes;
    struct gw_map string_of_hash, form_of_hash;
    struct gw_arena arena;
    size_t bytes; /* Of its strings and forms. */
    struct gw_cached_name {
        const char *address;
        uint32_t index;
    } names[1 << GW_NAME_CACHE_BITS];
};

void gw_dictionary_init(struct gw_dictionary *dictionary);
void gw_dictionary_fini(struct gw_dictionary *dictionary);

/* Each finds or adds one, and returns its index. */
uint32_t gw_dictionary_string(struct gw_dictionary *dictionary, const char *text, size_t len_max);
uint32_t gw_dictionary_form(struct gw_dictionary *dictionary, const struct gw_form *form);

/* The same for a string that is known by its address, until `names` is zeroed. */
GW_INLINE uint32_t gw_dictionary_name(struct gw_dictionary *dictionary, const char *name)
{
    struct gw_cached_name *cached = &dictionary->names[(uintptr_t)name * GW_GOLDEN >> (64 - GW_NAME_CACHE_BITS)];
    if (GW_UNLIKELY(cached->address != name))
        *cached = (struct gw_cached_name){ name, gw_dictionary_string(dictionary, name, SIZE_MAX) };
    return cached->index;
}

void gw_put_value(struct gw_text *out, enum gw_field_kind kind, const struct gw_value *value);
void gw_put_datum(struct gw_text *out, struct gw_dictionary *dictionary, const struct gw_datum *datum);
void gw_put_subject(struct gw_text *out, struct gw_dictionary *dictionary, const struct gw_subject *subject,
                    uint32_t cpu);
void gw_put_dictionary(struct gw_text *out, const struct gw_dictionary *dictionary); /* As a head starts. */
