/* The account of a loss, as it is reported to the user. */
#pragma once

#include "core/base.h"

#define GW_COUNT_UNKNOWN UINT64_MAX

enum gw_gap_cause {
    GW_GAP_DISCARDED,
    GW_GAP_PACKETS_MISSING,
    GW_GAP_DETACHED,
    GW_GAP_UNDECODABLE,
    GW_GAP_CLEARED, /* By `lttng clear`. The models are in doubt there, but it is not counted as a loss. */
    GW_GAP_SKIPPED, /* By gapwatch, to catch up. What the tracer lost there has gaps of its own. */
    GW_GAP_CAUSE_COUNT
};

struct gw_gap {
    uint64_t id;   /* Never 0. Derived from the trace's contents alone, so every reader finds the same. */
    uint64_t rise; /* Shared by the windows of one rise of a discard counter. 0 for a gap with no rise. */
    enum gw_gap_cause cause;
    const char *channel;
    uint32_t cpu;
    int64_t begin_ns, end_ns;             /* Where scheduler events may be missing; in a channel without them, any. */
    int64_t outer_begin_ns, outer_end_ns; /* Where an event of any size may be missing. */
    uint64_t events_lost, packets_lost;   /* GW_COUNT_UNKNOWN when not known, or given by another window. */
    bool replayed;                        /* Found in a relay's backlog. */
};

#define GW_RECOVERY_RESULTS(X)                                                                                  \
    X(WHOLE, "whole")               /* Every lost event came back. */                                           \
    X(PARTIAL, "partial")           /* Those came back that the recorder records, which are not all. */         \
    X(NOT_SPANNED, "not_spanned")   /* No run of the recorder's packets spans the gap. */                       \
    X(MISMATCHED, "mismatched")     /* Its events there do not agree with the trace's, or with the count. */    \
    X(NOT_RECORDED, "not_recorded") /* The recorder has none of the channel's events. */                        \
    X(LATE, "late")                 /* What it takes to tell had not come when the gap could wait no longer. */ \
    X(STOPPED, "stopped")           /* Or when gapwatch was stopped. */

enum gw_recovery_result {
#define X(id, name) GW_RECOVERY_##id,
    GW_RECOVERY_RESULTS(X)
#undef X
        GW_RECOVERY_RESULT_COUNT
};

/* What a flight recorder had for a gap. Where there is a recorder, one follows each gap of a trace. */
struct gw_recovery {
    uint64_t gap;
    uint32_t cpu;
    int64_t begin_ns, end_ns; /* The gap's. */
    enum gw_recovery_result result;
    uint64_t events_recovered; /* The gaps of one loss share a count, which one of them carries. The rest have 0. */
};

static inline bool gw_recovery_has_worked(enum gw_recovery_result result)
{
    return result == GW_RECOVERY_WHOLE || result == GW_RECOVERY_PARTIAL;
}

static inline const char *gw_recovery_result_name(enum gw_recovery_result result)
{
    static const char *const names[] = {
#define X(id, name) name,
        GW_RECOVERY_RESULTS(X)
#undef X
    };
    return names[result];
}

/* A half-open stretch in which a trace was not recording, or of which it has nothing left. It is no gap. */
struct gw_unobserved {
    int64_t begin_ns, end_ns;
    uint32_t cpu; /* GW_NONE for all. */
};
