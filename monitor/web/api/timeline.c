/* Some rows of the timeline, reduced to the columns that a client has room for. */
#include "core/map.h"
#include "monitor/format/models.h"
#include "monitor/format/words.h"
#include "monitor/store/sketch.h"
#include "monitor/web/api/rows.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

#define ROWS_MAX 128
#define WIDTH_MAX 4096
#define MARKS_MAX 5000         /* Incoherences, or inferred events. A range with more has no markers, and says so. */
#define KEYED_LABELS_MAX 50000 /* Intervals read for labels, when the store cannot choose the lanes. */
#define LABEL_COLUMNS_MIN 12
#define SHARE_STEP 5 /* Percent. */

/* The last is set along with a gap's, unless its events were recovered. */
enum mark { MARK_GAP, MARK_INCOHERENCE, MARK_INFERRED, MARK_COUNT, MARK_UNRECOVERED = MARK_COUNT };

struct row {
    const char *name;
    struct gw_row_id id;
    struct gw_text members, labels, wakeups;
    uint8_t *marks; /* For each column, a bit for each enum mark. */
    double *events;
    bool is_grouped, has_lane, is_sparse;
};

struct view {
    struct gw_call *call;
    struct gw_filter range;
    size_t width, row_count;
    struct row rows[ROWS_MAX];
    struct gw_map row_of_hash;
    uint8_t *any_marks; /* Of all rows, asked for or not. */
    enum mark marking;
    size_t marked;
    bool is_crowded;
    GW_VECTOR(int64_t) running_tids;
    struct gw_map is_running, is_recovered; /* By tid, and by a gap's id. */
};

static struct row *find_row(struct view *view, uint64_t hash)
{
    const uint32_t index = gw_map_get(&view->row_of_hash, hash);
    return index == GW_NONE ? NULL : &view->rows[index];
}

/* A column is certain only if all of it is. Returns false for one that has nothing. */
static bool reduce(const struct gw_column *column, size_t state_count, uint8_t look[1 + GW_SKETCH_STATES])
{
    float whole_ns = column->unknown_ns;
    for (size_t i = 0; i < state_count; i++)
        whole_ns += column->state_ns[i];
    if (!(whole_ns > 0))
        return false;
    look[0] = column->unknown_ns > column->inferred_ns ? GW_UNKNOWN
              : column->inferred_ns > 0                ? GW_INFERRED
              : column->recovered_ns > 0               ? GW_RECOVERED
                                                       : GW_CERTAIN;
    for (size_t i = 0; i < state_count; i++) {
        const float steps = roundf(100.0F / SHARE_STEP * (column->state_ns[i] / whole_ns));
        look[1 + i] = column->state_ns[i] > 0 ? (uint8_t)fminf(100, fmaxf(1, SHARE_STEP * steps)) : 0;
    }
    return true;
}

static void put_lane(struct gw_text *out, const struct gw_lane *lane, size_t columns, size_t width)
{
    gw_json_bool(out, GW_KEY("blurred"), lane->is_blurred || columns < width);
    gw_text_put(out, GW_KEY("states") "[");
    for (size_t i = 0; i < lane->state_count; i++)
        gw_json_name(out, i ? "," : "", lane->states[i]);
    gw_text_put(out, "]" GW_KEY("spans") "[");
    for (size_t x = 0, count = 0; x < columns;) {
        uint8_t look[1 + GW_SKETCH_STATES] = { 0 }, next[sizeof look] = { 0 };
        const size_t first = x;
        if (!reduce(&lane->columns[x++], lane->state_count, look))
            continue;
        while (x < columns && reduce(&lane->columns[x], lane->state_count, next) && !memcmp(look, next, sizeof look))
            x++;
        gw_json_count(out, count++ ? ",[" : "[", first * width / columns, true);
        gw_json_count(out, ",", x * width / columns, true);
        for (size_t i = 0; i <= lane->state_count; i++)
            gw_json_count(out, ",", look[i], true);
        gw_text_put(out, "]");
    }
    gw_text_put(out, "]");
}

static void add_wakeup(struct view *view, const struct gw_stored *stored)
{
    const struct gw_interval *interval = stored->record;
    const struct gw_waker *waker = &interval->causes->waker;
    struct row *row = find_row(view, gw_row_of(stored->origin, &interval->subject).hash);
    if (!row || interval->begin_ns < view->range.from_ns || waker->kind == GW_WAKER_UNKNOWN)
        return;
    const struct gw_subject subject = gw_waker_subject(waker);
    const struct gw_row_id from = gw_row_of(stored->origin, &subject);
    gw_text_printf(&row->wakeups, "%s[%.0f,%.0f", row->wakeups.len ? "," : "",
                   gw_column_of(&view->range, view->width, waker->time_ns),
                   gw_column_of(&view->range, view->width, interval->begin_ns));
    gw_row_put_id(&row->wakeups, ",", &from);
    gw_text_put(&row->wakeups, "]");
}

