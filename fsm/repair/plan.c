#include "fsm/repair/plan.h"

#include "fsm/kernel/describe.h"
#include "fsm/kernel/occupancy.h"

#include <stdlib.h>

/* Work is counted in units of about what it takes to read one record. It is earned as the trace's time passes, so that
 * on a host of any speed repair keeps to a part of one core, and the result does not depend on the clock. */
#define WORK_PER_US 40
#define WORK_SAVED_MAX 200000000
#define WORK_PER_NOTE 40
#define WORK_PER_SHARES 4000

struct job {
    struct gw_cpu *cpu;
    struct gw_hole hole;
    int64_t due_ns;
    bool is_planned;
    struct gw_plan plan;
};

struct gw_planner {
    GW_VECTOR(struct job) jobs;
    int64_t next_ns;
    struct gw_survey survey;
    struct gw_habits *habits;
    uint64_t notes_learned;
    int64_t work, earned_until_ns;
};

struct gw_planner *gw_planner_new(void)
{
    struct gw_planner *planner = GW_NEW(struct gw_planner);
    planner->next_ns = GW_TIME_MAX;
    planner->earned_until_ns = GW_TIME_MIN;
    return planner;
}

void gw_planner_free(struct gw_planner *planner)
{
    if (!planner)
        return;
    for (size_t i = 0; i < planner->jobs.len; i++)
        free(planner->jobs.at[i].plan.steps.at);
    free(planner->jobs.at);
    gw_survey_fini(&planner->survey);
    gw_habits_free(planner->habits);
    free(planner);
}

int64_t gw_planner_next_ns(const struct gw_planner *planner)
{
    return planner->next_ns;
}

struct gw_planned *gw_plan_add(struct gw_plan *plan, const struct gw_kernel *k, const struct gw_survey *survey,
                               struct gw_record record)
{
    struct gw_planned *step = GW_PUSH(plan->steps);
    record.cpu = (uint16_t)survey->cpu->id;
    record.subject = GW_NONE;
    *step = (struct gw_planned){
        .record = record,
        .tid = gw_who_is(k, record.other).tid,
        .guess = { record.time_ns, survey->hole.begin_ns, survey->end_ns, survey->hole.gap, survey->cpu->id },
    };
    return step;
}

/* A loss mostly follows the last event that its window holds. */
static int64_t last_event_in(struct gw_kernel *k, const struct gw_cpu *cpu, const struct gw_hole *hole)
{
    const struct gw_window *window = &k->context->window;
    int64_t last_ns = k->context->now_ns;
    uint64_t number = window->head;
    for (; number < window->tail; number++) {
        const struct gw_record *record = gw_window_at(window, number);
        if (record->time_ns >= hole->end_ns)
            break;
        if (record->cpu == cpu->id && record->kind < GW_REC_RENAME &&
            k->classes.at[record->cls].channel == k->sched_channel)
            last_ns = record->time_ns;
    }
    k->planner->work -= (int64_t)(number - window->head);
    return last_ns;
}

void gw_planner_take_hole(struct gw_kernel *k, struct gw_cpu *cpu, const struct gw_hole *hole)
{
    struct gw_planner *planner = k->planner;
    const int64_t now_ns = k->context->now_ns;
    planner->work =
        GW_MIN(planner->work + GW_MIN((now_ns - planner->earned_until_ns) / 1000, WORK_SAVED_MAX) * WORK_PER_US,
               WORK_SAVED_MAX);
    planner->earned_until_ns = now_ns;
    if (planner->work <= 0) {
        k->context->counters.of[GW_COUNTER_REPAIR_FALLBACKS]++;
        return;
    }
    const int64_t due_ns = last_event_in(k, cpu, hole) + 1;
    if (hole->end_ns - due_ns <= 2 * GW_SEQUENCE_EVENTS_MAX)
        return;
    *GW_PUSH(planner->jobs) = (struct job){ cpu, *hole, due_ns };
    planner->next_ns = GW_MIN(planner->next_ns, due_ns);
}

static void learn(struct gw_kernel *k)
{
    struct gw_planner *planner = k->planner;
    const uint64_t count = GW_MIN(k->note_count - planner->notes_learned, GW_NOTES);
    planner->habits = planner->habits ? planner->habits : gw_habits_new();
    for (uint64_t i = k->note_count - count; i < k->note_count; i++) {
        const struct gw_note *note = &k->notes[i % GW_NOTES];
        if (note->record.model == GW_NOTE_BREAK || k->classes.at[note->record.cls].channel == k->sched_channel)
            gw_habits_learn(planner->habits, k, note);
    }
    planner->notes_learned = k->note_count;
    planner->work -= (int64_t)count * WORK_PER_NOTE;
}

static void set_confidence(struct gw_kernel *k, struct gw_cpu *cpu, float confidence)
{
    gw_instance_catch_up(&cpu->occupant, k->context->now_ns, cpu->id);
    cpu->occupant.confidence = confidence;
    if (gw_is_thread(cpu->current)) {
        gw_instance_catch_up(&gw_thread_at(k, cpu->current)->life, k->context->now_ns, cpu->id);
        gw_thread_at(k, cpu->current)->life.confidence = confidence;
    }
}

static void make_plan(struct gw_kernel *k, struct job *job)
{
    struct gw_planner *planner = k->planner;
    struct gw_survey *survey = &planner->survey;
    struct gw_cpu *cpu = job->cpu;
    job->is_planned = true;
    if (cpu->current == GW_NONE || gw_engine_expects_omissions(&k->engines[GW_MODEL_CPU], k->context->now_ns))
        return;
    survey->cpu = cpu;
    survey->hole = job->hole;
    survey->begin_ns = job->due_ns;
    survey->end_ns = job->hole.end_ns;
    planner->work -= (int64_t)gw_survey_take(survey, k);
    if (job->hole.events_lost && job->hole.events_lost <= GW_SEQUENCE_EVENTS_MAX && !job->hole.shares_count) {
        learn(k);
        planner->work -= (int64_t)gw_plan_sequence(k, planner->habits, survey, &job->plan);
    }
    if (!job->plan.steps.len) {
        planner->work -= WORK_PER_SHARES;
        gw_plan_shares(k, survey, &job->plan);
        k->notes[k->note_count++ % GW_NOTES].record =
            (struct gw_record){ .cpu = (uint16_t)cpu->id, .model = GW_NOTE_BREAK };
    }
    set_confidence(k, cpu, job->plan.first_confidence);
    gw_history_end_run(k, cpu, survey->begin_ns);
    cpu->run_begin_ns = survey->end_ns;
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

static void play(struct gw_kernel *k, struct gw_cpu *cpu, const struct gw_planned *step)
{
    const struct gw_record *record = &step->record;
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

void gw_planner_step(struct gw_kernel *k)
{
    struct gw_planner *planner = k->planner;
    const int64_t now_ns = planner->next_ns;
    planner->next_ns = GW_TIME_MAX;
    for (size_t i = planner->jobs.len; i--;) {
        struct job *job = &planner->jobs.at[i];
        struct gw_plan *plan = &job->plan;
        if (job->due_ns <= now_ns) {
            if (job->is_planned)
                play(k, job->cpu, &plan->steps.at[plan->done++]);
            else
                make_plan(k, job);
            job->due_ns = plan->done < plan->steps.len ? plan->steps.at[plan->done].guess.time_ns : GW_TIME_MAX;
        }
        planner->next_ns = GW_MIN(planner->next_ns, job->due_ns);
        if (job->due_ns == GW_TIME_MAX) {
            free(plan->steps.at);
            *job = planner->jobs.at[--planner->jobs.len];
        }
    }
}
