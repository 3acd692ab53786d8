#include "fsm/kernel/occupancy.h"

#include "fsm/kernel/describe.h"
#include "fsm/kernel/threads.h"

#include <string.h>

#define EXEC_LOOKAHEAD_RECORDS 4096
#define EVENTS_LOST_IF_UNCOUNTED 1000

static struct gw_engine *engine_of(struct gw_kernel *k, enum gw_kernel_model model)
{
    return &k->engines[model];
}

static void set_dark(struct gw_kernel *k, struct gw_cpu *cpu, const struct gw_hole *hole)
{
    /* Each hole is logged, for its gap. Only the first is left open: the darkness can outlast it. */
    struct gw_holes *const logs[] = { &k->dark, &cpu->activity };
    for (size_t i = 0; i < GW_COUNT(logs); i++) {
        if (hole)
            gw_holes_begin(logs[i], hole);
        if (cpu->is_dark)
            gw_holes_end(logs[i], k->context->now_ns);
    }
    cpu->is_dark = hole != NULL;
    cpu->is_clear = cpu->has_begun && !cpu->is_dark && !cpu->is_unnamed;
}

static void set_unnamed(struct gw_kernel *k, struct gw_cpu *cpu, bool is_unnamed)
{
    if (is_unnamed && !cpu->is_unnamed)
        gw_holes_begin(&k->unnamed, &(struct gw_hole){ .begin_ns = k->context->now_ns });
    else if (!is_unnamed && cpu->is_unnamed)
        gw_holes_end(&k->unnamed, k->context->now_ns);
    cpu->is_unnamed = is_unnamed;
    cpu->is_clear = cpu->has_begun && !cpu->is_dark && !cpu->is_unnamed;
}

struct gw_record *gw_cpu_find_witness(const struct gw_kernel *k, const struct gw_cpu *cpu)
{
    const struct gw_window *window = &k->context->window;
    const int64_t until_ns =
        cpu->coming.passed < cpu->coming.holes.len ? cpu->coming.holes.at[cpu->coming.passed].begin_ns : GW_TIME_MAX;
    for (uint64_t number = window->head; number < window->tail; number++) {
        struct gw_record *record = gw_window_at(window, number);
        if (record->time_ns >= until_ns)
            break;
        if (record->cpu != cpu->id || record->kind >= GW_REC_RENAME)
            continue;
        if (record->subject != GW_NONE)
            return record;
        if (record->kind == GW_REC_EXEC)
            break;
    }
    return NULL;
}

uint32_t gw_thread_usual_way_out(const struct gw_kernel *k, uint32_t index)
{
    if (!gw_is_thread(index))
        return GW_PREEMPT;
    const struct gw_engine *engine = &k->engines[GW_MODEL_THREAD];
    const struct gw_thread *thread = gw_thread_at(k, index);
    if (thread->is_exiting)
        return GW_DIE;
    return gw_engine_frequency(engine, &thread->life, GW_PREEMPT, GW_RUNNING) >
                   gw_engine_frequency(engine, &thread->life, GW_SLEEP, GW_RUNNING)
               ? GW_PREEMPT
               : GW_SLEEP;
}

/* With no hole behind an inferred switch, nothing says when the thread moved, or whose system calls were whose. */
static void distrust(struct gw_kernel *k, struct gw_thread *thread)
{
    thread->account.is_unbounded = true;
    thread->life.seen = GW_NO_STATE;
    thread->life.possible = UINT64_MAX;
    gw_instance_catch_up(&thread->syscall, k->context->now_ns, GW_NONE);
    thread->syscall.is_sure = false;
    gw_engine_forget(engine_of(k, GW_MODEL_SYSCALL), &thread->syscall, k->context->now_ns);
}

static void move_thread(struct gw_kernel *k, uint32_t index, uint8_t state, struct gw_cpu *cpu, int64_t time_ns)
{
    if (!gw_is_thread(index))
        return;
    struct gw_thread *thread = gw_thread_at(k, index);
    const int64_t now_ns = k->context->now_ns;
    const bool runs = state == GW_RUNNING;
    gw_instance_catch_up(&thread->life, now_ns, cpu->id);
    gw_engine_assume(engine_of(k, GW_MODEL_THREAD), &thread->life, state, 0, time_ns);
    thread->cpu = runs ? cpu->id : GW_NONE;
    thread->home = cpu->id;
    thread->is_waking = thread->is_woken = thread->may_be_asleep = false;
    gw_instance_watch_since(&thread->life, runs ? &cpu->holes : &k->holes);
    gw_instance_watch(&thread->syscall, runs ? &cpu->activity : &k->dark, now_ns);
    if (!cpu->is_dark && !cpu->is_unnamed)
        distrust(k, thread);
    if (state == GW_DEAD)
        gw_thread_restart(k, index);
}

