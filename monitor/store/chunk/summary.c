#include "monitor/store/chunk/summary.h"

#include <stdlib.h>

/* A lane is cut into one stretch for so many of its intervals, up to a limit. A cell is no wider than a stretch unless
 * it is pure, so a long sleep never blurs the bursts beside it. */
static const struct grain {
    uint64_t intervals_per_stretch, stretches_max;
} grains[GW_LEVELS_MAX - 1] = { { 128, 512 }, { 2048, 24 } };

#define TRIAL_BYTES (1 << 20) /* Of level 2, before it can be given up. */

/* The run that one level is making for a lane. */
struct outline {
    struct gw_text bytes;
    struct gw_cell cell;
    uint8_t *place_of;          /* For each form, 1 + its place among the cell's parts, or 0. */
    int64_t width_ns, limit_ns; /* What ends after the limit starts a new cell. */
    int64_t at_ns, blur_ns;
    struct outline *coarser; /* It is given each cell. */
};

struct known_head {
    const struct gw_head *head;
    uint32_t *form_of; /* For each of its forms, the summary's, which has no detail. */
};

struct gw_summary_maker {
    struct gw_packer *packers;
    struct gw_dictionary dictionary;
    GW_VECTOR(struct known_head) heads;
    struct outline outlines[GW_COUNT(grains)];
    size_t level_count;
};

struct gw_summary_maker *gw_summary_maker_new(struct gw_packer *packers, struct gw_compressor *compressor)
{
    struct gw_summary_maker *maker = GW_NEW(struct gw_summary_maker);
    maker->packers = packers;
    maker->level_count = GW_COUNT(grains);
    gw_dictionary_init(&maker->dictionary);
    for (size_t i = 0; i < GW_COUNT(grains); i++) {
        packers[i] = (struct gw_packer){ compressor, &maker->dictionary };
        maker->outlines[i].cell = (struct gw_cell){ GW_TIME_MAX, GW_TIME_MIN };
        maker->outlines[i].coarser = i + 1 < GW_COUNT(grains) ? &maker->outlines[i + 1] : NULL;
    }
    return maker;
}

void gw_summary_maker_free(struct gw_summary_maker *maker)
{
    if (!maker)
        return;
    for (size_t i = 0; i < GW_COUNT(grains); i++) {
        free(maker->outlines[i].bytes.at);
        free(maker->outlines[i].place_of);
    }
    for (size_t i = 0; i < maker->heads.len; i++)
        free(maker->heads.at[i].form_of);
    free(maker->heads.at);
    gw_dictionary_fini(&maker->dictionary);
    free(maker);
}

void gw_summary_add_head(struct gw_summary_maker *maker, const struct gw_head *head)
{
    uint32_t *form_of = gw_alloc(head->forms.len + 1, sizeof *form_of);
    for (size_t i = 0; i < head->forms.len; i++) {
        const struct gw_form *form = &head->forms.at[i];
        form_of[i] = gw_dictionary_form(&maker->dictionary,
                                        &(struct gw_form){ form->state, gw_datum_none(NULL), form->certainty });
    }
    *GW_PUSH(maker->heads) = (struct known_head){ head, form_of };
    for (size_t i = 0; i < GW_COUNT(grains); i++) {
        free(maker->outlines[i].place_of);
        maker->outlines[i].place_of = gw_alloc(maker->dictionary.head.forms.len + 1, 1);
    }
}

static void put_cell(struct outline *outline, const struct gw_cell *cell)
{
    char *at = gw_text_room(&outline->bytes, (4 + 2 * cell->part_count) * GW_VARINT_BYTES_MAX);
    at = gw_varint_at(at, cell->part_count << 1 | cell->is_pure);
    at = gw_varint_at(at, gw_zigzag(cell->begin_ns - outline->at_ns));
    at = gw_varint_wide_at(at, (uint64_t)(cell->end_ns - cell->begin_ns));
    at = gw_varint_at(at, cell->count);
    for (size_t i = 0; i < cell->part_count; i++) {
        at = gw_varint_at(at, cell->parts[i].form);
        at = gw_varint_wide_at(at, (uint64_t)cell->parts[i].ns);
    }
    outline->bytes.len = (size_t)(at - outline->bytes.at);
    outline->at_ns = cell->end_ns;
    if (!cell->is_pure)
        outline->blur_ns = GW_MAX(outline->blur_ns, cell->end_ns - cell->begin_ns);
}

static void add_cell(struct outline *outline, const struct gw_cell *finer);

static void end_cell(struct outline *outline)
{
    struct gw_cell *cell = &outline->cell;
    if (cell->begin_ns > cell->end_ns)
        return;
    /* Only intervals that overlap, which no model gives, can add up to more. */
    for (size_t i = 0; i < cell->part_count; i++)
        cell->parts[i].ns = (int64_t)GW_MIN((uint64_t)cell->parts[i].ns, GW_TIME_MAX);
    put_cell(outline, cell);
    if (outline->coarser)
        add_cell(outline->coarser, cell);
    while (cell->part_count)
        outline->place_of[cell->parts[--cell->part_count].form] = 0;
    cell->begin_ns = GW_TIME_MAX;
    cell->end_ns = GW_TIME_MIN;
    outline->limit_ns = INT64_MIN;
}

