/* Explains a span of one thread's time: splits it into parts that add up, and follows each sleep through its wakers to
 * what was really awaited. Prints nothing, and keeps no state between calls. */
#pragma once

#include "monitor/store/reader.h"
#include "monitor/store/recent.h"

#define GW_CHAIN_MAX 16    /* Wakers that are followed in a row. */
#define GW_PATH_MAX 16     /* Parts that a sleep is split into. The last then stands for the rest. */
#define GW_WHY_GAPS_MAX 64 /* That an explanation lists. */

/* Where the timeline is read from: one of the two. */
struct gw_why_input {
    struct gw_store_reader *store;
    struct gw_recent *recent;
    /* The work that an explanation may take, in intervals read or their worth. Past it, its shortest sleeps are not
     * followed, and then its waits are not split. */
    uint64_t work_max;
};

/* It may block on the disk, and take about a second. */
static inline struct gw_why_input gw_why_store(struct gw_store_reader *reader)
{
    return (struct gw_why_input){ .store = reader, .work_max = 6000000 };
}

/* For the loop. */
static inline struct gw_why_input gw_why_recent(struct gw_recent *recent)
{
    return (struct gw_why_input){ .recent = recent, .work_max = 100000 };
}

struct gw_why_span {
    const char *source;
    const char *trace; /* NULL for whichever of the source's traces has the thread. */
    int64_t tid, begin_ns, end_ns;
    /* NULL, or the user's model of which this is a stay. Its thread is then found in the kernel's trace of the same
     * host, by where its events were recorded, so the id may be that of a PID namespace, or GW_NO_TID. */
    const char *model;
};

#define GW_PART_CAUSES(X)                                                                      \
    X(RUNNING, "running")                                                                      \
    X(THREAD, "thread") /* It waited for a CPU that ran this one. */                           \
    X(IDLE, "idle")     /* It waited for a CPU that was idle. */                               \
    X(IRQ, "irq")       /* An interrupt had the CPU that it ran on or waited for. */           \
    X(SOFTIRQ, "softirq")                                                                      \
    X(RUNNABLE, "runnable") /* It waited for a CPU, and what that did is not known. */         \
    X(BLOCKED, "blocked")   /* On a path: until something woke it that is not followed. */     \
    X(WAKING, "waking")     /* Only on a path: from sched_waking to the end of the wake-up. */ \
    X(OTHER, "other")       /* Only on a path: what is not told apart. */                      \
    X(UNKNOWN, "unknown")

enum gw_part_cause {
#define X(id, name) GW_PART_##id,
    GW_PART_CAUSES(X)
#undef X
};

struct gw_why_waker {
    struct gw_waker waker; /* Its kind is GW_WAKER_NONE if the wake-up was not recorded. */
    const char *comm;
};

/* A thread that was awaited, and the call in which it was itself waiting for the next, if it was. */
struct gw_chain_link {
    int64_t tid;
    const char *comm, *call;
};

/* All the time that had one cause. Any text may be NULL. */
struct gw_part_of_span {
    enum gw_part_cause cause;
    enum gw_certainty certainty;
    int64_t duration_ns;
    uint32_t cpu; /* Or GW_NONE. */
    int64_t tid;  /* These three are of the thread that had the CPU. */
    const char *comm;
    int32_t priority;
    const char *name; /* Of an interrupt, with its number or -1. */
    int64_t number;
    const char *call; /* These two are of a sleep. */
    struct gw_why_waker woken_by;

    /* A blocked part's path splits it again, by what the last thread of each chain of wakers was doing. */
    const struct gw_part_of_span *path; /* Longest first. */
    size_t path_len;
    const struct gw_chain_link *chain; /* On a path. It is empty where no thread was awaited. */
    size_t chain_len;
};

struct gw_explanation {
    const char *source, *trace, *comm; /* The trace is the kernel's, or NULL if none has the thread then. */
    int64_t tid, begin_ns, end_ns;
    int32_t priority;
    enum gw_certainty certainty;         /* The least of its parts'. */
    struct gw_why_waker woken_by;        /* At its start, or else at the end of its longest sleep. */
    const struct gw_part_of_span *parts; /* Longest first. */
    size_t part_count;
    struct gw_gap gaps[GW_WHY_GAPS_MAX]; /* Those on the way, without their channels. */
    size_t gap_count;                    /* It can be more than are listed. */
    bool is_abridged;                    /* See work_max. */

    /* For the caller to set, where the span is a stay that it has chosen. */
    const char *of, *state, *name;
    const char *what; /* For a stay in the thread's own timeline, as in "a run". */
    /* Of the span, so much is in doubt: a gap may hide that the stay was shorter, or that there was none. */
    int64_t doubted_ns;
    bool is_stay_inferred;
    int64_t possible_ns; /* Gaps may hide a worse one, of up to this length. Or 0. */
    const char *warning; /* That, in words. */

    struct gw_arena arena;
};

/* Call gw_explanation_fini whether or not it fails. Time of which nothing is known is a part too. */
int gw_explain(const struct gw_why_input *input, const struct gw_why_span *span, struct gw_explanation *explanation,
               struct gw_error *err);
void gw_explanation_fini(struct gw_explanation *explanation);

/* Each appends. What comes from the trace is made printable in words. */
void gw_explanation_json(struct gw_text *out, const struct gw_explanation *explanation); /* One object, no newline. */
void gw_explanation_line(struct gw_text *out, const struct gw_explanation *explanation); /* Its main cause. */
void gw_explanation_report(struct gw_text *out, const struct gw_explanation *explanation);
void gw_part_words(struct gw_text *out, const struct gw_part_of_span *part);

/* Ranks them: certain, recovered, inferred, unknown. */
static inline enum gw_certainty gw_least_certain(enum gw_certainty a, enum gw_certainty b)
{
    static const uint8_t doubt[] = { [GW_CERTAIN] = 0, [GW_RECOVERED] = 1, [GW_INFERRED] = 2, [GW_UNKNOWN] = 3 };
    return doubt[a] > doubt[b] ? a : b;
}
