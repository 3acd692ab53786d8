/* What the events that enter the window show about the recording itself: which kinds it keeps, whether its switches
 * join up, and whether every CPU has a stream. */
#pragma once

#include "fsm/kernel/state.h"

/* The engines' hooks. */
int64_t gw_thread_shown_until(void *ctx, const struct gw_instance *x, int64_t end_ns);
int64_t gw_cpu_shown_until(void *ctx, const struct gw_instance *x, int64_t end_ns);
int64_t gw_syscall_shown_until(void *ctx, const struct gw_instance *x, int64_t end_ns);
int64_t gw_irq_shown_until(void *ctx, const struct gw_instance *x, int64_t end_ns);
int64_t gw_softirq_shown_until(void *ctx, const struct gw_instance *x, int64_t end_ns);

void gw_evidence_edge(struct gw_kernel *k, struct gw_cpu *cpu, const struct gw_hole *hole, bool is_end);
void gw_evidence_broken_chain(struct gw_kernel *k, const struct gw_cpu *cpu, int64_t time_ns);
void gw_evidence_odd_target(struct gw_kernel *k, uint8_t kind, uint32_t index, uint32_t target);

/* A switch must take off its CPU the thread that the last one put there. */
GW_INLINE void gw_evidence_switch(struct gw_kernel *k, struct gw_cpu *cpu, uint32_t prev, uint32_t next,
                                  int64_t time_ns)
{
    if (GW_UNLIKELY(cpu->newest != prev))
        gw_evidence_broken_chain(k, cpu, time_ns);
    cpu->newest = next;
    cpu->newest_ns = time_ns;
}

/* A wake-up or a migration sends a thread to a CPU, which must have a stream. */
GW_INLINE void gw_evidence_target(struct gw_kernel *k, uint8_t kind, uint32_t index, uint32_t target)
{
    if (GW_UNLIKELY(!gw_kernel_has_cpu(k, target) || !k->cpus.at[target]->is_observed))
        gw_evidence_odd_target(k, kind, index, target);
}
