/* What the models find. Each finding is final, and is borrowed for the call only. */
#pragma once

#include "fsm/machine.h"

#define GW_NO_TID (-1)
#define GW_COMM_BYTES 16
#define GW_INFERRED_FIELDS_MAX 16

/* A field's value, or an instance's key. GW_FIELD_OTHER stands for none. */
struct gw_datum {
    const char *name;
    enum gw_field_kind kind;
    struct gw_value value;
    const struct gw_guard *candidates; /* For a field with no single value: the guard that it satisfied. */
};

/* Whose state a finding is about. */
struct gw_subject {
    const char *model;
    int64_t tid;
    const char *comm; /* Up to GW_COMM_BYTES bytes, or NULL. */
    struct gw_datum key;
    uint32_t cpu;
};

/* Stores keep these numbers. What is recovered is as true as what is certain, but rests on a flight recorder's events.
 */
enum gw_certainty { GW_CERTAIN, GW_INFERRED, GW_UNKNOWN, GW_RECOVERED };
#define GW_CERTAINTY_COUNT (GW_RECOVERED + 1)

static inline bool gw_is_known(enum gw_certainty certainty)
{
    return certainty == GW_CERTAIN || certainty == GW_RECOVERED;
}

struct gw_interval {
    struct gw_subject subject;
    const char *state;      /* NULL when unknown. */
    struct gw_datum detail; /* Such as which system call. It has no name when there is none. */
    int64_t begin_ns, end_ns;
    enum gw_certainty certainty;
    float confidence;
};

struct gw_incoherence {
    struct gw_subject subject;
    int64_t time_ns;
    uint32_t cpu;
    const char *state, *event;
    struct gw_datum detail;
    uint64_t gap; /* 0 when none explains it. */
};

#define GW_EVIDENCE(X)                                                                       \
    X(CONTRADICTION, "contradiction") /* A later event cannot have happened without it. */   \
    X(FREQUENCY, "frequency")         /* It is on the most travelled path of its model. */   \
    X(HABIT, "habit")                 /* It followed the same events before. */              \
    X(COUNT, "count")                 /* It makes up the number of events that were lost. */ \
    X(OTHER_CPU, "other_cpu")         /* Another CPU recorded its cause or its effect. */    \
    X(PERIOD, "period")               /* Its thread runs at regular times. */

enum gw_evidence_bit {
#define X(id, name) GW_EVIDENCE_BIT_##id,
    GW_EVIDENCE(X)
#undef X
};

enum gw_evidence {
#define X(id, name) GW_EVIDENCE_##id = 1 << GW_EVIDENCE_BIT_##id,
    GW_EVIDENCE(X)
#undef X
};

/* When and where an inferred event is put, and how far to trust it. */
struct gw_guess {
    int64_t time_ns, earliest_ns, latest_ns;
    uint64_t gap;
    uint32_t cpu;
    float confidence;
    unsigned evidence;
    bool is_silent; /* It changes the timeline, but no event is known to be lost, so none is reported. */
};

struct gw_inferred {
    struct gw_subject subject; /* The instance whose repair needed it. */
    const char *name;
    int64_t tid; /* The thread on the CPU. */
    struct gw_guess guess;
    const struct gw_datum *fields;
    size_t field_count;
};

struct gw_thread_totals {
    int64_t tid;
    const char *comm;
    int64_t begin_ns, end_ns;
    int64_t cpu_min_ns, cpu_estimate_ns, cpu_max_ns;
    /* The worst wait from a wake-up to the CPU: what is certain, and the most that the gaps could hide. Both are -1
     * when wake-ups are not traced. */
    int64_t latency_certain_ns, latency_possible_ns;
    bool has_exited;       /* Its exit was recorded, so this is its last report. */
    bool is_presumed_gone; /* It is taken to have ended in a gap. It may have run on after end_ns. */
};

struct gw_listener {
    void *ctx;
    void (*on_interval)(void *ctx, const struct gw_interval *interval); /* May be NULL, which is faster. */
    void (*on_incoherence)(void *ctx, const struct gw_incoherence *incoherence);
    void (*on_inferred)(void *ctx, const struct gw_inferred *inferred);
    void (*on_thread)(void *ctx, const struct gw_thread_totals *totals);
    /* The model has missed events that no gap explains. It, and those that rest on it, stop calling anything certain.
     */
    void (*on_withdrawn)(void *ctx, const char *model);
    void (*on_restored)(void *ctx); /* Some of those have earned certainty back. May be NULL. */
};

static inline struct gw_datum gw_datum_int(const char *name, int64_t value)
{
    return (struct gw_datum){ .name = name, .kind = GW_FIELD_SIGNED, .value.i = value };
}

static inline struct gw_datum gw_datum_text(const char *name, const char *text, size_t len_max)
{
    return (struct gw_datum){ .name = name, .kind = GW_FIELD_TEXT, .value = { .text = text, .len = len_max } };
}

static inline struct gw_datum gw_datum_none(const char *name)
{
    return (struct gw_datum){ .name = name, .kind = GW_FIELD_OTHER };
}
