#include "tests/support/simulator.h"

#include <stdlib.h>

#define STEP_NS_MIN 2
#define STEP_SPREAD_NS 4000 /* On one CPU. */

struct pool {
    uint32_t *tids;
    uint32_t len;
};

struct sim {
    struct sim_opts opts;
    uint64_t random, emitted;
    int64_t now_ns;
    uint32_t *running;
    uint8_t *open_call; /* Per thread, the kind of the exit that it owes, or 0. */
    struct pool runnable, asleep, unused;
};

static uint32_t roll(struct sim *sim, uint32_t below)
{
    return sim_random(&sim->random, below);
}

double sim_mean_step_ns(uint32_t cpus)
{
    const uint32_t spread_ns = STEP_SPREAD_NS / cpus;
    return STEP_NS_MIN + spread_ns / 2.0;
}

static void emit(struct sim *sim, enum sim_kind kind, uint32_t cpu, uint32_t other, uint32_t detail)
{
    sim->now_ns += STEP_NS_MIN + roll(sim, STEP_SPREAD_NS / sim->opts.cpus + 1);
    sim->emitted++;
    sim->opts.on_event(sim->opts.ctx, &(struct sim_event){ sim->now_ns, kind, cpu, sim->running[cpu], other, detail });
}

static uint32_t take(struct sim *sim, struct pool *pool)
{
    const uint32_t at = roll(sim, pool->len), tid = pool->tids[at];
    pool->tids[at] = pool->tids[--pool->len];
    return tid;
}

static void give(struct pool *pool, uint32_t tid)
{
    pool->tids[pool->len++] = tid;
}

static void schedule(struct sim *sim, uint32_t cpu, uint32_t prev_state)
{
    const uint32_t prev = sim->running[cpu];
    if (!sim->runnable.len && prev_state == SIM_PREEMPTED)
        return;
    const uint32_t next = sim->runnable.len ? take(sim, &sim->runnable) : 0;
    emit(sim, SIM_SWITCH, cpu, next, prev_state);
    sim->running[cpu] = next;
    if (prev)
        give(prev_state == SIM_PREEMPTED ? &sim->runnable
             : prev_state == SIM_ASLEEP  ? &sim->asleep
                                         : &sim->unused,
             prev);
}

static void wake(struct sim *sim, uint32_t cpu)
{
    if (!sim->asleep.len || sim->runnable.len > 2 * sim->opts.cpus)
        return;
    const uint32_t tid = take(sim, &sim->asleep);
    emit(sim, SIM_WAKING, cpu, tid, 0);
    emit(sim, SIM_WAKEUP, cpu, tid, 0);
    give(&sim->runnable, tid);
}

static void interrupt(struct sim *sim, uint32_t cpu)
{
    const uint32_t line = roll(sim, 3);
    emit(sim, SIM_IRQ_ENTRY, cpu, 0, line);
    wake(sim, cpu);
    emit(sim, SIM_IRQ_EXIT, cpu, 0, line);
    schedule(sim, cpu, SIM_PREEMPTED);
}

static void fork_or_exit(struct sim *sim, uint32_t cpu)
{
    if (sim->unused.len < sim->opts.threads + roll(sim, 2)) {
        emit(sim, SIM_EXIT, cpu, 0, 0);
        schedule(sim, cpu, SIM_DEAD);
        return;
    }
    const uint32_t child = take(sim, &sim->unused);
    emit(sim, SIM_FORK, cpu, child, 0);
    emit(sim, SIM_WAKEUP_NEW, cpu, child, 0);
    give(&sim->runnable, child);
}

static void step(struct sim *sim, uint32_t cpu)
{
    const uint32_t tid = sim->running[cpu], choice = roll(sim, 100);
    uint8_t *call = &sim->open_call[tid];
    if (!tid && sim->runnable.len) {
        schedule(sim, cpu, SIM_PREEMPTED);
    } else if (!tid || choice < 5) {
        interrupt(sim, cpu);
    } else if (choice < 7 && !*call) {
        fork_or_exit(sim, cpu);
    } else if (!*call) {
        *call = choice < 12 ? SIM_OPEN_EXIT : SIM_READ_EXIT;
        emit(sim, *call - 1, cpu, 0, roll(sim, 200));
    } else if (choice < 25) {
        schedule(sim, cpu, SIM_ASLEEP);
    } else if (choice < 40) {
        wake(sim, cpu);
    } else {
        emit(sim, *call, cpu, 0, 0);
        *call = 0;
    }
}

void sim_run(const struct sim_opts *opts)
{
    const uint32_t tids = 2 * opts->threads + 1;
    struct sim sim = { .opts = *opts,
                       .random = opts->seed << 32,
                       .now_ns = GW_NS_PER_S,
                       .running = gw_alloc(opts->cpus, sizeof *sim.running),
                       .open_call = gw_alloc(tids, 1) };
    struct pool *const pools[] = { &sim.runnable, &sim.asleep, &sim.unused };
    for (size_t i = 0; i < GW_COUNT(pools); i++)
        pools[i]->tids = gw_alloc(tids, sizeof *pools[i]->tids);
    for (uint32_t tid = 1; tid < tids; tid++)
        give(tid <= opts->threads ? &sim.asleep : &sim.unused, tid);
    while (sim.emitted < opts->events)
        step(&sim, roll(&sim, opts->cpus));
    for (size_t i = 0; i < GW_COUNT(pools); i++)
        free(pools[i]->tids);
    free(sim.running);
    free(sim.open_call);
}
