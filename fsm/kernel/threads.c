#include "fsm/kernel/threads.h"

#include "fsm/kernel/account.h"
#include "fsm/kernel/causes.h"

#define ENDED_SLOTS 32768
#define YOUNG_IDS 65536       /* So many forks can be lost in a row, and the threads still be known for new. */
#define THREADS_UNASKED 16384 /* A table grows to so many without asking whether there is room. */
#define SUSPECTS_KEPT 512
#define ADDED_PER_REAPING_MIN 256
#define REAPING_PERIOD_NS GW_NS_PER_S

static struct gw_ended_thread *ended_slot(struct gw_kernel *k, uint32_t tid)
{
    k->ended = k->ended ? k->ended : gw_alloc(ENDED_SLOTS, sizeof *k->ended);
    return &k->ended[tid % ENDED_SLOTS];
}

/* A thread that is first seen now may have been running or waiting in any gap, but not before its id was free. */
static void start(struct gw_kernel *k, uint32_t index)
{
    struct gw_thread *thread = gw_thread_at(k, index);
    const struct gw_ended_thread *ended = ended_slot(k, thread->tid);
    const int64_t now_ns = k->context->now_ns;
    thread->account = k->period;
    if (ended->tid == thread->tid && thread->tid)
        thread->account.begin_ns = GW_MAX(thread->account.begin_ns, ended->end_ns);
    thread->account.may_be_unnamed = true;
    thread->account.may_wait_since_ns =
        ended->tid == thread->tid ? GW_MAX(k->first_gap_ns, ended->end_ns) : k->first_gap_ns;
    thread->cpu = thread->home = GW_NONE;
    thread->is_exiting = thread->is_waking = thread->is_woken = thread->was_unwoken = thread->may_be_asleep = false;
    thread->has_ended = ended->tid == thread->tid;
    thread->silent_periods = 0;
    gw_engine_start(&k->engines[GW_MODEL_THREAD], &thread->life, index, &k->holes, now_ns);
    gw_engine_start(&k->engines[GW_MODEL_SYSCALL], &thread->syscall, index, gw_off_cpu_holes(k), now_ns);
    thread->life.since_ns = thread->account.begin_ns;
    if (k->causes)
        gw_causes_start_thread(k, index);
}

static bool is_nothing(const struct gw_thread *thread)
{
    return !thread->life.exists && !thread->syscall.exists;
}

static void free_slot(struct gw_kernel *k, uint32_t index)
{
    struct gw_thread *thread = gw_thread_at(k, index);
    gw_map_remove(&k->thread_of_tid, thread->tid);
    thread->is_live = false;
    *GW_PUSH(k->free_threads) = index;
}

static bool is_nearly_out(const struct gw_kernel *k, const struct gw_thread *thread)
{
    return thread->last_record < k->context->window.head + GW_RENAMES_PER_EVENT_MAX;
}

static void free_leavers(struct gw_kernel *k)
{
    size_t kept = 0;
    for (size_t i = 0; i < k->leavers.len; i++) {
        const uint32_t index = k->leavers.at[i];
        const struct gw_thread *thread = gw_thread_at(k, index);
        if (!thread->is_live || !is_nothing(thread) || thread->cpu != GW_NONE)
            continue;
        if (thread->last_record < k->context->window.head)
            free_slot(k, index);
        else if (is_nearly_out(k, thread))
            k->leavers.at[kept++] = index;
    }
    k->leavers.len = kept;
}

/* Under a cap on memory the table stops short of its limit, so that loss is still counted. Doubling it must
 * leave twice as much again for all else that is kept per thread. */
static bool is_full(struct gw_kernel *k)
{
    const size_t slots = k->threads.cap;
    if (k->thread_of_tid.len == slots && slots >= THREADS_UNASKED && slots < k->threads_max &&
        !gw_has_room(3 * slots * sizeof *k->threads.at))
        k->threads_max = slots;
    return k->thread_of_tid.len >= k->threads_max;
}

uint32_t gw_threads_add(struct gw_kernel *k, uint32_t tid)
{
    free_leavers(k);
    if (is_full(k)) {
        k->context->counters.of[GW_COUNTER_INSTANCES_DROPPED]++;
        /* The events of threads that are left out are missing as if they had been filtered. */
        gw_trust_contradict(&k->context->trust, GW_MODEL_THREAD, k->context->now_ns);
        k->context->opts.is_partial = true;
        gw_trust_bar(&k->context->trust, UINT32_MAX);
        return GW_NONE;
    }
    const uint32_t index = k->free_threads.len ? k->free_threads.at[--k->free_threads.len] : (uint32_t)k->threads.len++;
    GW_RESERVE(k->threads, k->threads.len);
    k->threads.at[index] =
        (struct gw_thread){ .tid = tid, .pid = GW_NONE, .is_live = true, .first_record = k->context->window.tail };
    k->threads.at[index].is_young = k->reaping.forked_tid && tid - k->reaping.forked_tid < YOUNG_IDS;
    k->threads.at[index].lane = ++k->last_lane;
    k->reaping.added++;
    gw_map_put(&k->thread_of_tid, tid, index);
    start(k, index);
    return index;
}

