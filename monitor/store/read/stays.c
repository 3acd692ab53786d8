#include "monitor/store/stays.h"

#include "monitor/store/digest/digest.h"
#include "monitor/store/digest/feed.h"
#include "monitor/store/read/reading.h"
#include "monitor/store/settings.h"

#include <stdlib.h>

/* A run of segments, with a stored digest or with one that is made for the question. */
struct slice {
    int64_t after, last; /* Segments. */
    int64_t from_digest; /* The row whose lanes it starts with. If 0, they are in `lanes`. */
    struct gw_text lanes;
    bool is_last;
};

struct gw_store_stays {
    struct gw_store_reader *reader;
    struct gw_stays_question question;
    int64_t trace_id, end_ns, settled_ns;
    struct gw_losses losses;
    GW_VECTOR(struct slice) slices;
    struct slice next;
    struct gw_arena bytes;
    void (*on_cell)(void *ctx, const struct gw_stay_cell *cell);
    void *ctx;
};

static size_t find_meters(void *ctx, const char *model, struct gw_meter *meters[GW_METERS_PER_MODEL])
{
    meters[0] = ctx;
    return strcmp(model, meters[0]->measure.model) == 0;
}

static void load_lanes(struct gw_db *db, const struct slice *slice, struct gw_meter *meter)
{
    struct gw_item row[GW_ROW_ITEMS_MAX];
    bool is_sound = gw_digest_read_lanes(meter, slice->lanes.at, slice->lanes.len);
    sqlite3_stmt *query = slice->from_digest ? gw_db_query(db, "SELECT lanes FROM digests WHERE id = ?",
                                                           GW_ITEMS(GW_INT(slice->from_digest)))
                                             : NULL;
    while (gw_db_next(db, query, row))
        is_sound = gw_digest_read_lanes(meter, row[0].at, row[0].len);
    if (!is_sound)
        gw_db_damaged(db, "a digest");
}

/* Ends the slice early once it has about bytes_max. */
static void measure(struct gw_store_stays *stays, struct slice *slice, struct gw_meter *meter, const int64_t *tids,
                    size_t tid_count, int64_t bytes_max)
{
    struct gw_db *db = &stays->reader->db;
    struct gw_segment_feed feed = {
        { db, &stays->reader->compressor }, meter->measure.model, tids, tid_count, meter->to_ns, meter, find_meters
    };
    struct gw_item row[GW_ROW_ITEMS_MAX];
    load_lanes(db, slice, meter);
    sqlite3_stmt *query =
        gw_db_query(db,
                    "SELECT id, detail_bytes FROM segments WHERE id > ? AND id <= ? AND +trace_id = ? AND begin_ns < ?"
                    " AND detail_bytes ORDER BY id",
                    GW_ITEMS(GW_INT(slice->after), GW_INT(slice->last), GW_INT(stays->trace_id), GW_INT(meter->to_ns)));
    for (int64_t bytes = 0; gw_db_next(db, query, row); bytes = gw_add_ns(bytes, row[1].i)) {
        if (bytes >= bytes_max) {
            slice->last = row[0].i - 1;
            slice->is_last = false;
            break;
        }
        gw_feed_segment(&feed, row[0].i);
    }
    gw_db_end(query);
    gw_level_fini(&feed.level);
    if (slice->is_last)
        gw_meter_finish(meter, stays->end_ns, stays->settled_ns);
}

/* Ends the next slice with these figures. */
static void add_slice(struct gw_store_stays *stays, const char *figures, size_t len)
{
    if (!gw_digest_read_figures(len ? gw_arena_copy(&stays->bytes, figures, len, 1) : NULL, len,
                                (uint32_t)stays->slices.len, &stays->bytes, stays->on_cell, stays->ctx))
        gw_db_damaged(&stays->reader->db, "a digest");
    *GW_PUSH(stays->slices) = stays->next;
    stays->next = (struct slice){ stays->next.last };
}

static void measure_until(struct gw_store_stays *stays, int64_t last_segment)
{
    const struct gw_stays_question *question = &stays->question;
    while (stays->next.after < last_segment && !stays->reader->db.code) {
        struct gw_digest digest;
        struct gw_text figures = { 0 };
        gw_digest_init(&digest, &question->measure, &stays->losses, question->from_ns, question->to_ns);
        digest.pivot_ns = question->pivot_ns;
        stays->next.last = last_segment;
        stays->next.is_last = last_segment == INT64_MAX;
        measure(stays, &stays->next, &digest.meter, question->tids, question->tid_count, GW_DIGEST_BYTES);
        gw_digest_put_figures(&digest, stays->next.is_last, &figures);
        add_slice(stays, figures.at, figures.len);
        if (stays->next.after != INT64_MAX)
            gw_digest_put_lanes(&digest.meter, &stays->next.lanes);
        gw_digest_fini(&digest);
        free(figures.at);
    }
}

