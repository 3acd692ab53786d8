#include "core/map.h"

#include "core/alloc.h"

#include <stdlib.h>
#include <string.h>

static struct gw_map_slot *find(const struct gw_map *map, uint64_t key)
{
    uint32_t at = gw_map_home(map, key);
    while (map->slots[at].key != key && map->slots[at].value != GW_NONE)
        at = (at + 1) & map->mask;
    return &map->slots[at];
}

static void grow(struct gw_map *map)
{
    const struct gw_map old = *map;
    const size_t size = old.slots ? 2 * ((size_t)old.mask + 1) : 16;
    map->slots = memset(gw_resize(NULL, size, sizeof *map->slots), 0xff, size * sizeof *map->slots);
    map->mask = (uint32_t)(size - 1);
    for (size_t i = 0; old.slots && i <= old.mask; i++)
        if (old.slots[i].value != GW_NONE)
            *find(map, old.slots[i].key) = old.slots[i];
    free(old.slots);
}

void gw_map_put(struct gw_map *map, uint64_t key, uint32_t value)
{
    if (!map->slots || map->len >= map->mask / 2)
        grow(map);
    struct gw_map_slot *slot = find(map, key);
    map->len += slot->value == GW_NONE;
    *slot = (struct gw_map_slot){ key, value };
}

void gw_map_remove(struct gw_map *map, uint64_t key)
{
    if (gw_map_get(map, key) == GW_NONE)
        return;
    /* Later entries of the run move back into the hole, so no tombstones pile up. */
    uint32_t hole = (uint32_t)(find(map, key) - map->slots);
    for (uint32_t at = (hole + 1) & map->mask; map->slots[at].value != GW_NONE; at = (at + 1) & map->mask) {
        if (((at - gw_map_home(map, map->slots[at].key)) & map->mask) >= ((at - hole) & map->mask)) {
            map->slots[hole] = map->slots[at];
            hole = at;
        }
    }
    map->slots[hole].value = GW_NONE;
    map->len--;
}

void gw_map_fini(struct gw_map *map)
{
    free(map->slots);
    *map = (struct gw_map){ 0 };
}
