#include "fsm/repair/cast.h"

#include "fsm/repair/plan.h"

#include <math.h>

#define NOTES_READ 2048

/* Logs of the chance that a cue is met though no event of this gap helps. */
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

static struct gw_cue cue_of(const struct gw_kernel *k, const struct gw_sighting *sighting, uint32_t here)
{
    static const uint8_t after_switch[] = {
        [GW_PREEMPT] = GW_PHASE_READY, [GW_SLEEP] = GW_PHASE_ASLEEP, [GW_DIE] = GW_PHASE_DEAD
    };
    const uint8_t on_cpu = sighting->cpu == here ? GW_PHASE_HERE : GW_PHASE_ELSEWHERE;
    struct gw_cue cue = { sighting->time_ns, on_cpu, on_cpu, sighting->cpu == here };
    if (sighting->kind == GW_REC_SWITCH && sighting->way_out == GW_SWITCH_IN) {
        cue.needs = GW_PHASE_READY;
    } else if (sighting->kind == GW_REC_SWITCH) {
        cue.leaves = after_switch[sighting->way_out];
    } else if (sighting->kind == GW_REC_WAKING || sighting->kind == GW_REC_WAKEUP) {
        cue.needs = sighting->kind == GW_REC_WAKEUP && k->enabled[GW_REC_WAKING] ? GW_PHASE_WAKING : GW_PHASE_ASLEEP;
        cue.leaves = sighting->kind == k->wake_kind ? GW_PHASE_READY : GW_PHASE_WAKING;
    } else if (sighting->kind == GW_REC_WAKEUP_NEW) {
        cue.needs = k->enabled[GW_REC_FORK] ? GW_PHASE_FORKED : GW_PHASE_ANY;
        cue.leaves = GW_PHASE_READY;
    } else if (sighting->kind == GW_REC_FORK) {
        cue.needs = GW_PHASE_ANY;
        cue.leaves = k->enabled[GW_REC_WAKEUP_NEW] ? GW_PHASE_FORKED : GW_PHASE_READY;
    } else if (sighting->kind == GW_REC_FREE) {
        cue.needs = cue.leaves = GW_PHASE_DEAD;
    } else if (sighting->kind == GW_REC_MIGRATE) {
        cue.needs = cue.leaves = GW_PHASE_ANY;
    }
    return cue;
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

static bool meets(const struct gw_kernel *k, const struct gw_cue *cue, uint8_t phase)
{
    const bool wakes_unseen = !k->enabled[k->wake_kind] && phase == GW_PHASE_ASLEEP && cue->needs == GW_PHASE_READY;
    return phase == cue->needs || phase == GW_PHASE_ANY || cue->needs == GW_PHASE_ANY || wakes_unseen ||
           (phase == GW_PHASE_UNBORN && cue->needs == GW_PHASE_ASLEEP);
}

static uint8_t phase_after(const struct gw_cue *cue, uint8_t phase)
{
    return cue->leaves == GW_PHASE_ANY ? phase : cue->leaves;
}

/* A thread that has prepared to sleep can be woken before it does. */
static bool is_early_wakeup(const struct gw_cue *cue, uint8_t phase)
{
    return (cue->needs == GW_PHASE_ASLEEP || cue->needs == GW_PHASE_WAKING) && phase >= GW_PHASE_READY &&
           phase <= GW_PHASE_ELSEWHERE;
}

/* What is owed in a phase before a cue, given what is owed in each phase after it. */
static struct gw_debt debt_before(const struct gw_kernel *k, const struct gw_cue *cue, uint8_t phase,
                                  const struct gw_debt after[GW_PHASE_COUNT], float surcharge)
{
    struct gw_debt debt = after[phase_after(cue, phase)];
    if (!meets(k, cue, phase)) {
        const float penalty =
            surcharge + (phase < cue->needs && cue->needs <= GW_PHASE_READY ? cue->wake_penalty : cue->run_penalty);
        debt.penalty += penalty;
        debt.events += penalty < PENALTY_OTHER_GAP ? distance(k, phase, cue->needs) : 0U;
    }
    const float odd = cue->needs == GW_PHASE_ASLEEP ? PENALTY_ODD
                      : phase == GW_PHASE_READY     ? ODD_IF_READY * PENALTY_ODD
                                                    : 0;
    if (is_early_wakeup(cue, phase) && after[phase].penalty + odd > debt.penalty)
        return (struct gw_debt){ after[phase].penalty + odd, after[phase].events };
    return debt;
}

static void work_out_debts(const struct gw_kernel *k, struct gw_actor *actor, uint8_t first_phase, bool was_just_woken,
                           bool is_last)
{
    const uint8_t untouched = actor->inside_count ? actor->cues[actor->inside_count - 1].leaves : first_phase;
    for (int phase = 0; phase < GW_PHASE_COUNT; phase++) {
        /* One that is woken would be seen again. */
        const bool lingers = actor->cue_count == actor->inside_count && !is_last && phase != untouched &&
                             (phase == GW_PHASE_READY || phase == GW_PHASE_WAKING || phase == GW_PHASE_FORKED);
        actor->debts[actor->cue_count][phase] = (struct gw_debt){ lingers ? PENALTY_ODD : 0, 0 };
    }
    for (size_t at = actor->cue_count; at--;) {
        for (int phase = 0; phase < GW_PHASE_COUNT; phase++) {
            /* A wake-up follows its waking at once, so it cannot be left to a later gap. */
            const float surcharge = phase == GW_PHASE_WAKING && at == 0 && was_just_woken ? PENALTY_PENDING : 0;
            actor->debts[at][phase] = debt_before(k, &actor->cues[at], (uint8_t)phase, actor->debts[at + 1], surcharge);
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

static bool read_cues(const struct gw_kernel *k, const struct gw_survey *survey, struct gw_actor *actor)
{
    const struct gw_suspect *suspect = &survey->suspects.at[actor->suspect];
    int64_t since_ns = survey->begin_ns;
    uint32_t cpu = gw_thread_at(k, suspect->thread)->home;
    for (const struct gw_sighting *at = gw_sighting_at(survey, suspect->first); at;
         at = gw_sighting_at(survey, at->next)) {
        if (actor->cue_count == GW_CUES_MAX)
            return at->time_ns >= survey->end_ns;
        struct gw_cue *cue = &actor->cues[actor->cue_count++];
        *cue = cue_of(k, at, survey->cpu->id);
        cue->wake_penalty = wake_penalty(k, survey, since_ns, at->time_ns);
        cue->run_penalty = run_penalty(k, survey, since_ns, at->time_ns, cpu, at->cpu);
        cpu = at->cpu;
        /* A waking can come just before the switch that puts its thread to sleep. It is played after it. */
        if (actor->cue_count > 1 && cue[-1].leaves == GW_PHASE_WAKING && at->kind == GW_REC_SWITCH &&
            at->way_out != GW_SWITCH_IN) {
            cue->run_penalty = cue[-1].run_penalty;
            cue->leaves = GW_PHASE_WAKING;
            cue[-1] = *cue;
            actor->cue_count--;
            actor->inside_count = (uint8_t)GW_MIN(actor->inside_count, actor->cue_count - 1);
        }
        actor->inside_count = at->time_ns < survey->end_ns ? actor->cue_count : actor->inside_count;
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
    const struct gw_cue *next = actor->cues;
    while (next < actor->cues + actor->cue_count && next->needs != GW_PHASE_ASLEEP)
        next++;
    if (rhythm.regularity < REGULARITY_MIN || next == actor->cues + actor->cue_count ||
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
                       uint32_t index, struct gw_actor *actor, struct gw_pose *pose)
{
    const struct gw_suspect *suspect = &survey->suspects.at[index];
    const struct gw_thread *thread = gw_thread_at(k, suspect->thread);
    const struct gw_instance *syscall = &thread->syscall;
    *actor = (struct gw_actor){ index, gw_who_is(k, suspect->thread), .needed_call = GW_ANY_CALL };
    *pose = (struct gw_pose){ .own = gw_habits_own(habits, thread->tid),
                              .call = syscall->state == GW_OUTSIDE  ? GW_NO_CALL
                                      : syscall->state == GW_INSIDE ? call_of(syscall->detail)
                                                                    : GW_ANY_CALL,
                              .phase = index ? phase_of(k, thread, survey->cpu) : GW_PHASE_ANY,
                              .is_home = thread->home == survey->cpu->id };
    if (!read_cues(k, survey, actor))
        return false;
    work_out_debts(k, actor, pose->phase, pose->phase != GW_PHASE_WAKING || pose->is_home,
                   index == survey->last || !index);
    expect_wakes(k, habits, survey, actor);
    if (suspect->call_count) {
        const struct gw_kernel_class *next = &k->classes.at[gw_symbol_class(suspect->calls[0])];
        actor->needed_call = next->kind == GW_REC_SYSCALL_ENTRY ? GW_NO_CALL : call_of(next->syscall);
        actor->call_penalty =
            run_penalty(k, survey, survey->begin_ns, suspect->first_call_ns, thread->home, suspect->first_call_cpu);
    }
    return true;
}

struct gw_debt gw_pose_debt(const struct gw_pose *pose, const struct gw_actor *actor)
{
    struct gw_debt debt = actor->debts[pose->cue][pose->phase];
    if (actor->wake_penalty < 0 && pose->wakes != actor->wakes) {
        debt.penalty += actor->wake_penalty * fabsf((float)pose->wakes - (float)actor->wakes);
        debt.events = GW_MAX(debt.events, pose->wakes < actor->wakes);
    }
    if (pose->call != actor->needed_call && pose->call != GW_ANY_CALL && actor->needed_call != GW_ANY_CALL) {
        debt.penalty += actor->call_penalty;
        if (actor->call_penalty < PENALTY_OTHER_GAP)
            debt.events += (unsigned)(pose->call != GW_NO_CALL) + (actor->needed_call != GW_NO_CALL);
    }
    return debt;
}

bool gw_pose_reach(struct gw_pose *pose, const struct gw_actor *actor, uint8_t phase)
{
    for (;; pose->cue++) {
        const struct gw_cue *cue = pose->cue < actor->inside_count ? &actor->cues[pose->cue] : NULL;
        const bool fits =
            cue && (pose->phase == cue->needs || pose->phase == GW_PHASE_ANY || cue->needs == GW_PHASE_ANY);
        /* A migration changes no phase, and comes before what follows from it. */
        if ((pose->phase == phase || pose->phase == GW_PHASE_ANY) && !(fits && cue->leaves == GW_PHASE_ANY))
            return true;
        if (!fits)
            return false;
        pose->phase = phase_after(cue, pose->phase);
        pose->is_home = cue->is_for_here;
    }
}

struct caster {
    struct gw_cast *cast;
    const struct gw_kernel *k;
    const struct gw_habits *habits;
    const struct gw_survey *survey;
};

/* Returns its place in the cast, or UINT8_MAX. */
static uint8_t enlist(const struct caster *caster, uint32_t suspect, bool only_in_debt)
{
    struct gw_cast *cast = caster->cast;
    for (uint8_t i = 0; i < cast->count; i++)
        if (cast->actors[i].suspect == suspect)
            return i;
    if (suspect == GW_NONE || cast->count == GW_CAST_MAX)
        return UINT8_MAX;
    struct gw_actor *actor = &cast->actors[cast->count];
    struct gw_pose *pose = &cast->poses[cast->count];
    if (!make_actor(caster->k, caster->habits, caster->survey, suspect, actor, pose))
        return UINT8_MAX;
    const struct gw_debt debt = gw_pose_debt(pose, actor);
    const bool is_due = pose->phase == GW_PHASE_WAKING || (pose->is_home && pose->phase == GW_PHASE_READY);
    return !only_in_debt || debt.events || is_due ? cast->count++ : UINT8_MAX;
}

bool gw_cast_choose(struct gw_cast *cast, const struct gw_kernel *k, const struct gw_habits *habits,
                    struct gw_survey *survey)
{
    const struct caster caster = { cast, k, habits, survey };
    cast->count = 0;
    enlist(&caster, 0, false);
    cast->first = enlist(&caster, survey->first, false);
    cast->last = enlist(&caster, survey->last, false);
    if (cast->first == UINT8_MAX || (cast->last == UINT8_MAX && survey->last != GW_NONE))
        return false;
    for (uint32_t suspect = 1; suspect < survey->suspects.len; suspect++)
        enlist(&caster, suspect, true);
    /* Then whoever this CPU has lately woken or run. */
    for (uint64_t i = k->note_count; i > k->note_count - GW_MIN(k->note_count, NOTES_READ) && cast->count < GW_CAST_MAX;
         i--) {
        const struct gw_note *note = &k->notes[(i - 1) % GW_NOTES];
        const uint32_t thread = note->record.other;
        if (note->record.cpu == survey->cpu->id && note->record.model != GW_NOTE_BREAK &&
            note->record.kind <= GW_REC_WAKEUP && gw_is_thread(thread) && gw_thread_at(k, thread)->life.exists &&
            gw_thread_at(k, thread)->tid == note->target.tid)
            enlist(&caster, gw_survey_suspect(survey, thread), false);
    }
    return true;
}
