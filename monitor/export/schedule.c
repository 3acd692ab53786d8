#include "monitor/export/schedule.h"

#include "monitor/export/protobuf.h"

#include <stdlib.h>

#define BUNDLE_BYTES 4096
#define USUAL_PRIORITY 120      /* Where none is known: Perfetto would draw 0 as real time. */
#define LTTNG_PRIORITY_BASE 100 /* LTTng takes this off the kernel's number. */

/* Field numbers, from Perfetto's protos/perfetto/trace/ftrace. */
enum { TRACE_PACKET = 1, PACKET_FTRACE_EVENTS = 1, BUNDLE_CPU = 1, BUNDLE_EVENT = 2 };
enum { EVENT_TIMESTAMP = 1, EVENT_PID = 2, EVENT_SCHED_SWITCH = 4, EVENT_FLAGS = 5, EVENT_SCHED_WAKING = 20 };
enum { SWITCH_PREV = 1, SWITCH_PREV_STATE = 4, SWITCH_NEXT = 5, WAKING_THREAD = 1, WAKING_TARGET_CPU = 5 };
enum { KERNEL_RUNNABLE = 0, KERNEL_SLEEPING = 1, KERNEL_DEAD = 16 };
enum { KERNEL_IN_HARDIRQ = 8, KERNEL_IN_SOFTIRQ = 16 };

/* At one instant they are taken in this order, so a CPU is left before it is entered. */
enum state { MOVING, ENDED, OFF_CPU, RUNNABLE, RUNNING };

struct gw_schedule_change {
    int64_t time_ns;
    uint32_t thread;
    uint32_t waker_tid; /* 0 unless a thread is known to have woken it. */
    uint16_t cpu, waker_cpu;
    uint8_t state, flags, priority;
};

struct gw_schedule_thread {
    int64_t tid, end_ns;
    char comm[GW_COMM_BYTES];
    uint16_t cpu; /* Where it last ran, or is queued. */
    uint8_t state, priority;
};

struct cpu {
    const struct gw_schedule_thread *running, *leaving; /* NULL for the idle task. */
    unsigned way_out;
    bool has_changed;
    struct gw_text events;
};

struct replay {
    struct gw_export_job *job;
    GW_VECTOR(struct cpu) cpus;
    GW_VECTOR(uint16_t) changed;
};

static void change(struct gw_schedule *schedule, struct gw_schedule_thread *thread, int64_t time_ns, enum state state)
{
    thread->state = (uint8_t)state;
    *GW_PUSH(schedule->changes) = (struct gw_schedule_change){ .time_ns = time_ns,
                                                               .thread = (uint32_t)(thread - schedule->threads.at),
                                                               .cpu = thread->cpu,
                                                               .waker_cpu = thread->cpu,
                                                               .state = thread->state,
                                                               .priority = thread->priority };
}

/* Perfetto takes the thread that is on the CPU for the waker, so an interrupt, which only found it there, has none. */
static void set_waker(struct gw_schedule_change *wakeup, const struct gw_waker *waker)
{
    if (waker->kind == GW_WAKER_NONE || waker->cpu >= GW_CPUS_MAX)
        return;
    wakeup->waker_cpu = (uint16_t)waker->cpu;
    wakeup->waker_tid = waker->kind == GW_WAKER_THREAD && waker->tid > 0 ? (uint32_t)waker->tid : 0;
    wakeup->flags = waker->kind == GW_WAKER_SOFTIRQ                                ? KERNEL_IN_SOFTIRQ
                    : waker->kind == GW_WAKER_IRQ || waker->kind == GW_WAKER_TIMER ? KERNEL_IN_HARDIRQ
                                                                                   : 0;
}

