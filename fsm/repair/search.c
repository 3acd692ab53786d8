#include "fsm/repair/search.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define BEAM_DEPTH 16.0F /* A guess that is this much less likely than the best, as a log, is dropped. */
#define CHANCE_MIN 1e-4F
#define WORK_PER_MOVE 6
#define WORK_PER_PREDICTION 40
/* Guesses compete with those that have as many switches. Otherwise the ones with none, which are the most usual, would
 * crowd out all others before the evidence at the end has its say. */
#define LANES 4
#define LANE_MAX (GW_BEAM_MAX / LANES)
#define LANE_DEPTH 13.0F
#define POOL_MAX (4 * GW_BEAM_MAX)
#define PENALTY_BROKEN (-20.0F)

#define DELAY_VARIANCE_MAX 1.4F
#define DELAY_SPREAD_MIN 0.02F
#define COST_PER_OWED 0.31F       /* What an event that is still owed is expected to take off the score. */
#define PENALTY_FORESEEN 0.1F     /* The share of a penalty that counts while it can still be paid. */
#define BY_PROGRAM 0.041F         /* Weights of a target: being of the usual program, */
#define BY_CHANCE 0.0045F         /* being there at all, */
#define BY_NOVELTY 0.1F           /* the context being new, */
#define BY_JUST_WOKEN 0.3F        /* and having just been woken. */
#define IF_QUEUED_ELSEWHERE 0.03F /* Factors for a target on the wrong CPU. */
#define IF_SLEEPS_ELSEWHERE 0.3F
#define WAKE_TOTAL_MIN 0.5F
#define SWITCH_TOTAL_MIN 0.1F
#define SUGGESTED_SHARE 0.097F /* Of the chance that is left over. */
#define IDLE_IF_QUEUED 0.05F
#define IDLE_IF_FREE 1.5F
#define DURATION_VARIANCE_MIN 0.05F
#define DURATION_TAIL 2.0F
#define TEMPER 0.7F /* The scores count some evidence twice, so their odds are softened. */

struct guess {
    float score; /* The log of its chance so far. */
    float rank;  /* The same, less an estimate of what it still owes. */
    float ns, ns_variance;
    struct gw_move move;
    uint8_t current, lane;
    struct gw_cpu_context cpu;
    struct gw_supposed supposed[GW_SHORTLIST_MAX];
};

struct searcher {
    struct gw_search *search;
    const struct gw_kernel *k;
    struct gw_habits *habits;
    const struct gw_survey *survey;
    size_t left; /* Events that remain after the one being chosen. */
    struct guess beam[GW_BEAM_MAX], pool[POOL_MAX];
    size_t beam_len, pool_len;
    float best_rank, floors[LANES];
    uint16_t needed_irq, needed_softirq; /* What must be open at the end; UINT16_MAX for anything. */
};

static const struct gw_kernel_class *class_of(const struct searcher *s, gw_symbol symbol)
{
    return &s->k->classes.at[gw_symbol_class(symbol)];
}

static struct gw_situation situation_of(const struct searcher *s, const struct guess *guess)
{
    return (struct gw_situation){ guess->cpu, s->search->shortlist.actors[guess->current].who,
                                  guess->supposed[guess->current].own };
}

static unsigned interrupt_shortfall(uint16_t open, uint16_t needed)
{
    return needed == UINT16_MAX || open == needed ? 0 : (unsigned)(open != 0) + (needed != 0);
}

static struct gw_shortfall total_shortfall(const struct searcher *s, const struct guess *guess)
{
    const struct gw_shortlist *shortlist = &s->search->shortlist;
    unsigned events =
        interrupt_shortfall(guess->cpu.irq, s->needed_irq) + interrupt_shortfall(guess->cpu.softirq, s->needed_softirq);
    const bool has_wrong_thread = shortlist->last != GW_NO_ACTOR && guess->current != shortlist->last;
    float penalty = PENALTY_BROKEN * (float)(events + has_wrong_thread);
    events += has_wrong_thread && !shortlist->last;
    for (size_t i = 1; i < shortlist->count; i++) {
        const struct gw_shortfall shortfall = gw_supposed_shortfall(&guess->supposed[i], &shortlist->actors[i]);
        penalty += shortfall.penalty;
        events += shortfall.events;
    }
    return (struct gw_shortfall){ penalty, events };
}

