/* Commits as numbered, compressed batches, which carry one store's records into another. See gw_store_settings. */
#pragma once

#include "monitor/store/service.h"

#define GW_BATCH_BYTES_MAX (256 << 20) /* Once it is decompressed. */

/* Random, never 0, and fixed for the store's life. */
uint64_t gw_store_id(const struct gw_store_service *service);

/* Puts the first batch after that number in `bytes`. Returns 1, or 0 if there is none yet. Numbers start at 1, go on
 * across restarts, and skip only what retention has removed. Totals are absolute, so they survive even that. */
int gw_spool_next(struct gw_store_reader *reader, uint64_t after, uint64_t *number, struct gw_text *bytes,
                  struct gw_error *err);

/* Batches up to this one have arrived, and can go. From any thread. */
void gw_spool_forget(struct gw_store_service *service, uint64_t number);

/* Commits what is waiting, without waiting for it. */
void gw_store_flush(struct gw_store_service *service);

/* The same, but blocks until that has been done or has failed. For when the loop has run out. */
void gw_store_sync(struct gw_store_service *service, uint64_t deadline_ms);

enum gw_applied { GW_APPLIED, GW_APPLIED_BEFORE, GW_APPLY_INVALID, GW_APPLY_ABANDONED };

struct gw_delivery {
    uint64_t store_id, number;
    const void *bytes; /* Copied, and not trusted. */
    size_t len;
    void *ctx;
    /* On the loop, once the batch is safe on disk. While the disk is full it waits, at most until the store's stop,
     * which abandons it whether or not it will still be applied. `previous` is the highest number of that store that
     * had come before, or 0. `why` is for an invalid one. */
    void (*on_done)(void *ctx, enum gw_applied result, uint64_t previous, const char *why);
    /* If it is not NULL, the batch's gaps, incoherences and alerts are also kept under this name, as a batch and in the
     * same commit, for a caller that must act on them even if it is killed first. See gw_store_recall. */
    const char *kept_as;
};

/* Applies each batch of each store once, in whatever order and however often they come. Returns false, and does
 * nothing, while the queue is full. */
bool gw_store_apply(struct gw_store_service *service, const struct gw_delivery *delivery);

/* Gives the records and totals in a batch, from bytes that are not trusted. Needs no store. `records` has a bit for
 * each type that is wanted. Either callback may be NULL. */
int gw_batch_read(const void *bytes, size_t len, unsigned records, gw_stored_fn *on_record,
                  void (*on_trace)(void *ctx, const struct gw_stored_trace *trace), void *ctx, struct gw_error *err);
