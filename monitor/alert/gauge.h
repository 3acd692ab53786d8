/* Judges one source's stays by one limit, as they come. Reads no clock. */
#pragma once

#include "monitor/stays/limit.h"

#define GW_GAUGE_BUCKETS 11 /* From a 64th of the limit to 16 times it. */
#define GW_GAUGE_STEPS 12

enum gw_breach { GW_BREACH_CERTAIN, GW_BREACH_POSSIBLE, GW_BREACH_NONE };

/* Zeroed but for the limit, it has seen nothing. */
struct gw_gauge {
    const struct gw_limit *limit;
    /* Of the stays whose length is known. The last bucket has the rest. */
    uint64_t buckets[GW_GAUGE_BUCKETS + 1];
    double sum_ns;
    uint64_t breaches[GW_BREACH_NONE];

    /* A percentile is taken over these, which are at least a minute of the trace and enough stays to tell. */
    struct gw_gauge_step {
        int64_t begin_ns;
        double sure, sure_over, unsure_over; /* Stays that did happen; those past the limit; those that may be. */
        double possible, possible_over;      /* Stays that may have, by a recorded event. */
        double hidden, hidden_over, lost;    /* The same with none, before the lost events limit them. */
    } steps[GW_GAUGE_STEPS];
    size_t step;
};

double gw_gauge_bucket_ns(const struct gw_gauge *gauge, size_t bucket); /* The most that it holds. */

void gw_gauge_lose(struct gw_gauge *gauge, uint64_t events); /* May be GW_COUNT_UNKNOWN. */

/* Says whether the limit is broken, by a stay that is past it or may be. */
enum gw_breach gw_gauge_take(struct gw_gauge *gauge, const struct gw_stay *stay);

/* Of the stays that a percentile is taken over. */
struct gw_gauge_step gw_gauge_recent(const struct gw_gauge *gauge);
