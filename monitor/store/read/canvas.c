#include "monitor/store/read/canvas.h"

#include <stdlib.h>

#define BLUR_COLUMNS 2
#define EDGE_SHARE 64 /* A cell that crosses the window's edge may be as wide as this part of the window. */

static const char *keep_name(struct gw_canvas *canvas, const char *name)
{
    struct gw_sketch_memory *memory = canvas->sketch->memory;
    if (!name)
        return NULL;
    const uint64_t hash = gw_hash_bytes(name, strlen(name));
    const uint32_t index = gw_map_get(&memory->name_of_hash, hash);
    if (index != GW_NONE)
        return memory->names.at[index];
    gw_map_put(&memory->name_of_hash, hash, (uint32_t)memory->names.len);
    return *GW_PUSH(memory->names) = gw_arena_strdup(&memory->arena, name);
}

void gw_canvas_set_head(struct gw_canvas *canvas, const struct gw_head *head)
{
    canvas->states.len = 0;
    for (size_t i = 0; i < head->forms.len; i++) {
        const char *state = keep_name(canvas, head->forms.at[i].state);
        *GW_PUSH(canvas->states) = state;
    }
}

static bool is_inside(const struct gw_canvas *canvas, int64_t begin_ns, int64_t end_ns)
{
    return begin_ns >= canvas->from_ns && end_ns <= canvas->to_ns;
}

static bool touches(const struct gw_canvas *canvas, const struct gw_cell *cell)
{
    return cell->begin_ns < canvas->to_ns && (cell->end_ns > canvas->from_ns || cell->begin_ns >= canvas->from_ns);
}

static bool is_fine(const struct gw_canvas *canvas, int64_t width_ns, bool is_within)
{
    return (double)width_ns * canvas->columns_per_ns <= BLUR_COLUMNS &&
           (is_within || width_ns <= (canvas->to_ns - canvas->from_ns) / EDGE_SHARE);
}

bool gw_canvas_is_sharp(const struct gw_canvas *canvas, const struct gw_lane_run *run)
{
    if (!run->has_cells || is_fine(canvas, run->blur_ns, is_inside(canvas, run->begin_ns, run->end_ns)))
        return true;
    struct gw_lane_run copy = *run;
    for (struct gw_cell cell; gw_run_cell(&copy, &cell);)
        if (!cell.is_pure && touches(canvas, &cell) &&
            !is_fine(canvas, cell.end_ns - cell.begin_ns, is_inside(canvas, cell.begin_ns, cell.end_ns)))
            return false;
    return true;
}

static struct gw_lane *add_lane(struct gw_canvas *canvas, const struct gw_lane_run *run, uint64_t hash)
{
    struct gw_sketch *sketch = canvas->sketch;
    struct gw_arena *arena = &sketch->memory->arena;
    if ((sketch->lanes.len + 1) * sketch->column_count > GW_SKETCH_CELLS_MAX) {
        sketch->is_cut = true;
        return NULL;
    }
    gw_map_put(&canvas->lane_of_hash, hash, (uint32_t)sketch->lanes.len);
    *GW_PUSH(canvas->named_ns) = GW_TIME_MIN;
    struct gw_lane *lane = GW_PUSH(sketch->lanes);
    *lane = (struct gw_lane){ canvas->origin, run->subject,
                              .columns = gw_arena_alloc(arena, sketch->column_count, sizeof *lane->columns) };
    struct gw_datum *key = &lane->subject.key;
    lane->subject.model = keep_name(canvas, run->subject.model);
    lane->subject.comm = NULL;
    key->name = keep_name(canvas, key->name);
    if (key->kind == GW_FIELD_TEXT)
        key->value.text = gw_arena_copy(arena, key->value.text, (size_t)key->value.len + 1, 1);
    return lane;
}

static struct gw_lane *lane_for(struct gw_canvas *canvas, const struct gw_lane_run *run, uint64_t hash)
{
    struct gw_sketch *sketch = canvas->sketch;
    const uint32_t index = gw_map_get(&canvas->lane_of_hash, hash);
    struct gw_lane *lane = index == GW_NONE ? add_lane(canvas, run, hash) : &sketch->lanes.at[index];
    if (!lane || !run->subject.comm || run->end_ns < canvas->named_ns.at[lane - sketch->lanes.at])
        return lane;
    canvas->named_ns.at[lane - sketch->lanes.at] = run->end_ns;
    if (!lane->subject.comm || memcmp(lane->subject.comm, run->comm, sizeof run->comm) != 0)
        lane->subject.comm = gw_arena_copy(&sketch->memory->arena, run->comm, sizeof run->comm, 1);
    return lane;
}

