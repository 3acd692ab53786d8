/* How far the runs at the two ends of a long gap reach into it. */
#include "fsm/repair/board.h"

#include <math.h>

#define LONG_RUN_PAUSE 0.9F  /* The longest interruption within a long run, against the runs on each side. */
#define SCALE_PER_MEAN 0.45F /* The power law that a long run follows when there are no others to go by. */
#define SCALE_PER_AGE 0.05F
#define SURVIVAL_POWER 1.6F
#define KIN_WEIGHT 0.3F    /* Of a long run of the same program, */
#define OTHER_WEIGHT 0.03F /* and of any other. */
#define CUT_POWER 2.0F     /* How a long run that a gap cut may have gone on. */
#define RETURN_POWER 0.4F  /* Turns a share into the chance of being back at the end. */
#define SWITCHES_IF_UNCOUNTED 100

/* The run that is under way at one end of the stretch. */
struct edge_run {
    uint32_t candidate;
    double age_ns;   /* How much of it was seen. */
    double reach_ns; /* How far into the stretch it can go before the thread is seen in another state. */
};

/* Joins into one long run those of a thread that only brief interruptions part. They are listed outwards from the
 * stretch. */
static void find_long_runs(struct gw_board *board)
{
    const struct gw_survey *survey = board->survey;
    board->long_runs = gw_alloc(survey->runs.len, sizeof *board->long_runs);
    for (const struct gw_cpu_run *run = survey->runs.at; run < survey->runs.at + survey->runs.len; run++) {
        struct gw_cpu_run *long_run = board->of[run->thread].long_run;
        const int64_t apart_ns =
            long_run ? GW_MAX(run->begin_ns - long_run->end_ns, long_run->begin_ns - run->end_ns) : 0;
        const int64_t shorter_ns =
            long_run ? GW_MIN(run->end_ns - run->begin_ns, long_run->end_ns - long_run->begin_ns) : 0;
        if (long_run && (long_run->begin_ns >= survey->end_ns) == (run->begin_ns >= survey->end_ns) &&
            (double)apart_ns < LONG_RUN_PAUSE * (double)shorter_ns) {
            long_run->begin_ns = GW_MIN(long_run->begin_ns, run->begin_ns);
            long_run->end_ns = GW_MAX(long_run->end_ns, run->end_ns);
            long_run->is_cut |= run->is_cut;
        } else {
            board->of[run->thread].long_run = &board->long_runs[board->long_run_count];
            board->long_runs[board->long_run_count++] = *run;
        }
    }
}

static struct edge_run find_edge_run(const struct gw_board *board, bool is_last)
{
    const struct gw_survey *survey = board->survey;
    struct edge_run edge = { is_last ? survey->last : survey->first, 0, (double)(survey->end_ns - survey->begin_ns) };
    for (const struct gw_cpu_run *run = board->long_runs; run < board->long_runs + board->long_run_count; run++)
        if (is_last ? run->begin_ns == survey->end_ns : run->end_ns == survey->begin_ns)
            edge.age_ns = (double)(run->end_ns - run->begin_ns);
    for (uint32_t s = 1; s < survey->candidates.len; s++) {
        const struct gw_sighting *at = gw_sighting_at(survey, survey->candidates.at[s].first);
        for (; at && at->time_ns < survey->end_ns; at = gw_sighting_at(survey, at->next)) {
            const bool ends_idleness =
                !edge.candidate && !is_last && at->kind != GW_REC_WAKING && at->cpu == survey->cpu->id;
            if (s == edge.candidate || ends_idleness)
                edge.reach_ns = GW_MIN(
                    edge.reach_ns, (double)(is_last ? survey->end_ns - at->time_ns : at->time_ns - survey->begin_ns));
        }
    }
    return edge;
}

/* The chances that a run goes on for each of so much longer: by the runs of its thread and program that got as far, and
 * by a power law whose scale is the mean run that the count of lost events implies. */
static void survival(const struct gw_board *board, const struct edge_run *edge, const double *more_ns, size_t count,
                     float *chances)
{
    const struct gw_survey *survey = board->survey;
    memset(chances, 0, count * sizeof *chances);
    if (edge->candidate == GW_NONE)
        return;
    const double switches =
        survey->hole.events_lost ? (double)survey->hole.events_lost * survey->switch_share : SWITCHES_IF_UNCOUNTED;
    const double scale_ns = SCALE_PER_AGE * edge->age_ns + SCALE_PER_MEAN * board->span_ns / (switches + 1);
    const uint32_t program = gw_task_of(board->k, survey->candidates.at[edge->candidate].thread).program;
    double all = 1, lasting[GW_SLICES];
    for (size_t i = 0; i < count; i++)
        lasting[i] = pow(scale_ns / (scale_ns + more_ns[i]), SURVIVAL_POWER);
    for (const struct gw_cpu_run *run = board->long_runs; run < board->long_runs + board->long_run_count; run++) {
        const double len_ns = (double)(run->end_ns - run->begin_ns);
        if (len_ns <= edge->age_ns || !run->thread != !edge->candidate)
            continue;
        const bool is_kin = gw_task_of(board->k, survey->candidates.at[run->thread].thread).program == program;
        const double weight = run->thread == edge->candidate ? 1 : is_kin ? KIN_WEIGHT : OTHER_WEIGHT;
        all += weight;
        for (size_t i = 0; i < count; i++)
            lasting[i] += weight * (len_ns > edge->age_ns + more_ns[i] ? 1
                                    : run->is_cut ? pow(len_ns / (edge->age_ns + more_ns[i]), CUT_POWER)
                                                  : 0);
    }
    for (size_t i = 0; i < count; i++)
        chances[i] = more_ns[i] > edge->reach_ns ? 0 : (float)GW_MIN(lasting[i] / all, 0.999);
}

void gw_board_extend_ends(struct gw_board *board)
{
    find_long_runs(board);
    const struct edge_run first = find_edge_run(board, false), last = find_edge_run(board, true);
    const bool is_same = first.candidate == last.candidate;
    float unbroken = 0;
    if (is_same) {
        const struct edge_run both = { first.candidate, first.age_ns + last.age_ns, first.reach_ns };
        float whole;
        survival(board, &both, &board->span_ns, 1, &whole);
        unbroken =
            whole / (whole + (1 - whole) * powf(board->of[first.candidate].need[GW_SLICES / 2], RETURN_POWER) + 1e-6F);
    }
    float lasts[GW_SLICES], has_begun[GW_SLICES], of_first[GW_SLICES], of_last[GW_SLICES], of_rest[GW_SLICES];
    survival(board, &first, board->from_start_ns, GW_SLICES, lasts);
    survival(board, &last, board->from_end_ns, GW_SLICES, has_begun);
    for (size_t i = 0; i < GW_SLICES; i++) {
        const float a = lasts[i], b = has_begun[i];
        of_first[i] = unbroken + (1 - unbroken) * a * (1 - b) / (1 - a * b);
        of_last[i] = (1 - unbroken) * b * (1 - a) / (1 - a * b);
        of_rest[i] = GW_MAX(1 - of_first[i] - of_last[i], 0);
    }
    for (size_t s = 0; s < board->survey->candidates.len; s++)
        for (size_t i = 0; i < GW_SLICES; i++)
            board->of[s].need[i] = board->of[s].need[i] * of_rest[i] + (s == first.candidate ? of_first[i] : 0) +
                                   (s == last.candidate ? of_last[i] : 0);
}
