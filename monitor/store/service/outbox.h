/* Gathers the next commit, on the thread that makes records. A live run never waits for the disk: while the writer is
 * too far behind, intervals and inferred events are dropped and counted, and further behind, all records are.
 *
 * Each commit holds the records, the totals, each stream's position, the open alerts and the undelivered
 * notifications, or none of them. The queue's limit is 128 MiB, or four times the store's size if that is less. All
 * records are dropped from a quarter past it. */
#pragma once

#include "monitor/store/opts.h"
#include "monitor/store/service/ledger.h"
#include "monitor/store/write/writer.h"

struct gw_outbox {
    struct gw_store_writer *writer;
    bool can_wait;     /* There is no loop. */
    bool is_resumable; /* Positions are worth keeping. */
    size_t segment_bytes;
    size_t queue_bytes; /* Of memory that may wait for the writer before anything is dropped. */
    struct gw_store_job *job;
    struct gw_text rows;
    struct gw_facts facts;             /* Those that have changed. */
    const struct gw_entry *origin;     /* Of the last row. */
    GW_VECTOR(struct gw_entry *) news; /* The entries that have it. */
    enum { GW_KEEP_ALL, GW_KEEP_ROWS, GW_KEEP_NOTHING } keeps;
    bool has_given_up; /* It could wait, and writing failed. */
    bool is_urgent;
    uint64_t dropped;
};

void gw_outbox_fini(struct gw_outbox *outbox);

static inline void gw_outbox_touch(struct gw_outbox *outbox, struct gw_entry *entry)
{
    if (!entry->has_news)
        *GW_PUSH(outbox->news) = entry;
    entry->has_news = true;
}

/* Any type but intervals and inferred events. */
void gw_outbox_record(struct gw_outbox *outbox, struct gw_entry *entry, enum gw_record_type type,
                      const struct gw_origin *origin, const void *record);
void gw_outbox_interval(struct gw_outbox *outbox, struct gw_entry *entry, enum gw_run_kind kind,
                        const struct gw_interval *interval);
void gw_outbox_batch(struct gw_outbox *outbox, struct gw_entry *entry, const struct gw_interval_batch *batch);
void gw_outbox_inferred(struct gw_outbox *outbox, struct gw_entry *entry, const struct gw_inferred *inferred);

/* Takes the last totals and position from the entry's follower, and lets go of it. */
void gw_outbox_close(struct gw_outbox *outbox, struct gw_entry *entry);
void gw_outbox_forget(struct gw_outbox *outbox, struct gw_entry *entry); /* Removes a closed trace from the store. */

bool gw_outbox_is_large(const struct gw_outbox *outbox);

/* Hands all that is new to the writer, with totals and positions to match. Call it between events. */
void gw_outbox_send(struct gw_outbox *outbox);
