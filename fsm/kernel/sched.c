#include "fsm/kernel/sched.h"

#include "fsm/kernel/account.h"
#include "fsm/kernel/causes.h"
#include "fsm/kernel/occupancy.h"
#include "fsm/kernel/threads.h"

#define MIGRATION_INSTANT_NS GW_NS_PER_MS
#define DUMP_CONFIDENCE 0.9F
#define WAKEUPS_PER_UNWOKEN 100 /* A healthy kernel has thousands of times as many. */
#define UNWOKEN_IN_A_ROW_MAX 4

enum { DUMP_WAIT_FORK = 1, DUMP_WAIT_CPU = 2, DUMP_WAIT = 5 };

GW_INLINE struct gw_input input_of(const struct gw_kernel *k, const struct gw_record *record, uint64_t transitions)
{
    return (struct gw_input){
        .time_ns = record->time_ns, .transitions = transitions, .cpu = record->cpu, .event = gw_record_name(k, record)
    };
}

/* With sched_waking alone, nothing tells whether a wake-up that came just before the sleep ended it. */
static void doubt_sleep(struct gw_kernel *k, struct gw_thread *thread)
{
    gw_instance_catch_up(&thread->life, k->context->now_ns, GW_NONE);
    thread->life.possible |= GW_BIT(GW_RUNNABLE);
    thread->life.is_sure = false;
    thread->account.may_wait_since_ns = k->context->now_ns;
}

GW_INLINE void switch_out(struct gw_kernel *k, const struct gw_record *record, uint32_t way_out)
{
    struct gw_thread *thread = gw_thread_at(k, record->subject);
    const struct gw_input input = input_of(k, record, GW_BIT(way_out));
    gw_engine_step(&k->engines[GW_MODEL_THREAD], &thread->life, &input);
    gw_account_stop_waiting(&thread->account, record->time_ns);
    thread->cpu = GW_NONE;
    thread->silent_periods = 0;
    gw_instance_watch(&thread->life, &k->holes, record->time_ns);
    if (k->is_used[GW_MODEL_SYSCALL])
        gw_instance_watch(&thread->syscall, &k->dark, record->time_ns);
    if (way_out == GW_SLEEP && thread->syscall.state == GW_INSIDE)
        thread->syscall.waited_in = (uint16_t)(thread->syscall.detail + 1);
    if (GW_UNLIKELY(way_out != GW_SLEEP)) {
        thread->is_waking = false;
        thread->may_be_asleep = record->is_odd;
        thread->left_cpu_idle = record->other == GW_IDLE_THREAD;
        if (way_out == GW_DIE)
            gw_thread_end(k, record->subject);
    } else if (GW_UNLIKELY(thread->is_waking && k->wake_kind == GW_REC_WAKING)) {
        doubt_sleep(k, thread);
    }
}

GW_INLINE void step_cpu(struct gw_kernel *k, struct gw_cpu *cpu, const struct gw_record *record, uint32_t next)
{
    struct gw_input input = input_of(k, record, GW_BIT(gw_is_thread(next) ? GW_TO_THREAD : GW_TO_IDLE));
    input.expects = cpu->occupant.detail;
    input.detail = gw_thread_at(k, next)->tid;
    gw_engine_step(&k->engines[GW_MODEL_CPU], &cpu->occupant, &input);
    cpu->current = next;
}

/* In a forced migration, the new CPU can record its switch an instant before the old one does. */
static bool leave_early(struct gw_kernel *k, const struct gw_record *record)
{
    struct gw_cpu *old = k->cpus.at[gw_thread_at(k, record->other)->cpu];
    struct gw_record *late = old->is_clear ? gw_cpu_find_witness(k, old) : NULL;
    if (!late || late->kind != GW_REC_SWITCH || late->subject != record->other ||
        late->time_ns - record->time_ns > MIGRATION_INSTANT_NS)
        return false;
    gw_kernel_note_quirk(k);
    struct gw_record early = *late;
    early.time_ns = record->time_ns;
    step_cpu(k, old, &early, GW_IDLE_THREAD);
    switch_out(k, &early, GW_PREEMPT);
    late->subject = GW_IDLE_THREAD;
    return true;
}

