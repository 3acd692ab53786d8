#include "fsm/repair/shortlist.h"

#include "fsm/repair/plan.h"

#include <math.h>

#define NOTES_READ 2048

/* Logs of the chance that a demand is met though no event of this gap helps. */
#define PENALTY_IMPOSSIBLE (-10.0F)
#define PENALTY_OTHER_GAP (-3.3F)
#define PENALTY_ODD (-3.6F) /* Rare, but the kernel does it. */

#define ODD_IF_READY 0.23F      /* A wake-up with no waking, as a share of that. */
#define PENALTY_PENDING (-5.0F) /* Of leaving a waking without its wake-up. */
#define DISTANCE_RELIEF 0.91F   /* A wake-up that shows long after the gap says less about it. */
#define OTHER_CPU_SHARE 0.5F    /* Of PENALTY_OTHER_GAP, for a run that more likely was elsewhere. */
#define REGULARITY_MIN 0.65F    /* Of a thread that counts as periodic. */
#define BEAT_SLACK 0.045F       /* How late a wake-up can be, in periods. */
#define RHYTHM_WEIGHT 2.0F

static uint8_t phase_of(const struct gw_kernel *k, const struct gw_thread *thread, const struct gw_cpu *cpu)
{
    switch (thread->life.state) {
    case GW_RUNNING:
        return thread->cpu == cpu->id ? GW_PHASE_HERE : GW_PHASE_ELSEWHERE;
    case GW_RUNNABLE:
        return GW_PHASE_READY;
    case GW_BLOCKED:
        return thread->is_waking && k->wake_kind == GW_REC_WAKEUP ? GW_PHASE_WAKING : GW_PHASE_ASLEEP;
    case GW_NEW_THREAD:
        return GW_PHASE_FORKED;
    default:
        if (thread->has_ended)
            return GW_PHASE_DEAD;
        return thread->is_waking ? GW_PHASE_WAKING : gw_is_fresh_tid(k, thread->tid) ? GW_PHASE_UNBORN : GW_PHASE_ANY;
    }
}

static struct gw_demand demand_of(const struct gw_kernel *k, const struct gw_sighting *sighting, uint32_t here)
{
    static const uint8_t after_switch[] = {
        [GW_PREEMPT] = GW_PHASE_READY, [GW_SLEEP] = GW_PHASE_ASLEEP, [GW_DIE] = GW_PHASE_DEAD
    };
    const uint8_t on_cpu = sighting->cpu == here ? GW_PHASE_HERE : GW_PHASE_ELSEWHERE;
    struct gw_demand demand = { sighting->time_ns, on_cpu, on_cpu, sighting->cpu == here };
    if (sighting->kind == GW_REC_SWITCH && sighting->way_out == GW_SWITCH_IN) {
        demand.needs = GW_PHASE_READY;
    } else if (sighting->kind == GW_REC_SWITCH) {
        demand.leaves = after_switch[sighting->way_out];
    } else if (sighting->kind == GW_REC_WAKING || sighting->kind == GW_REC_WAKEUP) {
        demand.needs = sighting->kind == GW_REC_WAKEUP && k->enabled[GW_REC_WAKING] ? GW_PHASE_WAKING : GW_PHASE_ASLEEP;
        demand.leaves = sighting->kind == k->wake_kind ? GW_PHASE_READY : GW_PHASE_WAKING;
    } else if (sighting->kind == GW_REC_WAKEUP_NEW) {
        demand.needs = k->enabled[GW_REC_FORK] ? GW_PHASE_FORKED : GW_PHASE_ANY;
        demand.leaves = GW_PHASE_READY;
    } else if (sighting->kind == GW_REC_FORK) {
        demand.needs = GW_PHASE_ANY;
        demand.leaves = k->enabled[GW_REC_WAKEUP_NEW] ? GW_PHASE_FORKED : GW_PHASE_READY;
    } else if (sighting->kind == GW_REC_FREE) {
        demand.needs = demand.leaves = GW_PHASE_DEAD;
    } else if (sighting->kind == GW_REC_MIGRATE) {
        demand.needs = demand.leaves = GW_PHASE_ANY;
    }
    return demand;
}

