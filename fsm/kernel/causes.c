#include "fsm/kernel/causes.h"

#include "fsm/names.h"

#include <stdlib.h>
#include <string.h>

#define VECTOR_PREFIX "x86_irq_vectors_"

enum { SOFTIRQ_TIMER = 1, SOFTIRQ_NET_TX, SOFTIRQ_NET_RX, SOFTIRQ_BLOCK, SOFTIRQ_HRTIMER = 8 };

static const char *const softirq_names[] = { "HI",       "TIMER",   "NET_TX", "NET_RX",  "BLOCK",
                                             "IRQ_POLL", "TASKLET", "SCHED",  "HRTIMER", "RCU" };

struct thread_causes {
    /* These describe the stay in `state` whose next interval begins at next_ns. */
    int64_t next_ns;
    uint8_t state;
    enum gw_wait wait;
    uint32_t target_cpu;
    int32_t priority;
    struct gw_waker waker;

    struct gw_waker waking;                    /* From a sched_waking whose sched_wakeup has not come. */
    GW_VECTOR(struct gw_migration) migrations; /* That no interval has had yet. */
    size_t migrations_given;                   /* Apart from so many at its start. */
};

/* Something that a CPU has entered and not left. */
struct handler {
    int64_t since_ns; /* GW_TIME_MIN outside it. */
    uint64_t holes;   /* The CPU's count at that time. A later hole may hide the exit. */
    const char *name;
};

struct cpu_causes {
    struct handler timer, vector;
    const char *irq_name; /* Of the last handler of `irq`. */
    uint32_t irq;
    enum gw_device device; /* The last to complete something, at device_ns. */
    int64_t device_ns;
};

struct gw_kernel_causes {
    GW_VECTOR(struct thread_causes) threads;
    GW_VECTOR(struct cpu_causes) cpus;
    struct gw_names names;
    unsigned clues;   /* A bit for each that is enabled. */
    bool sees_timers; /* The interrupt that runs timers leaves a mark in the trace. */
    struct gw_causes given;
};

static bool ends_with(const char *text, const char *end)
{
    return strlen(text) >= strlen(end) && strcmp(text + strlen(text) - strlen(end), end) == 0;
}

enum gw_clue gw_clue_of(const char *event)
{
    static const struct {
        const char *event;
        enum gw_clue clue;
    } clues[] = {
        { "timer_hrtimer_expire_entry", GW_CLUE_TIMER_ENTRY },
        { "timer_hrtimer_expire_exit", GW_CLUE_TIMER_EXIT },
        { "hrtimer_expire_entry", GW_CLUE_TIMER_ENTRY },
        { "hrtimer_expire_exit", GW_CLUE_TIMER_EXIT },
        { "block_rq_complete", GW_CLUE_DISK },
        { "net_if_receive_skb", GW_CLUE_NETWORK },
        { "netif_receive_skb", GW_CLUE_NETWORK },
    };
    for (size_t i = 0; i < GW_COUNT(clues); i++)
        if (strcmp(clues[i].event, event) == 0)
            return clues[i].clue;
    if (strncmp(event, VECTOR_PREFIX, strlen(VECTOR_PREFIX)) != 0)
        return GW_CLUE_NONE;
    return ends_with(event, "_entry")  ? GW_CLUE_VECTOR_ENTRY
           : ends_with(event, "_exit") ? GW_CLUE_VECTOR_EXIT
                                       : GW_CLUE_NONE;
}

struct gw_kernel_causes *gw_causes_new(void)
{
    return GW_NEW(struct gw_kernel_causes);
}

void gw_causes_free(struct gw_kernel_causes *causes)
{
    if (!causes)
        return;
    for (size_t i = 0; i < causes->threads.len; i++)
        free(causes->threads.at[i].migrations.at);
    free(causes->threads.at);
    free(causes->cpus.at);
    gw_names_fini(&causes->names);
    free(causes);
}

static bool is_timer(const char *name)
{
    return name && (strstr(name, "timer") || strcmp(name, "twd") == 0);
}

static bool has_pair(const struct gw_kernel_causes *causes, enum gw_clue entry)
{
    return (causes->clues >> entry & 3) == 3;
}

