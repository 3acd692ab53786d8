#include "monitor/answers/why/lanes.h"

#include <stdlib.h>

/* A lane is read in batches, which grow while it is being walked. */
#define BATCH_MIN 64
#define BATCH_MAX 8192
#define PIECES_MAX 262144 /* In all lanes. Past it they are dropped, and read again if need be. */
#define WORK_PER_READ 400
#define BYTES_PER_WORK 40

struct gw_loaded_lane {
    GW_VECTOR(struct gw_piece) pieces;
    int64_t from_ns, to_ns; /* It has all that touch this window. */
    size_t batch;
};

struct loading {
    struct gw_lanes *lanes;
    struct gw_loaded_lane *lane;
    const struct gw_machine *machine;
};

struct passing {
    const char *source;
    gw_stored_fn *on_record;
    void *ctx;
};

/* To a filter, the source is a pattern. */
static bool pass_own(void *ctx, const struct gw_stored *stored)
{
    const struct passing *passing = ctx;
    return strcmp(stored->origin->source, passing->source) != 0 || passing->on_record(passing->ctx, stored);
}

void gw_lanes_read_any(struct gw_lanes *lanes, const struct gw_filter *filter, gw_stored_fn *on_record, void *ctx)
{
    struct gw_store_reader *store = lanes->input->store;
    if (lanes->has_failed)
        return;
    lanes->work += WORK_PER_READ;
    if (!store) {
        gw_recent_read(lanes->input->recent, filter, on_record, ctx);
        return;
    }
    const uint64_t bytes = gw_store_bytes_read(store);
    lanes->has_failed = gw_store_read(store, filter, on_record, ctx, lanes->err) < 0;
    lanes->work += (gw_store_bytes_read(store) - bytes) / BYTES_PER_WORK;
}

void gw_lanes_read(struct gw_lanes *lanes, struct gw_filter filter, gw_stored_fn *on_record, void *ctx)
{
    struct passing passing = { lanes->source, on_record, ctx };
    filter.source = lanes->source;
    filter.trace = lanes->trace;
    if (lanes->trace)
        gw_lanes_read_any(lanes, &filter, pass_own, &passing);
}

/* Equal texts get one address. */
static const char *keep(struct gw_lanes *lanes, const char *text, size_t len_max)
{
    if (!text)
        return NULL;
    const size_t len = strnlen(text, len_max);
    const uint64_t hash = gw_hash_bytes(text, len);
    if (gw_map_get(&lanes->text_of_hash, hash) == GW_NONE) {
        gw_map_put(&lanes->text_of_hash, hash, (uint32_t)lanes->texts.len);
        *GW_PUSH(lanes->texts) = gw_arena_strndup(lanes->arena, text, len);
    }
    return lanes->texts.at[gw_map_get(&lanes->text_of_hash, hash)];
}

static uint8_t state_of(const struct gw_machine *machine, const char *name)
{
    for (uint8_t state = 0; name && state < machine->state_count; state++)
        if (strcmp(machine->states[state], name) == 0)
            return state;
    return GW_NO_STATE;
}

static bool add_piece(void *ctx, const struct gw_stored *stored)
{
    const struct loading *loading = ctx;
    struct gw_lanes *lanes = loading->lanes;
    struct gw_loaded_lane *lane = loading->lane;
    const struct gw_interval *interval = stored->record;
    const struct gw_datum *detail = &interval->detail;
    /* A store can hold part of a trace twice. */
    if (interval->begin_ns >= interval->end_ns ||
        (lane->pieces.len && interval->begin_ns < lane->pieces.at[lane->pieces.len - 1].end_ns))
        return true;
    struct gw_piece *piece = GW_PUSH(lane->pieces);
    *piece = (struct gw_piece){
        .begin_ns = interval->begin_ns,
        .end_ns = interval->end_ns,
        .state = state_of(loading->machine, interval->state),
        .has_result = interval->has_result,
        .edges = interval->edges,
        .certainty = interval->certainty,
        .wait = interval->wait,
        .cpu = interval->subject.cpu,
        .number = detail->name && detail->kind <= GW_FIELD_SIGNED ? detail->value.i : -1,
        .result = interval->has_result ? interval->result : 0,
        .comm = keep(lanes, interval->subject.comm, GW_COMM_BYTES),
        .name = detail->kind == GW_FIELD_TEXT ? keep(lanes, detail->value.text, (size_t)detail->value.len)
                                              : keep(lanes, interval->name, SIZE_MAX),
        .causes = interval->causes ? *interval->causes : GW_NO_CAUSES,
    };
    struct gw_causes *causes = &piece->causes;
    causes->waker.name = causes->waker.kind ? keep(lanes, causes->waker.name, SIZE_MAX) : NULL;
    causes->migration_count = piece->state == GW_RUNNABLE ? causes->migration_count : 0;
    causes->migrations = causes->migration_count ? gw_arena_copy(lanes->arena, causes->migrations,
                                                                 causes->migration_count, sizeof *causes->migrations)
                                                 : NULL;
    if (lane->pieces.len < lane->batch)
        return true;
    lane->to_ns = piece->end_ns;
    return false;
}

