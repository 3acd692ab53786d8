/* Makes a trace's digests, whenever its timeline has grown by enough. An empty mark stands for each run of segments
 * once they are of no use: after damage, or with so many threads that a digest is larger than what it stands for. */
#include "monitor/format/models.h"
#include "monitor/store/digest/digest.h"
#include "monitor/store/digest/feed.h"
#include "monitor/store/write/transaction.h"

#include <stdlib.h>

#define MEASURES_MAX (GW_MODELS_MAX + 1)
#define DETAIL_PER_DIGEST_MIN 3
#define FIRST_DIGEST_TIMES 2 /* A timeline that is no larger is measured as it is asked about, in half a second. */
#define CROWDED_BYTES_MIN (1 << 20)

struct maker {
    struct gw_txn *txn;
    int64_t trace_id;
    struct gw_losses losses[2]; /* By is_scheduler. */
    struct gw_digest digests[MEASURES_MAX];
    size_t count;
    struct gw_arena texts;
};

int64_t gw_txn_digested(struct gw_txn *txn, int64_t trace_id)
{
    return gw_db_number(&txn->db, 0,
                        "SELECT last_segment FROM digests WHERE id = (SELECT max(id) FROM digests WHERE trace_id = ?)",
                        GW_ITEMS(GW_INT(trace_id)));
}

/* NULL past the limit. */
static struct gw_meter *meter_of(struct maker *maker, const char *name)
{
    for (size_t i = 0; i < maker->count; i++)
        if (strcmp(maker->digests[i].meter.measure.name, name) == 0)
            return &maker->digests[i].meter;
    if (maker->count == MEASURES_MAX)
        return NULL;
    const struct gw_measure measure = gw_measure_named(gw_arena_strdup(&maker->texts, name));
    struct gw_digest *digest = &maker->digests[maker->count++];
    gw_digest_init(digest, &measure, &maker->losses[measure.is_scheduler], GW_TIME_MIN, GW_TIME_MAX);
    return &digest->meter;
}

/* The states of threads and of CPUs are half of all stays and seldom asked for, so they have no digests. */
static size_t find_meters(void *ctx, const char *model, struct gw_meter *meters[GW_METERS_PER_MODEL])
{
    if (gw_model_number(model) == GW_MODEL_THREAD)
        return (meters[0] = meter_of(ctx, "wakeup")) && (meters[1] = meter_of(ctx, "first_run")) ? 2 : 0;
    return !gw_measure_named(model).is_scheduler && (meters[0] = meter_of(ctx, model));
}

static void go_on_from(struct maker *maker, int64_t last_segment)
{
    struct gw_db *db = &maker->txn->db;
    struct gw_item row[GW_ROW_ITEMS_MAX];
    sqlite3_stmt *query = gw_db_query(db, "SELECT measure, lanes FROM digests WHERE trace_id = ? AND last_segment = ?",
                                      GW_ITEMS(GW_INT(maker->trace_id), GW_INT(last_segment)));
    while (gw_db_next(db, query, row)) {
        struct gw_meter *meter = row[0].type == GW_ITEM_TEXT ? meter_of(maker, row[0].at) : NULL;
        if (meter && !gw_digest_read_lanes(meter, row[1].at, row[1].len))
            gw_db_damaged(db, "a digest");
    }
}

static void save(struct maker *maker, struct gw_digest *digest, int64_t last_segment, int64_t end_ns)
{
    struct gw_text lanes = { 0 }, figures = { 0 };
    gw_digest_put_lanes(&digest->meter, &lanes);
    gw_digest_put_figures(digest, false, &figures);
    gw_db_run(&maker->txn->db, "INSERT INTO digests VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?)",
              GW_ITEMS(GW_INT(maker->trace_id), GW_INT(maker->txn->stored_ms), GW_INT(last_segment),
                       GW_TEXT(digest->meter.measure.name), GW_INT(digest->begin_ns), GW_INT(end_ns),
                       GW_BLOB(lanes.at, lanes.len), GW_BLOB(figures.at, figures.len)));
    free(lanes.at);
    free(figures.at);
}

