/* Follows each thread's system calls, and each CPU's hard and soft interrupts. */
#pragma once

#include "fsm/kernel/occupancy.h"

void gw_activity_odd_syscall(struct gw_kernel *k, struct gw_thread *thread, const struct gw_record *record,
                             struct gw_input input);
void gw_activity_interrupt(struct gw_kernel *k, struct gw_cpu *cpu, const struct gw_record *record);
void gw_activity_leave_interrupt(struct gw_kernel *k, struct gw_cpu *cpu, size_t which, const struct gw_record *record);

GW_INLINE struct gw_input gw_activity_input(const struct gw_kernel *k, const struct gw_record *record, bool is_exit)
{
    return (struct gw_input){ .time_ns = record->time_ns,
                              .transitions = GW_BIT(is_exit ? GW_LEAVE : GW_ENTER),
                              .expects = record->detail,
                              .detail = is_exit ? 0 : record->detail,
                              .cpu = record->cpu,
                              .event = gw_record_name(k, record) };
}

GW_INLINE void gw_activity_syscall(struct gw_kernel *k, const struct gw_cpu *cpu, const struct gw_record *record)
{
    const uint32_t index = record->subject != GW_NONE ? record->subject : cpu->current;
    if (GW_UNLIKELY(!gw_is_thread(index) || !k->is_used[GW_MODEL_SYSCALL]))
        return;
    struct gw_thread *thread = gw_thread_at(k, index);
    const bool is_exit = record->kind == GW_REC_SYSCALL_EXIT;
    struct gw_input input = gw_activity_input(k, record, is_exit);
    input.is_doubtful = record->subject == GW_NONE && !cpu->is_clear && !cpu->holes.open;
    const struct gw_instance *x = &thread->syscall;
    if (GW_LIKELY(is_exit ? x->state == GW_INSIDE && x->detail == record->detail
                          : x->state == GW_OUTSIDE && !record->is_odd && k->syscalls.at[record->detail].exit &&
                                !k->syscalls.at[record->detail].never_returns))
        gw_engine_step(&k->engines[GW_MODEL_SYSCALL], &thread->syscall, &input);
    else
        gw_activity_odd_syscall(k, thread, record, input);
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