static bool add_label(void *ctx, const struct gw_stored *stored)
{
    struct view *view = ctx;
    const struct gw_interval *interval = stored->record;
    const double begin = gw_column_of(&view->range, view->width, interval->begin_ns);
    const double end = gw_column_of(&view->range, view->width, interval->end_ns);
    if (interval->causes && interval->causes->waker.kind != GW_WAKER_NONE)
        add_wakeup(view, stored);
    if (end - begin < LABEL_COLUMNS_MIN || !interval->state)
        return true;
    struct row *row = find_row(view, gw_row_of(stored->origin, &interval->subject).hash);
    if (!row)
        return true;
    const struct gw_datum *detail = &interval->detail;
    const bool has_detail = detail->name && detail->kind != GW_FIELD_OTHER;
    gw_text_printf(&row->labels, "%s[%.0f,%.0f", row->labels.len ? "," : "", begin, end);
    gw_json_name(&row->labels, ",", interval->state);
    gw_json_name(&row->labels, ",", has_detail ? gw_words_datum(detail).text : NULL);
    gw_json_count(&row->labels, ",", interval->subject.cpu, interval->subject.cpu != GW_NONE);
    gw_json_name(&row->labels, ",", gw_words_doing(interval->subject.model, interval->state, detail).text);
    gw_text_put(&row->labels, "]");
    if (has_detail && strcmp(detail->name, "running_tid") == 0 &&
        gw_map_get(&view->is_running, detail->value.u) == GW_NONE) {
        gw_map_put(&view->is_running, detail->value.u, 0);
        *GW_PUSH(view->running_tids) = detail->value.i;
    }
    return true;
}

struct group {
    struct gw_filter filter;
    int64_t tids[ROWS_MAX];
    uint32_t cpus[ROWS_MAX];
};

/* Chooses the rows that one call to the store can give along with the first. Returns how many there are. */
static size_t gather(struct view *view, const struct gw_row_id *first, bool only_sparse, struct group *group)
{
    size_t count = 0;
    for (struct row *row = view->rows; row < view->rows + view->row_count; row++) {
        if (row->id.kind != first->kind || strcmp(row->id.model, first->model) != 0 || (only_sparse && !row->is_sparse))
            continue;
        row->is_grouped = true;
        group->tids[count] = row->id.number;
        group->cpus[count++] = row->id.number;
    }
    group->filter = view->range;
    group->filter.records = 1U << GW_OUT_INTERVAL;
    group->filter.model = first->model;
    group->filter.tids = group->tids;
    group->filter.cpus = group->cpus;
    group->filter.tid_count = first->kind == GW_ROW_THREAD ? count : 0;
    group->filter.cpu_count = first->kind == GW_ROW_CPU ? count : 0;
    return count;
}

static int draw_group(struct view *view, const struct gw_row_id *first)
{
    struct gw_call *call = view->call;
    struct group group;
    struct gw_sketch sketch = { 0 };
    gather(view, first, false, &group);
    int rc = gw_store_sketch(call->reader, &group.filter, view->width, &sketch, &call->err);
    /* The store cannot choose lanes by key, so a model with very many is drawn more coarsely. */
    for (size_t columns = view->width / 4; rc == 0 && sketch.is_cut && columns; columns /= 4) {
        gw_sketch_fini(&sketch);
        rc = gw_store_sketch(call->reader, &group.filter, columns, &sketch, &call->err);
    }
    uint64_t intervals = 0;
    for (size_t i = 0; rc == 0 && i < sketch.lanes.len; i++) {
        const struct gw_lane *lane = &sketch.lanes.at[i];
        struct row *row = find_row(view, gw_row_of(lane->origin, &lane->subject).hash);
        intervals += lane->intervals;
        if (!row || row->has_lane)
            continue;
        row->has_lane = true;
        row->is_sparse = lane->intervals <= view->width / 2;
        put_lane(&row->members, lane, sketch.column_count, view->width);
    }
    gw_sketch_fini(&sketch);
    if (rc < 0 || !gather(view, first, true, &group) || (first->kind == GW_ROW_KEYED && intervals > KEYED_LABELS_MAX))
        return rc;
    return gw_store_read(call->reader, &group.filter, add_label, view, &call->err);
}