static int by_rank(const void *left, const void *right)
{
    const struct guess *a = *(const struct guess *const *)left, *b = *(const struct guess *const *)right;
    return a->rank != b->rank ? (a->rank < b->rank) - (a->rank > b->rank) : (a > b) - (a < b);
}

static float floor_of(const struct searcher *s, size_t lane)
{
    return GW_MAX(s->floors[GW_MIN(lane, LANES - 1)], s->best_rank - BEAM_DEPTH);
}

/* Copies the best of the pool, in order. */
static size_t select_best(struct searcher *s, struct guess *into)
{
    const struct guess *order[POOL_MAX];
    size_t len = 0;
    for (size_t i = 0; i < s->pool_len; i++)
        if (s->pool[i].rank >= floor_of(s, s->pool[i].lane))
            order[len++] = &s->pool[i];
    qsort(order, len, sizeof *order, by_rank);
    size_t kept = 0, in_lane[LANES] = { 0 };
    for (size_t i = 0; i < len; i++) {
        if (in_lane[order[i]->lane] == LANE_MAX)
            continue;
        if (++in_lane[order[i]->lane] == LANE_MAX)
            s->floors[order[i]->lane] = order[i]->rank;
        into[kept++] = *order[i];
    }
    return kept;
}

static void thin_pool(struct searcher *s)
{
    struct guess *kept = gw_resize(NULL, GW_BEAM_MAX, sizeof *kept);
    s->pool_len = select_best(s, kept);
    memcpy(s->pool, kept, s->pool_len * sizeof *kept);
    free(kept);
}

/* The phase that an event needs its target in, and the one that it leaves it in. */
static struct gw_demand effect_of(const struct gw_kernel *k, uint8_t kind)
{
    switch (kind) {
    case GW_REC_SWITCH:
        return (struct gw_demand){ .needs = k->enabled[k->wake_kind] ? GW_PHASE_READY : GW_PHASE_ANY,
                                   .leaves = GW_PHASE_HERE };
    case GW_REC_WAKING:
        return (struct gw_demand){ .needs = GW_PHASE_ASLEEP,
                                   .leaves = kind == k->wake_kind ? GW_PHASE_READY : GW_PHASE_WAKING };
    case GW_REC_WAKEUP:
        return (struct gw_demand){ .needs = k->enabled[GW_REC_WAKING] ? GW_PHASE_WAKING : GW_PHASE_ASLEEP,
                                   .leaves = GW_PHASE_READY };
    case GW_REC_WAKEUP_NEW:
        return (struct gw_demand){ .needs = k->enabled[GW_REC_FORK] ? GW_PHASE_FORKED : GW_PHASE_UNBORN,
                                   .leaves = GW_PHASE_READY };
    case GW_REC_FORK:
        return (struct gw_demand){ .needs = GW_PHASE_UNBORN,
                                   .leaves = k->enabled[GW_REC_WAKEUP_NEW] ? GW_PHASE_FORKED : GW_PHASE_READY };
    default:
        return (struct gw_demand){ .needs = GW_PHASE_ANY, .leaves = GW_PHASE_ANY };
    }
}

static bool has_target(const struct searcher *s, gw_symbol symbol)
{
    const uint8_t kind = class_of(s, symbol)->kind;
    return kind == GW_REC_SWITCH ? !(gw_symbol_detail(symbol) & GW_TO_IDLE_FLAG)
                                 : kind <= GW_REC_WAKEUP_NEW || kind == GW_REC_FORK;
}

static bool is_possible(const struct searcher *s, const struct guess *guess, gw_symbol symbol)
{
    const struct gw_kernel_class *cls = class_of(s, symbol);
    const uint32_t detail = gw_symbol_detail(symbol);
    const uint16_t call = guess->supposed[guess->current].call;
    const bool in_thread = !guess->cpu.irq && !guess->cpu.softirq;
    switch (cls->kind) {
    case GW_REC_SWITCH:
        return in_thread && (guess->current || detail == GW_PREEMPT);
    case GW_REC_SYSCALL_ENTRY:
        return in_thread && guess->current && (call == GW_NO_CALL || call == GW_ANY_CALL);
    case GW_REC_SYSCALL_EXIT:
        return in_thread && guess->current &&
               (call == GW_ANY_CALL || (call && (call == cls->syscall + 1 || cls->syscall == GW_ANY_DETAIL)));
    case GW_REC_IRQ_ENTRY:
        return !guess->cpu.irq;
    case GW_REC_IRQ_EXIT:
        return guess->cpu.irq == detail + 1;
    case GW_REC_SOFTIRQ_ENTRY:
        return in_thread;
    case GW_REC_SOFTIRQ_EXIT:
        return !guess->cpu.irq && guess->cpu.softirq == detail + 1;
    default:
        return true;
    }
}