/* Puts a stretch in the cell, or in a new one. Its parts follow. */
GW_INLINE void add_stretch(struct outline *outline, int64_t begin_ns, int64_t end_ns, uint64_t count, bool is_pure,
                           size_t part_count)
{
    struct gw_cell *cell = &outline->cell;
    if (GW_LIKELY(begin_ns >= cell->begin_ns && GW_MAX(end_ns, cell->end_ns) <= outline->limit_ns &&
                  cell->part_count + part_count <= GW_CELL_PARTS_MAX)) {
        cell->end_ns = GW_MAX(cell->end_ns, end_ns);
        cell->count = gw_add_saturated(cell->count, count);
        cell->is_pure = false;
        return;
    }
    end_cell(outline);
    cell->begin_ns = begin_ns;
    cell->end_ns = end_ns;
    cell->count = count;
    cell->is_pure = is_pure;
    outline->limit_ns = begin_ns + GW_MIN(outline->width_ns, GW_TIME_MAX - begin_ns);
}

GW_INLINE void add_part(struct outline *outline, uint32_t form, int64_t ns)
{
    struct gw_cell *cell = &outline->cell;
    if (GW_UNLIKELY(!outline->place_of[form])) {
        cell->parts[cell->part_count].form = form;
        cell->parts[cell->part_count++].ns = 0;
        outline->place_of[form] = (uint8_t)cell->part_count;
    }
    int64_t *sum = &cell->parts[outline->place_of[form] - 1].ns;
    *sum = (int64_t)((uint64_t)*sum + (uint64_t)ns);
}

static void add_cell(struct outline *outline, const struct gw_cell *finer)
{
    add_stretch(outline, finer->begin_ns, finer->end_ns, finer->count, finer->is_pure, finer->part_count);
    for (size_t i = 0; i < finer->part_count; i++)
        add_part(outline, finer->parts[i].form, finer->parts[i].ns);
}

static void add_intervals(struct outline *outline, struct gw_lane_run *run, const uint32_t *form_of)
{
    struct gw_skimmer skimmer = gw_skimmer_of(run);
    const struct gw_interval_span *span = &skimmer.span;
    for (uint32_t form; (form = gw_skim(&skimmer)) != GW_NONE;) {
        add_stretch(outline, span->begin_ns, span->end_ns, 1, true, 1);
        add_part(outline, form_of[form], span->end_ns - span->begin_ns);
    }
    run->body = skimmer.in;
}

static void add_run(struct gw_summary_maker *maker, struct gw_lane_run *run)
{
    const struct known_head *known = maker->heads.at;
    while (known->head != run->head)
        known++;
    if (!run->has_cells && run->kind == GW_RUN_INTERVALS) {
        add_intervals(maker->outlines, run, known->form_of);
        return;
    }
    for (struct gw_cell cell; gw_run_cell(run, &cell);) {
        for (size_t i = 0; i < cell.part_count; i++)
            cell.parts[i].form = known->form_of[cell.parts[i].form];
        add_cell(maker->outlines, &cell);
    }
}

static void give_up_if_useless(struct gw_summary_maker *maker)
{
    struct gw_packer *coarsest = &maker->packers[1];
    if (coarsest->plain_bytes < TRIAL_BYTES || gw_summary_shrinks(coarsest, maker->packers))
        return;
    gw_packer_fini(coarsest);
    *coarsest = (struct gw_packer){ 0 };
    maker->outlines[0].coarser = NULL;
    maker->level_count = 1;
}

bool gw_summary_add_lane(struct gw_summary_maker *maker, int64_t group, const struct gw_packed_run *runs, size_t count)
{
    struct gw_packed_run whole = { &maker->dictionary.head, true, GW_TIME_MAX, GW_TIME_MIN };
    for (size_t i = 0; i < count; i++) {
        whole.begin_ns = GW_MIN(whole.begin_ns, runs[i].begin_ns);
        whole.end_ns = GW_MAX(whole.end_ns, runs[i].end_ns);
        whole.count = gw_add_saturated(whole.count, runs[i].count);
    }
    struct gw_lane_run run;
    gw_run_open(&run, &runs[count - 1]);
    const uint32_t model = gw_dictionary_name(&maker->dictionary, run.subject.model);
    for (size_t i = 0; i < maker->level_count; i++) {
        struct outline *outline = &maker->outlines[i];
        const uint64_t stretches = whole.count / (group == GW_GROUP_RATES ? 1 : grains[i].intervals_per_stretch);
        outline->width_ns = (whole.end_ns - whole.begin_ns) / (int64_t)GW_CLAMP(stretches, 1, grains[i].stretches_max);
        outline->limit_ns = INT64_MIN;
        outline->at_ns = whole.begin_ns;
        outline->blur_ns = 0;
        outline->bytes.len = 0;
        gw_put_unsigned(&outline->bytes, run.kind);
        gw_put_subject(&outline->bytes, &maker->dictionary, &run.subject, run.subject.cpu);
    }
    bool is_sound = true;
    for (size_t i = 0; i < count && is_sound; i++) {
        if (gw_run_open(&run, &runs[i]))
            add_run(maker, &run);
        is_sound = !run.body.is_bad;
    }
    for (size_t i = 0; i < maker->level_count; i++) {
        struct outline *outline = &maker->outlines[i];
        end_cell(outline);
        whole.blur_ns = outline->blur_ns;
        whole.bytes = outline->bytes.at;
        whole.len = outline->bytes.len;
        gw_packer_add(&maker->packers[i], &whole, group, model);
    }
    give_up_if_useless(maker);
    return is_sound;
}
