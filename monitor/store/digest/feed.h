/* Gives meters what a store holds of one trace. Faults go to the connection. */
#pragma once

#include "monitor/stays/meter.h"
#include "monitor/store/db/level.h"

#define GW_METERS_PER_MODEL 2

void gw_feed_losses(struct gw_db *db, int64_t trace_id, struct gw_losses *losses);

struct gw_segment_feed {
    struct gw_level level;
    const char *model; /* NULL for any. */
    const int64_t *tids;
    size_t tid_count; /* 0 for all lanes. */
    int64_t to_ns;    /* What begins later is not needed. */
    void *ctx;
    /* Returns how many meters take this model's intervals. */
    size_t (*find_meters)(void *ctx, const char *model, struct gw_meter *meters[GW_METERS_PER_MODEL]);
};

void gw_feed_segment(struct gw_segment_feed *feed, int64_t segment);
