#include "fsm/repair/habits.h"

#include <math.h>
#include <stdlib.h>

#define CONTEXTS 65536
#define FOLLOWERS 10
#define COUNT_MAX 1000 /* Then all of a context's counts are halved, so habits can change. */
#define THREADS 8192
#define DELAYS 16384
#define DELAY_MEMORY 32
#define ORDERS_MAX 8
#define OWN_EVENT 1        /* What a CPU's contexts count for any event that is its thread's own. */
#define UNSEEN_SHARE 0.01F /* Of the chance that is left over, for one particular event. */

#define NOVELTY 2.0F        /* Pretended sightings of something new, for each different follower. */
#define PASSED_ON_MIN 0.11F /* No context is trusted entirely. */
#define RHYTHM_TOLERANCE 0.15F

struct context {
    uint32_t check;
    uint16_t counts[FOLLOWERS];
    uint32_t values[FOLLOWERS];
};

struct delay {
    uint16_t check, count;
    struct gw_delay of;
};

struct cpu_state {
    struct gw_cpu_context context;
    int64_t last_ns;
};

struct thread_state {
    uint32_t tid;
    uint64_t own;
    struct gw_rhythm rhythm;
};

struct gw_habits {
    struct context contexts[CONTEXTS];
    struct delay delays[DELAYS];
    struct thread_state threads[THREADS];
    GW_VECTOR(struct cpu_state) cpus;
};

/* The contexts of one prediction, shortest first. */
struct orders {
    uint64_t keys[ORDERS_MAX];
    size_t len;
};

struct gw_habits *gw_habits_new(void)
{
    return GW_NEW(struct gw_habits);
}

void gw_habits_free(struct gw_habits *habits)
{
    if (habits)
        free(habits->cpus.at);
    free(habits);
}

static void extend(struct orders *orders, uint64_t more)
{
    orders->keys[orders->len] = gw_hash(orders->len ? orders->keys[orders->len - 1] : 0, more);
    orders->len++;
}

static uint64_t mode_of(const struct gw_situation *at)
{
    return (uint64_t)at->cpu.irq << 32 | (uint64_t)at->cpu.softirq << 16 | (at->actor.tid == 0);
}

static struct orders cpu_orders(const struct gw_situation *at)
{
    struct orders orders = { .len = 0 };
    extend(&orders, mode_of(at) << 4 | 1);
    extend(&orders, at->cpu.recent & 0xff);
    extend(&orders, (at->cpu.recent & 0xffff) << 1 | at->cpu.has_woken);
    extend(&orders, at->cpu.recent & 0xffffffff);
    extend(&orders, (uint64_t)at->actor.program << 8 | (at->own & 0xff));
    extend(&orders, at->cpu.recent << 32 ^ at->cpu.recent >> 32 ^ at->cpu.last_target);
    return orders;
}

static struct orders own_orders(struct gw_task actor, uint64_t own)
{
    struct orders orders = { .len = 0 };
    extend(&orders, (own & 0xff) << 4 | 2);
    extend(&orders, own & 0xffff);
    extend(&orders, actor.program);
    extend(&orders, own & 0xffffff);
    extend(&orders, own & 0xffffffffff);
    extend(&orders, own);
    extend(&orders, actor.tid);
    return orders;
}

static struct orders target_orders(const struct gw_situation *at, gw_symbol symbol, bool by_program)
{
    const bool in_interrupt = at->cpu.irq || at->cpu.softirq;
    struct orders orders = { .len = 0 };
    extend(&orders, gw_hash(mode_of(at) >> 1, (uint64_t)symbol << 4 | (by_program ? 3 : 4)));
    extend(&orders, in_interrupt ? at->cpu.recent & 0xff : by_program ? at->actor.program : at->actor.tid);
    extend(&orders, in_interrupt ? at->cpu.last_target : at->own & 0xffff);
    if (!by_program)
        extend(&orders, in_interrupt ? at->actor.tid : at->cpu.last_target);
    return orders;
}

static const struct context *find(const struct gw_habits *habits, uint64_t key)
{
    for (size_t way = 0; way < 2; way++)
        if (habits->contexts[(key ^ way) % CONTEXTS].check == (uint32_t)(key >> 32))
            return &habits->contexts[(key ^ way) % CONTEXTS];
    return NULL;
}

