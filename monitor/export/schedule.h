/* Turns threads' intervals into the switches and wake-ups from which Perfetto draws its CPU and thread-state tracks. */
#pragma once

#include "core/map.h"
#include "monitor/export/format.h"

#define GW_SCHEDULE_CHANGES_MAX 16000000 /* They are sorted in memory, at 24 bytes each. */

/* A zeroed one is empty. */
struct gw_schedule {
    GW_VECTOR(struct gw_schedule_change) changes;
    GW_VECTOR(struct gw_schedule_thread) threads;
    struct gw_map thread_of_key;
    int64_t end_ns; /* Of the last interval. */
};

/* Takes the intervals of each thread in order. `key` tells the thread from all others. Returns false past the limit. */
bool gw_schedule_add(struct gw_schedule *schedule, uint64_t key, const struct gw_interval *interval);
void gw_schedule_write(struct gw_schedule *schedule, struct gw_export_job *job);
void gw_schedule_fini(struct gw_schedule *schedule);