void gw_threads_note_birth(struct gw_kernel *k, uint32_t index)
{
    struct gw_thread *thread = gw_thread_at(k, index);
    thread->is_young = true;
    thread->first_record = k->context->window.tail;
    k->reaping.forked_tid = thread->tid;
}

void gw_threads_note_first_gap(struct gw_kernel *k, int64_t begin_ns)
{
    k->first_gap_ns = begin_ns;
    for (struct gw_thread *thread = k->threads.at; thread < k->threads.at + k->threads.len; thread++)
        if (!thread->life.exists)
            thread->account.may_wait_since_ns = begin_ns;
}

void gw_thread_restart(struct gw_kernel *k, uint32_t index)
{
    struct gw_thread *thread = gw_thread_at(k, index);
    const int64_t now_ns = k->context->now_ns;
    gw_engine_flush(&k->engines[GW_MODEL_SYSCALL], &thread->syscall, now_ns);
    if (thread->life.exists) {
        gw_engine_flush(&k->engines[GW_MODEL_THREAD], &thread->life, now_ns);
        gw_account_stop_waiting(&thread->account, now_ns);
        gw_account_report(k, thread, !k->is_finishing);
        *ended_slot(k, thread->tid) = (struct gw_ended_thread){ thread->tid, now_ns };
    }
    start(k, index);
}

void gw_thread_end(struct gw_kernel *k, uint32_t index)
{
    struct gw_thread *thread = gw_thread_at(k, index);
    if (!thread->is_live)
        return;
    gw_thread_restart(k, index);
    thread->parent = 0;
    if (thread->last_record < k->context->window.head)
        free_slot(k, index);
    else if (is_nearly_out(k, thread))
        *GW_PUSH(k->leavers) = index;
}

void gw_kernel_start_sweep(struct gw_kernel *k)
{
    free_leavers(k);
    k->sweep_at = 1;
    gw_account_open(k, &k->period);
}

static bool may_have_ended(const struct gw_kernel *k, const struct gw_thread *thread)
{
    return !gw_instance_is_settled(&thread->life) && thread->cpu == GW_NONE &&
           thread->last_record < k->context->window.head;
}

void gw_threads_reap(struct gw_kernel *k)
{
    struct gw_reaping *reaping = &k->reaping;
    const uint64_t head = k->context->window.head;
    if (reaping->added < GW_MAX(ADDED_PER_REAPING_MIN, k->threads.len / 16) || k->context->now_ns < reaping->next_ns)
        return;
    size_t suspects = 0;
    for (uint32_t index = 1; index < k->threads.len; index++) {
        const struct gw_thread *thread = gw_thread_at(k, index);
        /* One that has been silent for less time than it was seen alive is likelier asleep. */
        if (!thread->is_live || !thread->is_young || !may_have_ended(k, thread) ||
            head - thread->last_record < thread->last_record - thread->first_record)
            continue;
        if (reaping->suspects > SUSPECTS_KEPT && thread->last_record < reaping->head)
            gw_thread_end(k, index);
        else
            suspects++;
    }
    *reaping = (struct gw_reaping){ reaping->forked_tid, 0, suspects, head,
                                    GW_MIN(k->context->now_ns + REAPING_PERIOD_NS, GW_TIME_MAX) };
}

static void sweep_thread(struct gw_kernel *k, uint32_t index)
{
    struct gw_thread *thread = gw_thread_at(k, index);
    const int64_t now_ns = k->context->now_ns;
    if (thread->syscall.exists)
        gw_engine_flush_period(&k->engines[GW_MODEL_SYSCALL], &thread->syscall, now_ns);
    if (thread->life.exists) {
        gw_engine_flush(&k->engines[GW_MODEL_THREAD], &thread->life, now_ns);
        gw_account_report(k, thread, false);
    }
    const bool is_crowded = k->thread_of_tid.len > k->threads_max / 2;
    if (may_have_ended(k, thread) &&
        ++thread->silent_periods > (is_nothing(thread)                 ? 0
                                    : is_crowded || thread->is_exiting ? 1
                                                                       : GW_SILENT_PERIODS_MAX))
        gw_thread_end(k, index);
}

bool gw_kernel_sweep(struct gw_kernel *k, size_t budget)
{
    for (; budget && k->sweep_at < k->threads.len; budget--, k->sweep_at++)
        if (k->threads.at[k->sweep_at].is_live)
            sweep_thread(k, (uint32_t)k->sweep_at);
    return k->sweep_at >= k->threads.len;
}
