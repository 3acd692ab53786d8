/* How long stays lasted, by group and between hard bounds, and which were the slowest. Prints nothing. */
#pragma once

#include "monitor/stays/limit.h"
#include "monitor/stays/spread.h"
#include "monitor/store/reader.h"

#define GW_SLOWEST_MAX 1000

enum gw_stats_by {
    GW_BY_DEFAULT, /* Wake-ups by thread, and the rest by name. */
    GW_BY_THREAD,
    GW_BY_NAME, /* Of a call, an interrupt or a model's instance. For a wait, the thread's. */
    GW_BY_KEY,
    GW_BY_SOURCE, /* All together, whatever their states. */
};

/* All that it points to must outlive the answer. */
struct gw_stats_question {
    const char *of; /* A measure's name. */
    enum gw_stats_by by;
    struct gw_filter filter; /* Its source, trace and threads count, and its window for when a stay ends. */
    size_t groups_max;       /* 0 for all. */
    size_t slowest;          /* So many stays that did happen, and up to so many that may be longer. */
    struct gw_who who;
    int64_t pivot_ns; /* See gw_stays_question. */
    double sigmas;    /* How far gw_stats_group's `by_chance` reaches. */
    /* Leaves out a model's states of rest, unless `work` matches them. That pattern, which may be NULL, chooses states
     * or the names of instances. */
    bool is_of_work;
    const char *work;
    /* These two narrow only the slowest. */
    bool is_seen_only;       /* To those that have a recorded event. */
    int64_t begun_before_ns; /* Unless it is 0. It must be close to the start of the window. */
};

/* Whatever does not apply is NULL, GW_NO_TID, -1 or GW_NONE. */
struct gw_stats_label {
    const char *source, *trace;
    int64_t tid;
    const char *comm, *state, *name, *key;
    int64_t number; /* Of an interrupt. */
    uint32_t cpu;
};

struct gw_stats_bin {
    int64_t from_ns, to_ns;
    struct gw_range count;
};

struct gw_stats_group {
    struct gw_stats_label label;
    struct gw_range count, figures[GW_FIGURE_COUNT];
    /* The median of the workload that these stays are a sample of: the lowest that chance allows, and the highest. With
     * too few stays, they are 0 and GW_UNBOUNDED. */
    struct gw_range by_chance[2];
    int64_t open_ns; /* The longest stay that had not ended, or 0. */
    const struct gw_stats_bin *bins;
    size_t bin_count;
};

struct gw_slow_stay {
    struct gw_stats_label label;
    int64_t begin_ns, end_ns;
    struct gw_range duration_ns;
    /* GW_UNKNOWN for one that a gap may hide, somewhere between its times. One that did happen, and runs into a gap, is
     * GW_INFERRED. */
    enum gw_certainty certainty;
    uint64_t gap;   /* The one that covers most of that, or 0. */
    int64_t gap_ns; /* When it began. */
    size_t gap_count;
};

struct gw_stats {
    struct gw_measure measure;
    enum gw_stats_by by;
    GW_VECTOR(struct gw_stats_group) groups; /* The longest stay first. */
    size_t group_count;                      /* Before groups_max. */
    GW_VECTOR(struct gw_slow_stay) slowest;  /* By the most that each can have lasted. */
    GW_VECTOR(const char *) notes;           /* Sentences on what else the figures rest on. */
    bool has_sources;                        /* More than one. */
    bool is_incomplete;                      /* Stays may be missing that the bounds do not allow for. */
    bool is_absent;                          /* The question failed because nothing matches it. */
    struct gw_arena texts;
};

/* It is an error if no trace has the measure, or if a thread or a name matches nothing. gw_stats_fini must follow, also
 * after a failure. */
int gw_stats_ask(struct gw_store_reader *store, const struct gw_stats_question *question, struct gw_stats *stats,
                 struct gw_error *err);
/* The same, but if nothing matches, the answer is empty. */
int gw_stats_ask_or_empty(struct gw_store_reader *store, const struct gw_stats_question *question,
                          struct gw_stats *stats, struct gw_error *err);
void gw_stats_fini(struct gw_stats *stats);

/* Of one source's slowest, the one that is known to have lasted longest, and the one that can have. NULL if there is
 * none. A NULL source takes all. */
const struct gw_slow_stay *gw_stats_worst(const struct gw_stats *stats, const char *source);
const struct gw_slow_stay *gw_stats_worst_possible(const struct gw_stats *stats, const char *source);

/* As JSON Lines: a `stats` record for each group, and then a `slow` record for each of the slowest. */
void gw_stats_json(struct gw_text *out, const struct gw_stats *stats);
void gw_range_json(struct gw_text *out, const char *key, struct gw_range range);
