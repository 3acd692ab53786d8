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

/* 4096, 64k, 1.5 GiB, 500MB. Every unit is a power of 1024, as in LTTng. */
int gw_parse_size(const char *text, uint64_t *bytes, struct gw_error *err);

/* A whole number from min to max. */
int gw_parse_count(const char *text, uint64_t min, uint64_t max, uint64_t *count, struct gw_error *err);

/* true, yes or on, and their opposites. */
int gw_parse_bool(const char *text, bool *value, struct gw_error *err);

/* 1% or 0.01. */
int gw_parse_share(const char *text, double *share, struct gw_error *err);

/* A duration of at most a week, or a bare 0. */
int gw_parse_ms(const char *text, uint64_t min_ms, uint64_t *ms, struct gw_error *err);