static void drop_pieces(struct gw_lanes *lanes)
{
    for (size_t i = 0; i < lanes->list.len; i++) {
        free(lanes->list.at[i].pieces.at);
        lanes->list.at[i] = (struct gw_loaded_lane){ .batch = lanes->list.at[i].batch };
    }
    lanes->piece_count = 0;
}

static void load(struct gw_lanes *lanes, struct gw_loaded_lane *lane, enum gw_kernel_model model, int64_t id,
                 int64_t time_ns)
{
    if (lanes->piece_count > PIECES_MAX)
        drop_pieces(lanes);
    const bool is_of_thread = model == GW_MODEL_THREAD || model == GW_MODEL_SYSCALL;
    const uint32_t cpu = (uint32_t)id;
    lanes->piece_count -= lane->pieces.len;
    lane->pieces.len = 0;
    lane->batch = GW_CLAMP(time_ns == lane->to_ns ? 4 * lane->batch : lane->batch / 2, BATCH_MIN, BATCH_MAX);
    lane->from_ns = time_ns;
    lane->to_ns = GW_MAX(lanes->until_ns, time_ns) + 1;
    gw_lanes_read(lanes,
                  (struct gw_filter){ .records = 1U << GW_OUT_INTERVAL,
                                      .from_ns = lane->from_ns,
                                      .to_ns = lane->to_ns,
                                      .model = gw_kernel_machines[model].name,
                                      .tids = &id,
                                      .cpus = &cpu,
                                      .tid_count = is_of_thread,
                                      .cpu_count = !is_of_thread },
                  add_piece, &(struct loading){ lanes, lane, &gw_kernel_machines[model] });
    lanes->piece_count += lane->pieces.len;
    lanes->work += lane->pieces.len;
    if (lane->pieces.len) {
        lane->from_ns = GW_MIN(lane->from_ns, lane->pieces.at[0].begin_ns);
        lane->to_ns = GW_MAX(lane->to_ns, lane->pieces.at[lane->pieces.len - 1].end_ns);
    }
}

struct gw_piece gw_lanes_at(struct gw_lanes *lanes, enum gw_kernel_model model, int64_t id, int64_t time_ns)
{
    const uint64_t key = (uint64_t)id << 3 | model;
    if (gw_map_get(&lanes->index_of_lane, key) == GW_NONE) {
        gw_map_put(&lanes->index_of_lane, key, (uint32_t)lanes->list.len);
        *GW_PUSH(lanes->list) = (struct gw_loaded_lane){ 0 };
    }
    struct gw_loaded_lane *lane = &lanes->list.at[gw_map_get(&lanes->index_of_lane, key)];
    if (time_ns < lane->from_ns || time_ns >= lane->to_ns)
        load(lanes, lane, model, id, time_ns);
    lanes->work++;
    size_t low = 0;
    for (size_t high = lane->pieces.len; low < high;) {
        const size_t middle = low + (high - low) / 2;
        if (lane->pieces.at[middle].end_ns > time_ns)
            high = middle;
        else
            low = middle + 1;
    }
    if (low < lane->pieces.len && lane->pieces.at[low].begin_ns <= time_ns)
        return lane->pieces.at[low];
    return (struct gw_piece){ .begin_ns = time_ns,
                              .end_ns = low < lane->pieces.len ? lane->pieces.at[low].begin_ns : lane->to_ns,
                              .state = GW_NO_STATE,
                              .is_absent = true,
                              .certainty = GW_UNKNOWN,
                              .cpu = GW_NONE,
                              .number = -1,
                              .causes = GW_NO_CAUSES };
}

struct gw_piece gw_lanes_first(struct gw_lanes *lanes, int64_t tid, int64_t from_ns, int64_t to_ns)
{
    const int64_t until_ns = lanes->until_ns;
    lanes->until_ns = GW_MAX(until_ns, to_ns);
    struct gw_piece piece = gw_lanes_at(lanes, GW_MODEL_THREAD, tid, from_ns);
    while (piece.is_absent && piece.end_ns <= to_ns)
        piece = gw_lanes_at(lanes, GW_MODEL_THREAD, tid, piece.end_ns);
    lanes->until_ns = until_ns;
    return piece;
}

void gw_lanes_fini(struct gw_lanes *lanes)
{
    drop_pieces(lanes);
    free(lanes->list.at);
    free(lanes->texts.at);
    gw_map_fini(&lanes->index_of_lane);
    gw_map_fini(&lanes->text_of_hash);
}
