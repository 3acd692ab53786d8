/* Names that events give, each kept once and at one address. A zeroed one is empty. */
#pragma once

#include "core/alloc.h"
#include "core/map.h"

#define GW_NAME_BYTES_MAX 1024        /* A longer name is cut. */
#define GW_NAMES_BYTES_MAX (16 << 20) /* Past it, new names are not kept. */

struct gw_names {
    GW_VECTOR(const char *) list;
    struct gw_map index_of_hash;
    struct gw_arena arena;
};

/* Returns its index, or GW_NONE if it is empty or there is no room. */
uint32_t gw_names_add(struct gw_names *names, const char *text, size_t len);
void gw_names_fini(struct gw_names *names);

static inline const char *gw_names_at(const struct gw_names *names, uint32_t index)
{
    return index < names->list.len ? names->list.at[index] : NULL;
}
