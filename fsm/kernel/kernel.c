/* Sets the kernel models up, and hands each record and edge to the part that follows it. */
#include "fsm/kernel/account.h"
#include "fsm/kernel/activity.h"
#include "fsm/kernel/calls.h"
#include "fsm/kernel/causes.h"
#include "fsm/kernel/describe.h"
#include "fsm/kernel/evidence.h"
#include "fsm/kernel/sched.h"
#include "fsm/kernel/threads.h"

#include <stdlib.h>
#include <string.h>

#define HOLES_PER_TRACE 16384
#define HOLES_PER_CPU 256
#define NOTES_MARGIN 2048 /* Records. Not all are noted, and a run of them goes by one decision. */
#define RECORDS_PER_TAKE (NOTES_MARGIN / 2)
#define PREFETCH_RECORDS 24

static void choose_state_encoding(struct gw_kernel *k)
{
    const struct gw_trace_info *info = k->context->opts.info;
    char *rest = NULL;
    const long major = info->kernel_release ? strtol(info->kernel_release, &rest, 10) : 0;
    const long minor = rest && *rest == '.' ? strtol(rest + 1, NULL, 10) : 0;
    const bool is_old_tracer =
        info->tracer_major == 2 && (info->tracer_minor < 9 || (info->tracer_minor == 9 && info->tracer_patch < 15) ||
                                    (info->tracer_minor == 10 && info->tracer_patch < 12));
    if (major > 0 && (major < 3 || (major == 3 && minor < 9)))
        k->state_encoding = GW_STATES_BEFORE_3_9;
    else if (major > 0 && (major < 4 || (major == 4 && minor < 14)))
        k->state_encoding = GW_STATES_BEFORE_4_14;
    else
        k->state_encoding = is_old_tracer ? GW_STATES_RAW : GW_STATES_REPORTED;
    k->softirqs_are_preempted = info->kernel_release && strstr(info->kernel_release, "-rt");
}

struct gw_kernel *gw_kernel_new(struct gw_context *context)
{
    struct gw_kernel *k = GW_NEW(struct gw_kernel);
    k->context = context;
    k->is_perf = gw_trace_is_perf(context->opts.info);
    k->threads_max = GW_THREADS_MAX;
    k->first_gap_ns = GW_TIME_MAX;
    k->reaping.next_ns = GW_TIME_MIN;
    memset(k->class_of_kind, 0xff, sizeof k->class_of_kind);
    for (size_t kind = 0; kind < GW_COUNT(k->recorded); kind++)
        k->recorded[kind] = GW_NEVER_RECORDED;
    const bool counts_per_thread = context->opts.strategy == GW_STRATEGY_THESIS && context->opts.listener.on_inferred;
    for (unsigned model = 0; model < GW_KERNEL_MODELS; model++)
        gw_engine_init(&k->engines[model], &(struct gw_engine_opts){ .machine = &gw_kernel_machines[model],
                                                                     .hooks = &gw_kernel_hooks[model],
                                                                     .ctx = k,
                                                                     .trust = &context->trust,
                                                                     .model = model,
                                                                     .counts_per_instance = model == GW_MODEL_THREAD &&
                                                                                            counts_per_thread });
    /* Missing switches hide whose system calls are whose, and a tracker hides all that other processes do. */
    gw_trust_link(&context->trust, 1U << GW_MODEL_THREAD | 1U << GW_MODEL_CPU, UINT32_MAX);
    gw_holes_init(&k->holes, HOLES_PER_TRACE);
    gw_holes_init(&k->dark, HOLES_PER_TRACE);
    gw_holes_init(&k->syscall_holes, HOLES_PER_TRACE);
    gw_holes_init(&k->unnamed, 4);
    if (context->opts.strategy == GW_STRATEGY_BEST)
        k->notes = gw_alloc(GW_NOTES, sizeof *k->notes);
    if (context->opts.listener.on_interval) {
        k->causes = gw_causes_new();
        context->window.has_values = true;
        k->calls = context->opts.listener.on_batch ? gw_resize(NULL, RECORDS_PER_TAKE, sizeof *k->calls) : NULL;
    }
    choose_state_encoding(k);
    gw_kernel_start_sweep(k);
    gw_threads_add(k, GW_IDLE_THREAD);
    return k;
}