static void apply(const struct searcher *s, struct guess *guess, gw_symbol symbol, uint8_t target)
{
    static const uint8_t after_switch[] = { GW_PHASE_READY, GW_PHASE_READY, GW_PHASE_ASLEEP, GW_PHASE_DEAD };
    const struct gw_kernel_class *cls = class_of(s, symbol);
    struct gw_supposed *actor = &guess->supposed[guess->current];
    struct gw_situation at = situation_of(s, guess);
    gw_situation_advance(s->k, &at, symbol, target == GW_NO_ACTOR ? 0 : s->search->shortlist.actors[target].who.tid);
    guess->cpu = at.cpu;
    actor->has_acted |= actor->own != at.own;
    actor->own = at.own;
    if (cls->kind == GW_REC_SYSCALL_EXIT) {
        actor->call = GW_NO_CALL;
    } else if (cls->kind == GW_REC_SYSCALL_ENTRY) {
        const struct gw_syscall *syscall = &s->k->syscalls.at[cls->syscall];
        actor->call = syscall->never_returns || syscall->is_unknown ? GW_ANY_CALL : (uint16_t)(cls->syscall + 1);
    } else if (cls->kind == GW_REC_SWITCH) {
        actor->phase = guess->current ? after_switch[gw_symbol_detail(symbol) & 3] : GW_PHASE_ANY;
        actor->is_home = true;
        guess->lane = (uint8_t)GW_MIN(guess->lane + 1, LANES - 1);
        guess->current = target == GW_NO_ACTOR ? 0 : target;
    }
}

static void add_delay(const struct searcher *s, struct guess *guess, gw_symbol symbol, struct gw_move *move)
{
    const struct gw_situation at = situation_of(s, guess);
    const struct gw_delay delay = gw_habits_delay(s->habits, &at, symbol);
    const float spread = expf(GW_MIN(delay.variance, DELAY_VARIANCE_MAX));
    move->delay_ns = expf(GW_MIN(delay.mean, 30)) * sqrtf(spread);
    move->stretch = move->delay_ns * move->delay_ns * (spread - 1 + DELAY_SPREAD_MIN);
    guess->ns += move->delay_ns;
    guess->ns_variance += move->stretch;
}

/* `supposed` is the target's, as the recorded events have left it by then. */
static void offer(struct searcher *s, size_t from, gw_symbol symbol, float score, uint8_t target,
                  struct gw_supposed supposed)
{
    struct guess *guess = &s->pool[s->pool_len];
    *guess = s->beam[from];
    guess->score = score;
    guess->move = (struct gw_move){ symbol, guess->current, target, (uint8_t)from, supposed.demand };
    apply(s, guess, symbol, target);
    if (target != GW_NO_ACTOR) {
        const uint8_t kind = class_of(s, symbol)->kind;
        supposed.phase = effect_of(s->k, kind).leaves;
        if (effect_of(s->k, kind).needs == GW_PHASE_ASLEEP)
            supposed.wakes++;
        supposed.is_home = kind == GW_REC_SWITCH || (kind != GW_REC_FORK && gw_symbol_detail(symbol));
        guess->supposed[target] = supposed;
    }
    const struct gw_shortfall shortfall = total_shortfall(s, guess);
    /* What is owed costs about this much an event to pay, or its penalty if there is no room to. */
    const float to_pay = -COST_PER_OWED * (float)shortfall.events + PENALTY_FORESEEN * shortfall.penalty;
    const float short_by =
        shortfall.events > s->left ? (float)(shortfall.events - s->left) / (float)shortfall.events : 0;
    guess->rank = score + (!s->left       ? shortfall.penalty
                           : short_by > 0 ? GW_MIN(to_pay, shortfall.penalty * GW_MAX(short_by, 0.5F))
                                          : to_pay);
    s->search->work += WORK_PER_MOVE;
    if (guess->rank <= floor_of(s, guess->lane))
        return;
    s->floors[guess->lane] = GW_MAX(s->floors[guess->lane], guess->rank - LANE_DEPTH);
    s->best_rank = GW_MAX(s->best_rank, guess->rank);
    if (++s->pool_len == POOL_MAX)
        thin_pool(s);
}

