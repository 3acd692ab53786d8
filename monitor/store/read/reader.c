#include "monitor/format/format.h"
#include "monitor/store/db/facts.h"
#include "monitor/store/db/file.h"
#include "monitor/store/read/reading.h"

#include <stdlib.h>

#define LEVEL_BYTES_MAX (64 << 20)
/* An unfinished import of a trace that is stored already would count twice, so it is left out, with its session's row.
 */
#define UNFINISHED_COPIES                                                                                         \
    "FROM traces WHERE state = 1 AND trace IS NOT NULL AND (source, trace) IN (SELECT source, trace FROM traces " \
    "WHERE state != 1 AND trace IS NOT NULL)"
#define IS_SHOWN                              \
    "id NOT IN (SELECT id " UNFINISHED_COPIES \
    ") AND (trace IS NOT NULL OR session NOT IN (SELECT session " UNFINISHED_COPIES "))"
#define UNCHECKED GW_FACT_OF("traces", GW_FACT_UNCHECKED)
#define WINDOW GW_FACT_OF("traces", GW_FACT_WINDOW)
#define BY_SOURCE " ORDER BY source, begin_ns, trace, id"

static int connect_reader(struct gw_store_reader *reader, struct gw_error *err)
{
    gw_db_close(&reader->db);
    if (gw_store_file_open_reader(&reader->db, reader->path, &reader->is_frozen, err) == 0)
        return 0;
    gw_db_close(&reader->db);
    return GW_FAIL(err, "cannot open the store \"%s\"", reader->path);
}

struct gw_store_reader *gw_store_open(const char *path, struct gw_error *err)
{
    struct gw_store_reader *reader = GW_NEW(struct gw_store_reader);
    reader->path = gw_strdup(path);
    if (connect_reader(reader, err) == 0)
        return reader;
    gw_store_close(reader);
    return NULL;
}

static void drop_levels(struct gw_store_reader *reader)
{
    for (size_t i = 0; i < reader->levels.len; i++) {
        gw_level_fini(reader->levels.at[i]);
        free(reader->levels.at[i]);
    }
    gw_map_fini(&reader->level_of_segment);
    reader->level_of_segment = (struct gw_map){ 0 };
    reader->levels.len = reader->level_bytes = 0;
}

void gw_store_close(struct gw_store_reader *reader)
{
    if (!reader)
        return;
    gw_db_close(&reader->db);
    drop_levels(reader);
    free(reader->levels.at);
    gw_compressor_fini(&reader->compressor);
    free(reader->path);
    free(reader);
}

/* A writer may have come, or have migrated the store. */
static bool is_stale(struct gw_store_reader *reader)
{
    return !reader->db.handle || (reader->is_frozen && gw_store_file_has_log(reader->path)) ||
           (reader->db.format == 1 && gw_db_number(&reader->db, 1, "PRAGMA user_version", GW_NO_ITEMS) != 1);
}

int gw_store_hold(struct gw_store_reader *reader, struct gw_error *err)
{
    if (!reader->holds && is_stale(reader) && connect_reader(reader, err) < 0)
        return -1;
    if (reader->holds++)
        return 0;
    gw_db_run(&reader->db, "BEGIN", GW_NO_ITEMS);
    gw_db_run(&reader->db, "SELECT 1 FROM facts LIMIT 1", GW_NO_ITEMS);
    return reader->db.code ? gw_reading_end(reader, err) : 0;
}

void gw_store_release(struct gw_store_reader *reader)
{
    if (--reader->holds)
        return;
    sqlite3_exec(reader->db.handle, "ROLLBACK", NULL, NULL, NULL);
    drop_levels(reader);
}

uint64_t gw_store_bytes_read(const struct gw_store_reader *reader)
{
    return reader->bytes_read;
}

int gw_reading_end(struct gw_store_reader *reader, struct gw_error *err)
{
    gw_store_release(reader);
    return gw_db_take_fault(&reader->db, err) < 0 ? GW_FAIL(err, "cannot read the store \"%s\"", reader->path) : 0;
}