struct gw_cpu *gw_kernel_add_cpu(struct gw_kernel *k, uint32_t id)
{
    while (k->cpus.len <= id)
        *GW_PUSH(k->cpus) = NULL;
    struct gw_cpu *cpu = k->cpus.at[id] = GW_NEW(struct gw_cpu);
    k->cpu_count++;
    cpu->id = id;
    cpu->current = cpu->newest = GW_NONE;
    cpu->expected.end_ns = cpu->last_event_ns = cpu->run_begin_ns = GW_TIME_MIN;
    gw_holes_init(&cpu->holes, HOLES_PER_CPU);
    gw_holes_init(&cpu->activity, HOLES_PER_CPU);
    gw_engine_start(&k->engines[GW_MODEL_CPU], &cpu->occupant, id, &cpu->holes, k->context->now_ns);
    for (size_t which = 0; which < GW_COUNT(cpu->interrupts); which++) {
        struct gw_interrupt *interrupt = &cpu->interrupts[which];
        gw_holes_init(&interrupt->holes, HOLES_PER_CPU);
        gw_engine_start(&k->engines[GW_MODEL_IRQ + which], &interrupt->x, id, &interrupt->holes, k->context->now_ns);
    }
    return cpu;
}

static void free_cpu(struct gw_cpu *cpu)
{
    if (!cpu)
        return;
    gw_holes_fini(&cpu->holes);
    gw_holes_fini(&cpu->activity);
    for (size_t which = 0; which < GW_COUNT(cpu->interrupts); which++)
        gw_holes_fini(&cpu->interrupts[which].holes);
    free(cpu->coming.holes.at);
    free(cpu);
}

void gw_kernel_free(struct gw_kernel *k)
{
    if (!k)
        return;
    for (size_t i = 0; i < k->cpus.len; i++)
        free_cpu(k->cpus.at[i]);
    for (size_t model = 0; model < GW_KERNEL_MODELS; model++)
        gw_engine_fini(&k->engines[model]);
    gw_holes_fini(&k->holes);
    gw_holes_fini(&k->dark);
    gw_holes_fini(&k->unnamed);
    gw_holes_fini(&k->syscall_holes);
    gw_map_fini(&k->thread_of_tid);
    gw_map_fini(&k->syscall_of_name);
    free(k->cpus.at);
    free(k->classes.at);
    free(k->threads.at);
    free(k->free_threads.at);
    free(k->leavers.at);
    free(k->syscalls.at);
    free(k->ended);
    free(k->notes);
    free(k->calls);
    gw_causes_free(k->causes);
    free(k);
}

/* With many threads, waiting for memory is most of what a scheduler event costs. */
static const struct gw_record *prefetch_threads(const struct gw_kernel *k, const struct gw_record *record,
                                                const struct gw_record *end)
{
    uint32_t indexes[PREFETCH_RECORDS];
    size_t count = 0;
    for (end = record + GW_MIN(end - record, PREFETCH_RECORDS); record < end; record++) {
        indexes[count] = record->other;
        count += (record->other < k->threads.len) & (record->kind != GW_REC_WAKEUP || !k->enabled[GW_REC_WAKING]);
    }
    for (size_t i = 0; i < count; i++) {
        gw_prefetch(gw_thread_at(k, indexes[i]), offsetof(struct gw_thread, newest_comm));
        if (k->causes)
            gw_causes_prefetch(k, indexes[i]);
    }
    return end;
}

static void take(struct gw_kernel *k, const struct gw_record *record)
{
    if (GW_UNLIKELY(record->kind == GW_REC_RENAME)) {
        gw_thread_name(k, gw_thread_at(k, record->subject), record->comm);
        return;
    }
    struct gw_cpu *cpu = k->cpus.at[record->cpu];
    if (GW_UNLIKELY(!cpu->is_clear || (record->subject != GW_NONE && record->subject != cpu->current)))
        gw_cpu_reconsider(k, cpu, record);
    if (k->is_noting)
        gw_history_note(k, cpu, record);
    switch ((enum gw_record_kind)record->kind) {
    case GW_REC_SYSCALL_ENTRY:
    case GW_REC_SYSCALL_EXIT:
        gw_activity_syscall(k, cpu, record);
        break;
    case GW_REC_SWITCH:
        gw_history_end_run(k, cpu, record->time_ns);
        gw_activity_switch(k, cpu, record);
        gw_sched_switch(k, cpu, record);
        break;
    case GW_REC_WAKING:
    case GW_REC_WAKEUP:
        if (k->is_used[GW_MODEL_THREAD])
            gw_sched_wake(k, record);
        break;
    case GW_REC_IRQ_ENTRY:
    case GW_REC_IRQ_EXIT:
    case GW_REC_SOFTIRQ_ENTRY:
    case GW_REC_SOFTIRQ_EXIT:
        gw_activity_interrupt(k, cpu, record);
        break;
    case GW_REC_WAKEUP_NEW:
    case GW_REC_FORK:
    case GW_REC_EXEC:
    case GW_REC_EXIT:
    case GW_REC_FREE:
    case GW_REC_DUMP:
        gw_sched_life_event(k, cpu, record);
        break;
    case GW_REC_MIGRATE:
        if (gw_is_thread(record->other))
            gw_thread_at(k, record->other)->home = record->detail;
        break;
    case GW_REC_OTHER:
    case GW_REC_RENAME:
    case GW_REC_USER:
        break;
    }
    if (k->causes)
        gw_causes_take(k, cpu, record);
}

