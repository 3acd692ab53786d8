#include "fsm/repair/plan.h"

#include <stdlib.h>

/* Work is counted in units of about what it takes to read one record. It is earned as the trace's time passes, so that
 * on a host of any speed repair keeps to a part of one core, and the result does not depend on the clock. */
#define WORK_PER_US 40
#define WORK_SAVED_MAX 200000000
#define WORK_PER_NOTE 40
#define WORK_PER_SHARES 4000

struct job {
    struct gw_hole hole;
    int64_t due_ns;
    bool is_planned;
    struct gw_plan plan;
};

struct gw_planner {
    struct gw_kernel *kernel;
    GW_VECTOR(struct job) jobs;
    int64_t next_ns;
    struct gw_coming short_gaps; /* Each is passed when it has ended. */
    struct gw_survey survey;
    struct gw_habits *habits;
    uint64_t notes_learned;
    int64_t work, earned_until_ns;
};

struct gw_planner *gw_planner_new(struct gw_kernel *kernel)
{
    struct gw_planner *planner = GW_NEW(struct gw_planner);
    planner->kernel = kernel;
    planner->next_ns = GW_TIME_MAX;
    planner->earned_until_ns = GW_TIME_MIN;
    return planner;
}

void gw_planner_free(struct gw_planner *planner)
{
    if (!planner)
        return;
    for (size_t i = 0; i < planner->jobs.len; i++)
        free(planner->jobs.at[i].plan.steps.at);
    free(planner->jobs.at);
    free(planner->short_gaps.holes.at);
    gw_survey_fini(&planner->survey);
    gw_habits_free(planner->habits);
    free(planner);
}

int64_t gw_planner_next_ns(const struct gw_planner *planner)
{
    return planner ? planner->next_ns : GW_TIME_MAX;
}

static bool is_short(const struct gw_hole *hole)
{
    return hole->events_lost && hole->events_lost <= GW_SEQUENCE_EVENTS_MAX && !hole->shares_count;
}

void gw_planner_expect_hole(struct gw_planner *planner, const struct gw_hole *hole)
{
    if (is_short(hole))
        gw_coming_add(&planner->short_gaps, hole);
}

int64_t gw_planner_needs_notes_ns(struct gw_planner *planner)
{
    const struct gw_hole *next = NULL;
    while (planner && (next = gw_coming_next(&planner->short_gaps)) && next->end_ns < planner->kernel->context->now_ns)
        planner->short_gaps.passed++;
    return next ? next->begin_ns : GW_TIME_MAX;
}

struct gw_planned *gw_plan_add(struct gw_plan *plan, const struct gw_kernel *k, const struct gw_survey *survey,
                               struct gw_record record)
{
    struct gw_planned *step = GW_PUSH(plan->steps);
    record.cpu = (uint16_t)survey->cpu->id;
    record.subject = GW_NONE;
    *step = (struct gw_planned){
        .record = record,
        .tid = gw_task_of(k, record.other).tid,
        .guess = { record.time_ns, survey->hole.begin_ns, survey->end_ns, survey->hole.gap, survey->cpu->id },
    };
    return step;
}

/* A loss mostly follows the last event that its window holds. */
static int64_t last_event_in(struct gw_planner *planner, const struct gw_hole *hole)
{
    const struct gw_kernel *k = planner->kernel;
    const struct gw_window *window = &k->context->window;
    int64_t last_ns = k->context->now_ns;
    uint64_t number = window->head;
    for (; number < window->tail; number++) {
        const struct gw_record *record = gw_window_at(window, number);
        if (record->time_ns >= hole->end_ns)
            break;
        if (record->cpu == hole->cpu && record->kind < GW_REC_RENAME &&
            k->classes.at[record->cls].channel == k->sched_channel)
            last_ns = record->time_ns;
    }
    planner->work -= (int64_t)(number - window->head);
    return last_ns;
}

