/* Goes down the tree of segments from the coarsest summaries. Each lane is drawn from the first level that is fine
 * enough for it, and only the others are looked for further down. */
#include "monitor/store/read/canvas.h"

#include <stdlib.h>

#define DEPTH_MAX 16
#define DENSE_CELLS 128 /* A lane with so many may have been held to a limit, and not only be sparse. */

/* Lanes that are still to be drawn. */
struct pending {
    struct gw_map lanes;
    GW_VECTOR(int64_t) groups; /* In order, as runs are. */
    bool has_dense;            /* If not, children have no finer cells for them than their parent had. */
};

struct known_model {
    const char *name;
    uint64_t lump; /* The lane that its instances share, or 0. */
};

struct walk {
    struct gw_level level;
    struct gw_sieve sieve;
    struct gw_canvas canvas;
    bool wants_rates;
    int64_t trace_id;
    uint64_t trace_hash; /* Stretches of one trace that were stored apart share their lanes. */
    bool (*is_lumped)(void *ctx, const char *model); /* Or NULL. */
    void *ctx;
    GW_VECTOR(struct known_model) models; /* Of the level that is open. */
};

static void pending_fini(struct pending *pending)
{
    gw_map_fini(&pending->lanes);
    free(pending->groups.at);
}

static bool has_group_in(const struct pending *pending, const struct gw_chunk_entry *entry)
{
    size_t low = 0, high = pending->groups.len;
    while (low < high) {
        const size_t middle = low + (high - low) / 2;
        if (pending->groups.at[middle] < entry->first_group)
            low = middle + 1;
        else
            high = middle;
    }
    return low < pending->groups.len && pending->groups.at[low] <= entry->last_group;
}

static bool wants_chunk(const struct walk *walk, const struct pending *only, const struct gw_chunk_entry *entry)
{
    if (!gw_sieve_touches(&walk->sieve, entry->begin_ns, entry->end_ns + 1))
        return false;
    if (only)
        return has_group_in(only, entry);
    if (walk->wants_rates)
        return entry->first_group <= GW_GROUP_RATES && entry->last_group >= GW_GROUP_RATES;
    return gw_sieve_may_take_intervals(&walk->sieve, entry) &&
           (!walk->sieve.filter.cpu_count || entry->first_group < GW_GROUP_RATES);
}

static bool wants_run(const struct walk *walk, const struct pending *only, const struct gw_lane_run *run)
{
    if (run->kind != (walk->wants_rates ? GW_RUN_RATES : GW_RUN_INTERVALS) ||
        !gw_sieve_touches(&walk->sieve, run->begin_ns, run->end_ns + 1))
        return false;
    if (only)
        return gw_map_get(&only->lanes, gw_run_lane(run)) != GW_NONE;
    return gw_sieve_takes_cpu(&walk->sieve, run->subject.cpu) && gw_sieve_takes_lane(&walk->sieve, &run->subject);
}

/* The one that a run is drawn in. */
static uint64_t lane_of(struct walk *walk, const struct gw_lane_run *run)
{
    const char *model = run->subject.model;
    size_t at = 0;
    while (at < walk->models.len && walk->models.at[at].name != model)
        at++;
    if (at == walk->models.len) {
        const bool is_lumped = walk->is_lumped && walk->is_lumped(walk->ctx, model);
        *GW_PUSH(walk->models) = (struct known_model){ model, is_lumped ? gw_hash_text(1, model) : 0 };
    }
    return (walk->models.at[at].lump ? walk->models.at[at].lump : gw_run_lane(run)) ^ walk->trace_hash;
}

/* Draws the lanes of `only`, or all. Those that are too coarse go to `left`, or without it are drawn all the same. A
 * summary has one run for each lane. */
static void draw_level(struct walk *walk, const struct pending *only, struct pending *left)
{
    struct gw_level *level = &walk->level;
    gw_canvas_set_head(&walk->canvas, &level->head);
    walk->models.len = 0;
    for (size_t i = 0; i < level->head.chunks.len; i++) {
        if (!wants_chunk(walk, only, &level->head.chunks.at[i]))
            continue;
        struct gw_lane_run run;
        struct gw_scan chunk = gw_level_chunk(level, i, &run);
        while (gw_run_next(&run, &chunk)) {
            if (!wants_run(walk, only, &run))
                continue;
            const bool is_sharp = gw_canvas_is_sharp(&walk->canvas, &run);
            if (is_sharp || !left) {
                gw_canvas_draw(&walk->canvas, &run, lane_of(walk, &run), !is_sharp);
            } else {
                gw_map_put(&left->lanes, gw_run_lane(&run), 0);
                left->has_dense |= run.kind == GW_RUN_RATES || run.blur_ns <= (run.end_ns - run.begin_ns) / DENSE_CELLS;
                *GW_PUSH(left->groups) = gw_group_of(run.kind, &run.subject);
            }
        }
        if (!gw_level_check(level, &chunk))
            return;
    }
}

enum { NODE_ID, NODE_LEVELS, NODE_HAS_DETAIL, NODE_HAS_CHILDREN };

