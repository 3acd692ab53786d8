/* What can be measured: the stays of one kind in one model's timeline. */
#pragma once

#include "fsm/finding.h"

struct gw_measure {
    const char *name, *model;
    const char *noun;  /* For one stay. */
    const char *state; /* The one that is measured. NULL for each of them. */
    enum gw_wait wait; /* For a wait for the CPU, which kind. */
    /* The fewest events that are lost with a whole stay: among the stays of one instance, and among those of all. One
     * switch can serve two threads. */
    unsigned own_cost, shared_cost;
    bool is_scheduler;        /* It rests on the scheduler's events alone. */
    bool is_per_cpu;          /* Only its own CPU's gaps can hide a stay. */
    bool has_guessed_threads; /* Between two gaps, a recorded stay can be put down to the wrong thread. */
    bool is_users;
};

/* Any name but those of the kernel's measures is taken for a user's model, and is borrowed. */
struct gw_measure gw_measure_named(const char *name);

static inline bool gw_measure_is_wait(const struct gw_measure *measure)
{
    return measure->wait != GW_WAIT_UNKNOWN;
}

#define GW_MEASURE_NAMES "wakeup, first_run, syscall, irq, softirq"