static void count(struct gw_habits *habits, uint64_t key, uint32_t value)
{
    struct context *context = (struct context *)find(habits, key);
    if (!context) {
        struct context *a = &habits->contexts[key % CONTEXTS], *b = &habits->contexts[(key ^ 1) % CONTEXTS];
        context = a->counts[0] <= b->counts[0] ? a : b;
        *context = (struct context){ .check = (uint32_t)(key >> 32) };
    }
    /* The commonest follower is first, and the rarest gives way. */
    size_t at = 0;
    while (at < FOLLOWERS - 1 && context->counts[at] && context->values[at] != value)
        at++;
    uint16_t seen = context->values[at] == value ? (uint16_t)(context->counts[at] + 1) : 1;
    for (; at && context->counts[at - 1] <= seen; at--) {
        context->counts[at] = context->counts[at - 1];
        context->values[at] = context->values[at - 1];
    }
    context->counts[at] = seen;
    context->values[at] = value;
    for (size_t i = 0; seen == COUNT_MAX && i < FOLLOWERS; i++)
        context->counts[i] /= 2;
}

static void count_all(struct gw_habits *habits, struct orders orders, uint32_t value)
{
    for (size_t i = 0; i < orders.len; i++)
        count(habits, orders.keys[i], value);
}

float gw_choices_chance(const struct gw_choices *choices, uint32_t value)
{
    for (size_t i = 0; i < choices->len; i++)
        if (choices->at[i].value == value)
            return choices->at[i].chance;
    return 0;
}

void gw_choices_add(struct gw_choices *choices, uint32_t value, float chance)
{
    size_t at = 0;
    while (at < choices->len && choices->at[at].value != value)
        at++;
    if (at < choices->len)
        choices->at[at].chance += chance;
    else if (at < GW_CHOICES_MAX)
        choices->at[choices->len++] = (struct gw_choice_of){ value, chance };
}

/* Witten-Bell smoothing: a context passes on as much as its count of different followers says that it may yet meet. */
static void blend(const struct gw_habits *habits, struct orders orders, float weight, struct gw_choices *choices)
{
    for (size_t order = orders.len; order--;) {
        const struct context *context = find(habits, orders.keys[order]);
        size_t kinds = 0;
        float total = 0;
        for (; context && kinds < FOLLOWERS && context->counts[kinds]; kinds++)
            total += (float)context->counts[kinds];
        if (!kinds)
            continue;
        const float novelty = NOVELTY * (float)kinds;
        for (size_t i = 0; i < kinds; i++)
            gw_choices_add(choices, context->values[i], weight * (float)context->counts[i] / (total + novelty));
        weight *= GW_MAX(novelty / (total + novelty), PASSED_ON_MIN);
    }
    choices->rest += weight;
}

static void clear(struct gw_choices *choices)
{
    choices->len = 0;
    choices->rest = 0;
}

static float chance_in(const struct gw_habits *habits, struct orders orders, uint32_t value)
{
    struct gw_choices choices;
    clear(&choices);
    blend(habits, orders, 1, &choices);
    return gw_choices_chance(&choices, value) + UNSEEN_SHARE * choices.rest;
}

bool gw_is_own(const struct gw_kernel *k, const struct gw_situation *at, gw_symbol symbol)
{
    const uint8_t kind = k->classes.at[gw_symbol_class(symbol)].kind;
    if (at->cpu.irq || at->cpu.softirq || !at->actor.tid)
        return false;
    if (kind == GW_REC_SWITCH)
        return (gw_symbol_detail(symbol) & ~(uint32_t)GW_TO_IDLE_FLAG) != GW_PREEMPT;
    return kind == GW_REC_WAKING || kind == GW_REC_WAKEUP_NEW || gw_is_syscall(kind) ||
           (kind >= GW_REC_FORK && kind != GW_REC_FREE) || (kind == GW_REC_WAKEUP && !k->enabled[GW_REC_WAKING]);
}

static uint64_t byte_of(gw_symbol symbol)
{
    return gw_hash(0, symbol) % 255 + 1;
}

uint64_t gw_own_advance(uint64_t own, gw_symbol symbol)
{
    return own << 8 | byte_of(symbol);
}