/* The fewest events that take a thread from one phase to another. Leaving the CPU is part of another's switch. */
static uint8_t distance(const struct gw_kernel *k, uint8_t from, uint8_t to)
{
    const int wakes = (k->enabled[GW_REC_WAKING] != NULL) + (k->enabled[GW_REC_WAKEUP] != NULL);
    const int to_here[] = { 3, 2, wakes + 1, 2, 1, 0, 1, 9 };
    if (from == to || from == GW_PHASE_ANY || to == GW_PHASE_ANY)
        return 0;
    if (to == GW_PHASE_FORKED || (from == GW_PHASE_ASLEEP && to == GW_PHASE_WAKING))
        return 1;
    if (to == GW_PHASE_READY || to == GW_PHASE_ELSEWHERE)
        return (uint8_t)GW_MAX(to_here[from] - 1, 0);
    return (uint8_t)(to_here[from] + (to == GW_PHASE_WAKING));
}

static bool meets(const struct gw_kernel *k, const struct gw_demand *demand, uint8_t phase)
{
    const bool wakes_unseen = !k->enabled[k->wake_kind] && phase == GW_PHASE_ASLEEP && demand->needs == GW_PHASE_READY;
    return phase == demand->needs || phase == GW_PHASE_ANY || demand->needs == GW_PHASE_ANY || wakes_unseen ||
           (phase == GW_PHASE_UNBORN && demand->needs == GW_PHASE_ASLEEP);
}

static uint8_t phase_after(const struct gw_demand *demand, uint8_t phase)
{
    return demand->leaves == GW_PHASE_ANY ? phase : demand->leaves;
}

/* A thread that has prepared to sleep can be woken before it does. */
static bool is_early_wakeup(const struct gw_demand *demand, uint8_t phase)
{
    return (demand->needs == GW_PHASE_ASLEEP || demand->needs == GW_PHASE_WAKING) && phase >= GW_PHASE_READY &&
           phase <= GW_PHASE_ELSEWHERE;
}

/* What is owed in a phase before a demand, given what is owed in each phase after it. */
static struct gw_shortfall shortfall_before(const struct gw_kernel *k, const struct gw_demand *demand, uint8_t phase,
                                            const struct gw_shortfall after[GW_PHASE_COUNT], float surcharge)
{
    struct gw_shortfall shortfall = after[phase_after(demand, phase)];
    if (!meets(k, demand, phase)) {
        const float penalty =
            surcharge +
            (phase < demand->needs && demand->needs <= GW_PHASE_READY ? demand->wake_penalty : demand->run_penalty);
        shortfall.penalty += penalty;
        shortfall.events += penalty < PENALTY_OTHER_GAP ? distance(k, phase, demand->needs) : 0U;
    }
    const float odd = demand->needs == GW_PHASE_ASLEEP ? PENALTY_ODD
                      : phase == GW_PHASE_READY        ? ODD_IF_READY * PENALTY_ODD
                                                       : 0;
    if (is_early_wakeup(demand, phase) && after[phase].penalty + odd > shortfall.penalty)
        return (struct gw_shortfall){ after[phase].penalty + odd, after[phase].events };
    return shortfall;
}

