/* Follows each thread's system calls, and each CPU's hard and soft interrupts. */
#pragma once

#include "fsm/kernel/occupancy.h"

void gw_activity_syscall(struct gw_kernel *k, struct gw_cpu *cpu, const struct gw_record *record);
void gw_activity_interrupt(struct gw_kernel *k, struct gw_cpu *cpu, const struct gw_record *record);
void gw_activity_leave_interrupt(struct gw_kernel *k, struct gw_cpu *cpu, size_t which, const struct gw_record *record);

/* A CPU does not switch threads inside an interrupt. */
GW_INLINE void gw_activity_switch(struct gw_kernel *k, struct gw_cpu *cpu, const struct gw_record *record)
{
    for (size_t which = 0; which < GW_COUNT(cpu->interrupts); which++) {
        const struct gw_instance *x = &cpu->interrupts[which].x;
        if (k->is_used[GW_MODEL_IRQ + which] &&
            GW_UNLIKELY(x->state != GW_OUTSIDE || !gw_instance_is_settled(x) || k->softirqs_are_preempted))
            gw_activity_leave_interrupt(k, cpu, which, record);
    }
}
