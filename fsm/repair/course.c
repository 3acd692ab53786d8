/* What a thread's sightings say about its part in a long gap. */
#include "fsm/repair/board.h"

#include <math.h>

#define STRANGER_RUN 0.5F /* Its length, as a share of the time that it can be in, if there is none to go by. */
#define NEED_POWER 0.11F
#define RETURNS_HALF 9.7F      /* After this many usual returns, a sleeper is as likely to have run as not. */
#define TO_ELSEWHERE 0.3F      /* Odds that a run was here, if the thread is next on another CPU. */
#define STALE_WEIGHT 0.25F     /* Of earlier gaps. */
#define ENDED_WEIGHT 2.2F      /* A thread's last run is a long one. */
#define IF_DARK_ELSEWHERE 0.1F /* Presence: it was running on another CPU that was dark. */
#define IF_RAN 0.45F           /* It must have run. */
#define IF_QUEUED_HERE 2.2F
#define IF_BOUND_HERE 0.25F /* It was ready on another CPU, and is next seen on this. */
#define IF_QUEUED_ELSEWHERE 0.05F
#define IF_ASLEEP_HERE 0.3F /* It was asleep at both ends. */
#define IF_ASLEEP_ELSEWHERE 0.05F
#define IF_WOKEN_HERE 0.45F /* Its wake-up was lost. */
#define IF_WOKEN_ELSEWHERE 0.3F

/* What is known of a thread from one sighting to the next. */
struct course {
    int64_t since_ns;
    uint8_t state;
    uint32_t cpu;
    bool is_stale; /* It may have changed in an earlier gap. */
};

static float covered(const struct gw_board *board, size_t slice, double from_ns, double to_ns)
{
    if (from_ns <= board->edges[slice] && board->edges[slice + 1] <= to_ns)
        return 1;
    const double ns = GW_MIN(board->edges[slice + 1], to_ns) - GW_MAX(board->edges[slice], from_ns);
    return ns > 0 ? (float)(ns / (board->edges[slice + 1] - board->edges[slice])) : 0;
}

struct verdict {
    float presence;
    float must_run; /* The chance that it had a run in this very stretch. */
    bool waits;
};

/* The share of the dark time in a course that is this stretch's, with other CPUs' counting by how likely they are. */
static float own_share(const struct gw_board *board, const struct course *course, int64_t until_ns, uint32_t end_cpu)
{
    const struct gw_survey *survey = board->survey;
    const uint32_t here = survey->cpu->id;
    const double own_ns = (double)(GW_MIN(until_ns, survey->end_ns) - GW_MAX(course->since_ns, survey->begin_ns));
    const double mine = own_ns * (end_cpu == here ? 1 : TO_ELSEWHERE);
    double others = (double)gw_survey_other_dark_ns(survey, board->k, course->since_ns, until_ns, GW_NONE);
    others += (double)gw_survey_other_dark_ns(survey, board->k, course->since_ns, until_ns, course->cpu);
    others += course->is_stale ? own_ns * STALE_WEIGHT : 0;
    return own_ns > 0 ? (float)(mine / (mine + others)) : 0;
}

/* For a thread that may or may not have run. */
static float presence_if_free(const struct course *course, bool starts_here, bool ends_here, bool ends_asleep)
{
    if (course->state == GW_RUNNING)
        return 1;
    if (course->state != GW_BLOCKED)
        return starts_here ? IF_QUEUED_HERE : ends_here ? IF_BOUND_HERE : IF_QUEUED_ELSEWHERE;
    if (ends_asleep)
        return ends_here ? IF_ASLEEP_HERE : IF_ASLEEP_ELSEWHERE;
    return ends_here ? IF_WOKEN_HERE : IF_WOKEN_ELSEWHERE;
}

static struct verdict judge(const struct gw_board *board, const struct course *course, const struct gw_sighting *next)
{
    const struct gw_survey *survey = board->survey;
    const uint32_t here = survey->cpu->id;
    const int64_t until_ns = next ? next->time_ns : survey->seen_until_ns;
    const uint8_t kind = next ? next->kind : GW_REC_OTHER;
    const bool is_woken = kind == GW_REC_WAKING || (kind == GW_REC_WAKEUP && !board->k->enabled[GW_REC_WAKING]);
    const bool is_on_cpu = kind == GW_REC_EXEC || (kind == GW_REC_SWITCH && next->way_out != GW_SWITCH_IN);
    const uint32_t end_cpu = next && next->cpu != GW_RECORD_NO_CPU ? next->cpu : course->cpu;
    const bool is_ready = course->state == GW_RUNNABLE || course->state == GW_NEW_THREAD;