/* Returns false if there is none. */
static bool make(struct gw_txn *txn, int64_t trace_id, int64_t last_segment)
{
    struct gw_db *db = &txn->db;
    struct maker maker = { txn, trace_id, { { false }, { true } } };
    struct gw_segment_feed feed = { { db, &txn->compressor }, .to_ns = GW_TIME_MAX, &maker, find_meters };
    struct gw_item row[GW_ROW_ITEMS_MAX];
    int64_t end_ns = GW_TIME_MIN;
    for (size_t i = 0; i < GW_COUNT(maker.losses); i++)
        gw_feed_losses(db, trace_id, &maker.losses[i]);
    go_on_from(&maker, last_segment);
    sqlite3_stmt *query =
        gw_db_query(db, "SELECT id, end_ns FROM segments WHERE id > ? AND +trace_id = ? AND detail_bytes ORDER BY id",
                    GW_ITEMS(GW_INT(last_segment), GW_INT(trace_id)));
    while (gw_db_next(db, query, row)) {
        gw_feed_segment(&feed, last_segment = row[0].i);
        end_ns = GW_MAX(end_ns, row[1].i);
    }
    for (size_t i = 0; i < maker.count; i++) {
        save(&maker, &maker.digests[i], last_segment, end_ns);
        gw_digest_fini(&maker.digests[i]);
    }
    /* Old damage must not keep new records out. */
    const bool is_damaged = db->code == SQLITE_CORRUPT;
    if (is_damaged)
        gw_db_take_fault(db, &(struct gw_error){ 0 });
    for (size_t i = 0; i < GW_COUNT(maker.losses); i++)
        gw_losses_fini(&maker.losses[i]);
    gw_level_fini(&feed.level);
    gw_arena_fini(&maker.texts);
    return maker.count && !is_damaged;
}

static void add_mark(struct gw_txn *txn, int64_t trace_id)
{
    gw_db_run(&txn->db,
              "INSERT INTO digests (trace_id, stored_ms, last_segment) VALUES (?, ?, (SELECT max(id) FROM segments"
              " WHERE trace_id = ?1))",
              GW_ITEMS(GW_INT(trace_id), GW_INT(txn->stored_ms)));
}

/* Of the trace's last digests, or -1 if it ends with a mark. */
static int64_t last_digest_bytes(struct gw_txn *txn, int64_t trace_id)
{
    return gw_db_number(&txn->db, 0,
                        "SELECT iif(count(measure) < count(*), -1, sum(length(lanes) + length(figures))) FROM digests"
                        " WHERE trace_id = ? AND last_segment = ?",
                        GW_ITEMS(GW_INT(trace_id), GW_INT(gw_txn_digested(txn, trace_id))));
}

/* A large segment goes without a summary if its lanes have only a few intervals each. A digest of such segments would
 * be too large, and would take hundreds of bytes of memory for each lane to find that out. */
static int64_t crowded_bytes(struct gw_txn *txn, int64_t trace_id, int64_t last_segment)
{
    return gw_db_number(&txn->db, 0,
                        "SELECT sum(detail_bytes) FROM segments WHERE trace_id = ? AND id > ? AND levels = 1"
                        " AND detail_bytes > ?",
                        GW_ITEMS(GW_INT(trace_id), GW_INT(last_segment), GW_INT(CROWDED_BYTES_MIN)));
}

static void digest_if_due(struct gw_txn *txn, int64_t trace_id)
{
    struct gw_db *db = &txn->db;
    const int64_t last_segment = gw_txn_digested(txn, trace_id), last_bytes = last_digest_bytes(txn, trace_id);
    const int64_t bytes = gw_db_number(db, 0, "SELECT sum(detail_bytes) FROM segments WHERE trace_id = ? AND id > ?",
                                       GW_ITEMS(GW_INT(trace_id), GW_INT(last_segment)));
    const bool is_last = last_segment && gw_db_number(db, 0, "SELECT state FROM traces WHERE id = ?",
                                                      GW_ITEMS(GW_INT(trace_id))) == GW_STORED_ENDED;
    const uint64_t due_bytes = txn->settings->digest_bytes * (last_segment ? 1 : FIRST_DIGEST_TIMES);
    const bool is_enough = (uint64_t)bytes >= due_bytes && bytes / DETAIL_PER_DIGEST_MIN >= last_bytes;
    if (bytes && (is_last || is_enough) &&
        (last_bytes < 0 || crowded_bytes(txn, trace_id, last_segment) > bytes / 2 ||
         !make(txn, trace_id, last_segment) || (is_enough && last_digest_bytes(txn, trace_id) > bytes)))
        add_mark(txn, trace_id);
}

void gw_txn_digest(struct gw_txn *txn)
{
    struct gw_db *db = &txn->db;
    struct gw_item row[GW_ROW_ITEMS_MAX];
    struct gw_map seen = { 0 };
    sqlite3_stmt *query = gw_db_query(db, "SELECT trace_id, stored_ms FROM segments ORDER BY id DESC", GW_NO_ITEMS);
    while (gw_db_next(db, query, row) && row[1].i == txn->stored_ms) {
        const int64_t trace_id = row[0].i;
        if (gw_map_get(&seen, (uint64_t)trace_id) != GW_NONE)
            continue;
        gw_map_put(&seen, (uint64_t)trace_id, 0);
        digest_if_due(txn, trace_id);
    }
    gw_db_end(query);
    gw_map_fini(&seen);
}