void gw_situation_advance(const struct gw_kernel *k, struct gw_situation *at, gw_symbol symbol, uint32_t target_tid)
{
    const uint8_t kind = k->classes.at[gw_symbol_class(symbol)].kind;
    const uint16_t detail = (uint16_t)gw_symbol_detail(symbol);
    struct gw_cpu_context *cpu = &at->cpu;
    /* A thread does not care who follows it, nor where the thread that it wakes last ran. */
    if (gw_is_own(k, at, symbol))
        at->own = gw_own_advance(at->own, gw_symbol_make(gw_symbol_class(symbol), 0));
    const bool is_call = gw_is_syscall(kind);
    cpu->recent = cpu->recent << 8 | (is_call ? kind : byte_of(symbol));
    cpu->last = symbol;
    if (kind == GW_REC_IRQ_ENTRY || kind == GW_REC_IRQ_EXIT || kind == GW_REC_SWITCH)
        cpu->irq = kind == GW_REC_IRQ_ENTRY ? detail + 1 : 0;
    if (kind == GW_REC_SOFTIRQ_ENTRY || kind == GW_REC_SOFTIRQ_EXIT || kind == GW_REC_SWITCH)
        cpu->softirq = kind == GW_REC_SOFTIRQ_ENTRY ? detail + 1 : 0;
    cpu->has_woken = kind != GW_REC_SWITCH && (cpu->has_woken || (kind == k->wake_kind && detail));
    if (kind > GW_REC_SWITCH && kind <= GW_REC_WAKEUP_NEW)
        cpu->last_target = target_tid;
}

void gw_habits_predict(const struct gw_habits *habits, const struct gw_situation *at, struct gw_choices *symbols)
{
    clear(symbols);
    blend(habits, cpu_orders(at), 1, symbols);
    float own = at->cpu.irq || at->cpu.softirq || !at->actor.tid ? 0 : symbols->rest;
    for (size_t i = 0; i < symbols->len; i++) {
        if (symbols->at[i].value == OWN_EVENT) {
            own += symbols->at[i].chance;
            symbols->at[i] = symbols->at[--symbols->len];
            break;
        }
    }
    if (own > 0)
        blend(habits, own_orders(at->actor, at->own), own, symbols);
}

float gw_habits_own_chance(const struct gw_habits *habits, struct gw_task actor, uint64_t own, gw_symbol symbol)
{
    return chance_in(habits, own_orders(actor, own), symbol);
}

float gw_habits_chance(const struct gw_habits *habits, const struct gw_kernel *k, const struct gw_situation *at,
                       gw_symbol symbol)
{
    if (!gw_is_own(k, at, symbol))
        return chance_in(habits, cpu_orders(at), symbol);
    return chance_in(habits, cpu_orders(at), OWN_EVENT) * gw_habits_own_chance(habits, at->actor, at->own, symbol);
}

void gw_habits_predict_target(const struct gw_habits *habits, const struct gw_situation *at, gw_symbol symbol,
                              struct gw_choices *tids, struct gw_choices *programs)
{
    clear(tids);
    clear(programs);
    blend(habits, target_orders(at, symbol, false), 1, tids);
    blend(habits, target_orders(at, symbol, true), 1, programs);
}

static struct orders delay_orders(const struct gw_situation *at, gw_symbol symbol)
{
    struct orders orders = { .len = 0 };
    extend(&orders, 5);
    extend(&orders, (uint64_t)(at->cpu.recent & 0xff) << 33 | (uint64_t)symbol << 1 | (at->actor.tid == 0));
    extend(&orders, (uint64_t)at->cpu.last << 32 | at->actor.program);
    return orders;
}

struct gw_delay gw_habits_delay(const struct gw_habits *habits, const struct gw_situation *at, gw_symbol symbol)
{
    const struct orders orders = delay_orders(at, symbol);
    struct gw_delay blended = { 8, 4 };
    for (size_t i = 0; i < orders.len; i++) {
        const struct delay *delay = &habits->delays[orders.keys[i] % DELAYS];
        const float trust =
            delay->check == (uint16_t)(orders.keys[i] >> 32) ? (float)delay->count / ((float)delay->count + 2) : 0;
        blended.mean += trust * (delay->of.mean - blended.mean);
        blended.variance += trust * (delay->of.variance - blended.variance);
    }
    return blended;
}