/* One sleeper that runs with no wake-up is a quirk. Many mean that wake-ups are being left out. */
static void note_unwoken(struct gw_kernel *k, struct gw_thread *thread, const struct gw_record *record)
{
    struct gw_engine *engine = &k->engines[GW_MODEL_THREAD];
    const uint64_t wakeups = engine->taken[GW_WAKE * engine->opts.machine->state_count + GW_BLOCKED];
    const uint64_t limit = (uint64_t)UNWOKEN_IN_A_ROW_MAX * WAKEUPS_PER_UNWOKEN;
    k->unwoken_weight -= GW_MIN(k->unwoken_weight, wakeups - k->wakeups_at_unwoken);
    k->unwoken_weight = GW_MIN(k->unwoken_weight, limit) + WAKEUPS_PER_UNWOKEN;
    k->wakeups_at_unwoken = wakeups;
    thread->was_unwoken = true;
    const struct gw_input input = input_of(k, record, 0);
    if (k->unwoken_weight > limit)
        gw_engine_contradict(engine, &thread->life, &input, true);
    else
        gw_kernel_note_quirk(k);
}

/* Clears the way for a thread that is switched in while not believed runnable. Returns whether it is a mere quirk. */
static bool prepare_switch_in(struct gw_kernel *k, const struct gw_record *record)
{
    struct gw_thread *thread = gw_thread_at(k, record->other);
    gw_instance_catch_up(&thread->life, record->time_ns, record->cpu);
    if (thread->cpu != GW_NONE && !leave_early(k, record)) {
        const struct gw_input input = input_of(k, record, 0);
        if (!gw_instance_is_doubted(&thread->life) && thread->life.is_sure)
            gw_engine_contradict(&k->engines[GW_MODEL_THREAD], &thread->life, &input, true);
        const bool is_accounted_for = k->cpus.at[thread->cpu]->is_dark;
        gw_thread_evict(k, record->other, thread->is_exiting ? GW_PREEMPT : gw_thread_usual_way_out(k, record->other));
        return !is_accounted_for;
    }
    /* A signal that is pending as a thread goes to sleep keeps it runnable, with no wake-up. */
    const bool has_no_wakeup = thread->life.state == GW_BLOCKED && thread->life.seen == GW_BLOCKED &&
                               !gw_instance_is_doubted(&thread->life) && k->enabled[k->wake_kind];
    if (has_no_wakeup && thread->life.is_sure)
        note_unwoken(k, thread, record);
    return has_no_wakeup;
}

GW_INLINE void switch_in(struct gw_kernel *k, struct gw_cpu *cpu, const struct gw_record *record, bool is_doubtful)
{
    struct gw_thread *thread = gw_thread_at(k, record->other);
    struct gw_input input = input_of(k, record, GW_BIT(GW_SWITCH_IN));
    input.is_doubtful = is_doubtful;
    gw_engine_step(&k->engines[GW_MODEL_THREAD], &thread->life, &input);
    gw_account_stop_waiting(&thread->account, record->time_ns);
    thread->cpu = thread->home = cpu->id;
    thread->is_waking = thread->is_woken = thread->may_be_asleep = false;
    gw_instance_watch(&thread->life, &cpu->holes, record->time_ns);
    if (k->is_used[GW_MODEL_SYSCALL])
        gw_instance_watch(&thread->syscall, &cpu->activity, record->time_ns);
}

void gw_sched_switch(struct gw_kernel *k, struct gw_cpu *cpu, const struct gw_record *record)
{
    if (GW_UNLIKELY(record->subject == record->other))
        return;
    const bool enters = gw_is_thread(record->other);
    const bool is_doubtful = enters && GW_UNLIKELY(gw_thread_at(k, record->other)->life.state != GW_RUNNABLE) &&
                             prepare_switch_in(k, record);
    step_cpu(k, cpu, record, record->other);
    if (gw_is_thread(record->subject))
        switch_out(k, record, record->detail);
    if (enters)
        switch_in(k, cpu, record, is_doubtful);
}

/* For the wake-up of a thread that is believed runnable or new. One that was preempted on its way to sleep can be
 * woken, but only once. */
static void reconsider_wait(struct gw_kernel *k, struct gw_thread *thread, const struct gw_record *record)
{
    struct gw_engine *engine = &k->engines[GW_MODEL_THREAD];
    struct gw_instance *life = &thread->life;
    const bool has_run_unseen = life->state == GW_NEW_THREAD ? k->enabled[GW_REC_WAKEUP_NEW] != NULL : thread->is_woken;
    if (!has_run_unseen && !thread->may_be_asleep)
        return;
    gw_instance_catch_up(life, record->time_ns, record->cpu);
    if (!life->is_sure || gw_instance_is_doubted(life))
        return;
    const struct gw_input input = input_of(k, record, 0);
    if (has_run_unseen)
        gw_engine_contradict(engine, life, &input, true);
    else
        gw_kernel_note_quirk(k);
    thread->account.is_unbounded |= has_run_unseen;
    gw_engine_assume(engine, life, GW_BLOCKED, 0, life->since_ns);
    life->seen = GW_NO_STATE;
    life->possible = GW_BIT(GW_BLOCKED) | GW_BIT(GW_RUNNABLE);
}