/* Only the notes from just before a short gap are ever read, and the window shows the gaps coming. */
static bool is_gap_near(const struct gw_kernel *k, int64_t notes_ns)
{
    const struct gw_window *window = &k->context->window;
    const uint64_t far = window->head + GW_NOTES + NOTES_MARGIN;
    return far >= window->tail || gw_window_at(window, far)->time_ns >= notes_ns;
}

void gw_kernel_take(struct gw_kernel *k, uint64_t end, int64_t until_ns, int64_t notes_ns)
{
    struct gw_context *context = k->context;
    struct gw_window *window = &context->window;
    k->is_noting = k->notes && is_gap_near(k, notes_ns);
    const struct gw_record *record = gw_window_at(window, window->head);
    const uint64_t before_wrap = window->mask + 1 - (window->head & window->mask);
    const struct gw_record *stop = record + GW_MIN(GW_MIN(end - window->head, RECORDS_PER_TAKE), before_wrap);
    const struct gw_record *fetched = k->threads.len >= GW_THREADS_IN_CACHE ? record : stop;
    do {
        if (fetched < stop && fetched - record < PREFETCH_RECORDS / 2)
            fetched = prefetch_threads(k, fetched, stop);
        const struct gw_record *next =
            gw_is_syscall(record->kind) ? gw_calls_take_run(k, record, stop, until_ns) : record;
        if (next == record) {
            context->now_ns = record->time_ns;
            window->head++;
            take(k, next++);
        }
        record = next;
    } while (record < stop && record->time_ns <= until_ns && record->kind != GW_REC_USER);
}

void gw_kernel_expect_edge(struct gw_kernel *k, const struct gw_hole *hole, bool is_end)
{
    if (hole->cpu == GW_NONE || !(hole->models >> GW_MODEL_THREAD & 1))
        return;
    struct gw_cpu *cpu = gw_kernel_cpu(k, hole->cpu);
    gw_evidence_edge(k, cpu, hole, is_end);
    if (!is_end && hole->models >> GW_MODEL_CPU & 1)
        gw_coming_add(&cpu->coming, hole);
}

static void log_edge(struct gw_holes *holes, const struct gw_edge *edge, enum gw_kernel_model model)
{
    if (!(edge->hole.models >> model & 1))
        return;
    if (edge->is_end)
        gw_holes_end(holes, edge->time_ns);
    else
        gw_holes_begin(holes, &edge->hole);
}

void gw_kernel_take_edge(struct gw_kernel *k, const struct gw_edge *edge)
{
    log_edge(&k->holes, edge, GW_MODEL_THREAD);
    log_edge(&k->syscall_holes, edge, GW_MODEL_SYSCALL);
    if (edge->hole.gap && edge->hole.models >> GW_MODEL_THREAD & 1 && k->first_gap_ns == GW_TIME_MAX)
        gw_threads_note_first_gap(k, edge->hole.begin_ns);
    if (edge->hole.cpu == GW_NONE)
        return;
    struct gw_cpu *cpu = gw_kernel_cpu(k, edge->hole.cpu);
    log_edge(&cpu->activity, edge, GW_MODEL_SYSCALL);
    log_edge(&cpu->interrupts[0].holes, edge, GW_MODEL_IRQ);
    log_edge(&cpu->interrupts[1].holes, edge, GW_MODEL_SOFTIRQ);
    if (!(edge->hole.models >> GW_MODEL_CPU & 1))
        return;
    if (edge->is_end) {
        gw_cpu_hole_ends(k, cpu, edge->time_ns);
        gw_threads_reap(k);
        return;
    }
    gw_cpu_hole_begins(k, cpu, &edge->hole);
}

