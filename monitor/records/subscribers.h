/* The one way in which records leave an analysis: every output subscribes to the types that it wants. */
#pragma once

#include "monitor/records/record.h"

/* Is called on the thread that makes records, and must not block it. Each record is borrowed for the call only. */
struct gw_subscriber {
    unsigned records; /* A bit for each gw_record_type. */
    void *ctx;
    void (*on_record)(void *ctx, enum gw_record_type type, const struct gw_origin *origin, const void *record);
    void (*flush)(void *ctx); /* May be NULL. Sends on what it has buffered. */
    /* May be NULL. Takes batches of intervals as they are, which on_record would otherwise get one by one. */
    void (*on_batch)(void *ctx, const struct gw_origin *origin, const struct gw_interval_batch *batch);
    bool can_withhold; /* It can keep a trace's intervals and threads from view. See gw_analysis.is_unchecked. */
};

/* They get each record in the order in which they subscribed. A zeroed one is empty. */
struct gw_subscribers {
    GW_VECTOR(struct gw_subscriber) of[GW_OUT_TYPE_COUNT], flushed;
};

void gw_subscribe(struct gw_subscribers *all, const struct gw_subscriber *subscriber); /* Before any source opens. */
void gw_unsubscribe(struct gw_subscribers *all, const void *ctx);
void gw_subscribers_flush(const struct gw_subscribers *all);
void gw_subscribers_fini(struct gw_subscribers *all);

static inline bool gw_is_wanted(const struct gw_subscribers *all, enum gw_record_type type)
{
    return all->of[type].len;
}

void gw_emit_to_all(const struct gw_subscribers *all, enum gw_record_type type, const struct gw_origin *origin,
                    const void *record);

/* `record` is the struct that goes with the type. */
static inline void gw_emit(const struct gw_subscribers *all, enum gw_record_type type, const struct gw_origin *origin,
                           const void *record)
{
    if (all->of[type].len == 1) /* As for intervals, mostly. It spares the caller a frame. */
        all->of[type].at->on_record(all->of[type].at->ctx, type, origin, record);
    else
        gw_emit_to_all(all, type, origin, record);
}

void gw_emit_batch(const struct gw_subscribers *all, const struct gw_origin *origin,
                   const struct gw_interval_batch *batch);
