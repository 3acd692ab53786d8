#include "monitor/store/chunk/summary.h"

#include <stdlib.h>

/* A lane is cut into one stretch for so many of its intervals, up to a limit. A cell is no wider than a stretch unless
 * it is pure, so a long sleep never blurs the bursts beside it. */
static const struct {
    uint64_t intervals_per_stretch, stretches_max;
} grains[GW_LEVELS_MAX] = { [1] = { 128, 512 }, [2] = { 2048, 24 } };

struct summary {
    const struct gw_encoder *finer;
    unsigned level;
    struct gw_encoder *encoder;
    uint32_t *form_of; /* For each finer form, the one with no detail. */
    struct gw_draft *draft;
    struct gw_cell cell;
    bool has_cell;
    int64_t width_ns;
};

static void open_run(const struct summary *summary, const struct gw_draft *draft, struct gw_lane_run *run)
{
    *run = (struct gw_lane_run){ .head = &summary->finer->head,
                                 .has_cells = summary->finer->has_cells,
                                 .body = gw_scan_of(draft->bytes.at, draft->bytes.len),
                                 .at_ns = draft->begin_ns };
    gw_run_parse_subject(run, &run->body);
}

GW_INLINE void add(struct summary *summary, const struct gw_cell *next)
{
    struct gw_cell *cell = &summary->cell;
    if (summary->has_cell && next->begin_ns >= cell->begin_ns &&
        GW_MAX(next->end_ns, cell->end_ns) - cell->begin_ns <= summary->width_ns &&
        cell->part_count + next->part_count <= GW_CELL_PARTS_MAX) {
        cell->end_ns = GW_MAX(cell->end_ns, next->end_ns);
        cell->count = gw_add_saturated(cell->count, next->count);
        cell->is_pure = false;
    } else {
        if (summary->has_cell)
            gw_encoder_cell(summary->encoder, summary->draft, cell);
        memcpy(cell, next, offsetof(struct gw_cell, part_count));
        cell->part_count = 0;
        summary->has_cell = true;
    }
    for (size_t i = 0; i < next->part_count; i++) {
        const uint32_t form = summary->form_of[next->parts[i].form];
        size_t at = 0;
        while (at < cell->part_count && cell->parts[at].form != form)
            at++;
        const int64_t before_ns = at < cell->part_count ? cell->parts[at].ns : 0;
        cell->part_count += at == cell->part_count;
        cell->parts[at].form = form;
        cell->parts[at].ns = GW_MIN(before_ns + GW_MIN(next->parts[i].ns, GW_TIME_MAX), GW_TIME_MAX);
    }
}

static void summarise_lane(struct summary *summary, const struct gw_draft *first, const struct gw_draft *end)
{
    int64_t begin_ns = GW_TIME_MAX, end_ns = GW_TIME_MIN;
    uint64_t count = 0;
    for (const struct gw_draft *draft = first; draft < end; draft++) {
        begin_ns = GW_MIN(begin_ns, draft->begin_ns);
        end_ns = GW_MAX(end_ns, draft->end_ns);
        count = gw_add_saturated(count, draft->count);
    }
    if (first->group != GW_GROUP_RATES)
        count /= grains[summary->level].intervals_per_stretch;
    summary->width_ns = (end_ns - begin_ns) / (int64_t)GW_CLAMP(count, 1, grains[summary->level].stretches_max);
    summary->has_cell = false;

    struct gw_lane_run run;
    struct gw_cell cell;
    open_run(summary, end - 1, &run);
    summary->draft = gw_encoder_draft(summary->encoder, run.kind, &run.subject, begin_ns);
    for (const struct gw_draft *draft = first; draft < end; draft++)
        for (open_run(summary, draft, &run); gw_run_cell(&run, &cell);)
            add(summary, &cell);
    if (summary->has_cell)
        gw_encoder_cell(summary->encoder, summary->draft, &summary->cell);
}

uint32_t *gw_summary_forms(struct gw_encoder *summary, const struct gw_head *finer)
{
    uint32_t *form_of = gw_alloc(finer->forms.len + 1, sizeof *form_of);
    for (size_t i = 0; i < finer->forms.len; i++) {
        const struct gw_form *form = &finer->forms.at[i];
        form_of[i] = gw_encoder_form(summary, &(struct gw_form){ form->state, gw_datum_none(NULL), form->certainty });
    }
    return form_of;
}

struct gw_encoder *gw_summarise(const struct gw_encoder *finer, unsigned level)
{
    struct summary summary = { finer, level, gw_encoder_new() };
    summary.encoder->has_cells = true;
    summary.form_of = gw_summary_forms(summary.encoder, &finer->head);
    const struct gw_draft *runs = finer->runs.at;
    for (size_t first = 0, end = 0; first < finer->runs.len; first = end) {
        while (end < finer->runs.len && gw_drafts_share_lane(&runs[first], &runs[end]))
            end++;
        if (runs[first].group != GW_GROUP_INFERRED)
            summarise_lane(&summary, &runs[first], &runs[end]);
    }
    free(summary.form_of);
    return summary.encoder;
}
