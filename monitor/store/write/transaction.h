/* What the writer's thread does inside a transaction. Faults go to the connection. */
#pragma once

#include "monitor/store/db/level.h"
#include "monitor/store/settings.h"
#include "monitor/store/spool.h"

#define GW_SEGMENT_BYTES_MAX (4 << 20)

struct gw_txn {
    struct gw_db db;
    struct gw_compressor compressor;
    const struct gw_store_settings *settings;
    int64_t stored_ms; /* On the wall clock, but never the same for two transactions. */
    bool owes_totals;
};

/* Retention removes whole segments, so a small store has small ones. */
static inline size_t gw_segment_bytes(const struct gw_store_settings *settings)
{
    return (size_t)GW_MIN(settings->size_max_bytes / 32, GW_SEGMENT_BYTES_MAX);
}

/* apply.c. The rows must be sound. sender is the id of the store that they came from, or 0 for this one. batch is from
 * gw_txn_spool, or 0. */
void gw_txn_apply(struct gw_txn *txn, const struct gw_text *rows, uint64_t sender, int64_t batch);

/* segments.c */
void gw_txn_add_segment(struct gw_txn *txn, int64_t trace_id, const struct gw_row *segment);
void gw_txn_remove_chunks(struct gw_txn *txn, int64_t segment, unsigned levels); /* Of its finest so many levels. */
void gw_txn_remove_segment(struct gw_txn *txn, int64_t segment);

/* spool.c. Makes a batch of the rows that travel, and returns what gw_txn_apply is to know it by. If they are only the
 * totals of live traces, it sets owes_totals instead, and they go with the next batch. */
int64_t gw_txn_spool(struct gw_txn *txn, const struct gw_text *rows);
void gw_txn_spool_totals(struct gw_txn *txn);
void gw_txn_drop_batches(struct gw_txn *txn, int64_t last); /* That have not been sent. */
void gw_txn_keep_findings(struct gw_txn *txn, const struct gw_text *rows, const char *name); /* See gw_delivery. */
/* Notes that a batch has come. Returns false if it had before. */
bool gw_txn_receive(struct gw_txn *txn, uint64_t sender, uint64_t number, uint64_t *previous);

/* digests.c */
void gw_txn_digest(struct gw_txn *txn);                        /* After the transaction's rows. */
int64_t gw_txn_digested(struct gw_txn *txn, int64_t trace_id); /* The last segment that a digest covers, or 0. */

/* retention.c */
void gw_txn_expire(struct gw_txn *txn);
bool gw_txn_retain(struct gw_txn *txn); /* Returns whether records had to make room. */
bool gw_txn_shrink(struct gw_txn *txn); /* Returns whether the file is still too large, and can shrink further. */
uint64_t gw_txn_file_bytes(struct gw_txn *txn);