static void learn_delay(struct gw_habits *habits, struct orders orders, int64_t ns)
{
    const float value = logf((float)GW_MAX(ns, 1));
    for (size_t i = 0; i < orders.len; i++) {
        struct delay *delay = &habits->delays[orders.keys[i] % DELAYS];
        if (delay->check != (uint16_t)(orders.keys[i] >> 32))
            *delay = (struct delay){ .check = (uint16_t)(orders.keys[i] >> 32) };
        if (delay->count < DELAY_MEMORY)
            delay->count++;
        const float before = value - delay->of.mean;
        delay->of.mean += before / (float)delay->count;
        delay->of.variance += (before * (value - delay->of.mean) - delay->of.variance) / (float)delay->count;
    }
}

static struct cpu_state *cpu_state(struct gw_habits *habits, uint32_t cpu)
{
    while (habits->cpus.len <= cpu)
        *GW_PUSH(habits->cpus) = (struct cpu_state){ 0 };
    return &habits->cpus.at[cpu];
}

struct gw_cpu_context gw_habits_cpu(struct gw_habits *habits, uint32_t cpu)
{
    return cpu_state(habits, cpu)->context;
}

uint64_t gw_habits_own(const struct gw_habits *habits, uint32_t tid)
{
    return habits->threads[tid % THREADS].tid == tid ? habits->threads[tid % THREADS].own : 0;
}

struct gw_rhythm gw_habits_rhythm(const struct gw_habits *habits, uint32_t tid)
{
    return habits->threads[tid % THREADS].tid == tid ? habits->threads[tid % THREADS].rhythm : (struct gw_rhythm){ 0 };
}

static struct thread_state *thread_state(struct gw_habits *habits, uint32_t tid, bool is_new)
{
    struct thread_state *thread = &habits->threads[tid % THREADS];
    if (thread->tid != tid || is_new)
        *thread = (struct thread_state){ .tid = tid };
    return thread;
}

static void learn_rhythm(struct gw_rhythm *rhythm, int64_t time_ns, bool is_clean)
{
    const float interval_ns = (float)GW_MAX(time_ns - rhythm->last_ns, 1);
    const bool keeps_time = fabsf(interval_ns - rhythm->period_ns) < RHYTHM_TOLERANCE * rhythm->period_ns;
    if (is_clean && rhythm->last_ns) {
        rhythm->regularity += ((float)keeps_time - rhythm->regularity) / 16;
        if (keeps_time)
            rhythm->period_ns += (interval_ns - rhythm->period_ns) / 16;
        else if (rhythm->regularity < 0.05F)
            rhythm->period_ns = interval_ns;
    }
    rhythm->last_ns = time_ns;
}

void gw_habits_learn(struct gw_habits *habits, const struct gw_kernel *k, const struct gw_note *note)
{
    const struct gw_record *record = &note->record;
    struct cpu_state *cpu = cpu_state(habits, record->cpu);
    if (record->model == GW_NOTE_BREAK) {
        *cpu = (struct cpu_state){ 0 };
        return;
    }
    const gw_symbol symbol = gw_symbol_of(record);
    struct gw_situation at = { cpu->context, note->actor, gw_habits_own(habits, note->actor.tid) };
    if (record->model == GW_NOTE_CLEAN && cpu->context.last) {
        const bool is_own = gw_is_own(k, &at, symbol);
        count_all(habits, cpu_orders(&at), is_own ? OWN_EVENT : symbol);
        if (is_own)
            count_all(habits, own_orders(at.actor, at.own), symbol);
        if (note->target.tid) {
            count_all(habits, target_orders(&at, symbol, false), note->target.tid);
            count_all(habits, target_orders(&at, symbol, true), note->target.program);
        }
        learn_delay(habits, delay_orders(&at, symbol), record->time_ns - cpu->last_ns);
    }
    gw_situation_advance(k, &at, symbol, note->target.tid);
    *cpu = (struct cpu_state){ at.cpu, record->time_ns };
    thread_state(habits, at.actor.tid, false)->own = at.own;
    if (record->kind == GW_REC_FORK)
        thread_state(habits, note->target.tid, true);
    else if (record->kind == (k->enabled[GW_REC_WAKING] ? GW_REC_WAKING : GW_REC_WAKEUP))
        learn_rhythm(&thread_state(habits, note->target.tid, false)->rhythm, record->time_ns,
                     record->model == GW_NOTE_CLEAN);
}
