#include "monitor/records/subscribers.h"

#include <stdlib.h>

void gw_subscribe(struct gw_subscribers *all, const struct gw_subscriber *subscriber)
{
    for (enum gw_record_type type = 0; type < GW_OUT_TYPE_COUNT; type++)
        if (subscriber->records >> type & 1)
            *GW_PUSH(all->of[type]) = *subscriber;
    if (subscriber->flush)
        *GW_PUSH(all->flushed) = *subscriber;
}

static void remove_from(struct gw_subscriber *list, size_t *len, const void *ctx)
{
    size_t kept = 0;
    for (size_t i = 0; i < *len; i++)
        if (list[i].ctx != ctx)
            list[kept++] = list[i];
    *len = kept;
}

void gw_unsubscribe(struct gw_subscribers *all, const void *ctx)
{
    for (enum gw_record_type type = 0; type < GW_OUT_TYPE_COUNT; type++)
        remove_from(all->of[type].at, &all->of[type].len, ctx);
    remove_from(all->flushed.at, &all->flushed.len, ctx);
}

__attribute__((noinline)) void gw_emit_to_all(const struct gw_subscribers *all, enum gw_record_type type,
                                              const struct gw_origin *origin, const void *record)
{
    for (size_t i = 0; i < all->of[type].len; i++)
        all->of[type].at[i].on_record(all->of[type].at[i].ctx, type, origin, record);
}

void gw_emit_batch(const struct gw_subscribers *all, const struct gw_origin *origin,
                   const struct gw_interval_batch *batch)
{
    for (size_t i = 0; i < all->of[GW_OUT_INTERVAL].len; i++) {
        const struct gw_subscriber *subscriber = &all->of[GW_OUT_INTERVAL].at[i];
        if (subscriber->on_batch)
            subscriber->on_batch(subscriber->ctx, origin, batch);
        for (size_t k = 0; !subscriber->on_batch && k < batch->len; k++) {
            struct gw_interval interval;
            batch->expand(batch->ctx, &batch->at[k], &interval);
            subscriber->on_record(subscriber->ctx, GW_OUT_INTERVAL, origin, &interval);
        }
    }
}

void gw_subscribers_flush(const struct gw_subscribers *all)
{
    for (size_t i = 0; i < all->flushed.len; i++)
        all->flushed.at[i].flush(all->flushed.at[i].ctx);
}

void gw_subscribers_fini(struct gw_subscribers *all)
{
    for (enum gw_record_type type = 0; type < GW_OUT_TYPE_COUNT; type++)
        free(all->of[type].at);
    free(all->flushed.at);
}
