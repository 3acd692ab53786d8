/* The table of threads, from first sight to last report. */
#pragma once

#include "fsm/kernel/state.h"

#define GW_RENAMES_PER_EVENT_MAX 2

uint32_t gw_threads_add(struct gw_kernel *k, uint32_t tid);

/* For an event that is entering the window. Adds the thread if need be; GW_NONE when the table is full. */
GW_INLINE uint32_t gw_threads_find(struct gw_kernel *k, uint32_t tid)
{
    uint32_t index = gw_map_get(&k->thread_of_tid, tid);
    if (GW_UNLIKELY(index == GW_NONE) && (index = gw_threads_add(k, tid)) == GW_NONE)
        return GW_NONE;
    gw_thread_at(k, index)->last_record = k->context->window.tail + GW_RENAMES_PER_EVENT_MAX;
    return index;
}

/* Gives out the rest of its timelines and its last report. The slot then stands for the next thread with this id, or
 * is freed if no record in the window names it. The thread must not be any CPU's current one. */
void gw_thread_end(struct gw_kernel *k, uint32_t index);

/* The same, but the slot stays. */
void gw_thread_restart(struct gw_kernel *k, uint32_t index);

/* For a fork that is entering the window. */
void gw_threads_note_birth(struct gw_kernel *k, uint32_t index);

/* Forgets short-lived threads whose end was probably lost, once there are many. A fork storm would otherwise fill the
 * table with them long before they had been silent for GW_SILENT_PERIODS_MAX. */
void gw_threads_reap(struct gw_kernel *k);

/* From then on, a thread that has not been seen yet may have been waiting for a CPU. */
void gw_threads_note_first_gap(struct gw_kernel *k, int64_t begin_ns);

/* The holes that can hide the system calls of a thread that is on no CPU. */
static inline const struct gw_holes *gw_off_cpu_holes(const struct gw_kernel *k)
{
    return k->is_used[GW_MODEL_CPU] ? &k->dark : &k->syscall_holes;
}