void gw_causes_bind(struct gw_kernel *k, struct gw_kernel_class *cls, const char *event)
{
    struct gw_kernel_causes *causes = k->causes;
    causes->clues |= 1U << cls->clue;
    if (cls->clue != GW_CLUE_VECTOR_ENTRY)
        return;
    const char *name = event + strlen(VECTOR_PREFIX);
    cls->vector = gw_names_at(&causes->names, gw_names_add(&causes->names, name, strlen(name) - strlen("_entry")));
}

void gw_causes_prefetch(const struct gw_kernel *k, uint32_t index)
{
    gw_prefetch(&k->causes->threads.at[index], sizeof(struct thread_causes));
}

void gw_causes_start_thread(struct gw_kernel *k, uint32_t index)
{
    while (k->causes->threads.len <= index)
        *GW_PUSH(k->causes->threads) = (struct thread_causes){ 0 };
    struct thread_causes *thread = &k->causes->threads.at[index];
    free(thread->migrations.at);
    *thread = (struct thread_causes){ .next_ns = GW_TIME_MIN };
}

int64_t gw_causes_name_value(struct gw_kernel *k, const struct gw_value *name)
{
    return gw_names_add(&k->causes->names, name->text, gw_value_text_len(name));
}

static struct cpu_causes *cpu_causes_of(struct gw_kernel *k, uint32_t cpu)
{
    while (GW_UNLIKELY(k->causes->cpus.len <= cpu))
        *GW_PUSH(k->causes->cpus) = (struct cpu_causes){
            .timer.since_ns = GW_TIME_MIN, .vector.since_ns = GW_TIME_MIN, .irq = GW_NONE, .device_ns = GW_TIME_MIN
        };
    return &k->causes->cpus.at[cpu];
}

static int64_t value_of(const struct gw_kernel *k)
{
    const struct gw_window *window = &k->context->window;
    return window->values[(window->head - 1) & window->mask];
}

static const char *softirq_name(uint32_t vector)
{
    return vector < GW_COUNT(softirq_names) ? softirq_names[vector] : NULL;
}

static int64_t handler_since(const struct gw_cpu *cpu, const struct handler *handler)
{
    return handler->holes == cpu->holes.count ? handler->since_ns : GW_TIME_MIN;
}

static int64_t interrupt_since(const struct gw_cpu *cpu, size_t which)
{
    return cpu->interrupts[which].x.state == GW_INSIDE ? cpu->interrupts[which].x.since_ns : GW_TIME_MIN;
}

static bool is_interrupt_known(const struct gw_kernel *k, const struct gw_cpu *cpu, size_t which)
{
    return k->is_used[GW_MODEL_IRQ + which] && gw_instance_is_settled(&cpu->interrupts[which].x);
}

/* Fills in the handler that the CPU entered last, if it is in any. Returns when it did. */
static int64_t find_handler(struct gw_kernel *k, const struct gw_cpu *cpu, struct gw_waker *waker)
{
    const struct cpu_causes *own = cpu_causes_of(k, cpu->id);
    const int64_t timer_ns = handler_since(cpu, &own->timer), vector_ns = handler_since(cpu, &own->vector);
    const int64_t irq_ns = interrupt_since(cpu, 0), softirq_ns = interrupt_since(cpu, 1);
    const int64_t since_ns = GW_MAX(GW_MAX(timer_ns, vector_ns), GW_MAX(irq_ns, softirq_ns));
    if (since_ns == GW_TIME_MIN)
        return since_ns;
    if (since_ns == timer_ns) {
        waker->kind = GW_WAKER_TIMER;
    } else if (since_ns == vector_ns || since_ns == irq_ns) {
        const bool is_named = own->irq == cpu->interrupts[0].x.detail;
        waker->name = since_ns == vector_ns ? own->vector.name : is_named ? own->irq_name : NULL;
        waker->kind = is_timer(waker->name) ? GW_WAKER_TIMER : GW_WAKER_IRQ;
    } else {
        const uint32_t vector = cpu->interrupts[1].x.detail;
        waker->name = softirq_name(vector);
        waker->kind = vector == SOFTIRQ_TIMER || vector == SOFTIRQ_HRTIMER ? GW_WAKER_TIMER : GW_WAKER_SOFTIRQ;
        waker->device = vector == SOFTIRQ_NET_RX || vector == SOFTIRQ_NET_TX ? GW_DEVICE_NETWORK
                        : vector == SOFTIRQ_BLOCK                            ? GW_DEVICE_DISK
                                                                             : GW_DEVICE_NONE;
    }
    if (own->device_ns >= since_ns && waker->kind != GW_WAKER_TIMER)
        waker->device = own->device;
    return since_ns;
}

