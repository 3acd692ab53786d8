/* What the loop knows of the traces and sessions in its store, so that it never has to ask the disk. */
#pragma once

#include "core/map.h"
#include "monitor/analysis/replay.h"
#include "monitor/records/span.h"
#include "monitor/store/chunk/encoder.h"
#include "monitor/store/db/facts.h"
#include "monitor/store/db/unobserved.h"
#include "monitor/store/reader.h"

struct gw_follower;

struct gw_imported_stream {
    uint64_t name;          /* A hash of its channel and CPU. */
    struct gw_span packets; /* Those with events. */
};

/* A row of the table of traces. One with no trace stands for a session, and takes the records about all of it. */
struct gw_entry {
    uint64_t key;
    uint64_t identity;             /* What a later run knows it by. */
    struct gw_stored_trace totals; /* It owns the texts. */
    struct gw_text position;       /* As of when it was last closed. Empty if it cannot be resumed. */
    bool is_left_over;             /* An earlier run was watching it, and this one has not taken it up. */
    bool is_cut_off;               /* An earlier run did not finish importing it. gw_ledger_find passes it by. */
    bool has_namesake;             /* An earlier entry has the same identity. */
    unsigned users;

    /* Of a trace that has not ended: how far its models have got, in this run or an earlier one. */
    struct gw_replay replay;
    bool has_progress, has_saved_progress;

    /* Of a trace, while it is open. */
    struct gw_follower *follower;
    uint64_t events_before;
    struct gw_encoder *segment;
    bool is_withheld;                              /* Its timeline will never be shown, so it gets no more segments. */
    GW_VECTOR(struct gw_imported_stream) imported; /* By the stream's index. */

    /* Of a session, while it is open: what its summaries so far, or earlier runs, have counted. */
    struct gw_stored_trace sum;
    bool is_resumed;
    struct gw_stored_trace summarised; /* Of a session that is left over: the counts of its stored summary. */

    struct gw_doubts doubts;              /* Of a session: those that last, from all of its runs. */
    struct gw_unobserved_list unobserved; /* Of a trace, likewise. */

    bool has_news;
    struct gw_gap unstored; /* Spans the gaps that had to be dropped, if it has an id. */
};

/* A zeroed one is empty. */
struct gw_ledger {
    GW_VECTOR(struct gw_entry *) entries; /* Oldest first. */
    GW_VECTOR(struct gw_entry *) cut_off; /* Some of them. */
    struct gw_map index_of_identity;
    size_t kept; /* By the last pruning. */
    bool keeps_all;
    uint64_t store_id;
    struct gw_facts facts;    /* As they were when the run began, but for counters and imports. */
    GW_VECTOR(char *) firing; /* The last record of each alert that has not resolved. */
};

int gw_ledger_load(struct gw_ledger *ledger, const char *path, struct gw_error *err);
void gw_ledger_fini(struct gw_ledger *ledger);

uint64_t gw_trace_identity(const char *source, const char *uuid);
uint64_t gw_session_identity(const char *source, int64_t session);

struct gw_entry *gw_ledger_find(const struct gw_ledger *ledger, uint64_t identity); /* The newest, or NULL. */

void gw_ledger_reidentify(struct gw_ledger *ledger, struct gw_entry *entry, uint64_t identity);

/* Copies the texts. Unless it keeps_all, it may free entries that have ended and are not in use. */
struct gw_entry *gw_ledger_add(struct gw_ledger *ledger, uint64_t identity, const char *source, const char *trace,
                               int64_t session);
