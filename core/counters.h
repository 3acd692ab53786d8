/* Everything that gapwatch skips, drops or tolerates has a counter. None of them is loss in the tracer. */
#pragma once

#include "core/base.h"

#define GW_COUNTERS(X)                                                                                          \
    X(TIME_BACKWARDS, "time_backwards")         /* Events stamped before the one that preceded them. */         \
    X(COUNTER_DISTRUSTED, "counter_distrusted") /* Packets whose discard counter fell. */                       \
    X(PACKETS_REPEATED, "packets_repeated")     /* Packets that another file already gave. */                   \
    X(STREAM_STALLS, "stream_stalls")           /* Times the merge went on without a stream. */                 \
    X(EVENTS_LATE, "events_late")               /* Events that came too late for the models. */                 \
    X(HOLES_LATE, "holes_late")                 /* Losses revealed after their time had left the window. */     \
    X(TRACER_PAUSES, "tracer_pauses")           /* Silences in which the session seems to have been stopped. */ \
    X(KERNEL_QUIRKS, "kernel_quirks")           /* Odd but legitimate sequences of kernel events. */            \
    X(INSTANCES_DROPPED, "instances_dropped")   /* Events of instances past a table's limit. */                 \
    X(REPAIR_FALLBACKS, "repair_fallbacks")     /* Gaps repaired by the cheaper method. */

enum gw_counter {
#define X(id, name) GW_COUNTER_##id,
    GW_COUNTERS(X)
#undef X
        GW_COUNTER_COUNT
};

struct gw_counters {
    uint64_t of[GW_COUNTER_COUNT];
};

static inline const char *gw_counter_name(enum gw_counter counter)
{
    static const char *const names[] = {
#define X(id, name) name,
        GW_COUNTERS(X)
#undef X
    };
    return names[counter];
}