static bool is_sleeping_for_time(const struct gw_kernel *k, const struct gw_thread *thread)
{
    return thread->syscall.state == GW_INSIDE && thread->syscall.detail != GW_ANY_DETAIL &&
           strstr(k->syscalls.at[thread->syscall.detail].name, "nanosleep");
}

static struct gw_waker thread_on(const struct gw_kernel *k, const struct gw_cpu *cpu, const struct gw_record *record)
{
    const uint32_t index = record->subject != GW_NONE ? record->subject : cpu->current;
    const bool is_known =
        (record->subject != GW_NONE || cpu->is_clear) && record->time_ns >= k->engines[GW_MODEL_CPU].trusted_from_ns;
    return (struct gw_waker){ .kind = gw_is_thread(index) ? GW_WAKER_THREAD : GW_WAKER_UNKNOWN,
                              .tid = index == GW_NONE ? GW_NO_TID : (int64_t)gw_thread_at(k, index)->tid,
                              .cpu = cpu->id,
                              .time_ns = record->time_ns,
                              .certainty = is_known ? GW_CERTAIN : GW_INFERRED };
}

/* What is making this wake-up. An interrupt that is not traced looks like the thread that it has interrupted. */
static struct gw_waker find_waker(struct gw_kernel *k, const struct gw_cpu *cpu, const struct gw_record *record)
{
    struct gw_waker waker = thread_on(k, cpu, record);
    const bool sees_timers = k->causes->sees_timers || has_pair(k->causes, GW_CLUE_TIMER_ENTRY);
    const bool is_in_handler = find_handler(k, cpu, &waker) != GW_TIME_MIN;
    /* The target CPU can finish a wake-up that another began, so only sched_waking is sure to be the waker's. */
    bool is_known = record->kind == GW_REC_WAKING || record->detail != cpu->id || k->cpu_count == 1;
    if (!sees_timers && (!is_in_handler || waker.kind == GW_WAKER_SOFTIRQ) &&
        is_sleeping_for_time(k, gw_thread_at(k, record->other))) {
        waker = (struct gw_waker){ GW_WAKER_TIMER, waker.tid, waker.cpu, waker.time_ns };
        is_known = false;
    } else if (is_in_handler) {
        is_known &= !cpu->holes.open && (waker.kind == GW_WAKER_TIMER || is_interrupt_known(k, cpu, 0));
    } else if (waker.tid == 0) {
        waker.kind = GW_WAKER_IRQ;
        is_known &= !cpu->holes.open && sees_timers && is_interrupt_known(k, cpu, 1);
    } else {
        is_known &= sees_timers && is_interrupt_known(k, cpu, 0) && is_interrupt_known(k, cpu, 1);
    }
    waker.certainty = waker.kind == GW_WAKER_UNKNOWN ? GW_UNKNOWN : is_known ? waker.certainty : GW_INFERRED;
    return waker;
}

/* Describes the stay that a thread has just begun. Returns NULL if the record has not begun one in that state. */
static struct thread_causes *begin_stay(struct gw_kernel *k, uint32_t index, uint8_t state, int64_t time_ns)
{
    const struct gw_instance *life = gw_is_thread(index) ? &gw_thread_at(k, index)->life : NULL;
    if (!life || life->state != state || life->since_ns != time_ns)
        return NULL;
    struct thread_causes *thread = &k->causes->threads.at[index];
    thread->next_ns = time_ns;
    thread->state = state;
    thread->wait = GW_WAIT_UNKNOWN;
    thread->target_cpu = GW_NONE;
    thread->priority = (int32_t)value_of(k);
    thread->waker.kind = GW_WAKER_NONE;
    return thread;
}

