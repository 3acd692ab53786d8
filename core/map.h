/* A hash table from 64-bit keys to indexes. A zeroed one is empty. */
#pragma once

#include "core/base.h"

struct gw_map_slot {
    uint64_t key;
    uint32_t value; /* GW_NONE in a free slot. */
};

struct gw_map {
    struct gw_map_slot *slots;
    uint32_t mask, len;
};

static inline uint32_t gw_map_home(const struct gw_map *map, uint64_t key)
{
    return (uint32_t)(((key ^ key >> 32) * UINT64_C(0x9e3779b97f4a7c15)) >> 36) & map->mask;
}

/* Returns GW_NONE when the key is absent. */
static inline uint32_t gw_map_get(const struct gw_map *map, uint64_t key)
{
    if (GW_UNLIKELY(!map->slots))
        return GW_NONE;
    uint32_t at = gw_map_home(map, key);
    while (map->slots[at].key != key && map->slots[at].value != GW_NONE)
        at = (at + 1) & map->mask;
    return map->slots[at].value;
}

void gw_map_put(struct gw_map *map, uint64_t key, uint32_t value);
void gw_map_remove(struct gw_map *map, uint64_t key);
void gw_map_fini(struct gw_map *map);