static void work_out_shortfalls(const struct gw_kernel *k, struct gw_actor *actor, uint8_t first_phase,
                                bool was_just_woken, bool is_last)
{
    const uint8_t untouched = actor->inside_count ? actor->demands[actor->inside_count - 1].leaves : first_phase;
    for (int phase = 0; phase < GW_PHASE_COUNT; phase++) {
        /* One that is woken would be seen again. */
        const bool lingers = actor->demand_count == actor->inside_count && !is_last && phase != untouched &&
                             (phase == GW_PHASE_READY || phase == GW_PHASE_WAKING || phase == GW_PHASE_FORKED);
        actor->shortfalls[actor->demand_count][phase] = (struct gw_shortfall){ lingers ? PENALTY_ODD : 0, 0 };
    }
    for (size_t at = actor->demand_count; at--;) {
        for (int phase = 0; phase < GW_PHASE_COUNT; phase++) {
            /* A wake-up follows its waking at once, so it cannot be left to a later gap. */
            const float surcharge = phase == GW_PHASE_WAKING && at == 0 && was_just_woken ? PENALTY_PENDING : 0;
            actor->shortfalls[at][phase] =
                shortfall_before(k, &actor->demands[at], (uint8_t)phase, actor->shortfalls[at + 1], surcharge);
        }
    }
}

/* A missing wake-up can be in a gap of any CPU, and is mostly in the last one before it shows. */
static float wake_penalty(const struct gw_kernel *k, const struct gw_survey *survey, int64_t from_ns, int64_t time_ns)
{
    if (gw_survey_other_dark_ns(survey, k, from_ns, time_ns, GW_NONE))
        return PENALTY_OTHER_GAP;
    const double distance = (double)GW_MAX(time_ns - survey->end_ns, 0) / (double)(survey->end_ns - survey->begin_ns);
    return GW_MIN(PENALTY_IMPOSSIBLE + DISTANCE_RELIEF * (float)log1p(distance), PENALTY_OTHER_GAP);
}

/* A missing run is in a gap of the CPU that the thread was on before, or is on after. */
static float run_penalty(const struct gw_kernel *k, const struct gw_survey *survey, int64_t from_ns, int64_t time_ns,
                         uint32_t before, uint32_t after)
{
    const uint32_t here = survey->cpu->id;
    if (before != here && after != here)
        return OTHER_CPU_SHARE * PENALTY_OTHER_GAP;
    const uint32_t other = before == here ? after : before;
    const bool has_rival = gw_survey_other_dark_ns(survey, k, from_ns, time_ns, here) ||
                           (other < k->cpus.len && gw_survey_other_dark_ns(survey, k, from_ns, time_ns, other));
    return has_rival ? PENALTY_OTHER_GAP : PENALTY_IMPOSSIBLE;
}

static bool read_demands(const struct gw_kernel *k, const struct gw_survey *survey, struct gw_actor *actor)
{
    const struct gw_candidate *candidate = &survey->candidates.at[actor->candidate];
    int64_t since_ns = survey->begin_ns;
    uint32_t cpu = gw_thread_at(k, candidate->thread)->home;
    for (const struct gw_sighting *at = gw_sighting_at(survey, candidate->first); at;
         at = gw_sighting_at(survey, at->next)) {
        if (actor->demand_count == GW_DEMANDS_MAX)
            return at->time_ns >= survey->end_ns;
        struct gw_demand *demand = &actor->demands[actor->demand_count++];
        *demand = demand_of(k, at, survey->cpu->id);
        demand->wake_penalty = wake_penalty(k, survey, since_ns, at->time_ns);
        demand->run_penalty = run_penalty(k, survey, since_ns, at->time_ns, cpu, at->cpu);
        cpu = at->cpu;
        /* A waking can come just before the switch that puts its thread to sleep. It is played after it. */
        if (actor->demand_count > 1 && demand[-1].leaves == GW_PHASE_WAKING && at->kind == GW_REC_SWITCH &&
            at->way_out != GW_SWITCH_IN) {
            demand->run_penalty = demand[-1].run_penalty;
            demand->leaves = GW_PHASE_WAKING;
            demand[-1] = *demand;
            actor->demand_count--;
            actor->inside_count = (uint8_t)GW_MIN(actor->inside_count, actor->demand_count - 1);
        }
        actor->inside_count = at->time_ns < survey->end_ns ? actor->demand_count : actor->inside_count;
        since_ns = at->kind == GW_REC_MIGRATE ? since_ns : at->time_ns;
    }
    return true;
}

