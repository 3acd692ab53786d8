/* Ties sources and their traces to entries of the ledger, and takes their records. A live run goes on from where the
 * store stands. An import starts afresh, and then replaces what it covers. */
#pragma once

#include "monitor/store/service/outbox.h"

struct gw_recording {
    struct gw_source *source;
    struct gw_entry *session;      /* NULL until a trace, or the summary, needs one. */
    struct gw_stored_trace untold; /* What killed runs counted since the last summary. */
    struct gw_doubts doubts;       /* Those of earlier runs. */
    size_t traces_kept, traces_known;
};

struct gw_recorder {
    const struct gw_store_opts *opts;
    struct gw_ledger ledger;
    struct gw_outbox outbox;
    bool is_import;
    bool has_refused; /* An import was left out, because part of it would have been stored twice. */
    GW_VECTOR(struct gw_recording) recordings;
    GW_VECTOR(struct gw_entry *) open;
    struct gw_map index_of_origin; /* Into `open`, by the address of a follower's origin. */
    const struct gw_origin *last_origin;
    struct gw_entry *last_entry;
};

/* Its opts must be set, its ledger loaded, and its outbox have a writer. */
void gw_recorder_attach(struct gw_recorder *recorder);
void gw_recorder_detach(struct gw_recorder *recorder); /* And frees what it holds. */

void gw_recorder_send(struct gw_recorder *recorder); /* Between events. */

/* The same in every run. `created` is any text that tells it from another session of its name. */
int64_t gw_session_number(const char *source, const char *created);

/* Makes a source, which has no trace yet, go on with a stored session. */
void gw_recorder_adopt(struct gw_recorder *recorder, struct gw_source *source, int64_t session);
uint64_t gw_recorder_raise_counter(struct gw_recorder *recorder, const struct gw_source *source, uint64_t counter,
                                   uint64_t value); /* See gw_store_raise_counter. */
