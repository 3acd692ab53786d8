/* What the kernel models know about one trace. */
#pragma once

#include "fsm/engine.h"
#include "fsm/kernel/history.h"
#include "fsm/kernel/kernel.h"
#include "fsm/kernel/machines.h"
#include "fsm/recorded.h"

#include <string.h>

#define GW_THREADS_MAX (1u << 20)
#define GW_IDLE_THREAD 0 /* Its index, as well as its id. It stands for every CPU's idle task and has no timeline. */
#define GW_THREADS_IN_CACHE 1024
#define GW_FRESH_TIDS 256

/* A thread's sums since its last report. */
struct gw_account {
    int64_t on_ns, off_ns; /* Certain time on a CPU, and off every CPU. */
    int64_t woken_ns;      /* Its wake-up, while the wait since then is certain up to waited_until_ns. */
    int64_t waited_until_ns;
    int64_t may_wait_since_ns; /* The earliest that a wait which may still be going on can have begun. */
    int64_t latency_certain_ns, latency_possible_ns;
    int64_t first_certain_ns, first_possible_ns; /* The same for its first run, which those two leave out. */
    int64_t guessed_ns;                          /* Expected time on a CPU that is not certain. */
    int64_t begin_ns;
    uint64_t dark_clock, unnamed_clock; /* Their readings at begin_ns. */
    bool is_first_wait;
    bool may_be_unnamed; /* It may be what a CPU was running when its stream began. */
    bool is_unbounded;   /* Events are missing that no hole accounts for. */
};

struct gw_thread {
    struct gw_instance life;
    uint32_t tid;
    uint32_t pid;     /* GW_NONE if no event has told. */
    uint32_t parent;  /* Its id, or 0. */
    uint32_t cpu;     /* While running. */
    uint32_t home;    /* The CPU that it last ran on, or is queued for. */
    uint32_t program; /* A hash of newest_comm, so a child that is about to exec counts as what it will be. */
    bool is_live;     /* The slot is in use. */
    bool is_exiting;
    bool has_ended;   /* The last thread with this id has. */
    bool is_waking;   /* It has had a sched_waking, and no sched_wakeup or switch since. */
    bool is_young;    /* It began during the trace. */
    bool is_woken;    /* It has certainly been woken, and has not run since. */
    bool was_unwoken; /* It has been switched in from a sleep that no recorded wake-up ended. */
    /* Its last switch had a prev_state of 0, which some kernels also give a thread that is frozen or waits for a
     * real-time lock; and nothing ran after it. */
    bool may_be_asleep, left_cpu_idle;
    uint8_t silent_periods;
    uint16_t last_absent_cpu; /* Plus one. See gw_evidence_odd_target. */
    struct gw_account account;
    struct gw_instance syscall;
    char comm[GW_COMM_BYTES];
    uint64_t lane; /* Of its system calls. It gets a new one with each id and each name. */
    /* As of the newest record in the window. */
    char newest_comm[GW_COMM_BYTES];
    uint64_t first_record, last_record;
};

struct gw_interrupt {
    struct gw_instance x;
    struct gw_holes holes;
    uint32_t nested;
};

struct gw_cpu {
    uint32_t id;
    uint32_t current;                 /* A thread's index, or GW_NONE. A guess while the CPU is dark. */
    bool is_clear;                    /* It has begun, and `current` is certain. */
    bool has_begun, has_stream_begun; /* Its first event, and its first packet, have left the window. */
    bool is_dark;                     /* From a hole until an event shows what the CPU runs. */
    bool is_unnamed;                  /* From its first event until one shows what it runs. */
    bool has_stream, is_observed;     /* The latter once that stream has begun. */
    bool is_target;                   /* A thread was sent to it before that. */
    uint32_t newest;                  /* What it runs as of its newest switch in the window, or GW_NONE. */
    int64_t newest_ns;
    struct gw_expected_holes expected;
    int64_t last_event_ns;
    struct gw_instance occupant;
    struct gw_holes holes;    /* That can hide a switch. */
    struct gw_holes activity; /* That can hide a system call, or who made it. */
    struct gw_interrupt interrupts[2];
    struct gw_coming coming; /* Holes that can hide a switch. Each is passed when it begins. */
    int64_t run_begin_ns;    /* Since when `current` is known to have run. */
    uint64_t run_count;
    struct gw_cpu_run runs[GW_RUNS_PER_CPU];
};

