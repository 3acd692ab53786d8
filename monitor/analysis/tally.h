/* Adds one source's findings up into its summary. */
#pragma once

#include "core/map.h"
#include "monitor/records/record.h"

struct gw_tally {
    struct gw_summary summary;
    int64_t skipped_until_ns;  /* Each stream has a gap of its own for one skip. */
    struct gw_summary earlier; /* Room for the summary's. */
    GW_VECTOR(struct gw_thread_row) rows;
    struct gw_map row_of_tid;
    size_t rows_kept;        /* By the last pruning. */
    bool keeps_all;          /* The verdict is to show threads by name, not only the top ones. */
    uint64_t *affected;      /* A bit for each thread id, or NULL. */
    uint64_t *ever_affected; /* The same, with those of earlier runs whose events are read again. */
    uint64_t threads_ever_affected;
};

void gw_tally_init(struct gw_tally *tally);
void gw_tally_fini(struct gw_tally *tally);

void gw_tally_gap(struct gw_tally *tally, const struct gw_gap *gap);
void gw_tally_repair(struct gw_tally *tally, const struct gw_subject *subject);
void gw_tally_any_repair(struct gw_tally *tally, const struct gw_subject *subject); /* Also one that is a repeat. */
void gw_tally_thread(struct gw_tally *tally, const struct gw_thread_totals *totals);
void gw_tally_unbound_threads(struct gw_tally *tally); /* Their sums so far have turned out to rest on too little. */
void gw_tally_time(struct gw_tally *tally, const char *model, double certain_ns, double total_ns);
void gw_tally_counters(struct gw_tally *tally, const struct gw_counters *counters);

/* The summary borrows from the tally. */
const struct gw_summary *gw_tally_close(struct gw_tally *tally);
