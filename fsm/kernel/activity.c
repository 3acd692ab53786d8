#include "fsm/kernel/activity.h"

#include "fsm/kernel/calls.h"

static struct gw_input input_of(const struct gw_kernel *k, const struct gw_record *record, bool is_exit)
{
    return (struct gw_input){ .time_ns = record->time_ns,
                              .transitions = GW_BIT(is_exit ? GW_LEAVE : GW_ENTER),
                              .expects = record->detail,
                              .detail = is_exit ? 0 : record->detail,
                              .cpu = record->cpu,
                              .event = gw_record_name(k, record) };
}

/* Drops a state that the kernel has left without an event. When it did so is not known. */
static void excuse(struct gw_kernel *k, struct gw_engine *engine, struct gw_instance *x)
{
    gw_kernel_note_quirk(k);
    x->is_sure = false;
    gw_engine_forget(engine, x, k->context->now_ns);
}

static void take_odd_syscall(struct gw_kernel *k, struct gw_thread *thread, const struct gw_record *record,
                             struct gw_input input)
{
    struct gw_engine *engine = &k->engines[GW_MODEL_SYSCALL];
    struct gw_instance *x = &thread->syscall;
    gw_instance_catch_up(x, record->time_ns, record->cpu);
    const struct gw_syscall *called = record->detail != GW_ANY_DETAIL ? &k->syscalls.at[record->detail] : NULL;
    const struct gw_syscall *open =
        x->state == GW_INSIDE && x->detail != GW_ANY_DETAIL ? &k->syscalls.at[x->detail] : NULL;

    if (record->kind == GW_REC_SYSCALL_EXIT) {
        /* execve can come back in another ABI. A call that seccomp refuses, traps or hands to another process has an
         * exit, with any result, and no entry. */
        if (open && open->is_exec && !gw_instance_is_doubted(x))
            input.expects = GW_ANY_DETAIL;
        else if (x->state == GW_OUTSIDE && (!gw_instance_is_doubted(x) || (called && !called->entry)))
            excuse(k, engine, x);
        gw_engine_step_slow(engine, x, &input);
        return;
    }
    /* Signal returns that the tracer has no name for have no exit event. */
    if (open && open->is_unknown && !gw_instance_is_doubted(x))
        excuse(k, engine, x);
    gw_engine_step_slow(engine, x, &input);
    if (called && (record->is_odd || called->never_returns || (!called->exit && !k->any_syscall_exit)))
        gw_engine_forget(engine, x, record->time_ns);
}

void gw_activity_syscall(struct gw_kernel *k, struct gw_cpu *cpu, const struct gw_record *record)
{
    const uint32_t index = record->subject != GW_NONE ? record->subject : cpu->current;
    if (index == GW_IDLE_THREAD && record->subject == GW_NONE && cpu->is_clear)
        gw_cpu_call_while_idle(k, cpu, record);
    if (!gw_is_thread(index) || !k->is_used[GW_MODEL_SYSCALL])
        return;
    struct gw_thread *thread = gw_thread_at(k, index);
    if (gw_calls_take(k, thread, record))
        return;
    const bool is_exit = record->kind == GW_REC_SYSCALL_EXIT;
    struct gw_instance *x = &thread->syscall;
    struct gw_input input = input_of(k, record, is_exit);
    input.is_doubtful = record->subject == GW_NONE && !cpu->is_clear && !cpu->holes.open;
    if (is_exit ? x->state == GW_INSIDE && x->detail == record->detail : x->state == GW_OUTSIDE && record->is_paired)
        gw_engine_step(&k->engines[GW_MODEL_SYSCALL], x, &input);
    else
        take_odd_syscall(k, thread, record, input);
}

void gw_activity_interrupt(struct gw_kernel *k, struct gw_cpu *cpu, const struct gw_record *record)
{
    const size_t which = record->kind >= GW_REC_SOFTIRQ_ENTRY;
    if (!k->is_used[GW_MODEL_IRQ + which])
        return;
    struct gw_interrupt *interrupt = &cpu->interrupts[which];
    const struct gw_instance *x = &interrupt->x;
    const bool is_exit = record->kind == GW_REC_IRQ_EXIT || record->kind == GW_REC_SOFTIRQ_EXIT;
    /* A handler that demultiplexes a line runs other handlers inside it. The timeline shows the outermost. */
    if (GW_UNLIKELY(!which && x->state == GW_INSIDE && x->detail != record->detail && gw_instance_is_settled(x) &&
                    (!is_exit || interrupt->nested))) {
        interrupt->nested += is_exit ? UINT32_MAX : 1;
        return;
    }
    interrupt->nested = 0;
    const struct gw_input input = input_of(k, record, is_exit);
    gw_engine_step(&k->engines[GW_MODEL_IRQ + which], &interrupt->x, &input);
}

void gw_activity_leave_interrupt(struct gw_kernel *k, struct gw_cpu *cpu, size_t which, const struct gw_record *record)
{
    struct gw_engine *engine = &k->engines[GW_MODEL_IRQ + which];
    struct gw_instance *x = &cpu->interrupts[which].x;
    /* On a real-time kernel, a thread can be preempted inside a soft interrupt, and be back in it when it next runs. */
    k->softirqs_are_preempted |= which && x->state == GW_INSIDE && gw_instance_is_settled(x);
    if (which && k->softirqs_are_preempted) {
        gw_engine_forget(engine, x, record->time_ns);
        return;
    }
    gw_engine_step(engine, x,
                   &(struct gw_input){ .time_ns = record->time_ns,
                                       .transitions = GW_BIT(GW_STAY_OUTSIDE),
                                       .cpu = cpu->id,
                                       .event = gw_record_name(k, record) });
}
