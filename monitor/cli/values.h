/* The values of options, as people type them. */
#pragma once

#include "core/error.h"

/* A time that may need the trace's first event to be worked out. */
struct gw_moment {
    enum { GW_MOMENT_UNSET, GW_MOMENT_ABSOLUTE, GW_MOMENT_FROM_START, GW_MOMENT_TIME_OF_DAY } kind;
    int64_t ns;
};

/* 250ms, 1.5s, 5m. */
int gw_parse_duration(const char *text, int64_t *ns, struct gw_error *err);

/* Nanoseconds, seconds with a fraction, RFC 3339, a local date and time, a time of day, +DURATION from the trace's
 * start, or -DURATION from now_ns. */
int gw_parse_moment(const char *text, int64_t now_ns, struct gw_moment *moment, struct gw_error *err);

/* A time of day is taken on the day that puts it at most an hour before the start. */
int64_t gw_moment_resolve(const struct gw_moment *moment, int64_t start_ns);

/* 1% or 0.01. */
int gw_parse_share(const char *text, double *share, struct gw_error *err);

/* `all`, or names of record types with commas between. */
int gw_parse_records(const char *text, unsigned *records, struct gw_error *err);