struct gw_kernel_class {
    struct gw_record call; /* What every record of a system call starts as. */
    const char *name;
    uint8_t kind;
    bool has_actor; /* It has the context `tid`. */
    uint8_t slots;  /* A bit for each that is bound. */
    uint32_t channel;
    uint32_t syscall; /* GW_ANY_DETAIL for an exit that does not say. */
    bool has_result;
    bool is_plain_call; /* A system call that needs no field read but its result. */
    uint8_t clue;       /* See gw_clue. */
    const char *vector; /* The name of the interrupt that it enters, if it is GW_CLUE_VECTOR_ENTRY. */
};

struct gw_syscall {
    const char *name, *entry, *exit; /* The last two are event names, or NULL when not enabled. */
    uint32_t classes[2];             /* Their classes, or GW_NONE. */
    bool is_exec, is_unknown, never_returns;
};

struct gw_ended_thread {
    uint32_t tid;
    int64_t end_ns;
};

/* See gw_threads_reap. */
struct gw_reaping {
    uint32_t forked_tid;    /* The last whose birth entered the window. */
    size_t added, suspects; /* Threads since the last round, and those that it found and left. */
    uint64_t head;          /* The window's, at the last round. */
    int64_t next_ns;
};

/* Values of prev_state. A preempted thread's is TASK_STATE_MAX, which has grown with each new state. */
enum {
    GW_PREV_RUNNING = 0,
    GW_PREV_EXIT_DEAD = 16,
    GW_PREV_EXIT_ZOMBIE = 32,
    GW_PREV_DEAD_BEFORE_4_14 = 64,
    GW_PREV_DEAD_RAW = 128,
    GW_PREV_MAX_REPORTED = 256,
    GW_PREV_MAX_BEFORE_3_9 = 512,
    GW_PREV_MAX_BEFORE_4_2 = 1024,
    GW_PREV_IDLE_RAW = 1026,
    GW_PREV_MAX_BEFORE_4_8 = 2048,
    GW_PREV_MAX_RAW = 4096,
};

struct gw_kernel {
    struct gw_context *context;
    GW_VECTOR(struct gw_kernel_class) classes;
    GW_VECTOR(struct gw_thread) threads; /* Only moves while an event enters the window. */
    struct gw_map thread_of_tid;
    size_t threads_max;
    GW_VECTOR(struct gw_cpu *) cpus; /* By id. NULL for those not seen. */
    struct gw_engine engines[GW_KERNEL_MODELS];
    struct gw_kernel_causes *causes; /* NULL unless intervals are given out. */
    struct gw_plain_interval *calls; /* NULL unless batches are. */
    uint64_t last_lane;

    const char *enabled[GW_REC_OTHER];    /* Per kind of record, the name of one event of that kind, or NULL. */
    uint32_t class_of_kind[GW_REC_OTHER]; /* Its class, or GW_NONE. */
    struct gw_recorded recorded[GW_REC_OTHER + 1];
    bool is_used[GW_KERNEL_MODELS];
    bool is_perf, has_actor, is_finishing, knows_streams;
    uint64_t unwoken_weight, wakeups_at_unwoken; /* See note_unwoken. */
    uint8_t wake_kind;                           /* The record that makes a sleeper runnable. */
    enum { GW_STATES_BEFORE_3_9, GW_STATES_BEFORE_4_14, GW_STATES_RAW, GW_STATES_REPORTED } state_encoding;
    bool softirqs_are_preempted;

    struct gw_holes holes;         /* That can hide a scheduler event, on any CPU. */
    struct gw_holes dark, unnamed; /* While any CPU is so. */
    struct gw_holes syscall_holes; /* On any CPU, for a trace that does not say which a thread is on. */

    GW_VECTOR(struct gw_syscall) syscalls;
    struct gw_map syscall_of_name;
    const char *any_syscall_exit; /* Tracers before 2.6 have one event for all. */

