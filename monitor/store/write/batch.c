#include "monitor/store/write/batch.h"

#include "monitor/format/format.h"
#include "monitor/store/db/schema.h"
#include "monitor/store/read/reading.h"

#include <stdlib.h>

#define CHUNK_BYTES_MAX ((size_t)4 * GW_BATCH_BYTES_MAX) /* Of all of a batch's chunks, once they are decompressed. */

struct walk {
    struct gw_level level;
    struct gw_sieve sieve;
    bool checks_chunks;
    void (*on_trace)(void *ctx, const struct gw_stored_trace *trace);
    struct gw_origin origin;
    int64_t session;
};

void gw_batch_make(struct gw_compressor *compressor, const struct gw_text *rows, struct gw_text *batch)
{
    batch->len = 0;
    gw_put_unsigned(batch, GW_STORE_FORMAT);
    gw_compress(compressor, GW_SQUEEZE, rows, batch);
}

static int unpack(struct gw_compressor *compressor, const void *bytes, size_t len, struct gw_text *rows,
                  struct gw_error *err)
{
    struct gw_scan in = gw_scan_of(bytes, len);
    if (gw_get_unsigned(&in) > GW_STORE_FORMAT)
        return GW_FAIL(err, "it has a newer format than this gapwatch knows, or is no batch");
    if (!gw_decompress(compressor, in.at, (size_t)(in.end - in.at), GW_BATCH_BYTES_MAX, rows))
        return GW_FAIL(err, "it cannot be decompressed");
    return 0;
}

static void skim(struct gw_lane_run *run, struct gw_scan *chunk)
{
    struct gw_inferred_room room = { 0 };
    struct gw_cell cell;
    while (gw_run_next(run, chunk))
        while (run->kind == GW_RUN_INFERRED ? gw_run_inferred(run, &room) : gw_run_cell(run, &cell))
            continue;
    free(room.literals.at);
}

static bool check_level(struct gw_level *level)
{
    for (size_t i = 0; i < level->head.chunks.len; i++) {
        struct gw_lane_run run;
        struct gw_scan chunk = gw_level_chunk(level, i, &run);
        skim(&run, &chunk);
        if (!gw_level_check(level, &chunk) || level->decompressed_bytes > CHUNK_BYTES_MAX)
            return false;
    }
    return level->decompressed_bytes <= CHUNK_BYTES_MAX;
}

static bool walk_segment(struct walk *walk, const struct gw_row *row)
{
    struct gw_level *level = &walk->level;
    for (unsigned number = 0;
         walk->checks_chunks && row->items[GW_SEGMENT_LEVEL + number].type && number < GW_LEVELS_MAX; number++)
        if (!gw_level_open_row(level, row, number) || !check_level(level))
            return false;
    if ((gw_sieve_wants(&walk->sieve, GW_OUT_INTERVAL) || gw_sieve_wants(&walk->sieve, GW_OUT_INFERRED)) &&
        gw_level_open_row(level, row, 0))
        gw_sieve_level(&walk->sieve, &walk->origin, level);
    return !level->db->code && level->decompressed_bytes <= CHUNK_BYTES_MAX;
}

static void give_totals(const struct walk *walk, const struct gw_row *row)
{
    struct gw_stored_trace trace;
    gw_row_get_totals(row->items, &trace);
    trace.source = walk->origin.source;
    trace.trace = walk->origin.trace;
    trace.session = walk->session;
    walk->on_trace(walk->sieve.ctx, &trace);
}

static bool walk_row(struct walk *walk, const struct gw_row *row)
{
    const enum gw_record_type type = gw_table_type(row->table);
    if (!gw_row_is_valid(row) || !gw_table_travels(row->table))
        return false;
    if (row->table == GW_TABLE_ORIGIN) {
        gw_origin_fini(&walk->origin);
        gw_origin_init(&walk->origin, row->items[GW_ORIGIN_SOURCE].at, row->items[GW_ORIGIN_TRACE].at);
        walk->session = row->items[GW_ORIGIN_SESSION].i;
    }
    const bool is_sound = walk->origin.source && (row->table != GW_TABLE_SEGMENT || walk_segment(walk, row));
    if (is_sound && row->table == GW_TABLE_TOTALS && walk->on_trace && walk->origin.trace)
        give_totals(walk, row);
    if (is_sound && type != GW_OUT_TYPE_COUNT) {
        struct gw_row_record record;
        gw_row_get_record(row, &record);
        record.stored.origin = &walk->origin;
        gw_sieve_record(&walk->sieve, &record.stored);
    }
    return is_sound;
}

static int walk_rows(struct walk *walk, const struct gw_text *rows, struct gw_error *err)
{
    struct gw_row row;
    bool is_sound = true;
    struct gw_scan in = gw_scan_of(rows->at, rows->len);
    struct gw_db faults = { 0 };
    walk->level.db = &faults;
    while (is_sound && !walk->sieve.is_stopped && gw_row_next(&in, &row))
        is_sound = walk_row(walk, &row);
    gw_origin_fini(&walk->origin);
    gw_level_fini(&walk->level);
    walk->level.db = NULL;
    return is_sound && !in.is_bad ? 0 : GW_FAIL(err, "its contents are damaged");
}

int gw_batch_open(struct gw_compressor *compressor, const void *bytes, size_t len, struct gw_text *rows,
                  struct gw_error *err)
{
    if (unpack(compressor, bytes, len, rows, err) < 0)
        return -1;
    return walk_rows(&(struct walk){ .level.compressor = compressor, .checks_chunks = true }, rows, err);
}

int gw_batch_read(const void *bytes, size_t len, unsigned records, gw_stored_fn *on_record,
                  void (*on_trace)(void *ctx, const struct gw_stored_trace *trace), void *ctx, struct gw_error *err)
{
    struct gw_compressor compressor = { 0 };
    struct gw_text rows = { 0 };
    struct walk walk = { .level.compressor = &compressor,
                         .sieve = gw_sieve_of(NULL, on_record, ctx),
                         .on_trace = on_trace };
    walk.sieve.filter.records = on_record ? records : 0;
    const int rc = unpack(&compressor, bytes, len, &rows, err) < 0 ? -1 : walk_rows(&walk, &rows, err);
    gw_compressor_fini(&compressor);
    free(rows.at);
    return rc;
}

int gw_spool_next(struct gw_store_reader *reader, uint64_t after, uint64_t *number, struct gw_text *bytes,
                  struct gw_error *err)
{
    if (gw_store_hold(reader, err) < 0)
        return -1;
    struct gw_item row[GW_ROW_ITEMS_MAX];
    sqlite3_stmt *query =
        gw_db_query(&reader->db, "SELECT number, data FROM spool WHERE number > ? ORDER BY number LIMIT 1",
                    GW_ITEMS(GW_INT(after)));
    const bool is_found = gw_db_next(&reader->db, query, row);
    if (is_found) {
        *number = (uint64_t)row[0].i;
        bytes->len = 0;
        gw_text_add(bytes, row[1].at ? row[1].at : "", row[1].len);
    }
    gw_db_end(query);
    return gw_reading_end(reader, err) < 0 ? -1 : is_found;
}