static void add_digest(struct gw_store_stays *stays, int64_t id)
{
    struct gw_db *db = &stays->reader->db;
    struct gw_item row[GW_ROW_ITEMS_MAX];
    sqlite3_stmt *query = gw_db_query(db, "SELECT figures FROM digests WHERE id = ?", GW_ITEMS(GW_INT(id)));
    while (gw_db_next(db, query, row))
        add_slice(stays, row[0].at, row[0].len);
}

static void read_slices(struct gw_store_stays *stays)
{
    enum { ID, LAST, BEGIN, END };
    const struct gw_stays_question *question = &stays->question;
    struct gw_db *db = &stays->reader->db;
    struct gw_item row[GW_ROW_ITEMS_MAX];
    /* They end at a mark. */
    sqlite3_stmt *query = gw_db_query(db,
                                      "SELECT id, last_segment, begin_ns, end_ns FROM digests WHERE trace_id = ?"
                                      " AND (measure = ? OR measure IS NULL) ORDER BY id",
                                      GW_ITEMS(GW_INT(stays->trace_id), GW_TEXT(question->measure.name)));
    while (gw_db_next(db, query, row) && row[END].type == GW_ITEM_INT && row[END].i <= question->to_ns &&
           row[LAST].i > stays->next.after && row[LAST].i < INT64_MAX) {
        if (row[BEGIN].i > question->from_ns && !question->pivot_ns) {
            stays->next.last = row[LAST].i;
            add_digest(stays, row[ID].i);
        } else if (row[END].i > question->from_ns) {
            measure_until(stays, row[LAST].i);
        }
        free(stays->next.lanes.at);
        stays->next = (struct slice){ row[LAST].i, .from_digest = row[ID].i };
    }
    gw_db_end(query);
    measure_until(stays, INT64_MAX);
}

struct gw_store_stays *gw_store_stays(struct gw_store_reader *reader, const struct gw_stored_trace *trace,
                                      const struct gw_stays_question *question,
                                      void (*on_cell)(void *ctx, const struct gw_stay_cell *cell), void *ctx,
                                      struct gw_error *err)
{
    struct gw_db *db = &reader->db;
    if (gw_store_hold(reader, err) < 0)
        return NULL;
    struct gw_store_stays *stays = GW_NEW(struct gw_store_stays);
    *stays = (struct gw_store_stays){ reader,
                                      *question,
                                      .end_ns = GW_MIN(trace->end_ns, question->to_ns),
                                      .losses = { question->measure.is_scheduler },
                                      .on_cell = on_cell,
                                      ctx };
    stays->trace_id = gw_db_number(
        db, 0, "SELECT id FROM traces WHERE source = ? AND trace = ? AND session = ? AND begin_ns = ?",
        GW_ITEMS(GW_TEXT(trace->source), GW_TEXT(trace->trace), GW_INT(trace->session), GW_INT(trace->begin_ns)));
    /* While a trace goes on, only the end of a period shows every thread that still lives. */
    stays->settled_ns = trace->state == GW_STORED_ENDED
                            ? GW_TIME_MAX
                            : gw_db_number(db, GW_TIME_MIN,
                                           "SELECT end_ns FROM threads WHERE trace_id = ? AND NOT exited"
                                           " ORDER BY begin_ns DESC LIMIT 1",
                                           GW_ITEMS(GW_INT(stays->trace_id)));
    gw_feed_losses(db, stays->trace_id, &stays->losses);
    read_slices(stays);
    if (gw_reading_end(reader, err) == 0)
        return stays;
    gw_store_stays_free(stays);
    return NULL;
}

void gw_store_stays_free(struct gw_store_stays *stays)
{
    if (!stays)
        return;
    for (size_t i = 0; i < stays->slices.len; i++)
        free(stays->slices.at[i].lanes.at);
    free(stays->slices.at);
    free(stays->next.lanes.at);
    gw_losses_fini(&stays->losses);
    gw_arena_fini(&stays->bytes);
    free(stays);
}

struct gw_losses *gw_store_stays_losses(struct gw_store_stays *stays)
{
    return &stays->losses;
}

struct listing {
    struct gw_meter meter;
    int64_t tid;
    gw_named_stay_fn *on_stay;
    void *ctx;
};

static void on_listed(void *ctx, const struct gw_stay *stay)
{
    const struct listing *listing = ctx;
    if (listing->tid == GW_NO_TID || stay->lane->tid == listing->tid)
        listing->on_stay(listing->ctx, stay, stay->name == GW_NONE ? NULL : &listing->meter.names.at[stay->name]);
}

int gw_store_stays_list(struct gw_store_stays *stays, uint32_t slice, int64_t tid, gw_named_stay_fn *on_stay, void *ctx,
                        struct gw_error *err)
{
    const struct gw_stays_question *question = &stays->question;
    struct listing listing = { { question->measure, &stays->losses, question->from_ns, question->to_ns, &listing,
                                 on_listed },
                               tid,
                               on_stay,
                               ctx };
    if (gw_store_hold(stays->reader, err) < 0)
        return -1;
    measure(stays, &stays->slices.at[slice], &listing.meter, &tid, tid != GW_NO_TID, INT64_MAX);
    gw_meter_fini(&listing.meter);
    return gw_reading_end(stays->reader, err);
}