static size_t place_of(struct gw_lane *lane, const char *state)
{
    size_t at = 0;
    while (at < lane->state_count && lane->states[at] != state)
        at++;
    if (at == lane->state_count && at < GW_SKETCH_STATES)
        lane->states[lane->state_count++] = state;
    return GW_MIN(at, GW_SKETCH_STATES - 1);
}

static void add_share(const struct gw_canvas *canvas, struct gw_lane *lane, struct gw_column *column,
                      const struct gw_head *head, const struct gw_cell *cell, float share)
{
    column->count += share * (float)cell->count;
    for (size_t i = 0; i < cell->part_count; i++) {
        const enum gw_certainty certainty = head->forms.at[cell->parts[i].form].certainty;
        const float ns = share * (float)cell->parts[i].ns;
        if (certainty == GW_UNKNOWN)
            column->unknown_ns += ns;
        else
            column->state_ns[place_of(lane, canvas->states.at[cell->parts[i].form])] += ns;
        if (certainty == GW_INFERRED)
            column->inferred_ns += ns;
        if (certainty == GW_RECOVERED)
            column->recovered_ns += ns;
    }
}

/* Returns the share of the cell that lies in the window. */
static double draw_cell(const struct gw_canvas *canvas, struct gw_lane *lane, const struct gw_head *head,
                        const struct gw_cell *cell)
{
    const size_t last = canvas->sketch->column_count - 1;
    const double left = (double)(GW_MAX(cell->begin_ns, canvas->from_ns) - canvas->from_ns) * canvas->columns_per_ns;
    const double right = (double)(GW_MIN(cell->end_ns, canvas->to_ns) - canvas->from_ns) * canvas->columns_per_ns;
    size_t x = GW_MIN((size_t)left, last);
    if (right <= (double)(x + 1) && is_inside(canvas, cell->begin_ns, cell->end_ns)) {
        add_share(canvas, lane, &lane->columns[x], head, cell, 1);
        return 1;
    }
    const double per_column = 1 / ((double)GW_MAX(cell->end_ns - cell->begin_ns, 1) * canvas->columns_per_ns);
    for (; x <= last && (double)x < right; x++)
        add_share(canvas, lane, &lane->columns[x], head, cell,
                  (float)((GW_MIN(right, (double)(x + 1)) - GW_MAX(left, (double)x)) * per_column));
    return (right - left) * per_column;
}

void gw_canvas_draw(struct gw_canvas *canvas, struct gw_lane_run *run, uint64_t lane_hash, bool is_blurred)
{
    struct gw_lane *lane = NULL;
    for (struct gw_cell cell; gw_run_cell(run, &cell);) {
        if (!touches(canvas, &cell))
            continue;
        if (!lane && !(lane = lane_for(canvas, run, lane_hash)))
            return;
        const double share = draw_cell(canvas, lane, run->head, &cell);
        const double count = run->kind == GW_RUN_RATES ? 0 : share * (double)GW_MIN(cell.count, UINT32_MAX);
        lane->intervals += count > 1 ? (uint64_t)count : 1;
        lane->is_blurred |= is_blurred;
    }
}

static int by_key(const struct gw_datum *a, const struct gw_datum *b)
{
    if (a->kind != b->kind)
        return GW_ORDER(a->kind, b->kind);
    return a->kind == GW_FIELD_TEXT ? strcmp(a->value.text, b->value.text) : GW_ORDER(a->value.i, b->value.i);
}

static int by_place(const void *left, const void *right)
{
    const struct gw_lane *a = left, *b = right;
    if (a->origin != b->origin)
        return GW_ORDER(a->origin, b->origin);
    if (a->subject.cpu != b->subject.cpu)
        return GW_ORDER(a->subject.cpu, b->subject.cpu);
    if (a->subject.tid != b->subject.tid)
        return GW_ORDER(a->subject.tid, b->subject.tid);
    const int order = strcmp(a->subject.model, b->subject.model);
    return order ? order : by_key(&a->subject.key, &b->subject.key);
}

void gw_canvas_fini(struct gw_canvas *canvas)
{
    struct gw_sketch *sketch = canvas->sketch;
    if (sketch->lanes.len)
        qsort(sketch->lanes.at, sketch->lanes.len, sizeof *sketch->lanes.at, by_place);
    gw_map_fini(&canvas->lane_of_hash);
    free(canvas->named_ns.at);
    free(canvas->states.at);
}
