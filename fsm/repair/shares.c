/* Repairs a gap that holds too many events to list. It is cut into slices, and each slice is shared out among the
 * threads: by who ran near it in time, by who cannot have been here, and by who must have run somewhere unseen. The
 * timeline names the likeliest thread of each slice. CPU time is credited by the shares. */
#include "fsm/repair/board.h"

#include <math.h>
#include <stdlib.h>

#define NEAR_OFFSET 0.1F       /* In lengths of the stretch: nearer than this, distance matters little. */
#define AFTER_WEIGHT 3.3F      /* Runs after a gap say more than those before: the burst that began it has passed. */
#define STRANGER_WEIGHT 0.002F /* Of a thread with no run here. */
#define NEED_WEIGHT 0.66F      /* Of a run that must have happened. */
#define SHARE_POWER 0.77F      /* Below 1: a gap is less like its surroundings than they are like each other. */
#define WAITING_WEIGHT 1.4F    /* How much a waiting thread speaks against idleness. */

/* A run counts for less with its distance from the slice, but by a power law: habits hold on every scale of time. */
static float nearness(double distance_ns, double len_ns, double span_ns)
{
    const float near = (float)(distance_ns / span_ns) + NEAR_OFFSET, far = near + (float)(len_ns / span_ns);
    return 1 / near - 1 / far;
}

static void weigh_runs(struct gw_board *board)
{
    const struct gw_survey *survey = board->survey;
    for (const struct gw_cpu_run *run = survey->runs.at; run < survey->runs.at + survey->runs.len; run++) {
        struct gw_weights *weights = &board->of[run->thread];
        const bool is_after = run->begin_ns >= survey->end_ns;
        const double away_ns = (double)(is_after ? run->begin_ns - survey->end_ns : survey->begin_ns - run->end_ns);
        const double len_ns = (double)(run->end_ns - run->begin_ns);
        const float factor = is_after ? AFTER_WEIGHT : 1;
        board->sampled_ns += len_ns;
        weights->run_ns += ((float)len_ns - weights->run_ns) / (float)++weights->runs;
        const double *depths_ns = is_after ? board->from_end_ns : board->from_start_ns;
        float *side = is_after ? weights->after : weights->before;
        for (size_t i = 0; i < GW_SLICES; i++)
            side[i] += factor * nearness(GW_MAX(away_ns, 0) + depths_ns[i], len_ns, board->span_ns);
    }
}

/* Turns the weights into shares, which it leaves in `need`. */
static void share_out(struct gw_board *board)
{
    const size_t count = board->survey->candidates.len;
    float middle = 1e-9F;
    for (size_t s = 0; s < count; s++)
        middle += board->of[s].before[GW_SLICES / 2] + board->of[s].after[GW_SLICES / 2];
    float totals[GW_SLICES], last_weight = 0, last_power = 0;
    for (size_t i = 0; i < GW_SLICES; i++) {
        board->of[0].presence[i] = 1 / (1 + WAITING_WEIGHT * board->waiting[i]);
        totals[i] = board->of[0].need[i] = 1e-6F;
    }
    for (struct gw_weights *w = board->of; w < board->of + count; w++) {
        for (size_t i = 0; i < GW_SLICES; i++) {
            const float habit = w->runs ? (w->before[i] + w->after[i] + sqrtf(w->before[i] * w->after[i])) / middle : 0;
            const float weight = (habit + STRANGER_WEIGHT) * w->presence[i] + NEED_WEIGHT * w->need[i];
            /* On a large host most candidates are strangers, who weigh the same from slice to slice. */
            last_power = weight == last_weight ? last_power : powf(weight, SHARE_POWER);
            last_weight = weight;
            totals[i] += w->need[i] = last_power;
        }
    }
    for (struct gw_weights *w = board->of; w < board->of + count; w++)
        for (size_t i = 0; i < GW_SLICES; i++)
            w->need[i] /= totals[i];
}

static uint32_t likeliest(const struct gw_board *board, size_t slice, uint32_t holder)
{
    uint32_t best = holder;
    for (uint32_t s = 0; s < board->survey->candidates.len; s++)
        if (board->of[s].need[slice] > board->of[best].need[slice] * (best == holder ? 1.05F : 1))
            best = s;
    return best;
}

