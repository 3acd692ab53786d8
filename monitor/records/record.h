/* The records that gapwatch gives out. docs/records.md describes each field. */
#pragma once

#include "core/error.h"
#include "core/gap.h"
#include "core/text.h"
#include "fsm/links.h"
#include "fsm/tracker.h"
#include "monitor/records/rules.h"

#define GW_RECORD_FORMAT 1
#define GW_ALERT_LIST_MAX 16
#define GW_ALERT_CASES_MAX 5
#define GW_CASE_EVENTS_MAX 4

#define GW_RECORD_TYPES(X)        \
    X(SOURCE, "source")           \
    X(GAP, "gap")                 \
    X(INCOHERENCE, "incoherence") \
    X(INFERRED, "inferred")       \
    X(INTERVAL, "interval")       \
    X(THREAD, "thread")           \
    X(ALERT, "alert")             \
    X(SUMMARY, "summary")         \
    X(RECOVERY, "recovery")

/* In that order, their structs are gw_source_record, gw_gap, gw_incoherence, gw_inferred, gw_interval,
 * gw_thread_totals, gw_alert, gw_summary and gw_recovery. */
enum gw_record_type {
#define X(id, name) GW_OUT_##id,
    GW_RECORD_TYPES(X)
#undef X
        GW_OUT_TYPE_COUNT
};

#define GW_ALL_RECORDS ((1U << GW_OUT_TYPE_COUNT) - 1)

/* `all`, or names of record types with commas between. */
int gw_parse_records(const char *text, unsigned *records, struct gw_error *err);

/* Whom a record is about. */
struct gw_origin {
    const char *source, *trace; /* trace is NULL in a record about the whole source. */
    struct gw_text json;        /* Its `source` and `trace` members, ready to copy. */
    bool is_collected;          /* It came from another host, and is in the store already. */
};

struct gw_source_record {
    const struct gw_trace_info *info;
    const struct gw_model_status *models;
    size_t model_count;
};

/* One instance whose state was wrong. Texts are cut to fit. */
struct gw_case {
    uint64_t subject, gap;
    int64_t tid, time_ns;
    char model[64], comm[GW_COMM_BYTES + 1], key[64];
    char believed[96], seen[128];
    char inferred[GW_CASE_EVENTS_MAX][128];
    size_t inferred_count;
};

/* What to change so that the loss stops. Both texts are borrowed, and are NULL when there is no advice. */
struct gw_advice_text {
    const char *words; /* For a person: one sentence, then any further lines. */
    const char *json;  /* One object, on one line. */
    uint64_t gist;     /* Changes only when the advice is worth showing again. */
};

#define GW_STILL_FIRING "still firing when gapwatch stopped: " /* Starts the message of an alert that is_stopped. */

struct gw_alert {
    uint64_t id;
    enum gw_rule rule;
    enum gw_severity severity;
    /* These are borrowed, and may be NULL. Without a message, one is made from the counts. */
    const char *subject, *message;
    const char *host; /* Whose gapwatch raised it. */
    struct gw_advice_text advice;
    const char *explanation; /* Of the stay that broke a limit: one JSON object. Borrowed, and may be NULL. */
    bool is_count_short;     /* More was lost than the tracer could count. */
    bool is_advice_shown;    /* An earlier record had the same gist. */
    bool is_resolved, is_replayed;
    bool is_stopped;          /* It was still firing when gapwatch stopped. */
    unsigned updates;         /* Records that it has had before. */
    int64_t raised_ns;        /* On the wall clock. */
    int64_t resolved_ns;      /* The same, or 0. */
    int64_t begin_ns, end_ns; /* In the trace. A condition has neither, nor any of what follows, but a limit's has
                                 the times and the thread of one stay. */
    uint64_t events_lost, packets_lost, gap_count, incoherences, inferred;
    uint64_t events_recovered, gaps_recovered; /* The latter wholly. */
    enum gw_recovery_result why_unrecovered;   /* For loss_unrecovered: of its latest gap. */
    uint64_t gaps[GW_ALERT_LIST_MAX];
    int64_t tids[GW_ALERT_LIST_MAX];
    uint32_t cpus[GW_ALERT_LIST_MAX];
    size_t tid_count, cpu_count;
    struct gw_case cases[GW_ALERT_CASES_MAX];
    size_t case_count, cases_shown;
};

static inline bool gw_alert_is_wholly_recovered(const struct gw_alert *alert)
{
    return alert->gap_count && alert->gaps_recovered >= alert->gap_count;
}

struct gw_thread_row {
    struct gw_thread_totals totals; /* Summed over its records. comm is not set. */
    char comm[GW_COMM_BYTES + 1];
    int64_t span_ns; /* That its records cover. */
    uint64_t repairs;
};

/* The totals with first runs left out of their latency, as people mean it, where that is known. */
static inline struct gw_thread_totals gw_totals_after_sleep(const struct gw_thread_totals *totals)
{
    struct gw_thread_totals own = *totals;
    if (totals->after_sleep_certain_ns >= 0) {
        own.latency_certain_ns = totals->after_sleep_certain_ns;
        own.latency_possible_ns = totals->after_sleep_possible_ns;
    }
    return own;
}

