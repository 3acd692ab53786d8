/* The stays of one stored trace, added up. Most come from digests, which the writer makes as the timeline grows. The
 * rest are measured from the intervals, so an answer is the same with digests or without. */
#pragma once

#include "monitor/stays/meter.h"
#include "monitor/stays/spread.h"
#include "monitor/store/reader.h"

/* One lane's stays of one name, in one slice of the timeline. Each lane ends with a cell that has its last comm, and
 * may have no stays. */
struct gw_stay_cell {
    int64_t tid;
    uint32_t cpu, slice;
    const char *key, *comm;          /* NULL without one. */
    const struct gw_stay_name *name; /* NULL for hidden stays. */
    struct gw_extremes extremes;
    int64_t longest_ns; /* Of those whose length is known. */
    int64_t suspect_ns; /* The most that any other can have lasted, where the events or the repair point to one. */
    const char *codes;
    size_t codes_len;
};

/* Adds its stays to the sorter, those that are unproved as that share. */
void gw_stay_cell_count(const struct gw_stay_cell *cell, enum gw_share unproved_as, struct gw_sorter *sorter);

struct gw_stays_question {
    struct gw_measure measure;
    int64_t from_ns, to_ns; /* As in gw_meter. */
    const int64_t *tids;    /* Other threads may be left out. */
    size_t tid_count;
    /* If it is not 0, a stay that is shorter than this is counted in an earlier bucket than this. No digest is used. */
    int64_t pivot_ns;
};

struct gw_store_stays;

/* The reader must be held until gw_store_stays_free. All that the question and the cells point to lasts as long. NULL
 * on failure. */
struct gw_store_stays *gw_store_stays(struct gw_store_reader *reader, const struct gw_stored_trace *trace,
                                      const struct gw_stays_question *question,
                                      void (*on_cell)(void *ctx, const struct gw_stay_cell *cell), void *ctx,
                                      struct gw_error *err);
void gw_store_stays_free(struct gw_store_stays *stays); /* Accepts NULL. */

struct gw_losses *gw_store_stays_losses(struct gw_store_stays *stays);

/* Gives each stay of a slice: one thread's, or all for GW_NO_TID. */
typedef void gw_named_stay_fn(void *ctx, const struct gw_stay *stay, const struct gw_stay_name *name);
int gw_store_stays_list(struct gw_store_stays *stays, uint32_t slice, int64_t tid, gw_named_stay_fn *on_stay, void *ctx,
                        struct gw_error *err);