    /* For the strategy `best`. The first is NULL under another. */
    struct gw_note *notes;
    uint64_t note_count;
    bool is_noting;
    uint32_t sched_channel, newest_tid;

    GW_VECTOR(uint32_t) free_threads;
    GW_VECTOR(uint32_t) leavers;   /* They ended at their last record, and are freed once that is done with. */
    struct gw_ended_thread *ended; /* The last to end, by a hash of the id. */
    struct gw_reaping reaping;
    size_t cpu_count, sweep_at;
    int64_t first_gap_ns;
    struct gw_account period; /* Where the account of a thread that is first seen now starts. */
};

GW_INLINE struct gw_thread *gw_thread_at(const struct gw_kernel *k, uint32_t index)
{
    return &k->threads.at[index];
}

GW_INLINE bool gw_is_thread(uint32_t index)
{
    return index - 1 < GW_NONE - 1;
}

static inline void gw_thread_name(struct gw_kernel *k, struct gw_thread *thread, const char comm[GW_COMM_BYTES])
{
    memcpy(thread->comm, comm, GW_COMM_BYTES);
    thread->lane = ++k->last_lane;
}

/* Ids are given out in order, so one just past the last that was seen forked belongs to a thread that is new. */
static inline bool gw_is_fresh_tid(const struct gw_kernel *k, uint32_t tid)
{
    return k->newest_tid && tid - k->newest_tid - 1 < GW_FRESH_TIDS;
}

GW_INLINE const char *gw_record_name(const struct gw_kernel *k, const struct gw_record *record)
{
    return k->classes.at[record->cls].name;
}

struct gw_cpu *gw_kernel_add_cpu(struct gw_kernel *k, uint32_t id);

GW_INLINE bool gw_kernel_has_cpu(const struct gw_kernel *k, uint32_t id)
{
    return id < k->cpus.len && k->cpus.at[id];
}

GW_INLINE struct gw_cpu *gw_kernel_cpu(struct gw_kernel *k, uint32_t id)
{
    return GW_LIKELY(gw_kernel_has_cpu(k, id)) ? k->cpus.at[id] : gw_kernel_add_cpu(k, id);
}

/* end_ns if events of this kind were being recorded then, or else when that was last shown. */
static inline int64_t gw_kernel_recorded_until(const struct gw_kernel *k, uint8_t kind, int64_t end_ns)
{
    return k->context->trust.knows_settings ? end_ns : gw_recorded_until(&k->recorded[kind], end_ns);
}

static inline void gw_kernel_note_quirk(struct gw_kernel *k)
{
    k->context->counters.of[GW_COUNTER_KERNEL_QUIRKS]++;
}

GW_INLINE struct gw_task gw_task_of(const struct gw_kernel *k, uint32_t index)
{
    const struct gw_thread *thread = gw_thread_at(k, index == GW_NONE ? GW_IDLE_THREAD : index);
    return (struct gw_task){ thread->tid, thread->program };
}

/* Notes an event, before the models take it. */
GW_INLINE void gw_history_note(struct gw_kernel *k, struct gw_cpu *cpu, const struct gw_record *record)
{
    struct gw_note *note = &k->notes[k->note_count++ % GW_NOTES];
    note->record = *record;
    note->actor = gw_task_of(k, cpu->current);
    note->target = gw_task_of(k, record->other);
    note->record.model = cpu->is_clear ? GW_NOTE_CLEAN : GW_NOTE_NEAR_GAP;
}

/* The current thread's run on a CPU ends, as far as it is known. */
GW_INLINE void gw_history_end_run(struct gw_kernel *k, struct gw_cpu *cpu, int64_t time_ns)
{
    if (cpu->current != GW_NONE && cpu->run_begin_ns < time_ns)
        cpu->runs[cpu->run_count++ % GW_RUNS_PER_CPU] =
            (struct gw_cpu_run){ cpu->run_begin_ns, time_ns, cpu->current, gw_thread_at(k, cpu->current)->tid,
                                 !cpu->is_clear };
    cpu->run_begin_ns = time_ns;
}