void gw_planner_take_edge(struct gw_planner *planner, const struct gw_edge *edge)
{
    const struct gw_kernel *k = planner->kernel;
    const struct gw_hole *hole = &edge->hole;
    if (edge->is_end || !hole->gap || hole->cpu == GW_NONE || !(hole->models >> GW_MODEL_CPU & 1))
        return;
    const int64_t now_ns = k->context->now_ns;
    planner->work =
        GW_MIN(planner->work + GW_MIN((now_ns - planner->earned_until_ns) / 1000, WORK_SAVED_MAX) * WORK_PER_US,
               WORK_SAVED_MAX);
    planner->earned_until_ns = now_ns;
    if (planner->work <= 0) {
        k->context->counters.of[GW_COUNTER_REPAIR_FALLBACKS]++;
        return;
    }
    const int64_t due_ns = last_event_in(planner, hole) + 1;
    if (hole->end_ns - due_ns <= 2 * GW_SEQUENCE_EVENTS_MAX)
        return;
    *GW_PUSH(planner->jobs) = (struct job){ *hole, due_ns };
    planner->next_ns = GW_MIN(planner->next_ns, due_ns);
}

static void learn(struct gw_planner *planner)
{
    const struct gw_kernel *k = planner->kernel;
    const uint64_t count = GW_MIN(k->note_count - planner->notes_learned, GW_NOTES);
    planner->habits = planner->habits ? planner->habits : gw_habits_new();
    for (uint64_t i = k->note_count - count; i < k->note_count; i++) {
        const struct gw_note *note = &k->notes[i % GW_NOTES];
        if (note->record.model == GW_NOTE_BREAK || k->classes.at[note->record.cls].channel == k->sched_channel)
            gw_habits_learn(planner->habits, k, note);
    }
    planner->notes_learned = k->note_count;
    planner->work -= (int64_t)count * WORK_PER_NOTE;
}

static void make_plan(struct gw_planner *planner, struct job *job)
{
    const struct gw_kernel *k = planner->kernel;
    struct gw_survey *survey = &planner->survey;
    job->is_planned = true;
    if (!gw_kernel_can_plan(k, job->hole.cpu))
        return;
    survey->cpu = k->cpus.at[job->hole.cpu];
    survey->hole = job->hole;
    survey->begin_ns = job->due_ns;
    survey->end_ns = job->hole.end_ns;
    planner->work -= (int64_t)gw_survey_take(survey, k);
    if (is_short(&job->hole)) {
        learn(planner);
        planner->work -= (int64_t)gw_plan_sequence(k, planner->habits, survey, &job->plan);
    }
    const bool has_every_event = job->plan.steps.len;
    if (!has_every_event) {
        planner->work -= WORK_PER_SHARES;
        gw_plan_shares(k, survey, &job->plan);
    }
    gw_kernel_begin_plan(planner->kernel, job->hole.cpu, survey->begin_ns, survey->end_ns, job->plan.first_confidence,
                         has_every_event);
}

void gw_planner_step(struct gw_planner *planner)
{
    const int64_t now_ns = planner->next_ns;
    planner->next_ns = GW_TIME_MAX;
    for (size_t i = planner->jobs.len; i--;) {
        struct job *job = &planner->jobs.at[i];
        struct gw_plan *plan = &job->plan;
        if (job->due_ns <= now_ns) {
            if (job->is_planned)
                gw_kernel_play(planner->kernel, &plan->steps.at[plan->done++]);
            else
                make_plan(planner, job);
            job->due_ns = plan->done < plan->steps.len ? plan->steps.at[plan->done].guess.time_ns : GW_TIME_MAX;
        }
        planner->next_ns = GW_MIN(planner->next_ns, job->due_ns);
        if (job->due_ns == GW_TIME_MAX) {
            free(plan->steps.at);
            *job = planner->jobs.at[--planner->jobs.len];
        }
    }
}
