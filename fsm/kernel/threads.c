#include "fsm/kernel/threads.h"

#include "fsm/kernel/account.h"

#define ENDED_SLOTS 32768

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
    thread->is_exiting = thread->is_waking = false;
    thread->has_ended = ended->tid == thread->tid;
    thread->silent_periods = 0;
    gw_engine_start(&k->engines[GW_MODEL_THREAD], &thread->life, index, &k->holes, now_ns);
    gw_engine_start(&k->engines[GW_MODEL_SYSCALL], &thread->syscall, index, gw_off_cpu_holes(k), now_ns);
    thread->life.since_ns = thread->account.begin_ns;
}

uint32_t gw_threads_add(struct gw_kernel *k, uint32_t tid)
{
    if (k->thread_of_tid.len >= GW_THREADS_MAX) {
        k->context->counters.of[GW_COUNTER_INSTANCES_DROPPED]++;
        gw_engine_withdraw(&k->engines[GW_MODEL_THREAD]);
        return GW_NONE;
    }
    const uint32_t index = k->free_threads.len ? k->free_threads.at[--k->free_threads.len] : (uint32_t)k->threads.len++;
    GW_RESERVE(k->threads, k->threads.len);
    k->threads.at[index] = (struct gw_thread){ .tid = tid, .pid = GW_NONE, .is_live = true };
    gw_map_put(&k->thread_of_tid, tid, index);
    start(k, index);
    return index;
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
        gw_account_report(k, thread);
        *ended_slot(k, thread->tid) = (struct gw_ended_thread){ thread->tid, now_ns };
    }
    start(k, index);
}

void gw_thread_end(struct gw_kernel *k, uint32_t index)
{
    struct gw_thread *thread = gw_thread_at(k, index);
    const struct gw_window *window = &k->context->window;
    gw_thread_restart(k, index);
    if (thread->last_record >= window->head && window->head < window->tail)
        return;
    gw_map_remove(&k->thread_of_tid, thread->tid);
    thread->is_live = false;
    *GW_PUSH(k->free_threads) = index;
}

void gw_kernel_start_sweep(struct gw_kernel *k)
{
    k->sweep_at = 1;
    gw_account_open(k, &k->period);
}

static void sweep_thread(struct gw_kernel *k, uint32_t index)
{
    struct gw_thread *thread = gw_thread_at(k, index);
    const int64_t now_ns = k->context->now_ns;
    if (thread->syscall.exists)
        gw_engine_flush(&k->engines[GW_MODEL_SYSCALL], &thread->syscall, now_ns);
    if (thread->life.exists) {
        gw_engine_flush(&k->engines[GW_MODEL_THREAD], &thread->life, now_ns);
        gw_account_report(k, thread);
    }
    const bool is_crowded = k->thread_of_tid.len > GW_THREADS_MAX / 2;
    const bool may_have_ended = !gw_instance_is_settled(&thread->life) && thread->cpu == GW_NONE;
    const bool is_nothing = !thread->life.exists && !thread->syscall.exists;
    if (may_have_ended && thread->last_record < k->context->window.head &&
        ++thread->silent_periods > (is_nothing                         ? 0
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