void gw_origins_load(struct gw_origins *origins, struct gw_db *db, const struct gw_sieve *sieve)
{
    *origins = (struct gw_origins){ 0 };
    struct gw_item row[GW_ROW_ITEMS_MAX];
    sqlite3_stmt *query =
        gw_db_query(db, "SELECT id, source, trace, " UNCHECKED " FROM traces WHERE " IS_SHOWN BY_SOURCE, GW_NO_ITEMS);
    while (gw_db_next(db, query, row)) {
        const char *source = row[1].type == GW_ITEM_TEXT ? row[1].at : "";
        const char *trace = row[2].type == GW_ITEM_TEXT ? row[2].at : NULL;
        if (!gw_sieve_takes_origin(sieve, source, trace))
            continue;
        gw_map_put(&origins->index_of_id, (uint64_t)row[0].i, (uint32_t)origins->list.len);
        struct gw_stored_origin *stored = GW_PUSH(origins->list);
        stored->id = row[0].i;
        stored->is_unchecked = row[3].type != GW_ITEM_NULL;
        gw_origin_init(&stored->origin, gw_arena_strdup(&origins->texts, source),
                       trace ? gw_arena_strdup(&origins->texts, trace) : NULL);
    }
}

void gw_origins_fini(struct gw_origins *origins)
{
    for (size_t i = 0; i < origins->list.len; i++)
        gw_origin_fini(&origins->list.at[i].origin);
    free(origins->list.at);
    gw_map_fini(&origins->index_of_id);
    gw_arena_fini(&origins->texts);
}

static const struct gw_stored_origin *find_origin(const struct gw_origins *origins, int64_t id)
{
    const uint32_t index = gw_map_get(&origins->index_of_id, (uint64_t)id);
    return index == GW_NONE ? NULL : &origins->list.at[index];
}

/* The parameters are the window, and a thread and a trace if only one is wanted. The sieve has the last word. */
#define OF_TRACE " (?4 IS NULL OR trace_id = ?4)"
#define OF_THREAD " AND (?3 IS NULL OR tid = ?3)"
#define AS_MADE(name) "SELECT * FROM " name " WHERE" OF_TRACE " ORDER BY rowid"
/* The index is enough to sort by, so whole rows are kept out of the sorter. The limit makes SQLite keep the order. */
#define LASTING(name, more)                                                                                        \
    "SELECT " name ".* FROM (SELECT rowid AS place FROM " name                                                     \
    " WHERE begin_ns >= ?1 - ifnull((SELECT value FROM facts"                                                      \
    " WHERE name = 'longest_in_" name "'), 0) AND begin_ns < ?2 AND end_ns >= ?1" more " ORDER BY begin_ns, rowid" \
    " LIMIT -1) CROSS JOIN " name " ON " name ".rowid = place WHERE" OF_TRACE

static const char *const queries[GW_TABLE_COUNT] = {
    [GW_TABLE_SOURCE] = AS_MADE("sources"),
    [GW_TABLE_GAP] = LASTING("gaps", ""),
    [GW_TABLE_RECOVERY] = LASTING("recoveries", ""),
    [GW_TABLE_INCOHERENCE] = "SELECT * FROM incoherences WHERE time_ns >= ?1 AND time_ns < ?2 AND" OF_TRACE OF_THREAD
                             " ORDER BY time_ns, rowid",
    [GW_TABLE_THREAD] = LASTING("threads", OF_THREAD),
    [GW_TABLE_ALERT] = "SELECT * FROM alerts WHERE begin_ns < ?2 AND end_ns >= ?1 AND" OF_TRACE " ORDER BY rowid",
    [GW_TABLE_SUMMARY] = AS_MADE("summaries"),
};