static int64_t free_since(const struct gw_kernel *k, uint32_t index)
{
    return gw_is_thread(index) ? gw_thread_at(k, index)->life.since_ns : GW_TIME_MIN;
}

void gw_cpu_infer_switch(struct gw_kernel *k, struct gw_cpu *cpu, uint32_t way_out, uint32_t next,
                         struct gw_guess guess)
{
    const uint32_t prev = cpu->current;
    const int64_t free_ns = GW_MAX(cpu->occupant.since_ns, GW_MAX(free_since(k, prev), free_since(k, next)));
    const int64_t time_ns = GW_MAX(guess.time_ns, free_ns);
    guess.cpu = cpu->id;
    guess.time_ns = time_ns <= guess.latest_ns ? time_ns : guess.time_ns;
    if (prev != GW_NONE)
        gw_report_switch(k, prev, way_out, next, &guess);
    gw_instance_catch_up(&cpu->occupant, k->context->now_ns, cpu->id);
    gw_engine_assume(engine_of(k, GW_MODEL_CPU), &cpu->occupant, gw_is_thread(next) ? GW_BUSY : GW_IDLE,
                     gw_thread_at(k, next)->tid, time_ns);
    cpu->current = next;
    move_thread(k, prev, gw_kernel_machines[GW_MODEL_THREAD].transitions[way_out].to, cpu, time_ns);
    move_thread(k, next, GW_RUNNING, cpu, time_ns);
}

/* Where the switches that a CPU has missed can be. A loss mostly follows the last event of its window. */
static struct gw_guess place_on(struct gw_kernel *k, struct gw_cpu *cpu, int64_t after_ns)
{
    const int64_t now_ns = k->context->now_ns;
    gw_instance_catch_up(&cpu->occupant, now_ns, cpu->id);
    const struct gw_hole *loss = &cpu->occupant.loss;
    if (loss->gap && cpu->last_event_ns < GW_MIN(loss->end_ns, now_ns))
        after_ns = GW_MAX(after_ns, cpu->last_event_ns);
    struct gw_guess guess = gw_engine_place(engine_of(k, GW_MODEL_CPU), &cpu->occupant, after_ns, now_ns);
    /* One switch straight to the next thread gets less likely with every event that was lost. */
    const float lost = !loss->gap ? 1 : loss->events_lost ? (float)loss->events_lost : EVENTS_LOST_IF_UNCOUNTED;
    guess.confidence = GW_MAX(0.9F * 8 / (7 + lost), 0.05F);
    return guess;
}

void gw_thread_evict(struct gw_kernel *k, uint32_t index, uint32_t way_out)
{
    struct gw_cpu *cpu = k->cpus.at[gw_thread_at(k, index)->cpu];
    struct gw_guess guess = place_on(k, cpu, free_since(k, index));
    guess.time_ns = gw_guess_spread(&guess, 0, 1);
    guess.confidence /= 2;
    gw_cpu_infer_switch(k, cpu, way_out, GW_IDLE_THREAD, guess);
    /* That the CPU went idle is a guess, which its next switch does not contradict. */
    if (!cpu->is_dark) {
        cpu->occupant.seen = GW_NO_STATE;
        cpu->occupant.possible = UINT64_MAX;
        set_unnamed(k, cpu, true);
    }
}

static void leave_other_cpu(struct gw_kernel *k, uint32_t index)
{
    const struct gw_thread *thread = gw_thread_at(k, index);
    if (thread->cpu != GW_NONE)
        gw_thread_evict(k, index, thread->is_exiting ? GW_PREEMPT : gw_thread_usual_way_out(k, index));
}

static bool needs_waking(const struct gw_kernel *k, uint32_t index)
{
    const uint8_t state = gw_thread_at(k, index)->life.state;
    return gw_is_thread(index) && (state == GW_BLOCKED || state == GW_NEW_THREAD);
}

void gw_thread_make_ready(struct gw_kernel *k, uint32_t index, struct gw_guess guess)
{
    struct gw_instance *life = &gw_thread_at(k, index)->life;
    leave_other_cpu(k, index);
    if (!needs_waking(k, index))
        return;
    gw_instance_catch_up(life, k->context->now_ns, guess.cpu);
    guess.is_silent |= life->seen == GW_NO_STATE && !guess.gap;
    gw_report_wakeup(k, life->state == GW_BLOCKED ? k->wake_kind : GW_REC_WAKEUP_NEW, GW_NONE, index, &guess);
    gw_engine_assume(&k->engines[GW_MODEL_THREAD], life, GW_RUNNABLE, 0, guess.time_ns);
}

