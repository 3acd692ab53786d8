/* The stretches in which a model's events came from a flight recorder. What is proved there is `recovered`. */
#pragma once

#include "core/alloc.h"
#include "fsm/finding.h"

struct gw_recovered_span {
    int64_t begin_ns, end_ns;
};

struct gw_recovered_spans {
    GW_VECTOR(struct gw_recovered_span) list; /* In order, and apart. */
};

/* A zeroed one is empty. */
struct gw_recovered {
    struct gw_recovered_spans anywhere;
    GW_VECTOR(struct gw_recovered_spans) on_cpu;
};

void gw_recovered_add(struct gw_recovered *recovered, const struct gw_hole *hole);
void gw_recovered_fini(struct gw_recovered *recovered);

static inline bool gw_recovered_is_empty(const struct gw_recovered *recovered)
{
    return !recovered->anywhere.list.len;
}

/* The part of a stretch from the first recovered time in it to the last. It is empty if there is none. Only one CPU's
 * events count, unless cpu is GW_NONE. */
struct gw_recovered_span gw_recovered_within(const struct gw_recovered *recovered, uint32_t cpu, int64_t begin_ns,
                                             int64_t end_ns);
