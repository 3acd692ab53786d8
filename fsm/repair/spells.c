/* How far the runs at the two ends of a long gap reach into it. */
#include "fsm/repair/board.h"

#include <math.h>

#define SPELL_PAUSE 0.9F     /* The longest interruption within a spell, against the runs on each side. */
#define SCALE_PER_MEAN 0.45F /* The power law that a spell follows when there are no others to go by. */
#define SCALE_PER_AGE 0.05F
#define SURVIVAL_POWER 1.6F
#define KIN_WEIGHT 0.3F    /* Of a spell of the same program, */
#define OTHER_WEIGHT 0.03F /* and of any other. */
#define CUT_POWER 2.0F     /* How a spell that a gap cut may have gone on. */
#define RETURN_POWER 0.4F  /* Turns a share into the chance of being back at the end. */

/* The run that is under way at one end of the stretch. */
struct edge_run {
    uint32_t suspect;
    double age_ns;   /* How much of it was seen. */
    double reach_ns; /* How far into the stretch it can go before the thread is seen in another state. */
};

/* Joins the runs of a thread that only brief interruptions part. They are listed outwards from the stretch. */
static void find_spells(struct gw_board *board)
{
    const struct gw_survey *survey = board->survey;
    board->spells = gw_alloc(survey->runs.len, sizeof *board->spells);
    for (const struct gw_run *run = survey->runs.at; run < survey->runs.at + survey->runs.len; run++) {
        struct gw_run *spell = board->of[run->thread].spell;
        const int64_t apart_ns = spell ? GW_MAX(run->begin_ns - spell->end_ns, spell->begin_ns - run->end_ns) : 0;
        const int64_t shorter_ns = spell ? GW_MIN(run->end_ns - run->begin_ns, spell->end_ns - spell->begin_ns) : 0;
        if (spell && (spell->begin_ns >= survey->end_ns) == (run->begin_ns >= survey->end_ns) &&
            (double)apart_ns < SPELL_PAUSE * (double)shorter_ns) {
            spell->begin_ns = GW_MIN(spell->begin_ns, run->begin_ns);
            spell->end_ns = GW_MAX(spell->end_ns, run->end_ns);
            spell->is_cut |= run->is_cut;
        } else {
            board->of[run->thread].spell = &board->spells[board->spell_count];
            board->spells[board->spell_count++] = *run;
        }
    }
}

static struct edge_run find_edge_run(const struct gw_board *board, bool is_last)
{
    const struct gw_survey *survey = board->survey;
    struct edge_run edge = { is_last ? survey->last : survey->first, 0, (double)(survey->end_ns - survey->begin_ns) };
    for (const struct gw_run *run = board->spells; run < board->spells + board->spell_count; run++)
        if (is_last ? run->begin_ns == survey->end_ns : run->end_ns == survey->begin_ns)
            edge.age_ns = (double)(run->end_ns - run->begin_ns);
    for (uint32_t s = 1; s < survey->suspects.len; s++) {
        const struct gw_sighting *at = gw_sighting_at(survey, survey->suspects.at[s].first);
        for (; at && at->time_ns < survey->end_ns; at = gw_sighting_at(survey, at->next)) {
            const bool ends_idleness =
                !edge.suspect && !is_last && at->kind != GW_REC_WAKING && at->cpu == survey->cpu->id;
            if (s == edge.suspect || ends_idleness)
                edge.reach_ns = GW_MIN(
                    edge.reach_ns, (double)(is_last ? survey->end_ns - at->time_ns : at->time_ns - survey->begin_ns));
        }
    }
    return edge;
}

/* The chance that a run goes on for so much longer: by the runs of its thread and program that got as far, and by a
 * power law whose scale is the mean run that the count of lost events implies. */
static float survival(const struct gw_board *board, const struct edge_run *edge, double more_ns)
{
    const struct gw_survey *survey = board->survey;
    if (edge->suspect == GW_NONE || more_ns > edge->reach_ns)
        return 0;
    const double switches = survey->hole.events_lost ? (double)survey->hole.events_lost * survey->switch_share : 100;
    const double scale_ns = SCALE_PER_AGE * edge->age_ns + SCALE_PER_MEAN * board->span_ns / (switches + 1);
    const uint32_t program = gw_who_is(board->k, survey->suspects.at[edge->suspect].thread).program;
    double all = 1, lasting = pow(scale_ns / (scale_ns + more_ns), SURVIVAL_POWER);
    for (const struct gw_run *run = board->spells; run < board->spells + board->spell_count; run++) {
        const double len_ns = (double)(run->end_ns - run->begin_ns);
        if (len_ns <= edge->age_ns || !run->thread != !edge->suspect)
            continue;
        const bool is_kin = gw_who_is(board->k, survey->suspects.at[run->thread].thread).program == program;
        const double weight = run->thread == edge->suspect ? 1 : is_kin ? KIN_WEIGHT : OTHER_WEIGHT;
        all += weight;
        lasting += weight * (len_ns > edge->age_ns + more_ns ? 1
                             : run->is_cut                   ? pow(len_ns / (edge->age_ns + more_ns), CUT_POWER)
                                                             : 0);
    }
    return (float)GW_MIN(lasting / all, 0.999);
}

void gw_board_extend_ends(struct gw_board *board)
{
    find_spells(board);
    const struct edge_run first = find_edge_run(board, false), last = find_edge_run(board, true);
    const bool is_same = first.suspect == last.suspect;
    float unbroken = 0;
    if (is_same) {
        const struct edge_run both = { first.suspect, first.age_ns + last.age_ns, first.reach_ns };
        const float whole = survival(board, &both, board->span_ns);
        unbroken =
            whole / (whole + (1 - whole) * powf(board->of[first.suspect].need[GW_SLICES / 2], RETURN_POWER) + 1e-6F);
    }
    for (size_t i = 0; i < GW_SLICES; i++) {
        const double middle_ns = (board->edges[i] + board->edges[i + 1]) / 2;
        const float a = survival(board, &first, middle_ns), b = survival(board, &last, board->span_ns - middle_ns);
        const float of_first = unbroken + (1 - unbroken) * a * (1 - b) / (1 - a * b);
        const float of_last = (1 - unbroken) * b * (1 - a) / (1 - a * b);
        for (size_t s = 0; s < board->survey->suspects.len; s++)
            board->of[s].need[i] = board->of[s].need[i] * GW_MAX(1 - of_first - of_last, 0) +
                                   (s == first.suspect ? of_first : 0) + (s == last.suspect ? of_last : 0);
    }
}