/* The thesis's repair, for a thread that turns out to be on this CPU: the path of each machine, evenly spaced. */
static void bridge(struct gw_kernel *k, struct gw_cpu *cpu, uint32_t next)
{
    leave_other_cpu(k, next);
    struct gw_guess guess = place_on(k, cpu, free_since(k, next));
    const size_t steps = 1 + needs_waking(k, next);
    guess.cpu = cpu->id;
    /* A CPU that has run nobody we know of has most likely run this thread all along. */
    guess.time_ns = cpu->current == GW_NONE ? guess.earliest_ns : gw_guess_spread(&guess, 0, steps);
    gw_thread_make_ready(k, next, guess);
    guess.time_ns = cpu->current == GW_NONE ? guess.earliest_ns : gw_guess_spread(&guess, steps - 1, steps);
    gw_cpu_infer_switch(k, cpu, gw_thread_usual_way_out(k, cpu->current), next, guess);
}

static void vacate(struct gw_kernel *k, struct gw_cpu *cpu)
{
    gw_engine_forget(engine_of(k, GW_MODEL_CPU), &cpu->occupant, k->context->now_ns);
    cpu->occupant.exists = true;
    if (gw_is_thread(cpu->current))
        gw_thread_restart(k, cpu->current);
    cpu->current = GW_NONE;
    set_unnamed(k, cpu, true);
}

void gw_cpu_call_while_idle(struct gw_kernel *k, struct gw_cpu *cpu, const struct gw_record *record)
{
    struct gw_instance *occupant = &cpu->occupant;
    const struct gw_input input = { .time_ns = record->time_ns, .cpu = cpu->id, .event = gw_record_name(k, record) };
    gw_instance_catch_up(occupant, record->time_ns, cpu->id);
    gw_engine_contradict(engine_of(k, GW_MODEL_CPU), occupant, &input,
                         occupant->is_sure && !gw_instance_is_doubted(occupant));
    occupant->is_sure = false;
    vacate(k, cpu);
}

void gw_cpu_give_unobserved(struct gw_kernel *k, struct gw_cpu *cpu, int64_t end_ns)
{
    if (!k->is_used[GW_MODEL_CPU] || cpu->has_begun || cpu->has_stream_begun)
        return;
    cpu->has_stream_begun = true;
    gw_engine_start(engine_of(k, GW_MODEL_CPU), &cpu->occupant, cpu->id, &cpu->holes, k->context->begin_ns);
    cpu->occupant.exists = true;
    gw_engine_forget(engine_of(k, GW_MODEL_CPU), &cpu->occupant, end_ns);
}

static void confirm(struct gw_kernel *k, struct gw_cpu *cpu, bool reaches_back)
{
    const int64_t now_ns = k->context->now_ns;
    struct gw_instance *life = gw_is_thread(cpu->current) ? &gw_thread_at(k, cpu->current)->life : NULL;
    /* Inside a hole, this proves no more than an instant. */
    gw_engine_confirm(engine_of(k, GW_MODEL_CPU), &cpu->occupant, now_ns, reaches_back);
    if (life)
        gw_engine_confirm(engine_of(k, GW_MODEL_THREAD), life, now_ns, reaches_back);
    set_unnamed(k, cpu, false);
    if (!cpu->holes.open)
        set_dark(k, cpu, NULL);
}

void gw_cpu_swap_ids(struct gw_kernel *k, struct gw_cpu *cpu, uint32_t index)
{
    const int64_t now_ns = k->context->now_ns;
    gw_kernel_note_quirk(k);
    if (gw_thread_at(k, index)->cpu != GW_NONE)
        vacate(k, k->cpus.at[gw_thread_at(k, index)->cpu]);
    vacate(k, cpu);
    gw_thread_restart(k, index);
    gw_cpu_infer_switch(k, cpu, GW_PREEMPT, index, (struct gw_guess){ .time_ns = now_ns, .is_silent = true });
    confirm(k, cpu, false);
}

static bool is_in_exec(const struct gw_kernel *k, const struct gw_thread *thread)
{
    return thread->syscall.state == GW_INSIDE && thread->syscall.detail != GW_ANY_DETAIL &&
           k->syscalls.at[thread->syscall.detail].is_exec;
}

/* The ids are swapped some time before sched_process_exec tells of it. */
static bool have_swapped_ids(const struct gw_kernel *k, uint32_t believed, uint32_t seen)
{
    if (!gw_is_thread(believed) || !gw_is_thread(seen))
        return false;
    const struct gw_thread *a = gw_thread_at(k, believed), *b = gw_thread_at(k, seen);
    if (is_in_exec(k, a) || is_in_exec(k, b))
        return true;
    if (!k->enabled[GW_REC_EXEC])
        return !k->is_used[GW_MODEL_SYSCALL] && (a->pid == b->tid || b->pid == a->tid);
    const struct gw_window *window = &k->context->window;
    for (uint64_t number = window->head; number < GW_MIN(window->tail, window->head + EXEC_LOOKAHEAD_RECORDS);
         number++) {
        const struct gw_record *record = gw_window_at(window, number);
        if (record->kind == GW_REC_EXEC && ((record->other == seen && record->detail == a->tid) ||
                                            (record->other == believed && record->detail == b->tid)))
            return true;
    }
    return false;
}

