/* Adds up stretches of time by their cause. */
#pragma once

#include "monitor/answers/why/why.h"

/* A zeroed one is empty. */
struct gw_parts {
    GW_VECTOR(struct gw_summed_part) list;
    struct gw_map index_of_key;
};

/* Adds the part's duration to that of its like, and returns the index of that. `within` is the index of the blocked
 * part on whose path it lies, or GW_NONE. The chain is copied. */
uint32_t gw_parts_add(struct gw_parts *parts, uint32_t within, const struct gw_part_of_span *part,
                      struct gw_arena *arena);

/* Hands them to the explanation in order, and frees the rest. */
void gw_parts_close(struct gw_parts *parts, struct gw_explanation *explanation);