/* Returns whether the thread is known to have been asleep. */
static bool prepare_wake(struct gw_kernel *k, struct gw_thread *thread, const struct gw_record *record)
{
    struct gw_engine *engine = &k->engines[GW_MODEL_THREAD];
    struct gw_instance *life = &thread->life;
    gw_instance_catch_up(life, record->time_ns, record->cpu);
    if (life->state == GW_NO_STATE || life->state == GW_NEW_THREAD) {
        life->seen = GW_NO_STATE;
        life->possible = UINT64_MAX;
        gw_engine_assume(engine, life, GW_BLOCKED, 0, record->time_ns);
    }
    /* It would not need this wake-up if the one before its sleep had ended that sleep. */
    const bool was_asleep = life->state == GW_BLOCKED && life->seen == GW_BLOCKED && !gw_instance_is_doubted(life);
    if (was_asleep && !life->is_sure && k->wake_kind == GW_REC_WAKING) {
        thread->account.may_wait_since_ns = GW_TIME_MAX;
        gw_engine_confirm(engine, life, record->time_ns, true);
    }
    return was_asleep && life->is_sure;
}

/* For a wake-up that is not known to have ended a sleep. */
static enum gw_wait doubtful_wait(const struct gw_kernel *k, const struct gw_thread *thread)
{
    const struct gw_instance *life = &thread->life;
    const bool may_hide_sleep = life->seen == GW_NO_STATE
                                    ? k->first_gap_ns != GW_TIME_MAX || k->context->opts.info->is_read_midway
                                    : gw_instance_is_doubted(life);
    return may_hide_sleep || life->seen == GW_BLOCKED ? GW_WAIT_DOUBTED_WAKEUP : GW_WAIT_UNKNOWN;
}

void gw_sched_wake(struct gw_kernel *k, const struct gw_record *record)
{
    if (!gw_is_thread(record->other))
        return;
    struct gw_thread *thread = gw_thread_at(k, record->other);
    thread->is_waking = record->kind == GW_REC_WAKING;
    thread->home = record->detail;
    if (record->kind != k->wake_kind)
        return;
    if (GW_UNLIKELY(thread->life.state == GW_RUNNABLE || thread->life.state == GW_NEW_THREAD))
        reconsider_wait(k, thread, record);
    const bool is_settled = gw_instance_is_settled(&thread->life) && thread->life.state < GW_NEW_THREAD;
    const bool was_asleep = GW_LIKELY(is_settled) ? thread->life.state == GW_BLOCKED : prepare_wake(k, thread, record);
    const enum gw_wait wait = was_asleep ? GW_WAIT_WAKEUP : doubtful_wait(k, thread);
    const bool was_waiting = thread->life.state == GW_RUNNABLE && thread->life.is_sure &&
                             (is_settled || !gw_instance_is_doubted(&thread->life));
    const struct gw_input input = input_of(k, record, GW_ANY_WAKE);
    gw_engine_step(&k->engines[GW_MODEL_THREAD], &thread->life, &input);
    thread->is_woken = thread->life.state == GW_RUNNABLE && thread->life.is_sure;
    thread->may_be_asleep = false;
    if (was_asleep || !is_settled)
        gw_account_wake(k, &thread->account, was_asleep);
    if (k->causes && !was_waiting)
        gw_causes_wake(k, record, wait);
}

/* The id is a new thread's. Whoever had it before has ended, seen or not. */
static void be_born(struct gw_kernel *k, const struct gw_record *record)
{
    struct gw_engine *engine = &k->engines[GW_MODEL_THREAD];
    struct gw_thread *thread = gw_thread_at(k, record->other);
    if (thread->life.state != GW_NO_STATE && thread->life.state != GW_NEW_THREAD) {
        const struct gw_input input = input_of(k, record, 0);
        gw_instance_catch_up(&thread->life, record->time_ns, GW_NONE);
        const bool is_impossible = thread->life.is_sure && !gw_instance_is_doubted(&thread->life);
        gw_engine_contradict(engine, &thread->life, &input, is_impossible);
        thread->life.is_sure &= !is_impossible;
        if (thread->cpu != GW_NONE)
            gw_thread_evict(k, record->other, GW_DIE);
    }
    const bool is_same = !thread->life.exists || thread->life.state == GW_NEW_THREAD;
    const int64_t expected_ns = is_same ? thread->account.guessed_ns : 0;
    gw_thread_restart(k, record->other);
    const uint32_t parent = record->subject != GW_NONE          ? record->subject
                            : k->cpus.at[record->cpu]->is_clear ? k->cpus.at[record->cpu]->current
                                                                : GW_IDLE_THREAD;
    thread->parent = gw_thread_at(k, parent)->tid;
    gw_account_open(k, &thread->account);
    thread->account.guessed_ns = expected_ns; /* A gap that is still open may have been shared out already. */
    k->newest_tid = thread->tid;
    gw_engine_assume(engine, &thread->life, GW_NEW_THREAD, 0, record->time_ns);
    gw_engine_confirm(engine, &thread->life, record->time_ns, false);
}