/* A CPU's row with nothing else to show has the number of events. */
static int draw_events(struct view *view)
{
    bool is_needed = false;
    for (size_t i = 0; i < view->row_count; i++)
        is_needed |= view->rows[i].id.kind == GW_ROW_CPU && !view->rows[i].has_lane;
    if (!is_needed)
        return 0;
    struct gw_filter filter = view->range;
    struct gw_sketch sketch = { 0 };
    filter.model = GW_SKETCH_EVENTS;
    const int rc = gw_store_sketch(view->call->reader, &filter, view->width, &sketch, &view->call->err);
    for (size_t i = 0; rc == 0 && i < sketch.lanes.len; i++) {
        const struct gw_lane *lane = &sketch.lanes.at[i];
        struct row *row = find_row(view, gw_row_of_cpu(lane->origin, lane->subject.cpu).hash);
        if (!row || row->has_lane)
            continue;
        if (!row->events)
            row->events = gw_arena_alloc(&view->call->arena, view->width, sizeof(double));
        for (size_t x = 0; x < view->width; x++)
            row->events[x] += lane->columns[x].count;
    }
    gw_sketch_fini(&sketch);
    return rc;
}

static void set_marks(const struct view *view, uint8_t *marks, const struct gw_stored *stored)
{
    const int64_t begin_ns = stored->type == GW_OUT_INFERRED
                                 ? ((const struct gw_inferred *)stored->record)->guess.time_ns
                                 : stored->begin_ns;
    if (stored->type != GW_OUT_GAP && (begin_ns < view->range.from_ns || begin_ns >= view->range.to_ns))
        return;
    size_t x = GW_MIN((size_t)gw_column_of(&view->range, view->width, begin_ns), view->width - 1);
    const double end = stored->type == GW_OUT_GAP ? gw_column_of(&view->range, view->width, stored->end_ns) : 0;
    const bool is_unrecovered = stored->type == GW_OUT_GAP &&
                                gw_map_get(&view->is_recovered, ((const struct gw_gap *)stored->record)->id) == GW_NONE;
    do
        marks[x++] |= (uint8_t)(1U << view->marking | (unsigned)is_unrecovered << MARK_UNRECOVERED);
    while ((double)x < end);
}

static bool add_mark(void *ctx, const struct gw_stored *stored)
{
    struct view *view = ctx;
    uint64_t hashes[GW_ROWS_PER_RECORD_MAX];
    set_marks(view, view->any_marks, stored);
    for (size_t i = gw_rows_of_record(stored, hashes); i-- > 0;) {
        struct row *row = find_row(view, hashes[i]);
        if (row)
            set_marks(view, row->marks, stored);
    }
    return ++view->marked <= MARKS_MAX || stored->type == GW_OUT_GAP;
}

static bool note_recovery(void *ctx, const struct gw_stored *stored)
{
    const struct gw_recovery *recovery = stored->record;
    if (gw_recovery_has_worked(recovery->result))
        gw_map_put(&((struct view *)ctx)->is_recovered, recovery->gap, 0);
    return true;
}

static int draw_marks(struct view *view)
{
    struct gw_filter recoveries = view->range;
    recoveries.records = 1U << GW_OUT_RECOVERY;
    if (gw_store_read(view->call->reader, &recoveries, note_recovery, view, &view->call->err) < 0)
        return -1;
    static const enum gw_record_type types[MARK_COUNT] = { GW_OUT_GAP, GW_OUT_INCOHERENCE, GW_OUT_INFERRED };
    for (view->marking = 0; view->marking < MARK_COUNT && !view->is_crowded; view->marking++) {
        struct gw_filter filter = view->range;
        filter.records = 1U << types[view->marking];
        view->marked = 0;
        if (gw_store_read(view->call->reader, &filter, add_mark, view, &view->call->err) < 0)
            return -1;
        view->is_crowded = view->marking != MARK_GAP && view->marked > MARKS_MAX;
    }
    return 0;
}

/* Runs of columns, as [first, end], that have the wanted marks among those of the mask. */
static void put_runs(const struct view *view, const char *key, const uint8_t *marks, unsigned mask, unsigned wanted)
{
    struct gw_text *out = &view->call->out;
    gw_json_raw(out, key, "[");
    for (size_t x = 0, count = 0; x < view->width; x++) {
        if ((marks[x] & mask) != wanted)
            continue;
        gw_json_count(out, count++ ? ",[" : "[", x, true);
        while (x < view->width && (marks[x] & mask) == wanted)
            x++;
        gw_json_count(out, ",", x, true);
        gw_text_put(out, "]");
    }
    gw_text_put(out, "]");
}

static void put_marks(const struct view *view, const uint8_t *marks, enum mark mark)
{
    static const char *const keys[MARK_COUNT] = { GW_KEY("gaps"), GW_KEY("incoherences"), GW_KEY("inferred") };
    if (view->is_crowded && mark != MARK_GAP)
        gw_json_raw(&view->call->out, keys[mark], NULL);
    else
        put_runs(view, keys[mark], marks, 1U << mark, 1U << mark);
    if (mark == MARK_GAP)
        put_runs(view, GW_KEY("recovered"), marks, 1U << MARK_GAP | 1U << MARK_UNRECOVERED, 1U << MARK_GAP);
}

