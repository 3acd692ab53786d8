/* Repairs a short gap event by event. Of the guesses that the search finds, it takes the one that is expected to have
 * the most events right. An event's confidence is the combined chance of the guesses that have it. */
#include "fsm/repair/search.h"

#include <math.h>
#include <stdlib.h>

#define MISSED_PER_EVENT 0.003F /* The chance that the truth is no guess that was found. */
#define IF_UNMET 0.8F           /* A factor for a guess that leaves a need unmet. */
#define TIMING_RIGHT 0.88F      /* When a switch happened is less sure than that it did. */

struct story {
    struct gw_move moves[GW_SEQUENCE_EVENTS_MAX];
    uint64_t identities[GW_SEQUENCE_EVENTS_MAX];
};

struct tallies {
    struct gw_map index_of_identity;
    GW_VECTOR(float) chances;
};

static const struct gw_kernel_class *class_of(const struct gw_kernel *k, const struct gw_move *move)
{
    return &k->classes.at[gw_symbol_class(move->symbol)];
}

/* Two events are the same if they have the same name and threads, and as many such came before each. */
static void tell(const struct gw_kernel *k, const struct gw_search *search, size_t guess, struct story *story)
{
    for (size_t step = search->length; step--; guess = story->moves[step].previous)
        story->moves[step] = search->moves[step][guess];
    for (size_t step = 0; step < search->length; step++) {
        const struct gw_move *move = &story->moves[step];
        const uint8_t kind = class_of(k, move)->kind;
        const bool actor_matters = kind == GW_REC_SWITCH || gw_is_syscall(kind);
        uint64_t identity = (uint64_t)gw_symbol_class(move->symbol) << 24 | (actor_matters ? move->actor : 0U) << 16 |
                            move->target << 8;
        for (size_t earlier = 0; earlier < step; earlier++)
            identity += story->identities[earlier] >> 8 == identity >> 8;
        story->identities[step] = identity;
    }
}

static float *chance_of(struct tallies *tallies, uint64_t identity)
{
    if (gw_map_get(&tallies->index_of_identity, identity) == GW_NONE) {
        gw_map_put(&tallies->index_of_identity, identity, (uint32_t)tallies->chances.len);
        *GW_PUSH(tallies->chances) = 0;
    }
    return &tallies->chances.at[gw_map_get(&tallies->index_of_identity, identity)];
}

static size_t choose(const struct gw_kernel *k, const struct gw_search *search, struct tallies *tallies)
{
    struct story story;
    for (size_t guess = 0; guess < search->count; guess++) {
        tell(k, search, guess, &story);
        for (size_t step = 0; step < search->length; step++)
            *chance_of(tallies, story.identities[step]) += search->chances[guess];
    }
    size_t best = 0;
    float best_right = -1;
    for (size_t guess = 0; guess < search->count; guess++) {
        float right = search->chances[guess];
        tell(k, search, guess, &story);
        for (size_t step = 0; step < search->length; step++)
            right += *chance_of(tallies, story.identities[step]);
        if (right > best_right && search->chances[guess] > 0.001F) {
            best = guess;
            best_right = right;
        }
    }
    return best;
}

/* Each event gets its usual delay. Time to spare goes to those whose delay varies most. */
static void set_times(const struct gw_search *search, const struct gw_survey *survey, const struct story *story,
                      const struct gw_move *closing, int64_t times[])
{
    const double span_ns = (double)(survey->end_ns - survey->begin_ns);
    double usual_ns = closing->delay_ns, stretch = closing->stretch, at_ns = 0;
    for (size_t step = 0; step < search->length; step++) {
        usual_ns += story->moves[step].delay_ns;
        stretch += story->moves[step].stretch;
    }
    for (size_t step = 0; step < search->length; step++) {
        const struct gw_move *move = &story->moves[step];
        at_ns += span_ns > usual_ns ? move->delay_ns + (span_ns - usual_ns) * move->stretch / stretch
                                    : move->delay_ns * span_ns / usual_ns;
        times[step] = survey->begin_ns + gw_whole_ns(GW_MIN(at_ns, span_ns));
    }
    /* The recorded events of other CPUs pin those of the same threads. */
    int64_t limit_ns = survey->end_ns - 1;
    for (size_t step = search->length; step--; limit_ns = times[step] - 1) {
        const struct gw_move *move = &story->moves[step];
        const struct gw_actor *target = move->target == GW_NO_ACTOR ? NULL : &search->shortlist.actors[move->target];
        if (target && move->demand < target->inside_count)
            limit_ns = GW_MIN(limit_ns, target->demands[move->demand].time_ns - 1);
        times[step] = GW_MIN(times[step], limit_ns);
    }
    limit_ns = survey->begin_ns;
    for (size_t step = 0; step < search->length; limit_ns = times[step++] + 1) {
        const struct gw_move *move = &story->moves[step];
        if (move->target != GW_NO_ACTOR && move->demand)
            limit_ns = GW_MAX(limit_ns, search->shortlist.actors[move->target].demands[move->demand - 1].time_ns + 1);
        times[step] = GW_MIN(GW_MAX(times[step], limit_ns), survey->end_ns - 1);
    }
}

