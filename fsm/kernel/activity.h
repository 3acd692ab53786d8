/* Follows each thread's system calls, and each CPU's hard and soft interrupts. */
#pragma once

#include "fsm/kernel/calls.h"
#include "fsm/kernel/occupancy.h"

void gw_activity_any_syscall(struct gw_kernel *k, const struct gw_cpu *cpu, struct gw_thread *thread,
                             const struct gw_record *record);
void gw_activity_interrupt(struct gw_kernel *k, struct gw_cpu *cpu, const struct gw_record *record);
void gw_activity_leave_interrupt(struct gw_kernel *k, struct gw_cpu *cpu, size_t which, const struct gw_record *record);

GW_INLINE bool gw_activity_is_plain_exit(const struct gw_instance *x, const struct gw_record *record)
{
    return x->state == GW_INSIDE && x->detail == record->detail;
}

GW_INLINE bool gw_activity_is_plain_entry(const struct gw_kernel *k, const struct gw_instance *x,
                                          const struct gw_record *record)
{
    return x->state == GW_OUTSIDE && !record->is_odd && k->syscalls.at[record->detail].exit &&
           !k->syscalls.at[record->detail].never_returns;
}

/* Most events of a kernel trace come this way, so it spells out the two transitions that the engine would look up. */
GW_INLINE void gw_activity_syscall(struct gw_kernel *k, struct gw_cpu *cpu, const struct gw_record *record)
{
    const uint32_t index = record->subject != GW_NONE ? record->subject : cpu->current;
    if (GW_UNLIKELY(!gw_is_thread(index) || !k->is_used[GW_MODEL_SYSCALL])) {
        gw_calls_flush(k);
        if (index == GW_IDLE_THREAD && record->subject == GW_NONE && cpu->is_clear)
            gw_cpu_call_while_idle(k, cpu, record);
        return;
    }
    struct gw_engine *engine = &k->engines[GW_MODEL_SYSCALL];
    struct gw_thread *thread = gw_thread_at(k, index);
    struct gw_instance *x = &thread->syscall;
    const bool is_settled = gw_instance_is_settled(x);
    if (record->kind == GW_REC_SYSCALL_EXIT && GW_LIKELY(is_settled && gw_activity_is_plain_exit(x, record))) {
        engine->taken[GW_LEAVE * GW_ACTIVITY_STATES + GW_INSIDE]++;
        gw_calls_move(k, thread, record, true);
    } else if (GW_LIKELY(record->kind != GW_REC_SYSCALL_EXIT && is_settled &&
                         gw_activity_is_plain_entry(k, x, record))) {
        engine->taken[GW_ENTER * GW_ACTIVITY_STATES + GW_OUTSIDE]++;
        gw_calls_move(k, thread, record, false);
    } else {
        gw_calls_flush(k);
        gw_activity_any_syscall(k, cpu, thread, record);
    }
}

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