void gw_causes_wake(struct gw_kernel *k, const struct gw_record *record, enum gw_wait wait)
{
    const struct gw_cpu *cpu = k->cpus.at[record->cpu];
    struct thread_causes *thread = begin_stay(k, record->other, GW_RUNNABLE, record->time_ns);
    if (!thread)
        return;
    thread->wait = wait;
    thread->target_cpu = record->kind != GW_REC_FORK && record->detail < GW_CPUS_MAX ? record->detail : GW_NONE;
    if (wait == GW_WAIT_FIRST_RUN) {
        thread->waker = thread_on(k, cpu, record);
    } else if (thread->waking.kind && record->kind == GW_REC_WAKEUP) {
        thread->waker = thread->waking;
        /* A hole may hide the end of that wake-up, and the start of this one. */
        if (gw_holes_until(&k->holes, record->time_ns) > thread->waking.time_ns && k->holes.count)
            thread->waker.certainty = GW_INFERRED;
    } else {
        thread->waker = find_waker(k, cpu, record);
    }
}

static void take_switch(struct gw_kernel *k, const struct gw_cpu *cpu, const struct gw_record *record)
{
    struct cpu_causes *own = cpu_causes_of(k, cpu->id);
    own->timer.since_ns = own->vector.since_ns = GW_TIME_MIN;
    struct thread_causes *thread = begin_stay(k, record->subject, GW_RUNNABLE, record->time_ns);
    if (thread) {
        thread->wait = GW_WAIT_PREEMPTED;
        thread->target_cpu = cpu->id;
        thread->priority = (int32_t)(value_of(k) >> 32);
    }
    if ((thread = begin_stay(k, record->other, GW_RUNNING, record->time_ns)))
        thread->waking.kind = GW_WAKER_NONE;
}

static void drop_given_migrations(struct thread_causes *thread)
{
    if (GW_LIKELY(!thread->migrations_given))
        return;
    thread->migrations.len -= thread->migrations_given;
    memmove(thread->migrations.at, thread->migrations.at + thread->migrations_given,
            thread->migrations.len * sizeof *thread->migrations.at);
    thread->migrations_given = 0;
}

static void take_migration(struct thread_causes *thread, const struct gw_record *record)
{
    drop_given_migrations(thread);
    thread->migrations.len -= thread->migrations.len == GW_MIGRATIONS_MAX;
    *GW_PUSH(thread->migrations) = (struct gw_migration){ record->time_ns, record->detail };
}

static void take_clue(struct gw_kernel *k, const struct gw_cpu *cpu, const struct gw_record *record)
{
    const struct gw_kernel_class *cls = &k->classes.at[record->cls];
    struct cpu_causes *own = cpu_causes_of(k, cpu->id);
    struct handler *handler = cls->clue <= GW_CLUE_TIMER_EXIT ? &own->timer : &own->vector;
    if (cls->clue >= GW_CLUE_DISK) {
        own->device = cls->clue == GW_CLUE_DISK ? GW_DEVICE_DISK : GW_DEVICE_NETWORK;
        own->device_ns = record->time_ns;
    } else if (cls->clue == GW_CLUE_TIMER_EXIT || cls->clue == GW_CLUE_VECTOR_EXIT) {
        handler->since_ns = GW_TIME_MIN;
    } else if (cls->clue && has_pair(k->causes, cls->clue)) {
        *handler = (struct handler){ record->time_ns, cpu->holes.count, cls->vector };
        k->causes->sees_timers = k->causes->sees_timers || is_timer(cls->vector);
    }
}

