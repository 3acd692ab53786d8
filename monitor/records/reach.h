/* The time from the first to the last of some records. */
#pragma once

#include "core/alloc.h"

/* A zeroed one is empty. */
struct gw_reach {
    bool is_set;
    int64_t begin_ns, end_ns;
};

static inline void gw_reach_widen(struct gw_reach *reach, int64_t begin_ns, int64_t end_ns)
{
    reach->begin_ns = reach->is_set ? GW_MIN(reach->begin_ns, begin_ns) : begin_ns;
    reach->end_ns = reach->is_set ? GW_MAX(reach->end_ns, end_ns) : end_ns;
    reach->is_set = true;
}
