/* The conditions of `check`. Each function prints a line or a record for every condition that it judges. */
#pragma once

#include "monitor/answers/query.h"
#include "monitor/answers/stats/stats.h"

enum gw_result { GW_PASS, GW_CANNOT_TELL, GW_FAILED };

struct gw_check {
    struct gw_query *query;
    enum gw_result worst;
};

/* `members` are further members of the record, each after a comma. source may be NULL. */
void gw_check_tell(struct gw_check *check, const char *condition, const char *source, enum gw_result result,
                   const char *members, const char *format, ...) GW_PRINTF(6, 7);

/* The share of events that was lost, and the number that was recorded. */
int gw_check_trace(struct gw_check *check, double loss_max, uint64_t events_min, struct gw_error *err);
int gw_check_limit(struct gw_check *check, const struct gw_limit *limit, struct gw_error *err);

struct gw_baselines {
    const struct gw_query *queries;
    size_t count;
    double tolerance;      /* How much slower still passes. */
    const char *of, *name; /* What to compare. NULL for all. */
};

/* The input fails only if it is slower than each of them. */
int gw_check_baselines(struct gw_check *check, const struct gw_baselines *baselines, struct gw_error *err);
