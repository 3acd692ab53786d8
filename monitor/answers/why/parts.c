#include "monitor/answers/why/parts.h"

#include <stdlib.h>

struct gw_summed_part {
    struct gw_part_of_span part;
    uint32_t index, within;
};

/* Equal texts have one address. */
static uint64_t key_of(uint32_t within, const struct gw_part_of_span *part)
{
    const struct gw_waker *waker = &part->woken_by.waker;
    const uint64_t values[] = {
        within,
        (uint64_t)part->cause << 8 | part->certainty,
        part->cpu,
        (uint64_t)part->tid,
        (uintptr_t)part->name,
        (uint64_t)part->number,
        (uintptr_t)part->call,
        waker->kind == GW_WAKER_UNKNOWN ? 0 : (uint64_t)waker->kind << 8 | waker->device,
        waker->kind == GW_WAKER_THREAD ? (uint64_t)waker->tid : 0,
        waker->kind == GW_WAKER_IRQ || waker->kind == GW_WAKER_SOFTIRQ ? (uintptr_t)waker->name : 0,
    };
    uint64_t key = 0;
    for (size_t i = 0; i < GW_COUNT(values); i++)
        key = gw_hash(key + 1, values[i]);
    for (size_t i = 0; i < part->chain_len; i++)
        key = gw_hash(gw_hash(key, (uint64_t)part->chain[i].tid), (uintptr_t)part->chain[i].call);
    return key;
}

uint32_t gw_parts_add(struct gw_parts *parts, uint32_t within, const struct gw_part_of_span *part,
                      struct gw_arena *arena)
{
    const uint64_t key = key_of(within, part);
    uint32_t index = gw_map_get(&parts->index_of_key, key);
    if (index != GW_NONE) {
        struct gw_part_of_span *sum = &parts->list.at[index].part;
        struct gw_waker *waker = &sum->woken_by.waker;
        sum->duration_ns += part->duration_ns;
        waker->certainty = gw_least_certain(waker->certainty, part->woken_by.waker.certainty);
        waker->cpu = waker->cpu == part->woken_by.waker.cpu ? waker->cpu : GW_NONE;
        return index;
    }
    index = (uint32_t)parts->list.len;
    gw_map_put(&parts->index_of_key, key, index);
    struct gw_summed_part *sum = GW_PUSH(parts->list);
    *sum = (struct gw_summed_part){ *part, index, within };
    sum->part.chain = part->chain_len ? gw_arena_copy(arena, part->chain, part->chain_len, sizeof *part->chain) : NULL;
    return index;
}

/* The paths come first, each together. */
static int by_length(const void *left, const void *right)
{
    const struct gw_summed_part *a = left, *b = right;
    if (a->within != b->within)
        return GW_ORDER(a->within, b->within);
    return a->part.duration_ns != b->part.duration_ns ? GW_ORDER(b->part.duration_ns, a->part.duration_ns)
                                                      : GW_ORDER(a->index, b->index);
}

static void set_path(struct gw_part_of_span *part, const struct gw_summed_part *first, size_t count,
                     struct gw_arena *arena)
{
    part->path_len = GW_MIN(count, GW_PATH_MAX);
    struct gw_part_of_span *path = gw_arena_alloc(arena, part->path_len, sizeof *path);
    part->path = path;
    for (size_t i = 0; i < part->path_len; i++)
        path[i] = first[i].part;
    if (count <= GW_PATH_MAX)
        return;
    struct gw_part_of_span *rest = &path[GW_PATH_MAX - 1];
    *rest = (struct gw_part_of_span){ GW_PART_OTHER, GW_CERTAIN, .cpu = GW_NONE, .tid = GW_NO_TID };
    for (size_t i = GW_PATH_MAX - 1; i < count; i++) {
        rest->duration_ns += first[i].part.duration_ns;
        rest->certainty = gw_least_certain(rest->certainty, first[i].part.certainty);
    }
}

void gw_parts_close(struct gw_parts *parts, struct gw_explanation *explanation)
{
    struct gw_summed_part *list = parts->list.at;
    const size_t count = parts->list.len;
    if (count)
        qsort(list, count, sizeof *list, by_length);
    size_t own = count;
    while (own && list[own - 1].within == GW_NONE)
        own--;
    struct gw_part_of_span *sorted = gw_arena_alloc(&explanation->arena, count - own + 1, sizeof *sorted);
    uint32_t *place_of = gw_alloc(count + 1, sizeof *place_of);
    for (size_t i = own; i < count; i++) {
        sorted[i - own] = list[i].part;
        place_of[list[i].index] = (uint32_t)(i - own);
        explanation->certainty = gw_least_certain(explanation->certainty, list[i].part.certainty);
    }
    for (size_t first = 0, end = 0; first < own; first = end) {
        while (end < own && list[end].within == list[first].within)
            end++;
        set_path(&sorted[place_of[list[first].within]], &list[first], end - first, &explanation->arena);
    }
    explanation->parts = sorted;
    explanation->part_count = count - own;
    free(place_of);
    free(list);
    gw_map_fini(&parts->index_of_key);
}