static void wake_new(struct gw_kernel *k, const struct gw_record *record)
{
    struct gw_thread *thread = gw_thread_at(k, record->other);
    if (thread->life.seen != GW_NEW_THREAD || thread->life.state != GW_NEW_THREAD)
        be_born(k, record);
    const struct gw_input input = input_of(k, record, GW_BIT(GW_WAKE_NEW));
    gw_engine_step(&k->engines[GW_MODEL_THREAD], &thread->life, &input);
    gw_account_wake(k, &thread->account, true);
    thread->account.is_first_wait = true;
    thread->is_woken = true;
    thread->home = record->detail;
    if (k->causes)
        gw_causes_wake(k, record, GW_WAIT_FIRST_RUN);
}

static void fork_thread(struct gw_kernel *k, const struct gw_record *record)
{
    be_born(k, record);
    if (k->enabled[GW_REC_WAKEUP_NEW])
        return;
    struct gw_instance *life = &gw_thread_at(k, record->other)->life;
    gw_instance_catch_up(life, record->time_ns, GW_NONE);
    gw_engine_assume(&k->engines[GW_MODEL_THREAD], life, GW_RUNNABLE, 0, record->time_ns);
    life->seen = GW_NO_STATE;
    life->possible = UINT64_MAX;
    if (k->causes)
        gw_causes_wake(k, record, GW_WAIT_FIRST_RUN);
}

/* The dump reads a thread's state while the thread goes on, and never says that one is running. */
static void dump_thread(struct gw_kernel *k, const struct gw_record *record)
{
    struct gw_instance *life = &gw_thread_at(k, record->other)->life;
    const bool is_ready = record->detail == DUMP_WAIT_CPU || record->detail == DUMP_WAIT_FORK;
    if (life->state != GW_NO_STATE || (!is_ready && record->detail != DUMP_WAIT))
        return;
    struct gw_engine *engine = &k->engines[GW_MODEL_THREAD];
    gw_engine_forget(engine, life, record->time_ns);
    gw_engine_assume(engine, life, is_ready ? GW_RUNNABLE : GW_BLOCKED, 0, record->time_ns);
    life->confidence = is_ready ? GW_NO_CONFIDENCE : DUMP_CONFIDENCE;
}

static void free_thread(struct gw_kernel *k, const struct gw_record *record)
{
    struct gw_thread *thread = gw_thread_at(k, record->other);
    gw_instance_catch_up(&thread->life, record->time_ns, GW_NONE);
    /* A task is freed some time after its end, when its id may be another's already. */
    if (thread->life.is_sure && !gw_instance_is_doubted(&thread->life))
        return;
    if (thread->cpu != GW_NONE)
        gw_thread_evict(k, record->other, GW_DIE);
    gw_thread_end(k, record->other);
}

void gw_sched_life_event(struct gw_kernel *k, struct gw_cpu *cpu, const struct gw_record *record)
{
    if (record->kind == GW_REC_EXIT && gw_is_thread(record->subject))
        gw_thread_at(k, record->subject)->is_exiting = true;
    if (!gw_is_thread(record->other))
        return;
    if (!k->is_used[GW_MODEL_THREAD]) {
        if (record->kind != GW_REC_DUMP)
            gw_thread_end(k, record->other);
    } else if (record->kind == GW_REC_WAKEUP_NEW) {
        wake_new(k, record);
    } else if (record->kind == GW_REC_FORK) {
        fork_thread(k, record);
    } else if (record->kind == GW_REC_DUMP) {
        dump_thread(k, record);
    } else if (record->kind == GW_REC_FREE) {
        free_thread(k, record);
    } else if (record->kind == GW_REC_EXEC && cpu->current != record->other) {
        gw_cpu_swap_ids(k, cpu, record->other);
    }
}
