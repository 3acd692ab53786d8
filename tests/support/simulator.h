/* A random but seeded Linux scheduler: threads that run, call, sleep, wake each other, fork and exit. */
#pragma once

#include "core/alloc.h"

enum sim_kind {
    SIM_SWITCH,
    SIM_WAKING,
    SIM_WAKEUP,
    SIM_WAKEUP_NEW,
    SIM_FORK,
    SIM_EXIT,
    SIM_IRQ_ENTRY,
    SIM_IRQ_EXIT,
    SIM_READ_ENTRY,
    SIM_READ_EXIT,
    SIM_OPEN_ENTRY,
    SIM_OPEN_EXIT,
    SIM_KIND_COUNT
};

enum { SIM_PREEMPTED = 256, SIM_ASLEEP = 1, SIM_DEAD = 16 };

struct sim_event {
    int64_t time_ns;
    enum sim_kind kind;
    uint32_t cpu;
    uint32_t tid;    /* On the CPU. 0 when it is idle. */
    uint32_t other;  /* Who is switched in, woken or forked. */
    uint32_t detail; /* prev_state, the interrupt, the length of the path, or a wake-up's CPU plus one, if not `cpu`. */
};

struct sim_opts {
    uint64_t seed;
    uint32_t cpus, threads;
    uint64_t events;
    void *ctx;
    void (*on_event)(void *ctx, const struct sim_event *event);
};

/* Thread ids run from 1 to twice the number of threads, and are reused. Every thread starts asleep. */
void sim_run(const struct sim_opts *opts);
double sim_mean_step_ns(uint32_t cpus); /* From one event to the next. */

static inline uint32_t sim_random(uint64_t *state, uint32_t below)
{
    return (uint32_t)(gw_hash(1, ++*state) % GW_MAX(below, 1));
}