static float target_weight(const struct searcher *s, const struct guess *guess, gw_symbol symbol, size_t target,
                           const struct gw_supposed *supposed, const struct gw_choices *tids,
                           const struct gw_choices *programs)
{
    const struct gw_task who = s->search->shortlist.actors[target].who;
    const uint8_t kind = class_of(s, symbol)->kind;
    const float habit = gw_choices_chance(tids, who.tid) + BY_PROGRAM * gw_choices_chance(programs, who.program) +
                        BY_CHANCE + BY_NOVELTY * tids->rest;
    if (kind == GW_REC_SWITCH)
        return (habit + BY_JUST_WOKEN * (who.tid == guess->cpu.last_target)) *
               (supposed->is_home ? 1 : IF_QUEUED_ELSEWHERE);
    if (kind == GW_REC_WAKING || !s->k->enabled[GW_REC_WAKING])
        return habit * (supposed->is_home == (gw_symbol_detail(symbol) != 0) ? 1 : IF_SLEEPS_ELSEWHERE);
    return 1;
}

static void offer_targets(struct searcher *s, size_t from, gw_symbol symbol, float score)
{
    const struct gw_shortlist *shortlist = &s->search->shortlist;
    const struct guess *guess = &s->beam[from];
    const uint8_t kind = class_of(s, symbol)->kind, needs = effect_of(s->k, kind).needs;
    const struct gw_situation at = situation_of(s, guess);
    struct gw_choices tids, programs;
    struct gw_supposed supposed[GW_SHORTLIST_MAX];
    float weights[GW_SHORTLIST_MAX], total = 0;
    gw_habits_predict_target(s->habits, &at, symbol, &tids, &programs);
    s->search->work += WORK_PER_PREDICTION;
    for (size_t i = 1; i < shortlist->count; i++) {
        supposed[i] = guess->supposed[i];
        const bool fits = i != guess->current &&
                          (needs == GW_PHASE_ANY || gw_supposed_reach(&supposed[i], &shortlist->actors[i], needs));
        weights[i] = fits ? target_weight(s, guess, symbol, i, &supposed[i], &tids, &programs) : 0;
        weights[i] *= supposed[i].phase == GW_PHASE_ANY && needs != GW_PHASE_ASLEEP ? 0.01F : 1;
        total += weights[i];
    }
    /* A wake-up is unlikely if its usual target is awake. A switch just takes whoever is ready. */
    total = GW_MAX(total, needs == GW_PHASE_ASLEEP ? WAKE_TOTAL_MIN : SWITCH_TOTAL_MIN);
    for (uint8_t i = 1; i < shortlist->count; i++)
        if (weights[i] > 0)
            offer(s, from, symbol, score + logf(weights[i] / total), i, supposed[i]);
}

static void suggest(struct gw_choices *symbols, uint32_t cls, uint32_t detail)
{
    if (cls != GW_NONE)
        gw_choices_add(symbols, gw_symbol_make(cls, detail), GW_MAX(SUGGESTED_SHARE * symbols->rest, 2 * CHANCE_MIN));
}