void gw_kernel_finish(struct gw_kernel *k)
{
    const int64_t now_ns = k->context->now_ns;
    for (size_t i = 0; i < k->cpus.len; i++) {
        struct gw_cpu *cpu = k->cpus.at[i];
        if (!cpu)
            continue;
        if (cpu->holes.open)
            gw_cpu_give_unobserved(k, cpu, now_ns);
        gw_engine_flush(&k->engines[GW_MODEL_CPU], &cpu->occupant, now_ns);
        for (size_t which = 0; which < GW_COUNT(cpu->interrupts); which++)
            gw_engine_flush(&k->engines[GW_MODEL_IRQ + which], &cpu->interrupts[which].x, now_ns);
    }
    k->is_finishing = true;
    for (uint32_t index = 1; index < k->threads.len; index++)
        if (gw_thread_at(k, index)->is_live)
            gw_thread_restart(k, index);
}

int64_t gw_kernel_running_tid(const struct gw_kernel *k, uint32_t cpu_id, uint64_t *gap)
{
    const struct gw_cpu *cpu = gw_kernel_has_cpu(k, cpu_id) ? k->cpus.at[cpu_id] : NULL;
    *gap = cpu && cpu->is_dark ? cpu->holes.last_gap.gap : 0;
    return cpu && cpu->is_clear ? (int64_t)gw_thread_at(k, cpu->current)->tid : GW_NO_TID;
}

const char *gw_kernel_comm(const struct gw_kernel *k, int64_t tid)
{
    const uint32_t index = gw_map_get(&k->thread_of_tid, (uint64_t)tid);
    return gw_is_thread(index) && gw_thread_at(k, index)->comm[0] ? gw_thread_at(k, index)->comm : NULL;
}

bool gw_kernel_has_schedule(const struct gw_kernel *k)
{
    return k->enabled[GW_REC_SWITCH];
}

size_t gw_kernel_thread_slots(const struct gw_kernel *k)
{
    return k->threads.len;
}

size_t gw_kernel_cpu_count(const struct gw_kernel *k)
{
    return k->cpu_count;
}

/* The models that rest on sched_switch only start at the first one. */
static bool is_enabled(const struct gw_kernel *k, enum gw_kernel_model model)
{
    const bool has_calls = k->enabled[GW_REC_SYSCALL_ENTRY] && k->enabled[GW_REC_SYSCALL_EXIT];
    return k->is_used[model] ||
           (k->enabled[GW_REC_SWITCH] && (model <= GW_MODEL_CPU || (model == GW_MODEL_SYSCALL && has_calls)));
}

static const char *unchecked(const struct gw_kernel *k, enum gw_kernel_model model)
{
    if (!k->context->opts.info->has_cpu)
        return "the trace does not say which CPU an event is from";
    if (is_enabled(k, model))
        return model == GW_MODEL_THREAD && !k->enabled[k->wake_kind]
                   ? "not enabled: sched_wakeup; blocked cannot be told from runnable"
                   : NULL;
    if (model == GW_MODEL_SYSCALL && k->enabled[GW_REC_SYSCALL_ENTRY] && k->enabled[GW_REC_SYSCALL_EXIT])
        return "not enabled: sched_switch or the context tid, to tell which thread made a call";
    static const char *const needs[] = { "not enabled: sched_switch", "not enabled: sched_switch",
                                         "not enabled: system call entries and exits",
                                         "not enabled: irq_handler_entry and irq_handler_exit",
                                         "not enabled: irq_softirq_entry and irq_softirq_exit" };
    return needs[model];
}

void gw_kernel_models(const struct gw_kernel *k, struct gw_model_status status[GW_KERNEL_MODELS])
{
    for (enum gw_kernel_model model = 0; model < GW_KERNEL_MODELS; model++) {
        status[model] = (struct gw_model_status){ .is_used = is_enabled(k, model),
                                                  .bounds_threads = model == GW_MODEL_THREAD,
                                                  .unchecked = unchecked(k, model) };
        gw_engine_status(&k->engines[model], &status[model]);
    }
}