static void put_row(const struct view *view, struct row *row)
{
    struct gw_text *out = &view->call->out;
    gw_json_name(out, "{\"id\":", row->name);
    gw_text_put(out, row->has_lane ? gw_text_string(&row->members)
                                   : GW_KEY("blurred") "false" GW_KEY("states") "[]" GW_KEY("spans") "[]");
    gw_json_raw(out, GW_KEY("labels") "[", gw_text_string(&row->labels));
    if (row->has_lane && !row->is_sparse && gw_model_number(row->id.model) == GW_MODEL_THREAD)
        gw_json_raw(out, "]" GW_KEY("wakeups"), NULL);
    else
        gw_text_printf(out, "]" GW_KEY("wakeups") "[%s]", gw_text_string(&row->wakeups));
    gw_text_put(out, GW_KEY("events") "[");
    for (size_t x = 0; row->events && x < view->width; x++)
        gw_text_printf(out, "%s%.3g", x ? "," : "", isfinite(row->events[x]) ? row->events[x] : 0);
    gw_text_put(out, "]");
    for (enum mark mark = 0; mark < MARK_COUNT; mark++)
        put_marks(view, row->marks, mark);
    gw_text_put(out, "}");
}

static int put_names(struct view *view)
{
    struct gw_call *call = view->call;
    struct gw_filter filter = view->range;
    struct gw_sketch sketch = { 0 };
    filter.model = "thread";
    filter.tids = view->running_tids.at;
    filter.tid_count = view->running_tids.len;
    const int rc = filter.tid_count ? gw_store_sketch(call->reader, &filter, 1, &sketch, &call->err) : 0;
    gw_text_put(&call->out, GW_KEY("names") "{");
    for (size_t i = 0; rc == 0 && i < sketch.lanes.len; i++) {
        gw_text_printf(&call->out, "%s\"%" PRId64 "\"", i ? "," : "", sketch.lanes.at[i].subject.tid);
        gw_json_string(&call->out, ":", sketch.lanes.at[i].subject.comm, GW_COMM_BYTES);
    }
    gw_text_put(&call->out, "}");
    gw_sketch_fini(&sketch);
    return rc;
}

static int read_parameters(struct view *view)
{
    struct gw_call *call = view->call;
    const char *rows = gw_call_text(call, "rows");
    uint64_t width = 1000;
    if (gw_call_range(call, &view->range) < 0 || gw_call_count(call, "width", 1, WIDTH_MAX, &width) < 0)
        return -1;
    view->width = (size_t)GW_MIN(width, (uint64_t)(view->range.to_ns - view->range.from_ns));
    view->any_marks = gw_arena_alloc(&call->arena, view->width, 1);
    for (char *rest = rows ? gw_arena_strdup(&call->arena, rows) : NULL; rest; view->row_count++) {
        if (view->row_count == ROWS_MAX)
            return GW_REFUSE(call, "rows: there are more than %d", ROWS_MAX);
        struct row *row = &view->rows[view->row_count];
        row->name = strsep(&rest, ",");
        row->marks = gw_arena_alloc(&call->arena, view->width, 1);
        if (gw_row_id_parse(call, row->name, &row->id) < 0)
            return -1;
        gw_map_put(&view->row_of_hash, row->id.hash, (uint32_t)view->row_count);
    }
    return 0;
}

static int draw(struct view *view)
{
    struct gw_text *out = &view->call->out;
    if (read_parameters(view) < 0)
        return -1;
    for (size_t i = 0; i < view->row_count; i++)
        if (!view->rows[i].is_grouped && draw_group(view, &view->rows[i].id) < 0)
            return -1;
    gw_call_put_range(view->call, &view->range);
    gw_json_count(out, GW_KEY("width"), view->width, true);
    if (draw_events(view) < 0 || draw_marks(view) < 0 || put_names(view) < 0)
        return -1;
    put_marks(view, view->any_marks, MARK_GAP);
    gw_text_put(out, GW_KEY("rows") "[");
    for (size_t i = 0; i < view->row_count; i++) {
        gw_text_put(out, i ? "," : "");
        put_row(view, &view->rows[i]);
    }
    gw_text_put(out, "]}");
    return 0;
}

int gw_api_timeline(struct gw_call *call)
{
    struct view view = { call };
    const int rc = draw(&view);
    for (size_t i = 0; i < view.row_count; i++) {
        free(view.rows[i].members.at);
        free(view.rows[i].labels.at);
        free(view.rows[i].wakeups.at);
    }
    free(view.running_tids.at);
    gw_map_fini(&view.row_of_hash);
    gw_map_fini(&view.is_running);
    gw_map_fini(&view.is_recovered);
    return rc;
}