/* Adds the events that the state calls for, in case they have never been met in this context. */
static void suggest_needed(const struct searcher *s, const struct guess *guess, struct gw_choices *symbols)
{
    const struct gw_kernel *k = s->k;
    const uint16_t calls[] = { guess->supposed[guess->current].call,
                               s->search->shortlist.actors[guess->current].needed_call };
    for (size_t i = 0; i < GW_COUNT(calls); i++)
        if (calls[i] != GW_NO_CALL && calls[i] != GW_ANY_CALL)
            suggest(symbols, k->syscalls.at[calls[i] - 1].classes[!i], 0);
    const uint16_t interrupts[] = { s->needed_irq, guess->cpu.irq, s->needed_softirq, guess->cpu.softirq };
    for (size_t i = 0; i < GW_COUNT(interrupts); i++)
        if (interrupts[i] && interrupts[i] != UINT16_MAX)
            suggest(symbols, k->class_of_kind[GW_REC_IRQ_ENTRY + i], interrupts[i] - 1U);
    const uint32_t switches[] = { GW_PREEMPT, GW_SLEEP, GW_SLEEP | GW_TO_IDLE_FLAG };
    for (size_t i = 0; i < GW_COUNT(switches); i++)
        suggest(symbols, k->class_of_kind[GW_REC_SWITCH], switches[i]);
    for (uint32_t kind = GW_REC_WAKING; kind <= GW_REC_WAKEUP_NEW; kind++)
        suggest(symbols, k->class_of_kind[kind], 1);
}

/* A CPU does not go idle while a thread is waiting for it. */
static float queue_factor(const struct searcher *s, const struct guess *guess, gw_symbol symbol)
{
    const uint8_t kind = class_of(s, symbol)->kind;
    if (kind != GW_REC_SWITCH || !(gw_symbol_detail(symbol) & GW_TO_IDLE_FLAG))
        return 1;
    for (size_t i = 1; i < s->search->shortlist.count; i++)
        if (guess->supposed[i].phase == GW_PHASE_READY && guess->supposed[i].is_home &&
            guess->supposed[i].demand == s->search->shortlist.actors[i].inside_count)
            return IDLE_IF_QUEUED;
    return IDLE_IF_FREE;
}

static void expand(struct searcher *s, size_t from)
{
    const struct guess *guess = &s->beam[from];
    const struct gw_situation at = situation_of(s, guess);
    struct gw_choices symbols;
    gw_habits_predict(s->habits, &at, &symbols);
    suggest_needed(s, guess, &symbols);
    s->search->work += WORK_PER_PREDICTION;
    for (const struct gw_choice_of *choice = symbols.at; choice < symbols.at + symbols.len; choice++) {
        if (choice->chance < CHANCE_MIN || !is_possible(s, guess, choice->value))
            continue;
        const float score = guess->score + logf(choice->chance * queue_factor(s, guess, choice->value));
        if (score < floor_of(s, guess->lane + (size_t)(class_of(s, choice->value)->kind == GW_REC_SWITCH)))
            continue;
        if (has_target(s, choice->value))
            offer_targets(s, from, choice->value, score);
        else
            offer(s, from, choice->value, score, GW_NO_ACTOR, (struct gw_supposed){ 0 });
    }
}

static uint8_t actor_of(const struct searcher *s, uint32_t thread)
{
    for (uint8_t i = 0; i < s->search->shortlist.count; i++)
        if (s->survey->candidates.at[s->search->shortlist.actors[i].candidate].thread == thread)
            return i;
    return GW_NO_ACTOR;
}

/* How usual the CPU's next events are after a guess. */
static float score_following(const struct searcher *s, struct guess *guess)
{
    float score = 0;
    for (size_t i = 0; i < s->survey->following_count; i++) {
        const struct gw_record *record = s->survey->following[i];
        const gw_symbol symbol = gw_symbol_of(record);
        const struct gw_situation at = situation_of(s, guess);
        const uint8_t target = actor_of(s, record->other);
        score += logf(gw_habits_chance(s->habits, s->k, &at, symbol));
        s->search->work += WORK_PER_PREDICTION;
        if (record->kind == GW_REC_SWITCH && target == GW_NO_ACTOR)
            break;
        apply(s, guess, symbol, target);
    }
    return score;
}

/* The same for the next calls of a thread that is not on the CPU then, against how usual they would have been. */
static float score_later_calls(const struct searcher *s, size_t index, uint64_t own)
{
    const struct gw_actor *actor = &s->search->shortlist.actors[index];
    const struct gw_candidate *candidate = &s->survey->candidates.at[actor->candidate];
    uint64_t unchanged = s->search->shortlist.supposed[index].own;
    float score = 0;
    for (size_t i = 0; candidate->calls_are_next && i < candidate->call_count; i++) {
        score += logf(GW_MAX(gw_habits_own_chance(s->habits, actor->who, own, candidate->calls[i]), 0.01F) /
                      GW_MAX(gw_habits_own_chance(s->habits, actor->who, unchanged, candidate->calls[i]), 0.01F));
        own = gw_own_advance(own, candidate->calls[i]);
        unchanged = gw_own_advance(unchanged, candidate->calls[i]);
    }
    return score;
}

