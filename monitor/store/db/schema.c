#include "monitor/store/db/schema.h"

#define SPELT(number) #number
#define TEXT_OF(number) SPELT(number)
#define RECORD "trace_id INTEGER NOT NULL, stored_ms INTEGER NOT NULL, "
#define NOTE RECORD "begin_ns INTEGER, end_ns INTEGER, text TEXT, json TEXT"

#define DIGESTS                                                                                         \
    "(id INTEGER PRIMARY KEY, trace_id INTEGER, stored_ms INTEGER, last_segment INTEGER, measure TEXT," \
    " begin_ns INTEGER, end_ns INTEGER, lanes BLOB, figures BLOB)"
#define RECOVERIES \
    "(" RECORD "begin_ns INTEGER, end_ns INTEGER, gap TEXT, cpu INTEGER, result TEXT, events_recovered INTEGER)"

/* A new store is made in format 1 and brought up like an old one, so the two cannot differ. */
static const char *const format_1[] = {
    "PRAGMA page_size = 4096",
    "PRAGMA auto_vacuum = INCREMENTAL",
    ("PRAGMA application_id = " TEXT_OF(GW_STORE_APPLICATION_ID)),
    "CREATE TABLE facts (name TEXT PRIMARY KEY, value) WITHOUT ROWID",
    ("CREATE TABLE traces (id INTEGER PRIMARY KEY, key INTEGER UNIQUE, session INTEGER, source TEXT, trace TEXT,"
     " state INTEGER DEFAULT 2, complete INTEGER DEFAULT 1, events INTEGER DEFAULT 0, events_lost INTEGER DEFAULT 0,"
     " packets_lost INTEGER DEFAULT 0, gaps INTEGER DEFAULT 0, incoherences INTEGER DEFAULT 0,"
     " unexplained INTEGER DEFAULT 0, inferred INTEGER DEFAULT 0, dropped INTEGER DEFAULT 0, begin_ns INTEGER,"
     " end_ns INTEGER, updated_ns INTEGER DEFAULT 0, serial INTEGER DEFAULT 0, detail_from_ns INTEGER,"
     " findings_from_ns INTEGER, gaps_from_ns INTEGER, stored_ms INTEGER, sender INTEGER, batch INTEGER)"),
    "CREATE TABLE positions (trace_id INTEGER PRIMARY KEY, identity INTEGER, data BLOB)",
    ("CREATE TABLE sources (" NOTE ")"),
    ("CREATE TABLE gaps (" RECORD "begin_ns INTEGER, end_ns INTEGER, id TEXT, rise TEXT, channel TEXT, cpu INTEGER,"
     " outer_begin_ns INTEGER, outer_end_ns INTEGER, events_lost INTEGER, packets_lost INTEGER, cause TEXT,"
     " replayed INTEGER)"),
    ("CREATE TABLE incoherences (" RECORD "time_ns INTEGER, cpu INTEGER, model TEXT, tid INTEGER, comm TEXT,"
     " state TEXT, event TEXT, gap TEXT, key_name TEXT, key_kind INTEGER, key, detail_name TEXT, detail_kind INTEGER,"
     " detail)"),
    ("CREATE TABLE threads (" RECORD "begin_ns INTEGER, end_ns INTEGER, tid INTEGER, comm TEXT, cpu_min_ns INTEGER,"
     " cpu_estimate_ns INTEGER, cpu_max_ns INTEGER, latency_certain_ns INTEGER, latency_possible_ns INTEGER,"
     " exited INTEGER)"),
    ("CREATE TABLE alerts (" NOTE ", id TEXT, rule TEXT, status TEXT, severity TEXT)"),
    ("CREATE TABLE summaries (" NOTE ")"),
    "CREATE INDEX gaps_by_time ON gaps (begin_ns)",
    "CREATE INDEX incoherences_by_time ON incoherences (time_ns, tid)",
    "CREATE INDEX threads_by_time ON threads (begin_ns, end_ns, tid)",
    ("CREATE TABLE segments (id INTEGER PRIMARY KEY, trace_id INTEGER, stored_ms INTEGER, begin_ns INTEGER,"
     " end_ns INTEGER, levels INTEGER, detail_bytes INTEGER, summary_bytes INTEGER, tier INTEGER, parent INTEGER,"
     " children_from_ns INTEGER)"),
    "CREATE INDEX segments_by_parent ON segments (trace_id, parent)",
    "CREATE TABLE slabs (id INTEGER PRIMARY KEY, data BLOB)",
    "CREATE TABLE spool (number INTEGER PRIMARY KEY AUTOINCREMENT, stored_ms INTEGER, data BLOB)",
    "CREATE TABLE received (sender INTEGER, first INTEGER, last INTEGER, PRIMARY KEY (sender, first)) WITHOUT ROWID",
};