/* The way out that leads to a thread's next sighting with the fewest more events. */
static uint32_t way_out(const struct gw_board *board, uint32_t index, int64_t time_ns, bool is_last_run)
{
    const struct gw_survey *survey = board->survey;
    const struct gw_sighting *next = gw_sighting_at(survey, survey->candidates.at[index].first);
    while (next && (next->time_ns < time_ns || next->kind == GW_REC_MIGRATE))
        next = gw_sighting_at(survey, next->next);
    const uint32_t usual = gw_thread_usual_way_out(board->k, survey->candidates.at[index].thread);
    if (!is_last_run)
        return usual == GW_SLEEP ? GW_SLEEP : GW_PREEMPT;
    if (!next || next->kind == GW_REC_FREE || next->kind == GW_REC_FORK)
        return next || usual == GW_DIE ? GW_DIE : GW_SLEEP;
    return next->kind == GW_REC_WAKING || next->kind == GW_REC_WAKEUP ? GW_SLEEP : GW_PREEMPT;
}

static void write_plan(const struct gw_kernel *k, const struct gw_board *board, const uint32_t named[GW_SLICES],
                       struct gw_plan *plan)
{
    const struct gw_survey *survey = board->survey;
    float before = 1;
    for (size_t first = 0, end = 0; first < GW_SLICES; first = end) {
        const uint32_t index = named[first];
        double right_ns = 0;
        for (; end < GW_SLICES && named[end] == index; end++)
            right_ns += board->of[index].need[end] * (board->edges[end + 1] - board->edges[end]);
        const float confidence = GW_CLAMP((float)(right_ns / (board->edges[end] - board->edges[first])), 0.01F, 0.99F);
        plan->first_confidence = first ? plan->first_confidence : confidence;
        if (first) {
            bool is_last_run = true;
            for (size_t i = first; i < GW_SLICES; i++)
                is_last_run &= named[i] != named[first - 1];
            const int64_t time_ns = survey->begin_ns + (int64_t)board->edges[first];
            struct gw_planned *step =
                gw_plan_add(plan, k, survey,
                            (struct gw_record){ .time_ns = time_ns,
                                                .kind = GW_REC_SWITCH,
                                                .cls = GW_NONE,
                                                .other = survey->candidates.at[index].thread,
                                                .detail = way_out(board, named[first - 1], time_ns, is_last_run) });
            step->guess.confidence = GW_CLAMP(sqrtf(before * confidence), 0.01F, 0.9F);
            step->guess.evidence =
                (index == survey->last || named[first - 1] == survey->first ? GW_EVIDENCE_CONTRADICTION : 0) |
                (board->of[index].runs ? GW_EVIDENCE_HABIT : GW_EVIDENCE_OTHER_CPU);
            step->stay_confidence = confidence;
        }
        before = confidence;
    }
}

void gw_plan_shares(const struct gw_kernel *k, const struct gw_survey *survey, struct gw_plan *plan)
{
    const size_t count = survey->candidates.len;
    struct gw_board board = { k, survey, (double)(survey->end_ns - survey->begin_ns), 1,
                              .of = gw_alloc(count, sizeof *board.of) };
    for (size_t i = 0; i <= GW_SLICES; i++)
        board.edges[i] = board.span_ns * (1 - cos(M_PI * (double)i / GW_SLICES)) / 2;
    for (size_t i = 0; i < GW_SLICES; i++) {
        board.from_start_ns[i] = (board.edges[i] + board.edges[i + 1]) / 2;
        board.from_end_ns[i] = board.span_ns - board.from_start_ns[i];
    }
    weigh_runs(&board);
    for (size_t s = 1; s < count; s++)
        gw_board_weigh_course(&board, s);
    share_out(&board);
    gw_board_extend_ends(&board);

    uint32_t named[GW_SLICES] = { survey->first };
    for (size_t i = 1; i < GW_SLICES; i++)
        named[i] = i == GW_SLICES - 1 && survey->last != GW_NONE ? survey->last : likeliest(&board, i, named[i - 1]);
    write_plan(k, &board, named, plan);
    /* The timeline will credit the named threads in full. */
    for (uint32_t s = 1; s < count; s++) {
        double correction_ns = 0;
        for (size_t i = 0; i < GW_SLICES; i++)
            correction_ns += ((double)board.of[s].need[i] - (named[i] == s)) * (board.edges[i + 1] - board.edges[i]);
        struct gw_account *account = &gw_thread_at(k, survey->candidates.at[s].thread)->account;
        account->guessed_ns = gw_add_ns(account->guessed_ns, gw_whole_ns(correction_ns));
    }
    free(board.of);
    free(board.long_runs);
}
