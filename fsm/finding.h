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

/* A stay in one state can come as several intervals. Stores keep these bits, and the numbers of the next three enums.
 */
enum gw_stay_edge {
    GW_EDGES_TOLD = 1,  /* If not, it was stored before the other two were kept. */
    GW_STAY_BEGINS = 2, /* A recorded event entered the state at begin_ns. */
    GW_STAY_ENDS = 4,   /* One left it at end_ns. So it did if the lane's next interval begins a stay then. */
};

/* Why a thread is waiting for a CPU. */
enum gw_wait {
    GW_WAIT_UNKNOWN,
    GW_WAIT_WAKEUP,         /* A wake-up ended a sleep whose start was recorded. */
    GW_WAIT_DOUBTED_WAKEUP, /* The wake-up was recorded, but a gap may hide that the thread was not asleep. */
    GW_WAIT_FIRST_RUN,
    GW_WAIT_PREEMPTED,
};

enum gw_waker_kind { GW_WAKER_NONE, GW_WAKER_THREAD, GW_WAKER_IRQ, GW_WAKER_SOFTIRQ, GW_WAKER_TIMER, GW_WAKER_UNKNOWN };
enum gw_device { GW_DEVICE_NONE, GW_DEVICE_DISK, GW_DEVICE_NETWORK };

/* What woke a thread. For a first run, it is the parent. */
struct gw_waker {
    enum gw_waker_kind kind;
    int64_t tid; /* The thread on its CPU, which an interrupt only happened to find there. */
    uint32_t cpu;
    int64_t time_ns;       /* When it began the wake-up. */
    const char *name;      /* Of an interrupt, or NULL. */
    enum gw_device device; /* That the interrupt was serving. */
    enum gw_certainty certainty;
};

struct gw_migration {
    int64_t time_ns;
    uint32_t cpu; /* Where to. */
};

#define GW_NO_PRIORITY INT32_MIN
#define GW_MIGRATIONS_MAX 32 /* In one interval. Past it, the last stands for the rest. */

struct gw_causes {
    uint32_t target_cpu;   /* That a runnable thread is queued for at begin_ns. */
    uint32_t event_cpu;    /* In a user's model, that of the event which began the stay. */
    int32_t priority;      /* As LTTng gives it: 20 is the usual one, and a lower one runs first. */
    struct gw_waker waker; /* On the interval that starts at a recorded wake-up. */
    const struct gw_migration *migrations;
    size_t migration_count;
};

#define GW_NO_CAUSES ((struct gw_causes){ GW_NONE, GW_NONE, GW_NO_PRIORITY })

struct gw_interval {
    struct gw_subject subject;
    const char *state;      /* NULL when unknown. */
    struct gw_datum detail; /* Such as which system call. It has no name when there is none. */
    int64_t begin_ns, end_ns;
    enum gw_certainty certainty;
    float confidence;
    uint8_t edges; /* Of gw_stay_edge. */
    bool has_result;
    bool is_end_guessed;            /* The event at its end may be another thread's: a gap hides which one ran. */
    enum gw_wait wait;              /* Told up to a stay's first uncertain interval, and on that. */
    int64_t result;                 /* Of a system call, on its last interval. */
    const char *name;               /* Of an interrupt, or of an instance of a user's model. Or NULL. */
    const struct gw_causes *causes; /* Or NULL. */
};

/* A certain interval with no CPU, no causes and no number for a detail. Two of one trace that have the same lane have
 * the same subject, and two that have the same form agree in all else but their times and their result. */
struct gw_plain_interval {
    int64_t begin_ns, end_ns;
    int64_t result; /* If its form has one. */
    uint64_t lane;
    uint32_t form;
    uint32_t instance; /* For `expand`. */
};

/* Intervals that follow one another. Most of a kernel trace's come this way, and are named only if need be. */
struct gw_interval_batch {
    const struct gw_plain_interval *at;
    size_t len;
    void *ctx;
    void (*expand)(void *ctx, const struct gw_plain_interval *plain, struct gw_interval *interval);
};

#define GW_LINKS_MAX 16

/* The inferred events that repair an incoherence, in order. Of a longer repair, the last ones. See fsm/links.h. */
struct gw_links {
    bool are_known;
    size_t count;
    int64_t from_ns; /* None is earlier, nor later than the incoherence. */
    uint64_t ids[GW_LINKS_MAX];
};

struct gw_incoherence {
    struct gw_subject subject;
    int64_t time_ns;
    uint32_t cpu;
    const char *state, *event;
    struct gw_datum detail;
    uint64_t gap;      /* 0 when none explains it. */
    int64_t agreed_ns; /* When the timeline and the recorded events last agreed on the state. It is not stored. */
    struct gw_links links;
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
    /* The same without the wait for its first run, which misses no deadline. Also -1 if a store did not keep them. */
    int64_t after_sleep_certain_ns, after_sleep_possible_ns;
    bool has_exited;       /* Its exit was recorded, so this is its last report. */
    bool is_presumed_gone; /* It is taken to have ended in a gap. It may have run on after end_ns. */
    uint32_t parent_tid;   /* 0 if no event has told. */
};

/* Any callback may be NULL, which spares the work for it. */
struct gw_listener {
    void *ctx;
    void (*on_interval)(void *ctx, const struct gw_interval *interval);
    void (*on_incoherence)(void *ctx, const struct gw_incoherence *incoherence);
    void (*on_inferred)(void *ctx, const struct gw_inferred *inferred);
    void (*on_thread)(void *ctx, const struct gw_thread_totals *totals);
    /* The model has missed events that no gap explains. It, and those that rest on it, stop calling anything certain.
     */
    void (*on_withdrawn)(void *ctx, const char *model);
    void (*on_restored)(void *ctx); /* Some of those have earned certainty back. */
    void (*on_pause)(void *ctx);    /* The models have said all about the events that they have taken. */
    void (*on_batch)(void *ctx, const struct gw_interval_batch *batch); /* Takes some of on_interval's. */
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