static void report_contradictions(struct gw_kernel *k, struct gw_cpu *cpu, const struct gw_record *proof)
{
    struct gw_thread *thread = gw_thread_at(k, proof->subject);
    const struct gw_input input = { .time_ns = proof->time_ns, .cpu = cpu->id, .event = gw_record_name(k, proof) };
    const struct gw_instance *occupant = &cpu->occupant, *life = &thread->life;
    if (occupant->seen_detail != thread->tid)
        gw_engine_contradict(engine_of(k, GW_MODEL_CPU), occupant, &input,
                             occupant->is_sure && !gw_instance_is_doubted(occupant));
    if (gw_is_thread(proof->subject) && life->seen != GW_RUNNING)
        gw_engine_contradict(engine_of(k, GW_MODEL_THREAD), life, &input,
                             !gw_instance_is_doubted(life) && !(life->possible & GW_BIT(GW_RUNNING)));
}

/* Acts on a record, now or still to come, which shows that its subject is on the CPU now. */
static void reveal(struct gw_kernel *k, struct gw_cpu *cpu, const struct gw_record *proof)
{
    const uint32_t index = proof->subject;
    struct gw_thread *thread = gw_thread_at(k, index);
    const int64_t now_ns = k->context->now_ns;
    const bool is_elsewhere = thread->cpu != GW_NONE && thread->cpu != cpu->id;
    if (is_elsewhere && !k->cpus.at[thread->cpu]->is_dark && proof->time_ns > now_ns)
        return;
    if (cpu->current != index && cpu->is_clear && have_swapped_ids(k, cpu->current, index)) {
        gw_cpu_swap_ids(k, cpu, index);
        return;
    }
    gw_instance_catch_up(&cpu->occupant, now_ns, cpu->id);
    gw_instance_catch_up(&thread->life, now_ns, cpu->id);
    report_contradictions(k, cpu, proof);
    const bool is_accounted_for =
        !cpu->is_clear && (gw_instance_is_doubted(&thread->life) || !thread->life.is_sure || cpu->current == index) &&
        (cpu->is_dark || cpu->current == GW_NONE);
    if (cpu->current != index)
        bridge(k, cpu, index);
    confirm(k, cpu, is_accounted_for);
}

static void begin(struct gw_kernel *k, struct gw_cpu *cpu)
{
    const int64_t now_ns = k->context->now_ns;
    cpu->has_begun = true;
    cpu->run_begin_ns = now_ns;
    gw_engine_start(engine_of(k, GW_MODEL_CPU), &cpu->occupant, cpu->id, &cpu->holes, now_ns);
    cpu->occupant.exists = k->is_used[GW_MODEL_CPU];
    set_unnamed(k, cpu, true);
}

void gw_cpu_reconsider(struct gw_kernel *k, struct gw_cpu *cpu, const struct gw_record *record)
{
    if (!k->is_used[GW_MODEL_CPU])
        return;
    const struct gw_record *proof = record->subject != GW_NONE ? record : NULL;
    if (!cpu->has_begun) {
        begin(k, cpu);
        if (!proof && !cpu->holes.open && record->kind != GW_REC_EXEC)
            proof = gw_cpu_find_witness(k, cpu);
    }
    if (proof)
        reveal(k, cpu, proof);
    cpu->last_event_ns = record->time_ns;
}

void gw_cpu_hole_begins(struct gw_kernel *k, struct gw_cpu *cpu, const struct gw_hole *hole)
{
    cpu->coming.passed += cpu->coming.passed < cpu->coming.holes.len;
    gw_holes_begin(&cpu->holes, hole);
    set_dark(k, cpu, hole);
}

void gw_cpu_hole_ends(struct gw_kernel *k, struct gw_cpu *cpu, int64_t end_ns)
{
    gw_holes_end(&cpu->holes, end_ns);
    if (cpu->holes.open)
        return;
    gw_cpu_give_unobserved(k, cpu, end_ns);
    const struct gw_record *proof = cpu->has_begun ? gw_cpu_find_witness(k, cpu) : NULL;
    if (proof)
        reveal(k, cpu, proof);
    else if (!cpu->has_begun && !cpu->holes.last_gap.gap)
        set_dark(k, cpu, NULL);
}
