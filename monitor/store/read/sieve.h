/* Holds records and chunks up to a filter, and passes on what it takes. */
#pragma once

#include "monitor/store/db/level.h"
#include "monitor/store/reader.h"

struct gw_sieve {
    struct gw_filter filter; /* With its defaults filled in. */
    bool has_window, has_threads;
    gw_stored_fn *on_record;
    void *ctx;
    bool is_stopped; /* on_record has had enough. */
};

/* The filter may be NULL. */
struct gw_sieve gw_sieve_of(const struct gw_filter *filter, gw_stored_fn *on_record, void *ctx);

static inline bool gw_sieve_wants(const struct gw_sieve *sieve, enum gw_record_type type)
{
    return sieve->filter.records >> type & 1;
}

/* An empty stretch touches the window if its instant lies in it. */
static inline bool gw_sieve_touches(const struct gw_sieve *sieve, int64_t begin_ns, int64_t end_ns)
{
    return begin_ns < sieve->filter.to_ns && (end_ns > sieve->filter.from_ns || begin_ns >= sieve->filter.from_ns);
}

bool gw_sieve_takes_origin(const struct gw_sieve *sieve, const char *source, const char *trace);
bool gw_sieve_takes_cpu(const struct gw_sieve *sieve, uint32_t cpu);
bool gw_sieve_takes_lane(const struct gw_sieve *sieve, const struct gw_subject *subject); /* By model and thread. */

/* Whether a chunk may hold intervals that pass. Its time is left to the caller. */
bool gw_sieve_may_take_intervals(const struct gw_sieve *sieve, const struct gw_chunk_entry *entry);

bool gw_sieve_may_take_chunk(const struct gw_sieve *sieve, const struct gw_chunk_entry *entry);
void gw_sieve_run(struct gw_sieve *sieve, const struct gw_origin *origin, struct gw_lane_run *run);

void gw_sieve_record(struct gw_sieve *sieve, const struct gw_stored *stored); /* Any but those of chunks. */

void gw_sieve_level(struct gw_sieve *sieve, const struct gw_origin *origin, struct gw_level *level); /* Level 0. */