bool gw_schedule_add(struct gw_schedule *schedule, uint64_t key, const struct gw_interval *interval)
{
    if (gw_map_get(&schedule->thread_of_key, key) == GW_NONE) {
        gw_map_put(&schedule->thread_of_key, key, (uint32_t)schedule->threads.len);
        *GW_PUSH(schedule->threads) =
            (struct gw_schedule_thread){ interval->subject.tid, .state = OFF_CPU, .priority = USUAL_PRIORITY };
    }
    struct gw_schedule_thread *thread = &schedule->threads.at[gw_map_get(&schedule->thread_of_key, key)];
    const char *name = interval->state ? interval->state : "";
    const bool is_running = strcmp(name, "running") == 0 && interval->subject.cpu < GW_CPUS_MAX;
    const enum state state = is_running ? RUNNING : strcmp(name, "runnable") == 0 ? RUNNABLE : OFF_CPU;
    if (interval->subject.comm)
        memcpy(thread->comm, interval->subject.comm,
               GW_MIN(strnlen(interval->subject.comm, GW_COMM_BYTES) + 1, GW_COMM_BYTES));
    if (thread->end_ns < interval->begin_ns && thread->state != OFF_CPU)
        change(schedule, thread, thread->end_ns, OFF_CPU);
    if (is_running && thread->state == RUNNING && thread->cpu != interval->subject.cpu)
        change(schedule, thread, interval->begin_ns, MOVING);
    thread->cpu = is_running ? (uint16_t)interval->subject.cpu : thread->cpu;
    const struct gw_causes *causes = interval->causes;
    if (causes && causes->priority >= -LTTNG_PRIORITY_BASE && causes->priority <= UINT8_MAX - LTTNG_PRIORITY_BASE)
        thread->priority = (uint8_t)(causes->priority + LTTNG_PRIORITY_BASE);
    const bool is_woken = causes && state == RUNNABLE && thread->state == OFF_CPU;
    if (is_woken && causes->target_cpu < GW_CPUS_MAX)
        thread->cpu = (uint16_t)causes->target_cpu;
    if (state != thread->state)
        change(schedule, thread, interval->begin_ns, state);
    if (is_woken)
        set_waker(&schedule->changes.at[schedule->changes.len - 1], &causes->waker);
    thread->end_ns = interval->end_ns;
    schedule->end_ns = GW_MAX(schedule->end_ns, interval->end_ns);
    return schedule->changes.len <= GW_SCHEDULE_CHANGES_MAX;
}

static int compare_changes(const void *left, const void *right)
{
    const struct gw_schedule_change *a = left, *b = right;
    return a->time_ns != b->time_ns ? GW_ORDER(a->time_ns, b->time_ns)
           : a->state != b->state   ? GW_ORDER(a->state, b->state)
                                    : GW_ORDER(a->thread, b->thread);
}

static void write_bundle(struct replay *replay, size_t number)
{
    struct gw_text *out = &replay->job->out, *events = &replay->cpus.at[number].events;
    const size_t packet = gw_proto_begin(out, TRACE_PACKET), bundle = gw_proto_begin(out, PACKET_FTRACE_EVENTS);
    gw_proto_number(out, BUNDLE_CPU, number);
    gw_text_add(out, events->at, events->len);
    gw_proto_end(out, bundle);
    gw_proto_end(out, packet);
    events->len = 0;
    gw_export_spill(replay->job);
}

/* A name, an id and a priority, in fields that follow one another. */
static void put_thread(struct gw_text *out, unsigned first_field, const struct gw_schedule_thread *thread)
{
    gw_proto_text(out, first_field, thread ? thread->comm : "swapper", GW_COMM_BYTES);
    gw_proto_number(out, first_field + 1, thread ? (uint64_t)thread->tid : 0);
    gw_proto_number(out, first_field + 2, thread ? thread->priority : USUAL_PRIORITY);
}

static size_t begin_event(struct gw_text *out, int64_t time_ns, uint64_t tid)
{
    const size_t event = gw_proto_begin(out, BUNDLE_EVENT);
    gw_proto_number(out, EVENT_TIMESTAMP, (uint64_t)time_ns);
    gw_proto_number(out, EVENT_PID, tid);
    return event;
}

static void end_event(struct replay *replay, uint16_t number, size_t event, size_t body)
{
    struct gw_text *out = &replay->cpus.at[number].events;
    gw_proto_end(out, body);
    gw_proto_end(out, event);
    if (out->len >= BUNDLE_BYTES)
        write_bundle(replay, number);
}

static void write_switch(struct replay *replay, uint16_t number, int64_t time_ns)
{
    struct cpu *cpu = &replay->cpus.at[number];
    struct gw_text *out = &cpu->events;
    const size_t event = begin_event(out, time_ns, cpu->leaving ? (uint64_t)cpu->leaving->tid : 0);
    const size_t body = gw_proto_begin(out, EVENT_SCHED_SWITCH);
    put_thread(out, SWITCH_PREV, cpu->leaving);
    gw_proto_number(out, SWITCH_PREV_STATE, cpu->way_out);
    put_thread(out, SWITCH_NEXT, cpu->running);
    end_event(replay, number, event, body);
}

