/* A limit on how long stays may last: WHAT:WHO[:FIGURE]<TIME. */
#pragma once

#include "core/error.h"
#include "monitor/stays/meter.h"

#define GW_LIMITS_MAX 64

enum gw_figure { GW_P50, GW_P90, GW_P99, GW_MAXIMUM, GW_FIGURE_COUNT };

const char *gw_figure_name(enum gw_figure figure);
uint32_t gw_figure_millionths(enum gw_figure figure);

/* Which stays are meant. Both are shell patterns, and NULL takes all. */
struct gw_who {
    const char *name;     /* A system call, an interrupt or its number, or a model's state. */
    const char *instance; /* A thread's name or id, or the key or name of a model's instance. */
};

struct gw_who gw_who_named(const char *measure, const char *name); /* A wait goes by the name of its thread. */

bool gw_who_takes_name(const struct gw_who *who, const struct gw_measure *measure, const struct gw_stay_name *name);

/* comm, key and name may be NULL. */
bool gw_who_takes_instance(const struct gw_who *who, int64_t tid, const char *comm, const char *key, const char *name);

struct gw_limit {
    const char *text; /* As it was written. */
    struct gw_measure measure;
    struct gw_who who;
    enum gw_figure figure;
    int64_t ns; /* The figure must be less. */
};

struct gw_limits {
    GW_VECTOR(struct gw_limit) all;
    struct gw_arena texts;
};

int gw_limits_add(struct gw_limits *limits, const char *text, struct gw_error *err); /* A repeat adds nothing. */
void gw_limits_fini(struct gw_limits *limits);                                       /* Leaves it empty. */