static void read_table(struct gw_db *db, struct gw_sieve *sieve, const struct gw_origins *origins,
                       enum gw_store_table table)
{
    const struct gw_filter *filter = &sieve->filter;
    if (!gw_sieve_wants(sieve, gw_table_type(table)))
        return;
    const struct gw_item tid = filter->tid_count == 1 && !filter->comm_count ? GW_INT(filter->tids[0]) : GW_NULL;
    const struct gw_item trace = origins->list.len == 1 ? GW_INT(origins->list.at[0].id) : GW_NULL;
    sqlite3_stmt *query =
        gw_db_query(db, queries[table], GW_ITEMS(GW_INT(filter->from_ns), GW_INT(filter->to_ns), tid, trace));
    struct gw_item columns[GW_ROW_ITEMS_MAX];
    struct gw_row row = { table };
    while (!sieve->is_stopped && gw_db_next(db, query, columns)) {
        const struct gw_stored_origin *stored = find_origin(origins, columns[GW_COLUMN_TRACE].i);
        if (!stored || (stored->is_unchecked && table == GW_TABLE_THREAD))
            continue;
        memcpy(row.items, columns + GW_COLUMN_ITEMS, sizeof columns - GW_COLUMN_ITEMS * sizeof *columns);
        if (!gw_row_is_valid(&row)) {
            gw_db_damaged(db, "a record");
            break;
        }
        struct gw_row_record record;
        gw_row_get_record(&row, &record);
        record.stored.origin = &stored->origin;
        gw_sieve_record(sieve, &record.stored);
    }
    gw_db_end(query);
}

/* Returns the segment's level 0, which may be `spare`, or NULL after a fault. */
static struct gw_level *open_level(struct gw_store_reader *reader, const struct gw_sieve *sieve, int64_t segment,
                                   struct gw_level *spare)
{
    const uint32_t index = gw_map_get(&reader->level_of_segment, (uint64_t)segment);
    if (index != GW_NONE)
        return reader->levels.at[index];
    if (!gw_level_open(spare, segment, 0))
        return NULL;
    if (reader->holds < 2 || reader->level_bytes > LEVEL_BYTES_MAX ||
        !(sieve->filter.tid_count + sieve->filter.cpu_count))
        return spare;
    gw_map_put(&reader->level_of_segment, (uint64_t)segment, (uint32_t)reader->levels.len);
    struct gw_level *kept = *GW_PUSH(reader->levels) = GW_NEW(struct gw_level);
    *kept = *spare;
    *spare = (struct gw_level){ kept->db, kept->compressor };
    reader->level_bytes += kept->head_bytes.cap + kept->compressed.cap +
                           kept->head.chunks.cap * sizeof *kept->head.chunks.at + 4 * GW_SLAB_BYTES;
    return kept;
}

static void read_timeline(struct gw_store_reader *reader, struct gw_sieve *sieve, const struct gw_origins *origins)
{
    if (!gw_sieve_wants(sieve, GW_OUT_INTERVAL) && !gw_sieve_wants(sieve, GW_OUT_INFERRED))
        return;
    struct gw_level spare = { &reader->db, &reader->compressor };
    struct gw_item row[GW_ROW_ITEMS_MAX];
    for (size_t i = 0; i < origins->list.len; i++) {
        const struct gw_stored_origin *stored = &origins->list.at[i];
        if (stored->is_unchecked)
            continue;
        sqlite3_stmt *query = gw_db_query(
            spare.db,
            "SELECT id FROM segments WHERE trace_id = ? AND end_ns >= ? AND begin_ns < ? AND detail_bytes ORDER BY id",
            GW_ITEMS(GW_INT(stored->id), GW_INT(sieve->filter.from_ns), GW_INT(sieve->filter.to_ns)));
        for (struct gw_level *level; !sieve->is_stopped && gw_db_next(spare.db, query, row) &&
                                     (level = open_level(reader, sieve, row[0].i, &spare));) {
            gw_sieve_level(sieve, &stored->origin, level);
            reader->bytes_read += level->decompressed_bytes + level->head.chunks.len;
            level->decompressed_bytes = 0;
        }
        gw_db_end(query);
    }
    gw_level_fini(&spare);
}

