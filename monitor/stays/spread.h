/* How long some stays were, as counts in buckets less than 1% wide, and the bounds that follow for each figure. */
#pragma once

#include "core/alloc.h"

#define GW_UNBOUNDED INT64_MAX
#define GW_BUCKET_BITS 13

/* A stay whose length is a range is counted twice, by its shortest and by its longest. Stores keep these numbers. */
enum gw_share {
    GW_SHARE_EXACT,
    GW_SHARE_UNPROVED,
    GW_SHARE_GUESSED,
    GW_SHARE_SURE_LEAST,
    GW_SHARE_SURE_MOST,
    GW_SHARE_MAYBE_LEAST,
    GW_SHARE_MAYBE_MOST,
    GW_SHARE_ROOM, /* Stretches that can hide whole stays. */
    GW_SHARE_COUNT
};

#define GW_CODES (GW_SHARE_COUNT << GW_BUCKET_BITS)

/* 128 to each power of two. */
static inline unsigned gw_bucket_of(int64_t ns)
{
    const unsigned shift = ns < 256 ? 0 : 56 - (unsigned)__builtin_clzll((uint64_t)ns);
    return (shift << 7) + (unsigned)(GW_MAX(ns, 0) >> shift);
}

#define GW_BUCKET_MAX 7295 /* That of INT64_MAX. */

int64_t gw_bucket_least_ns(unsigned bucket);
int64_t gw_bucket_most_ns(unsigned bucket);

static inline unsigned gw_code_of(enum gw_share share, unsigned bucket)
{
    return (unsigned)share << GW_BUCKET_BITS | bucket;
}

struct gw_code_count {
    uint32_t code;
    uint64_t count;
};

/* Adds up counts by their code, and gives them back in order. It is large, so keep one and use it again. */
struct gw_sorter {
    uint64_t counts[GW_CODES];
    uint64_t used[GW_CODES / 64], used_words[GW_CODES / 64 / 64];
    GW_VECTOR(struct gw_code_count) sorted;
};

static inline void gw_sorter_add(struct gw_sorter *sorter, unsigned code, uint64_t count)
{
    sorter->counts[code] += count;
    sorter->used[code / 64] |= GW_BIT(code % 64);
    sorter->used_words[code / 64 / 64] |= GW_BIT(code / 64 % 64);
}

void gw_sorter_sort(struct gw_sorter *sorter); /* Moves the counts into `sorted`, and starts again from none. */
void gw_sorter_free(struct gw_sorter *sorter); /* Accepts NULL. */

/* The bounds are hard. max is GW_UNBOUNDED if there is none. */
struct gw_range {
    int64_t min, estimate, max;
};

/* What is known of some stays besides their buckets. A zeroed one is of none. */
struct gw_extremes {
    int64_t sure_ns;    /* One did last this long. */
    int64_t seen_ns;    /* The longest of those that are unproved, and that no loss touches. */
    int64_t guessed_ns; /* The longest that the repair has. */
    int64_t most_ns;    /* None that has a recorded event lasted longer. */
    int64_t room_ns;    /* Nor any other. */
    int64_t open_ns;    /* The longest that had not ended. */
    uint64_t hidden;    /* The most stays that have none, or GW_COUNT_UNKNOWN. */
    uint64_t strays;    /* Those that may be another thread's. */
};

void gw_extremes_add(struct gw_extremes *sum, const struct gw_extremes *more);

/* It borrows from its sorter until that is next used. */
struct gw_spread {
    struct {
        const struct gw_code_count *at; /* Each count includes those before it. */
        size_t len;
    } shares[GW_SHARE_COUNT];
    struct gw_extremes extremes;
    bool has_free_room; /* Every hidden stay can last room_ns, since they need not be of the same instance. */
};

struct gw_spread gw_spread_of(struct gw_sorter *sorter, const struct gw_extremes *extremes, bool has_free_room);

struct gw_range gw_spread_count(const struct gw_spread *spread);
struct gw_range gw_spread_between(const struct gw_spread *spread, unsigned first_bucket, unsigned last_bucket);
struct gw_range gw_spread_longest(const struct gw_spread *spread);

/* By nearest rank, for a share in millionths. Should there be no stay at all, it bounds nothing. */
struct gw_range gw_spread_percentile(const struct gw_spread *spread, uint32_t millionths);
