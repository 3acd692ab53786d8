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

/* A half-open stretch in which a trace was not recording, or of which it has nothing left. It is no gap. */
struct gw_unobserved {
    int64_t begin_ns, end_ns;
    uint32_t cpu; /* GW_NONE for all. */
};