int gw_store_read(struct gw_store_reader *reader, const struct gw_filter *filter, gw_stored_fn *on_record, void *ctx,
                  struct gw_error *err)
{
    if (gw_store_hold(reader, err) < 0)
        return -1;
    struct gw_sieve sieve = gw_sieve_of(filter, on_record, ctx);
    struct gw_origins origins;
    gw_origins_load(&origins, &reader->db, &sieve);
    for (enum gw_store_table table = GW_TABLE_SOURCE; table <= GW_TABLE_SUMMARY && origins.list.len; table++) {
        if (table == GW_TABLE_THREAD)
            read_timeline(reader, &sieve, &origins);
        read_table(&reader->db, &sieve, &origins, table);
        if (table == GW_TABLE_GAP)
            read_table(&reader->db, &sieve, &origins, GW_TABLE_RECOVERY);
    }
    gw_origins_fini(&origins);
    return gw_reading_end(reader, err);
}

static int64_t time_or_min(const struct gw_item *item)
{
    return item->type == GW_ITEM_INT ? GW_CLAMP(item->i, GW_TIME_MIN, GW_TIME_MAX) : GW_TIME_MIN;
}

static void read_window(struct gw_stored_trace *trace, const struct gw_item *fact)
{
    trace->is_window = fact->type == GW_ITEM_TEXT && fact->len;
    if (!trace->is_window)
        return;
    char *at = NULL;
    const int64_t begin_ns = strtoll(fact->at, &at, 10), end_ns = strtoll(at, &at, 10);
    trace->window =
        (struct gw_span){ GW_CLAMP(begin_ns, GW_TIME_MIN, GW_TIME_MAX), GW_CLAMP(end_ns, GW_TIME_MIN, GW_TIME_MAX) };
    trace->has_nearby_gap = strtoll(at, &at, 10);
}

int gw_store_traces(struct gw_store_reader *reader, const struct gw_filter *filter,
                    void (*on_trace)(void *ctx, const struct gw_stored_trace *trace), void *ctx, struct gw_error *err)
{
    if (gw_store_hold(reader, err) < 0)
        return -1;
    const struct gw_sieve sieve = gw_sieve_of(filter, NULL, NULL);
    struct gw_item row[GW_ROW_ITEMS_MAX];
    struct gw_stored_trace trace;
    sqlite3_stmt *query =
        gw_db_query(&reader->db,
                    "SELECT " GW_TRACE_COLUMNS ", detail_from_ns, findings_from_ns, gaps_from_ns, " WINDOW
                    ", " UNCHECKED " FROM traces WHERE trace IS NOT NULL AND " IS_SHOWN BY_SOURCE,
                    GW_NO_ITEMS);
    while (gw_db_next(&reader->db, query, row)) {
        if (!gw_schema_trace(&reader->db, row, &trace) || !gw_sieve_takes_origin(&sieve, trace.source, trace.trace))
            continue;
        trace.detail_from_ns = time_or_min(&row[GW_TRACE_ITEMS]);
        trace.findings_from_ns = time_or_min(&row[GW_TRACE_ITEMS + 1]);
        trace.gaps_from_ns = time_or_min(&row[GW_TRACE_ITEMS + 2]);
        read_window(&trace, &row[GW_TRACE_ITEMS + 3]);
        trace.is_unchecked = row[GW_TRACE_ITEMS + 4].type != GW_ITEM_NULL;
        on_trace(ctx, &trace);
    }
    return gw_reading_end(reader, err);
}

void gw_stored_json(struct gw_text *out, const struct gw_stored *stored)
{
    if (stored->json) {
        gw_text_put(out, stored->json);
        gw_text_put(out, "\n");
    } else {
        gw_format_json(out, stored->type, stored->origin, stored->record);
    }
}
