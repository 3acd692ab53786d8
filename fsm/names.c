#include "fsm/names.h"

#include <stdlib.h>

uint32_t gw_names_add(struct gw_names *names, const char *text, size_t len)
{
    len = GW_MIN(len, GW_NAME_BYTES_MAX);
    const uint64_t hash = gw_hash_bytes(text, len);
    const uint32_t index = gw_map_get(&names->index_of_hash, hash);
    if (index != GW_NONE || !len || names->arena.bytes >= GW_NAMES_BYTES_MAX)
        return index;
    gw_map_put(&names->index_of_hash, hash, (uint32_t)names->list.len);
    *GW_PUSH(names->list) = gw_arena_strndup(&names->arena, text, len);
    return (uint32_t)names->list.len - 1;
}

void gw_names_fini(struct gw_names *names)
{
    free(names->list.at);
    gw_map_fini(&names->index_of_hash);
    gw_arena_fini(&names->arena);
}