void gw_schema_add_format_2(struct gw_db *db)
{
    gw_db_script(db, "ALTER TABLE incoherences ADD COLUMN id TEXT;"
                     "ALTER TABLE incoherences ADD COLUMN inferred TEXT;"
                     "ALTER TABLE incoherences ADD COLUMN inferred_from_ns INTEGER;"
                     "ALTER TABLE threads ADD COLUMN parent_tid INTEGER;"
                     "ALTER TABLE threads ADD COLUMN after_sleep_certain_ns INTEGER;"
                     "ALTER TABLE threads ADD COLUMN after_sleep_possible_ns INTEGER;"
                     "ALTER TABLE traces ADD COLUMN events_recovered INTEGER DEFAULT 0;"
                     "ALTER TABLE traces ADD COLUMN gaps_recovered INTEGER DEFAULT 0;"
                     "CREATE TABLE recoveries " RECOVERIES ";"
                     "CREATE INDEX recoveries_by_time ON recoveries (begin_ns);"
                     "CREATE TABLE digests " DIGESTS ";"
                     "CREATE INDEX digests_by_trace ON digests (trace_id, measure);"
                     "PRAGMA user_version = 2");
}

void gw_schema_view_format_1(struct gw_db *db)
{
    gw_db_script(db, "PRAGMA temp_store = MEMORY;"
                     "CREATE TEMP VIEW traces AS SELECT *, 0 AS events_recovered, 0 AS gaps_recovered FROM main.traces;"
                     "CREATE TEMP TABLE recoveries " RECOVERIES ";"
                     "CREATE TEMP TABLE digests " DIGESTS);
}

void gw_schema_create(struct gw_db *db, uint64_t store_id)
{
    for (size_t i = 0; i < GW_COUNT(format_1); i++)
        gw_db_script(db, format_1[i]);
    gw_schema_add_format_2(db);
    gw_db_run(db, "INSERT INTO facts VALUES ('id', ?), ('created_by', 'gapwatch " GW_VERSION "')",
              GW_ITEMS(GW_INT(store_id)));
}

bool gw_schema_trace(struct gw_db *db, const struct gw_item *items, struct gw_stored_trace *trace)
{
    struct gw_row origin = { GW_TABLE_ORIGIN }, totals = { GW_TABLE_TOTALS };
    memcpy(origin.items, items, GW_TRACE_TOTALS * sizeof *items);
    memcpy(totals.items, items + GW_TRACE_TOTALS, GW_TOTALS_ITEMS * sizeof *items);
    if (!gw_row_is_valid(&origin) || !gw_row_is_valid(&totals)) {
        gw_db_damaged(db, "the table of traces");
        return false;
    }
    gw_row_get_totals(totals.items, trace);
    trace->session = items[GW_ORIGIN_SESSION].i;
    trace->source = items[GW_ORIGIN_SOURCE].at;
    trace->trace = items[GW_ORIGIN_TRACE].at;
    return true;
}