static void draw_children(struct walk *walk, struct gw_item parent, const struct pending *only, unsigned depth);

static void draw_segment(struct walk *walk, const struct gw_item *node, const struct pending *only, unsigned depth)
{
    const int64_t finest = node[NODE_HAS_DETAIL].i ? 0 : 1;
    const bool has_children = node[NODE_HAS_CHILDREN].i && depth < DEPTH_MAX;
    const bool is_sparse = only && !only->has_dense;
    if (is_sparse && has_children) {
        draw_children(walk, node[NODE_ID], only, depth + 1);
        return;
    }
    struct pending pending = { 0 };
    for (int64_t number = is_sparse ? finest : GW_CLAMP(node[NODE_LEVELS].i, 1, GW_LEVELS_MAX) - 1; number >= finest;
         number--) {
        struct pending left = { 0 };
        if (gw_level_open(&walk->level, node[NODE_ID].i, (unsigned)number))
            draw_level(walk, only, number > finest || has_children ? &left : NULL);
        pending_fini(&pending);
        pending = left;
        only = &pending;
        if (!pending.groups.len)
            break;
    }
    if (pending.groups.len)
        draw_children(walk, node[NODE_ID], &pending, depth + 1);
    pending_fini(&pending);
}

/* Children count only if retention has left all that touch the window. */
static void draw_children(struct walk *walk, struct gw_item parent, const struct pending *only, unsigned depth)
{
    struct gw_db *db = walk->level.db;
    struct gw_item node[GW_ROW_ITEMS_MAX];
    sqlite3_stmt *query =
        gw_db_query(db,
                    "SELECT id, levels, detail_bytes > 0, children_from_ns <= ?3 FROM segments"
                    " WHERE trace_id = ?1 AND parent IS ?2 AND end_ns >= ?3 AND begin_ns < ?4 ORDER BY id",
                    GW_ITEMS(GW_INT(walk->trace_id), parent, GW_INT(walk->canvas.from_ns), GW_INT(walk->canvas.to_ns)));
    while (gw_db_next(db, query, node))
        draw_segment(walk, node, only, depth);
}

static int draw(struct gw_store_reader *reader, const struct gw_filter *filter, size_t column_count,
                bool (*is_lumped)(void *ctx, const char *model), void *ctx, struct gw_sketch *sketch,
                struct gw_error *err)
{
    *sketch = (struct gw_sketch){ .column_count = column_count, .memory = GW_NEW(struct gw_sketch_memory) };
    struct walk walk = {
        { &reader->db, &reader->compressor }, gw_sieve_of(filter, NULL, NULL), .is_lumped = is_lumped, ctx
    };
    const int64_t from_ns = walk.sieve.filter.from_ns, to_ns = walk.sieve.filter.to_ns;
    if (from_ns >= to_ns || !column_count || column_count > GW_SKETCH_CELLS_MAX)
        return GW_FAIL(err, "a sketch needs a window and from 1 to %d columns", GW_SKETCH_CELLS_MAX);
    if (gw_store_hold(reader, err) < 0)
        return -1;
    walk.canvas = (struct gw_canvas){ sketch, from_ns, to_ns, (double)column_count / (double)(to_ns - from_ns) };
    walk.wants_rates = filter->model && strcmp(filter->model, GW_SKETCH_EVENTS) == 0;
    struct gw_origins *origins = &sketch->memory->origins;
    gw_origins_load(origins, &reader->db, &walk.sieve);
    for (size_t i = 0; i < origins->list.len; i++) {
        const struct gw_origin *origin = walk.canvas.origin = &origins->list.at[i].origin;
        walk.trace_id = origins->list.at[i].id;
        walk.trace_hash = gw_hash_bytes(origin->json.at, origin->json.len);
        if (origin->trace && !origins->list.at[i].is_unchecked)
            draw_children(&walk, GW_NULL, NULL, 0);
    }
    gw_canvas_fini(&walk.canvas);
    gw_level_fini(&walk.level);
    free(walk.models.at);
    return gw_reading_end(reader, err);
}

int gw_store_sketch(struct gw_store_reader *reader, const struct gw_filter *filter, size_t column_count,
                    struct gw_sketch *sketch, struct gw_error *err)
{
    return draw(reader, filter, column_count, NULL, NULL, sketch, err);
}

int gw_store_list_lanes(struct gw_store_reader *reader, const struct gw_filter *filter,
                        bool (*is_lumped)(void *ctx, const char *model), void *ctx, struct gw_sketch *sketch,
                        struct gw_error *err)
{
    return draw(reader, filter, 1, is_lumped, ctx, sketch, err);
}

void gw_sketch_fini(struct gw_sketch *sketch)
{
    struct gw_sketch_memory *memory = sketch->memory;
    if (memory) {
        gw_origins_fini(&memory->origins);
        gw_arena_fini(&memory->arena);
        gw_map_fini(&memory->name_of_hash);
        free(memory->names.at);
    }
    free(memory);
    free(sketch->lanes.at);
    *sketch = (struct gw_sketch){ 0 };
}