static uint16_t call_of(uint32_t syscall)
{
    return syscall < GW_ANY_CALL - 1 ? (uint16_t)(syscall + 1) : GW_ANY_CALL;
}

/* A thread that is woken at regular times says how many of those the gap holds. */
static void expect_wakes(const struct gw_kernel *k, const struct gw_habits *habits, const struct gw_survey *survey,
                         struct gw_actor *actor)
{
    const struct gw_rhythm rhythm = gw_habits_rhythm(habits, actor->who.tid);
    const struct gw_demand *next = actor->demands;
    while (next < actor->demands + actor->demand_count && next->needs != GW_PHASE_ASLEEP)
        next++;
    if (rhythm.regularity < REGULARITY_MIN || next == actor->demands + actor->demand_count ||
        gw_survey_other_dark_ns(survey, k, survey->begin_ns, next->time_ns, survey->cpu->id))
        return;
    const double beats = (double)(next->time_ns - rhythm.last_ns) / rhythm.period_ns;
    for (int beat = 1; beat < GW_MIN(beats - 0.5, 64); beat++) {
        const double due_ns = beat * (double)rhythm.period_ns, slack_ns = BEAT_SLACK * rhythm.period_ns;
        actor->wakes += due_ns > (double)(survey->begin_ns - rhythm.last_ns) - slack_ns &&
                        due_ns < (double)(survey->end_ns - rhythm.last_ns);
    }
    actor->wake_penalty = RHYTHM_WEIGHT * logf(GW_MAX(1 - rhythm.regularity, 0.02F));
}

static bool make_actor(const struct gw_kernel *k, const struct gw_habits *habits, const struct gw_survey *survey,
                       uint32_t index, struct gw_actor *actor, struct gw_supposed *supposed)
{
    const struct gw_candidate *candidate = &survey->candidates.at[index];
    const struct gw_thread *thread = gw_thread_at(k, candidate->thread);
    const struct gw_instance *syscall = &thread->syscall;
    *actor = (struct gw_actor){ index, gw_task_of(k, candidate->thread), .needed_call = GW_ANY_CALL };
    *supposed = (struct gw_supposed){ .own = gw_habits_own(habits, thread->tid),
                                      .call = syscall->state == GW_OUTSIDE  ? GW_NO_CALL
                                              : syscall->state == GW_INSIDE ? call_of(syscall->detail)
                                                                            : GW_ANY_CALL,
                                      .phase = index ? phase_of(k, thread, survey->cpu) : GW_PHASE_ANY,
                                      .is_home = thread->home == survey->cpu->id };
    if (!read_demands(k, survey, actor))
        return false;
    work_out_shortfalls(k, actor, supposed->phase, supposed->phase != GW_PHASE_WAKING || supposed->is_home,
                        index == survey->last || !index);
    expect_wakes(k, habits, survey, actor);
    if (candidate->call_count) {
        const struct gw_kernel_class *next = &k->classes.at[gw_symbol_class(candidate->calls[0])];
        actor->needed_call = next->kind == GW_REC_SYSCALL_ENTRY ? GW_NO_CALL : call_of(next->syscall);
        actor->call_penalty =
            run_penalty(k, survey, survey->begin_ns, candidate->first_call_ns, thread->home, candidate->first_call_cpu);
    }
    return true;
}

struct gw_shortfall gw_supposed_shortfall(const struct gw_supposed *supposed, const struct gw_actor *actor)
{
    struct gw_shortfall shortfall = actor->shortfalls[supposed->demand][supposed->phase];
    if (actor->wake_penalty < 0 && supposed->wakes != actor->wakes) {
        shortfall.penalty += actor->wake_penalty * fabsf((float)supposed->wakes - (float)actor->wakes);
        shortfall.events = GW_MAX(shortfall.events, supposed->wakes < actor->wakes);
    }
    if (supposed->call != actor->needed_call && supposed->call != GW_ANY_CALL && actor->needed_call != GW_ANY_CALL) {
        shortfall.penalty += actor->call_penalty;
        if (actor->call_penalty < PENALTY_OTHER_GAP)
            shortfall.events += (unsigned)(supposed->call != GW_NO_CALL) + (actor->needed_call != GW_NO_CALL);
    }
    return shortfall;
}

