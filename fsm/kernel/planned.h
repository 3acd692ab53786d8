/* All that a repair sees of the kernel's models. It reads their state, and changes it only through these functions. */
#pragma once

#include "fsm/kernel/state.h"

/* An event that a repair has inferred, and that waits for its time. */
struct gw_planned {
    struct gw_record record; /* Without a subject: that is whoever is on the CPU. */
    uint32_t tid;            /* Of record.other, whose slot may be another thread's by then. */
    struct gw_guess guess;
    float stay_confidence; /* For a switch, in the run that it starts. */
};

/* The likelier way for a thread to leave its CPU, by how it has left before. */
uint32_t gw_thread_usual_way_out(const struct gw_kernel *k, uint32_t index);

/* Whether there is a known thread on the CPU to plan from, and missing events are news. */
bool gw_kernel_can_plan(const struct gw_kernel *k, uint32_t cpu);

/* A plan covers a CPU from begin_ns to end_ns. `confidence` is in the run that is under way. has_every_event says that
 * it has as many events as were lost, so that what follows it can be learned from. */
void gw_kernel_begin_plan(struct gw_kernel *k, uint32_t id, int64_t begin_ns, int64_t end_ns, float confidence,
                          bool has_every_event);

/* Plays an event among the recorded ones, unless those have overtaken it. */
void gw_kernel_play(struct gw_kernel *k, const struct gw_planned *step);