static void write_wakeup(struct replay *replay, const struct gw_schedule_change *wakeup,
                         const struct gw_schedule_thread *woken)
{
    struct gw_text *out = &replay->cpus.at[wakeup->waker_cpu].events;
    const size_t event = begin_event(out, wakeup->time_ns, wakeup->waker_tid);
    if (wakeup->flags)
        gw_proto_number(out, EVENT_FLAGS, wakeup->flags);
    const size_t body = gw_proto_begin(out, EVENT_SCHED_WAKING);
    put_thread(out, WAKING_THREAD, woken);
    gw_proto_number(out, WAKING_TARGET_CPU, wakeup->cpu);
    end_event(replay, wakeup->waker_cpu, event, body);
}

static struct cpu *touch(struct replay *replay, uint16_t number)
{
    struct cpu *cpu = &replay->cpus.at[number];
    if (!cpu->has_changed) {
        *cpu = (struct cpu){ cpu->running, cpu->running, KERNEL_RUNNABLE, true, cpu->events };
        *GW_PUSH(replay->changed) = number;
    }
    return cpu;
}

static void take(struct replay *replay, struct gw_schedule_thread *thread, const struct gw_schedule_change *change)
{
    while (replay->cpus.len <= GW_MAX(change->cpu, change->waker_cpu))
        *GW_PUSH(replay->cpus) = (struct cpu){ 0 };
    thread->priority = change->priority;
    if (thread->state == RUNNING && replay->cpus.at[thread->cpu].running == thread) {
        struct cpu *cpu = touch(replay, thread->cpu);
        cpu->running = NULL;
        cpu->way_out = change->state == ENDED     ? KERNEL_DEAD
                       : change->state == OFF_CPU ? KERNEL_SLEEPING
                                                  : KERNEL_RUNNABLE;
        /* Perfetto must see it leave this CPU before it enters the other, even if two threads change places. */
        if (change->state == MOVING) {
            write_switch(replay, thread->cpu, change->time_ns);
            cpu->leaving = NULL;
        }
    } else if (change->state == RUNNABLE && thread->state != RUNNING) {
        write_wakeup(replay, change, thread);
    }
    if (change->state == RUNNING)
        touch(replay, change->cpu)->running = thread;
    thread->state = change->state;
    thread->cpu = change->cpu;
}

void gw_schedule_write(struct gw_schedule *schedule, struct gw_export_job *job)
{
    /* A timeline that stops on a CPU, while others go on, is that of a thread that has exited. */
    const bool is_whole = !job->filter.certainties && !job->filter.cpu_count;
    for (size_t i = 0; i < schedule->threads.len; i++) {
        struct gw_schedule_thread *thread = &schedule->threads.at[i];
        if (thread->state == RUNNING)
            change(schedule, thread, thread->end_ns,
                   thread->end_ns == schedule->end_ns ? RUNNABLE
                   : is_whole                         ? ENDED
                                                      : OFF_CPU);
        thread->state = OFF_CPU;
    }
    if (!schedule->changes.len)
        return;
    qsort(schedule->changes.at, schedule->changes.len, sizeof *schedule->changes.at, compare_changes);

    struct replay replay = { job };
    const struct gw_schedule_change *end = schedule->changes.at + schedule->changes.len;
    for (const struct gw_schedule_change *at = schedule->changes.at; at < end && !job->fault; at++) {
        take(&replay, &schedule->threads.at[at->thread], at);
        if (at + 1 < end && at[1].time_ns == at->time_ns)
            continue;
        for (size_t i = 0; i < replay.changed.len; i++) {
            struct cpu *cpu = &replay.cpus.at[replay.changed.at[i]];
            if (cpu->leaving || cpu->running)
                write_switch(&replay, replay.changed.at[i], at->time_ns);
            cpu->has_changed = false;
        }
        replay.changed.len = 0;
    }
    for (size_t i = 0; i < replay.cpus.len; i++) {
        if (replay.cpus.at[i].events.len)
            write_bundle(&replay, i);
        free(replay.cpus.at[i].events.at);
    }
    free(replay.cpus.at);
    free(replay.changed.at);
}

void gw_schedule_fini(struct gw_schedule *schedule)
{
    free(schedule->changes.at);
    free(schedule->threads.at);
    gw_map_fini(&schedule->thread_of_key);
}