struct gw_model_share {
    const char *name;
    double certain_ns, total_ns;
};

struct gw_summary {
    uint64_t events, events_lost, packets_lost, gaps, incoherences, inferred;
    uint64_t unexplained, threads_affected;
    uint64_t events_recovered, recoveries[GW_RECOVERY_RESULT_COUNT]; /* The latter count gaps. */
    uint64_t uncounted_gaps; /* Those that do not say how many events they hold. */
    uint64_t skipped_gaps;   /* Of this run, as is the time that they cover. */
    int64_t skipped_ns;
    uint64_t nearby_gaps;     /* Outside the window, but for events larger than the scheduler's. */
    int64_t begin_ns, end_ns; /* Of the events, within the window. begin_ns > end_ns if there were none. */
    bool is_complete;         /* Everything could be read. */
    bool is_from_counters;    /* No event was read: only the loss is known. */
    bool has_window;
    bool is_window_paused;   /* Some trace's session was stopped throughout it. */
    bool is_excerpt;         /* Of some trace, only the window and a margin around it were read. */
    bool is_partial;         /* The session is known to hide events from the models of some trace. */
    bool assumes_unfiltered; /* The settings of some trace's session are not known. */
    bool assumes_unchanged;  /* Those of some trace's are, as often as they were asked for. */
    struct gw_doubts doubts; /* Without those that the other fields tell: see gw_summary_doubts. */
    double loss_max;         /* The share of events that may be lost in a trusted window. */
    struct gw_model_share models[GW_MODELS_MAX];
    size_t model_count;
    struct gw_counters counters;
    const struct gw_thread_row *threads;
    size_t thread_count;
    struct gw_advice_text advice;
    const struct gw_summary *earlier; /* The counts and doubts of the session's earlier runs, or NULL. */
};

static inline double gw_summary_lost_share(const struct gw_summary *summary)
{
    const double lost = (double)summary->events_lost;
    return summary->events_lost ? lost / (lost + (double)summary->events) : 0;
}

static inline bool gw_summary_is_wholly_recovered(const struct gw_summary *summary)
{
    return summary->gaps && summary->recoveries[GW_RECOVERY_WHOLE] == summary->gaps;
}

/* The source was not being traced at any time in the window. */
static inline bool gw_summary_is_outside(const struct gw_summary *summary)
{
    return summary->has_window && summary->begin_ns > summary->end_ns && !summary->gaps;
}

enum gw_verdict { GW_VERDICT_CLEAN, GW_VERDICT_DAMAGED, GW_VERDICT_UNVERIFIABLE };

struct gw_doubts gw_summary_doubts(const struct gw_summary *summary);
bool gw_summary_is_exact(const struct gw_summary *summary); /* If not, events_lost is a lower bound. */

/* With the earlier runs added in. The verdict, the trust and the assumption are about that. */
struct gw_summary gw_summary_whole(const struct gw_summary *summary);
enum gw_verdict gw_summary_verdict(const struct gw_summary *summary);
bool gw_summary_is_trusted(const struct gw_summary *summary);
const char *gw_summary_assumption(const struct gw_summary *summary); /* NULL if there is none. */
const char *gw_verdict_name(enum gw_verdict verdict);

/* Never rounds a guess up to 1 or down to 0. */
static inline int gw_confidence_thousandths(float confidence)
{
    return GW_CLAMP((int)(confidence * 1000 + 0.5F), 1, 999);
}

static inline uint64_t gw_known_count(uint64_t count)
{
    return count == GW_COUNT_UNKNOWN ? 0 : count;
}

/* The events were gone before gapwatch could read them. In any other gap, it is gapwatch that did not read them. */
static inline bool gw_gap_is_tracers(const struct gw_gap *gap)
{
    return gap->cause == GW_GAP_DISCARDED || gap->cause == GW_GAP_PACKETS_MISSING;
}

static inline const char *gw_certainty_name(enum gw_certainty certainty)
{
    static const char *const names[] = { "certain", "inferred", "unknown", "recovered" };
    return names[certainty];
}

/* Each of these three is NULL for the first value of its enum. */
static inline const char *gw_wait_name(enum gw_wait wait)
{
    static const char *const names[] = { NULL, "wakeup", "doubted_wakeup", "first_run", "preempted" };
    return names[wait];
}

static inline const char *gw_waker_kind_name(enum gw_waker_kind kind)
{
    static const char *const names[] = { NULL, "thread", "irq", "softirq", "timer", "unknown" };
    return names[kind];
}

static inline const char *gw_device_name(enum gw_device device)
{
    static const char *const names[] = { NULL, "disk", "network" };
    return names[device];
}

static inline const char *gw_cause_name(enum gw_gap_cause cause)
{
    static const char *const names[] = {
        "discarded", "packets_missing", "detached", "undecodable", "cleared", "skipped"
    };
    return names[cause];
}