    if (course->state == GW_DEAD || kind == GW_REC_FORK || kind == GW_REC_WAKEUP_NEW)
        return (struct verdict){ 0 };
    if (course->state == GW_RUNNING && course->cpu != here) {
        const bool is_seen = !gw_survey_other_dark_ns(survey, board->k, course->since_ns, until_ns, course->cpu);
        if (is_seen || end_cpu != here)
            return (struct verdict){ is_seen ? 0 : IF_DARK_ELSEWHERE };
    }
    /* A wake-up names the CPU that the thread last ran on. */
    const bool has_moved_here = is_woken && end_cpu == here && course->cpu != here && course->cpu != GW_NONE;
    const bool has_ended = kind == GW_REC_FREE;
    if (has_moved_here || has_ended || (is_on_cpu && end_cpu == here) ||
        ((is_ready || course->state == GW_RUNNING) && is_woken))
        return (struct verdict){ IF_RAN, own_share(board, course, until_ns, end_cpu) * (has_ended ? ENDED_WEIGHT : 1),
                                 is_ready && course->cpu == here };
    return (struct verdict){ presence_if_free(course, course->cpu == here, end_cpu == here, is_woken || !next), 0,
                             is_ready && course->cpu == here };
}

static void mark(struct gw_board *board, struct gw_weights *weights, const struct course *course,
                 const struct gw_sighting *next)
{
    const int64_t begin_ns = board->survey->begin_ns;
    const double from_ns = (double)(GW_MAX(course->since_ns, begin_ns) - begin_ns);
    const double to_ns = next ? GW_MIN((double)(next->time_ns - begin_ns), board->span_ns) : board->span_ns;
    if (to_ns <= from_ns)
        return;
    struct verdict verdict = judge(board, course, next);
    /* That it was asleep at both ends says little, if it usually comes back many times in such a while. */
    const double returns = (to_ns - from_ns) * weights->runs / board->sampled_ns;
    if (course->state == GW_BLOCKED && course->cpu == board->survey->cpu->id)
        verdict.presence =
            GW_MAX(verdict.presence, verdict.presence > 0 ? (float)(returns / (returns + RETURNS_HALF)) : 0);
    const float usual = weights->runs ? weights->run_ns / (float)(to_ns - from_ns) : STRANGER_RUN;
    const float need = verdict.must_run > 0 ? verdict.must_run * powf(GW_MIN(usual, 1), NEED_POWER) : 0;
    for (size_t i = 0; i < GW_SLICES && board->edges[i] < to_ns; i++) {
        const float part = covered(board, i, from_ns, to_ns);
        weights->presence[i] += part * verdict.presence;
        weights->need[i] += part * need;
        board->waiting[i] += verdict.waits ? part * (verdict.must_run > 0 ? 0.5F : 1) : 0;
    }
}

void gw_board_weigh_course(struct gw_board *board, size_t index)
{
    const struct gw_survey *survey = board->survey;
    const struct gw_kernel *k = board->k;
    const struct gw_thread *thread = gw_thread_at(k, survey->candidates.at[index].thread);
    const uint8_t state = thread->life.exists ? thread->life.state : GW_NEW_THREAD;
    struct course course = { survey->begin_ns, state == GW_NO_STATE ? GW_BLOCKED : state, thread->home,
                             k->dark.last_end_ns > thread->life.since_ns };
    const struct gw_sighting *next = gw_sighting_at(survey, survey->candidates.at[index].first);
    /* A thread that was never seen has most likely been asleep, unless its id is a fresh one. */
    if (!thread->life.exists && (thread->has_ended || !gw_is_fresh_tid(k, thread->tid)))
        course.state = thread->has_ended ? GW_DEAD : GW_BLOCKED;
    for (; course.since_ns < survey->end_ns; next = gw_sighting_at(survey, next->next)) {
        mark(board, &board->of[index], &course, next);
        if (!next)
            break;
        if (next->kind == GW_REC_SWITCH)
            course.state = gw_kernel_machines[GW_MODEL_THREAD].transitions[next->way_out].to;
        else if (next->kind == GW_REC_EXEC || next->kind == GW_REC_FREE)
            course.state = next->kind == GW_REC_EXEC ? GW_RUNNING : GW_DEAD;
        else if (course.state != GW_RUNNING || course.cpu == survey->cpu->id)
            course.state = GW_RUNNABLE;
        course = (struct course){ next->time_ns, course.state, next->cpu == GW_RECORD_NO_CPU ? GW_NONE : next->cpu };
    }
}
