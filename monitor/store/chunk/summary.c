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
    uint8_t *place_of; /* For each of those, 1 + its place among the cell's parts, or 0. */
    struct gw_draft *draft;
    struct gw_cell cell;
    int64_t width_ns, limit_ns; /* What ends after the limit starts a new cell. */
};

static void end_cell(struct summary *summary)
{
    struct gw_cell *cell = &summary->cell;
    /* Only intervals that overlap, which no model gives, can add up to more. */
    for (size_t i = 0; i < cell->part_count; i++)
        cell->parts[i].ns = (int64_t)GW_MIN((uint64_t)cell->parts[i].ns, GW_TIME_MAX);
    if (cell->begin_ns <= cell->end_ns)
        gw_encoder_cell(summary->encoder, summary->draft, cell);
    while (cell->part_count)
        summary->place_of[cell->parts[--cell->part_count].form] = 0;
    cell->begin_ns = GW_TIME_MAX;
    cell->end_ns = GW_TIME_MIN;
}

/* Puts a stretch in the cell, or in a new one. Its parts follow. */
GW_INLINE void add_stretch(struct summary *summary, int64_t begin_ns, int64_t end_ns, uint64_t count, bool is_pure,
                           size_t part_count)
{
    struct gw_cell *cell = &summary->cell;
    if (GW_LIKELY(begin_ns >= cell->begin_ns && GW_MAX(end_ns, cell->end_ns) <= summary->limit_ns &&
                  cell->part_count + part_count <= GW_CELL_PARTS_MAX)) {
        cell->end_ns = GW_MAX(cell->end_ns, end_ns);
        cell->count = gw_add_saturated(cell->count, count);
        cell->is_pure = false;
        return;
    }
    end_cell(summary);
    cell->begin_ns = begin_ns;
    cell->end_ns = end_ns;
    cell->count = count;
    cell->is_pure = is_pure;
    summary->limit_ns = begin_ns + GW_MIN(summary->width_ns, GW_TIME_MAX - begin_ns);
}

GW_INLINE void add_part(struct summary *summary, uint32_t finer_form, int64_t ns)
{
    struct gw_cell *cell = &summary->cell;
    const uint32_t form = summary->form_of[finer_form];
    if (GW_UNLIKELY(!summary->place_of[form])) {
        cell->parts[cell->part_count].form = form;
        cell->parts[cell->part_count++].ns = 0;
        summary->place_of[form] = (uint8_t)cell->part_count;
    }
    int64_t *sum = &cell->parts[summary->place_of[form] - 1].ns;
    *sum = (int64_t)((uint64_t)*sum + (uint64_t)ns);
}

static void add_intervals(struct summary *summary, const struct gw_lane_run *run)
{
    struct gw_scan in = run->body;
    struct gw_interval_span span = { .end_ns = run->at_ns };
    for (const struct gw_form *form; (form = gw_get_span(&in, run->head, span.end_ns, &span));) {
        add_stretch(summary, span.begin_ns, span.end_ns, 1, true, 1);
        add_part(summary, (uint32_t)(span.first >> GW_FORM_SHIFT), span.end_ns - span.begin_ns);
        gw_skip_rest(&in, form, &span);
    }
}

static void add_cells(struct summary *summary, struct gw_lane_run *run)
{
    for (struct gw_cell cell; gw_run_cell(run, &cell);) {
        add_stretch(summary, cell.begin_ns, cell.end_ns, cell.count, cell.is_pure, cell.part_count);
        for (size_t i = 0; i < cell.part_count; i++)
            add_part(summary, cell.parts[i].form, cell.parts[i].ns);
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

    struct gw_lane_run run;
    gw_draft_open(summary->finer, end - 1, &run);
    summary->draft = gw_encoder_draft(summary->encoder, run.kind, &run.subject, begin_ns);
    for (const struct gw_draft *draft = first; draft < end; draft++) {
        gw_draft_open(summary->finer, draft, &run);
        if (run.has_cells || run.kind != GW_RUN_INTERVALS)
            add_cells(summary, &run);
        else
            add_intervals(summary, &run);
    }
    end_cell(summary);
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
    struct summary summary = { finer, level, gw_encoder_new(), .cell = { GW_TIME_MAX, GW_TIME_MIN } };
    summary.encoder->has_cells = true;
    summary.form_of = gw_summary_forms(summary.encoder, &finer->head);
    summary.place_of = gw_alloc(summary.encoder->head.forms.len + 1, 1);
    const struct gw_draft *runs = finer->runs.at;
    for (size_t first = 0, end = 0; first < finer->runs.len; first = end) {
        while (end < finer->runs.len && gw_drafts_share_lane(&runs[first], &runs[end]))
            end++;
        if (runs[first].group != GW_GROUP_INFERRED)
            summarise_lane(&summary, &runs[first], &runs[end]);
    }
    free(summary.form_of);
    free(summary.place_of);
    return summary.encoder;
}
