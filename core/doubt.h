/* The reasons for which a trace cannot show that nothing is missing from it. Any of them makes a count of lost events a
 * lower bound, and keeps the verdict from being clean. A set of them is a mask of GW_BIT(doubt). Stores keep such
 * masks, so a new doubt goes last. */
#pragma once

#include "core/base.h"

#define GW_DOUBTS(X)                                                                                           \
    X(INPUT_UNREAD, "input_unread")         /* Some of it could not be read. */                                \
    X(NO_EVENTS, "no_events")               /* It has none. */                                                 \
    X(COUNTERS_ONLY, "counters_only")       /* Only the session daemon's counters were read. */                \
    X(LOSS_UNCOUNTED, "loss_uncounted")     /* Its tracer has no way to report a loss. */                      \
    X(CPU_UNOBSERVED, "cpu_unobserved")     /* It shows that there is a CPU with no stream. */                 \
    X(ENDED_FULL, "ended_full")             /* A stream stops at a full packet, which no later one follows. */ \
    X(TIME_BACKWARDS, "time_backwards")     /* Its clock jumps back. */                                        \
    X(SWITCHES_ABSENT, "switches_absent")   /* sched_switch is enabled, and never occurs. */                   \
    X(PROCESSES_UNREAD, "processes_unread") /* A relay may have withheld the last events of some processes. */ \
    X(COUNTER_NARROW, "counter_narrow")     /* It lost events, and its counter can wrap within a packet. */    \
    X(EVENTS_SKIPPED, "events_skipped")     /* gapwatch fell behind, and only counted the loss of some packets. */

enum gw_doubt {
#define X(id, name) GW_DOUBT_##id,
    GW_DOUBTS(X)
#undef X
        GW_DOUBT_COUNT
};

/* A zeroed one has no doubt. */
struct gw_doubts {
    uint32_t found;
    uint32_t unobserved_cpu, full_cpu; /* One example of each. */
    int64_t full_ns;                   /* When the first such stream stopped. */
    int64_t backwards_ns;              /* The longest jump. */
    uint64_t backwards_events;         /* Those stamped in time that had passed already. */
};

static inline bool gw_doubts_have(const struct gw_doubts *doubts, enum gw_doubt doubt)
{
    return doubts->found >> doubt & 1;
}

static inline void gw_doubts_note(struct gw_doubts *doubts, enum gw_doubt doubt)
{
    doubts->found |= 1U << doubt;
}

static inline void gw_doubts_add(struct gw_doubts *sum, const struct gw_doubts *more)
{
    if (gw_doubts_have(more, GW_DOUBT_CPU_UNOBSERVED))
        sum->unobserved_cpu = more->unobserved_cpu;
    if (gw_doubts_have(more, GW_DOUBT_ENDED_FULL) &&
        (!gw_doubts_have(sum, GW_DOUBT_ENDED_FULL) || more->full_ns < sum->full_ns)) {
        sum->full_cpu = more->full_cpu;
        sum->full_ns = more->full_ns;
    }
    sum->backwards_ns = GW_MAX(sum->backwards_ns, more->backwards_ns);
    sum->backwards_events += more->backwards_events;
    sum->found |= more->found;
}

/* Adds doubts that may have been found before, in events that were read again. */
static inline void gw_doubts_merge(struct gw_doubts *known, const struct gw_doubts *more)
{
    const uint64_t backwards_events = GW_MAX(known->backwards_events, more->backwards_events);
    gw_doubts_add(known, more);
    known->backwards_events = backwards_events;
}

static inline const char *gw_doubt_name(enum gw_doubt doubt)
{
    static const char *const names[] = {
#define X(id, name) name,
        GW_DOUBTS(X)
#undef X
    };
    return names[doubt];
}