bool gw_supposed_reach(struct gw_supposed *supposed, const struct gw_actor *actor, uint8_t phase)
{
    for (;; supposed->demand++) {
        const struct gw_demand *demand =
            supposed->demand < actor->inside_count ? &actor->demands[supposed->demand] : NULL;
        const bool fits = demand && (supposed->phase == demand->needs || supposed->phase == GW_PHASE_ANY ||
                                     demand->needs == GW_PHASE_ANY);
        /* A migration changes no phase, and comes before what follows from it. */
        if ((supposed->phase == phase || supposed->phase == GW_PHASE_ANY) && !(fits && demand->leaves == GW_PHASE_ANY))
            return true;
        if (!fits)
            return false;
        supposed->phase = phase_after(demand, supposed->phase);
        supposed->is_home = demand->is_for_here;
    }
}

struct chooser {
    struct gw_shortlist *shortlist;
    const struct gw_kernel *k;
    const struct gw_habits *habits;
    const struct gw_survey *survey;
};

/* Returns its place in the shortlist, or UINT8_MAX. */
static uint8_t enlist(const struct chooser *chooser, uint32_t candidate, bool only_in_shortfall)
{
    struct gw_shortlist *shortlist = chooser->shortlist;
    for (uint8_t i = 0; i < shortlist->count; i++)
        if (shortlist->actors[i].candidate == candidate)
            return i;
    if (candidate == GW_NONE || shortlist->count == GW_SHORTLIST_MAX)
        return UINT8_MAX;
    struct gw_actor *actor = &shortlist->actors[shortlist->count];
    struct gw_supposed *supposed = &shortlist->supposed[shortlist->count];
    if (!make_actor(chooser->k, chooser->habits, chooser->survey, candidate, actor, supposed))
        return UINT8_MAX;
    const struct gw_shortfall shortfall = gw_supposed_shortfall(supposed, actor);
    const bool is_due = supposed->phase == GW_PHASE_WAKING || (supposed->is_home && supposed->phase == GW_PHASE_READY);
    return !only_in_shortfall || shortfall.events || is_due ? shortlist->count++ : UINT8_MAX;
}

bool gw_shortlist_choose(struct gw_shortlist *shortlist, const struct gw_kernel *k, const struct gw_habits *habits,
                         struct gw_survey *survey)
{
    const struct chooser chooser = { shortlist, k, habits, survey };
    shortlist->count = 0;
    enlist(&chooser, 0, false);
    shortlist->first = enlist(&chooser, survey->first, false);
    shortlist->last = enlist(&chooser, survey->last, false);
    if (shortlist->first == UINT8_MAX || (shortlist->last == UINT8_MAX && survey->last != GW_NONE))
        return false;
    for (uint32_t candidate = 1; candidate < survey->candidates.len; candidate++)
        enlist(&chooser, candidate, true);
    /* Then whoever this CPU has lately woken or run. */
    for (uint64_t i = k->note_count;
         i > k->note_count - GW_MIN(k->note_count, NOTES_READ) && shortlist->count < GW_SHORTLIST_MAX; i--) {
        const struct gw_note *note = &k->notes[(i - 1) % GW_NOTES];
        const uint32_t thread = note->record.other;
        if (note->record.cpu == survey->cpu->id && note->record.model != GW_NOTE_BREAK &&
            note->record.kind <= GW_REC_WAKEUP && gw_is_thread(thread) && gw_thread_at(k, thread)->life.exists &&
            gw_thread_at(k, thread)->tid == note->target.tid)
            enlist(&chooser, gw_survey_candidate(survey, thread), false);
    }
    return true;
}
