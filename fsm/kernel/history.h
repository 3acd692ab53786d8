/* What has just happened, kept as cheaply as can be. Nothing is learned from it until a gap needs it. */
#pragma once

#include "fsm/window.h"

#define GW_NOTES 4096 /* So no gap has more than this to learn from anew. */
#define GW_RUNS_PER_CPU 128

/* Who a thread is, and what program it runs. */
struct gw_task {
    uint32_t tid, program;
};

struct gw_note {
    struct gw_record record;
    struct gw_task actor, target;
};

/* In a note's record, `model` says how the event is known. */
enum { GW_NOTE_CLEAN, GW_NOTE_NEAR_GAP, GW_NOTE_BREAK };

struct gw_cpu_run {
    int64_t begin_ns, end_ns;
    uint32_t thread, tid;
    bool is_cut; /* By a gap, so it was longer. */
};