void gw_causes_take(struct gw_kernel *k, const struct gw_cpu *cpu, const struct gw_record *record)
{
    struct thread_causes *target = gw_is_thread(record->other) ? &k->causes->threads.at[record->other] : NULL;
    if (record->kind == GW_REC_SWITCH) {
        take_switch(k, cpu, record);
    } else if (record->kind == GW_REC_WAKING && target && k->wake_kind == GW_REC_WAKEUP) {
        target->waking = find_waker(k, cpu, record);
    } else if (record->kind == GW_REC_WAKEUP && target) {
        target->waking.kind = GW_WAKER_NONE;
    } else if (record->kind == GW_REC_MIGRATE && target && record->detail < GW_CPUS_MAX) {
        take_migration(target, record);
    } else if (record->kind == GW_REC_IRQ_ENTRY && !cpu->interrupts[0].nested) {
        struct cpu_causes *own = cpu_causes_of(k, cpu->id);
        own->irq = record->detail;
        own->irq_name = gw_names_at(&k->causes->names, (uint32_t)value_of(k));
        k->causes->sees_timers = k->causes->sees_timers || is_timer(own->irq_name);
    } else if (record->kind == GW_REC_OTHER) {
        take_clue(k, cpu, record);
    }
}

/* Hands the interval those of the thread's migrations that fall in it. */
static void give_migrations(struct thread_causes *thread, const struct gw_interval *interval, struct gw_causes *given)
{
    drop_given_migrations(thread);
    size_t first = 0, end = 0;
    for (; end < thread->migrations.len && thread->migrations.at[end].time_ns <= interval->end_ns; end++)
        first += thread->migrations.at[end].time_ns < interval->begin_ns;
    given->migrations = end ? thread->migrations.at + first : NULL;
    given->migration_count = end - first;
    thread->migrations_given = end;
}

static bool rests_on_recorder(const struct gw_kernel *k, uint32_t cpu, int64_t time_ns)
{
    const struct gw_recovered_span span =
        gw_recovered_within(&k->engines[GW_MODEL_THREAD].recovered, cpu, time_ns, time_ns + 1);
    return span.begin_ns < span.end_ns;
}

void gw_causes_of_thread(void *ctx, const struct gw_instance *x, struct gw_interval *interval)
{
    struct gw_kernel *k = ctx;
    struct thread_causes *thread = &k->causes->threads.at[x->id];
    struct gw_causes *given = &k->causes->given;
    const bool is_described = interval->begin_ns == thread->next_ns && x->state == thread->state;
    if (!is_described && !thread->migrations.len)
        return;
    *given = GW_NO_CAUSES;
    interval->causes = given;
    give_migrations(thread, interval, given);
    if (!is_described)
        return;
    interval->wait = thread->wait;
    given->target_cpu = thread->target_cpu;
    given->priority = thread->priority;
    given->waker = thread->waker;
    if (given->waker.kind && given->waker.certainty == GW_CERTAIN &&
        rests_on_recorder(k, given->waker.cpu, given->waker.time_ns))
        given->waker.certainty = GW_RECOVERED;
    thread->waker.kind = GW_WAKER_NONE;
    if (given->migration_count && x->state == GW_RUNNABLE)
        thread->target_cpu = given->migrations[given->migration_count - 1].cpu;
    thread->next_ns = gw_is_known(interval->certainty) ? interval->end_ns : GW_TIME_MIN;
}

void gw_causes_of_syscall(void *ctx, const struct gw_instance *x, struct gw_interval *interval)
{
    const struct gw_kernel *k = ctx;
    const struct gw_window *window = &k->context->window;
    if (!(interval->edges & GW_STAY_ENDS))
        return;
    const struct gw_record *record = gw_window_at(window, window->head - 1);
    interval->is_end_guessed = !gw_is_known(interval->certainty) && record->subject == GW_NONE &&
                               record->cpu < k->cpus.len && !k->cpus.at[record->cpu]->is_clear;
    interval->has_result = x->state == GW_INSIDE && k->classes.at[record->cls].has_result;
    interval->result = interval->has_result ? value_of(k) : 0;
}

void gw_causes_of_irq(void *ctx, const struct gw_instance *x, struct gw_interval *interval)
{
    const struct cpu_causes *own = cpu_causes_of(ctx, x->id);
    interval->name = x->state == GW_INSIDE && x->detail == own->irq ? own->irq_name : NULL;
}

void gw_causes_of_softirq(void *ctx, const struct gw_instance *x, struct gw_interval *interval)
{
    (void)ctx;
    interval->name = x->state == GW_INSIDE ? softirq_name(x->detail) : NULL;
}