static struct gw_record record_of(const struct gw_kernel *k, const struct gw_search *search,
                                  const struct gw_survey *survey, const struct gw_move *move)
{
    const struct gw_kernel_class *cls = class_of(k, move);
    struct gw_record record = { .kind = cls->kind,
                                .cls = gw_symbol_class(move->symbol),
                                .other = GW_NONE,
                                .detail = gw_symbol_detail(move->symbol) };
    if (move->target != GW_NO_ACTOR)
        record.other = survey->candidates.at[search->shortlist.actors[move->target].candidate].thread;
    if (cls->kind == GW_REC_SWITCH) {
        record.other = record.other == GW_NONE ? GW_IDLE_THREAD : record.other;
        record.detail &= ~(uint32_t)GW_TO_IDLE_FLAG;
    } else if (cls->kind <= GW_REC_WAKEUP_NEW || cls->kind == GW_REC_MIGRATE) {
        record.detail = record.detail ? survey->cpu->id : GW_NONE;
    } else if (cls->kind <= GW_REC_SYSCALL_EXIT) {
        record.detail = cls->syscall;
    }
    return record;
}

static unsigned evidence_for(const struct gw_search *search, const struct gw_move *move)
{
    const uint8_t about = move->target != GW_NO_ACTOR ? move->target : move->actor;
    const bool is_needed =
        gw_supposed_shortfall(&search->shortlist.supposed[about], &search->shortlist.actors[about]).penalty < 0;
    return GW_EVIDENCE_COUNT | GW_EVIDENCE_HABIT | (search->shortlist.actors[about].wakes ? GW_EVIDENCE_PERIOD : 0) |
           (is_needed ? GW_EVIDENCE_CONTRADICTION : 0) |
           (move->target != GW_NO_ACTOR && search->shortlist.actors[about].inside_count ? GW_EVIDENCE_OTHER_CPU : 0);
}

static void write_plan(const struct gw_kernel *k, const struct gw_search *search, const struct gw_survey *survey,
                       struct gw_plan *plan)
{
    struct tallies tallies = { 0 };
    struct story story;
    int64_t times[GW_SEQUENCE_EVENTS_MAX];
    const size_t best = choose(k, search, &tallies);
    tell(k, search, best, &story);
    set_times(search, survey, &story, &search->closing[best], times);
    const float coverage = (1 - MISSED_PER_EVENT * (float)search->length) * (search->unmet[best] < -10 ? IF_UNMET : 1);
    float last_switch = 1;
    plan->first_confidence = 0.97F * coverage;
    for (size_t step = 0; step < search->length; step++) {
        struct gw_record record = record_of(k, search, survey, &story.moves[step]);
        record.time_ns = times[step];
        struct gw_planned *planned = gw_plan_add(plan, k, survey, record);
        planned->guess.confidence = GW_CLAMP(*chance_of(&tallies, story.identities[step]) * coverage, 0.01F, 0.995F);
        planned->guess.evidence = evidence_for(search, &story.moves[step]);
        if (record.kind == GW_REC_SWITCH) {
            planned->stay_confidence = TIMING_RIGHT * planned->guess.confidence;
            plan->first_confidence = last_switch < 1 ? plan->first_confidence : planned->stay_confidence;
            last_switch = planned->stay_confidence;
        }
    }
    gw_map_fini(&tallies.index_of_identity);
    free(tallies.chances.at);
}

size_t gw_plan_sequence(const struct gw_kernel *k, struct gw_habits *habits, struct gw_survey *survey,
                        struct gw_plan *plan)
{
    struct gw_search *search = gw_resize(NULL, 1, sizeof *search);
    search->length = (size_t)survey->hole.events_lost;
    search->count = search->work = 0;
    if (gw_shortlist_choose(&search->shortlist, k, habits, survey))
        gw_search_run(search, k, habits, survey);
    if (search->count)
        write_plan(k, search, survey, plan);
    const size_t work = search->work;
    free(search);
    return work;
}
