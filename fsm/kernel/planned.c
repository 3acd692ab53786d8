#include "fsm/kernel/planned.h"

#include "fsm/kernel/describe.h"
#include "fsm/kernel/occupancy.h"

static void set_confidence(struct gw_kernel *k, struct gw_cpu *cpu, float confidence)
{
    gw_instance_catch_up(&cpu->occupant, k->context->now_ns, cpu->id);
    cpu->occupant.confidence = confidence;
    if (gw_is_thread(cpu->current)) {
        gw_instance_catch_up(&gw_thread_at(k, cpu->current)->life, k->context->now_ns, cpu->id);
        gw_thread_at(k, cpu->current)->life.confidence = confidence;
    }
}

bool gw_kernel_can_plan(const struct gw_kernel *k, uint32_t cpu)
{
    return k->cpus.at[cpu]->current != GW_NONE &&
           !gw_engine_expects_omissions(&k->engines[GW_MODEL_CPU], k->context->now_ns);
}

void gw_kernel_begin_plan(struct gw_kernel *k, uint32_t id, int64_t begin_ns, int64_t end_ns, float confidence,
                          bool has_every_event)
{
    struct gw_cpu *cpu = k->cpus.at[id];
    if (!has_every_event)
        k->notes[k->note_count++ % GW_NOTES].record = (struct gw_record){ .cpu = (uint16_t)id, .model = GW_NOTE_BREAK };
    set_confidence(k, cpu, confidence);
    gw_history_end_run(k, cpu, begin_ns);
    cpu->run_begin_ns = end_ns;
}

static void assume(struct gw_kernel *k, enum gw_kernel_model model, struct gw_instance *x, uint8_t state,
                   uint32_t detail, const struct gw_guess *guess)
{
    gw_instance_catch_up(x, guess->time_ns, guess->cpu);
    if (!k->is_used[model] || !gw_instance_is_doubted(x))
        return;
    gw_engine_assume(&k->engines[model], x, state, detail, guess->time_ns);
    x->confidence = guess->confidence;
}

static void play_switch(struct gw_kernel *k, struct gw_cpu *cpu, const struct gw_planned *step)
{
    const uint32_t next = step->record.other;
    const struct gw_thread *thread = gw_thread_at(k, next);
    if (next == cpu->current || (thread->cpu != GW_NONE && !k->cpus.at[thread->cpu]->is_dark))
        return;
    gw_thread_make_ready(k, next, step->guess);
    gw_cpu_infer_switch(k, cpu, gw_is_thread(cpu->current) ? step->record.detail : GW_PREEMPT, next, step->guess);
    set_confidence(k, cpu, step->stay_confidence);
}

static void play_wakeup(struct gw_kernel *k, const struct gw_cpu *cpu, const struct gw_planned *step)
{
    const struct gw_record *record = &step->record;
    struct gw_thread *thread = gw_thread_at(k, record->other);
    gw_report_wakeup(k, record->kind, cpu->current, record->other, &step->guess);
    thread->is_waking = record->kind == GW_REC_WAKING;
    thread->home = record->detail == cpu->id ? cpu->id : thread->home;
    if ((record->kind == k->wake_kind || record->kind == GW_REC_WAKEUP_NEW) && thread->life.state > GW_RUNNABLE)
        assume(k, GW_MODEL_THREAD, &thread->life, GW_RUNNABLE, 0, &step->guess);
}

void gw_kernel_play(struct gw_kernel *k, const struct gw_planned *step)
{
    const struct gw_record *record = &step->record;
    struct gw_cpu *cpu = k->cpus.at[record->cpu];
    const bool has_target = gw_is_thread(record->other);
    struct gw_thread *target = gw_thread_at(k, has_target ? record->other : GW_IDLE_THREAD);
    if (!target->is_live || target->tid != step->tid || cpu->current == GW_NONE || !cpu->is_dark)
        return;
    if (record->cls != GW_NONE)
        gw_history_note(k, cpu, record);
    const bool is_exit =
        record->kind == GW_REC_SYSCALL_EXIT || record->kind == GW_REC_IRQ_EXIT || record->kind == GW_REC_SOFTIRQ_EXIT;
    const uint8_t state = is_exit ? GW_OUTSIDE : GW_INSIDE;
    if (record->kind == GW_REC_SWITCH) {
        play_switch(k, cpu, step);
    } else if (record->kind <= GW_REC_WAKEUP_NEW) {
        play_wakeup(k, cpu, step);
    } else if (record->kind <= GW_REC_SYSCALL_EXIT && gw_is_thread(cpu->current)) {
        gw_report_event(k, GW_MODEL_SYSCALL, gw_record_name(k, record), cpu->current, GW_NONE, &step->guess);
        assume(k, GW_MODEL_SYSCALL, &gw_thread_at(k, cpu->current)->syscall, state, is_exit ? 0 : record->detail,
               &step->guess);
    } else if (record->kind >= GW_REC_IRQ_ENTRY && record->kind <= GW_REC_SOFTIRQ_EXIT) {
        const size_t which = record->kind >= GW_REC_SOFTIRQ_ENTRY;
        gw_report_interrupt(k, record->kind, cpu->current, record->detail, &step->guess);
        assume(k, GW_MODEL_IRQ + which, &cpu->interrupts[which].x, state, is_exit ? 0 : record->detail, &step->guess);
    } else if (record->kind > GW_REC_SOFTIRQ_EXIT) {
        gw_report_event(k, GW_MODEL_THREAD, gw_record_name(k, record), cpu->current, record->other, &step->guess);
        if (record->kind == GW_REC_FORK && has_target && target->life.state == GW_NO_STATE)
            assume(k, GW_MODEL_THREAD, &target->life, GW_NEW_THREAD, 0, &step->guess);
    }
}