/* The sum of the delays is taken to be log-normal, with a heavy tail for the host's hiccups. */
static float score_duration(const struct searcher *s, const struct guess *guess)
{
    const float variance = log1pf(guess->ns_variance / (guess->ns * guess->ns)) + DURATION_VARIANCE_MIN;
    const float off = logf((float)(s->survey->end_ns - s->survey->begin_ns) / guess->ns) + variance / 2;
    return -DURATION_TAIL * log1pf(off * off / (3 * variance)) - 0.5F * logf(variance);
}

static void conclude(struct searcher *s)
{
    struct gw_search *search = s->search;
    float best = -INFINITY, total = 0;
    for (size_t i = 0; i < s->beam_len; i++) {
        struct guess *guess = &s->beam[i];
        search->unmet[i] = total_shortfall(s, guess).penalty;
        float score = guess->score + search->unmet[i];
        for (size_t actor = 1; actor < search->shortlist.count; actor++)
            if (guess->supposed[actor].has_acted && actor != guess->current)
                score += score_later_calls(s, actor, guess->supposed[actor].own);
        search->closing[i] = (struct gw_move){ .delay_ns = 1, .stretch = 1 };
        if (s->survey->following_count)
            add_delay(s, guess, gw_symbol_of(s->survey->following[0]), &search->closing[i]);
        score += score_duration(s, guess) + score_following(s, guess);
        search->chances[i] = score;
        best = GW_MAX(best, score);
    }
    for (size_t i = 0; i < s->beam_len; i++)
        total += search->chances[i] = expf((search->chances[i] - best) * TEMPER);
    for (size_t i = 0; i < s->beam_len; i++)
        search->chances[i] /= total;
    search->count = s->beam_len;
}

/* The first event of each kind after the gap tells which interrupt, if any, was open at its end. */
static uint16_t find_open(const struct gw_survey *survey, uint8_t entry)
{
    for (size_t i = 0; i < survey->following_count; i++) {
        const struct gw_record *record = survey->following[i];
        if (record->kind == entry + 1)
            return (uint16_t)(gw_symbol_detail(gw_symbol_of(record)) + 1);
        if (record->kind == entry || record->kind == GW_REC_SWITCH || gw_is_syscall(record->kind))
            return 0;
    }
    return UINT16_MAX;
}

void gw_search_run(struct gw_search *search, const struct gw_kernel *k, struct gw_habits *habits,
                   const struct gw_survey *survey)
{
    struct searcher *s = gw_resize(NULL, 1, sizeof *s);
    s->search = search;
    s->k = k;
    s->habits = habits;
    s->survey = survey;
    s->needed_irq = find_open(survey, GW_REC_IRQ_ENTRY);
    s->needed_softirq = find_open(survey, GW_REC_SOFTIRQ_ENTRY);
    s->beam[0] = (struct guess){ .current = search->shortlist.first, .cpu = gw_habits_cpu(habits, survey->cpu->id) };
    memcpy(s->beam[0].supposed, search->shortlist.supposed, sizeof search->shortlist.supposed);
    s->beam_len = 1;
    for (size_t step = 0; step < search->length; step++) {
        s->left = search->length - step - 1;
        s->pool_len = 0;
        s->best_rank = -INFINITY;
        for (size_t lane = 0; lane < LANES; lane++)
            s->floors[lane] = -INFINITY;
        for (size_t from = 0; from < s->beam_len; from++)
            expand(s, from);
        for (size_t i = 0; i < s->pool_len; i++) {
            struct guess *guess = &s->pool[i],
                         before = { .current = guess->move.actor, .cpu = s->beam[guess->move.previous].cpu };
            add_delay(s, &before, guess->move.symbol, &guess->move);
            guess->ns += before.ns;
            guess->ns_variance += before.ns_variance;
        }
        s->beam_len = select_best(s, s->beam);
        for (size_t i = 0; i < s->beam_len; i++)
            search->moves[step][i] = s->beam[i].move;
    }
    conclude(s);
    free(s);
}
