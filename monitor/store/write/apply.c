/* Puts rows in their tables. */
#include "monitor/store/db/facts.h"
#include "monitor/store/write/transaction.h"

static const struct {
    const char *insert, *forget;
} tables[GW_TABLE_COUNT] = {
#define X(name, table, begin, end, places) \
    [table] = { "INSERT INTO " name " VALUES (" places ")", "DELETE FROM " name " WHERE trace_id = ?" },
    GW_RECORD_TABLES(X)
#undef X
};

struct application {
    struct gw_txn *txn;
    uint64_t sender;
    int64_t batch, trace_id;
    int64_t longest_ns[GW_TABLE_COUNT];
};

/* One sender cannot reach another's traces. */
static struct gw_item own(const struct application *at, const struct gw_item *id)
{
    return at->sender && id->i ? GW_INT(gw_hash(at->sender, (uint64_t)id->i) >> 1) : *id;
}

static void set_origin(struct application *at, const struct gw_item *items)
{
    struct gw_db *db = &at->txn->db;
    const struct gw_item key = own(at, &items[GW_ORIGIN_KEY]);
    gw_db_run(db,
              "INSERT INTO traces (key, session, source, trace, sender, stored_ms) VALUES (?, ?, ?, ?, ?, ?)"
              " ON CONFLICT (key) DO UPDATE SET stored_ms = excluded.stored_ms",
              GW_ITEMS(key, own(at, &items[GW_ORIGIN_SESSION]), items[GW_ORIGIN_SOURCE], items[GW_ORIGIN_TRACE],
                       at->sender ? GW_INT(at->sender) : GW_NULL, GW_INT(at->txn->stored_ms)));
    at->trace_id = gw_db_number(db, 0, "SELECT id FROM traces WHERE key = ?", GW_ITEMS(key));
}

static void set_totals(const struct application *at, const struct gw_row *row)
{
    struct gw_item items[GW_TOTALS_ITEMS + 2] = { [GW_TOTALS_ITEMS] = GW_INT(at->batch), GW_INT(at->trace_id) };
    memcpy(items, row->items, GW_TOTALS_ITEMS * sizeof *items);
    gw_db_run(&at->txn->db,
              "UPDATE traces SET state = ?, complete = ?, events = ?, events_lost = ?, packets_lost = ?, gaps = ?,"
              " incoherences = ?, unexplained = ?, inferred = ?, dropped = ?, begin_ns = ?, end_ns = ?,"
              " updated_ns = ?, serial = ?14, events_recovered = ifnull(?15, 0), gaps_recovered = ifnull(?16, 0),"
              " batch = ?17 WHERE id = ?18 AND serial <= ?14",
              items, GW_COUNT(items));
}

static void forget_one(struct gw_txn *txn, int64_t trace_id)
{
    const struct gw_item id = GW_INT(trace_id);
    for (enum gw_store_table table = 0; table < GW_TABLE_COUNT; table++)
        if (tables[table].forget)
            gw_db_run(&txn->db, tables[table].forget, &id, 1);
    for (int64_t segment; (segment = gw_db_number(&txn->db, 0, "SELECT id FROM segments WHERE trace_id = ?", &id, 1));)
        gw_txn_remove_segment(txn, segment);
    gw_db_run(&txn->db, "DELETE FROM digests WHERE trace_id = ?", &id, 1);
    gw_db_run(&txn->db, "DELETE FROM positions WHERE trace_id = ?", &id, 1);
    gw_db_run(&txn->db, "DELETE FROM traces WHERE id = ?", &id, 1);
    gw_db_run(&txn->db, GW_FACTS_REMOVE_ORPHANS, GW_NO_ITEMS);
}

/* A session's alerts and summary go with its last trace. */
static void forget(struct application *at)
{
    const int64_t session_id =
        gw_db_number(&at->txn->db, 0,
                     "SELECT min(id) FROM traces WHERE session = (SELECT session FROM traces WHERE id = ?1)"
                     " AND id != ?1 GROUP BY session HAVING count(trace) = 0",
                     GW_ITEMS(GW_INT(at->trace_id)));
    forget_one(at->txn, at->trace_id);
    if (session_id)
        forget_one(at->txn, session_id);
    at->trace_id = 0;
}

static void add_record(struct application *at, const struct gw_row *row)
{
    struct gw_item items[GW_COLUMN_ITEMS + GW_ROW_ITEMS_MAX];
    items[GW_COLUMN_TRACE] = GW_INT(at->trace_id);
    items[GW_COLUMN_STORED] = GW_INT(at->txn->stored_ms);
    memcpy(items + GW_COLUMN_ITEMS, row->items, sizeof row->items);
    /* A session's summary covers all the runs that have watched it. */
    if (row->table == GW_TABLE_SUMMARY)
        gw_db_run(&at->txn->db, tables[row->table].forget, items, 1);
    gw_db_run(&at->txn->db, tables[row->table].insert, items, GW_COUNT(items));
    if (gw_table_lasts(row->table))
        at->longest_ns[row->table] = GW_MAX(at->longest_ns[row->table], row->items[1].i - row->items[0].i);
}

/* It tells a reader how far before its window to look. */
static void note_longest(struct gw_db *db, const char *name, int64_t ns)
{
    if (ns)
        gw_db_run(db, "INSERT INTO facts VALUES (?1, ?2) ON CONFLICT (name) DO UPDATE SET value = ?2 WHERE value < ?2",
                  GW_ITEMS(GW_TEXT(name), GW_INT(ns)));
}

void gw_txn_apply(struct gw_txn *txn, const struct gw_text *rows, uint64_t sender, int64_t batch)
{
    struct application at = { txn, sender, batch };
    struct gw_scan in = gw_scan_of(rows->at, rows->len);
    struct gw_row row;
    while (!txn->db.code && gw_row_next(&in, &row)) {
        if (row.table == GW_TABLE_ORIGIN)
            set_origin(&at, row.items);
        else if (row.table == GW_TABLE_FACT)
            gw_db_run(&txn->db,
                      row.items[1].type ? "REPLACE INTO facts VALUES (?, ?)" : "DELETE FROM facts WHERE name = ?",
                      row.items, 2);
        else if (!at.trace_id)
            continue;
        else if (row.table == GW_TABLE_TOTALS)
            set_totals(&at, &row);
        else if (row.table == GW_TABLE_POSITION)
            gw_db_run(&txn->db, "REPLACE INTO positions VALUES (?, ?, ?)",
                      GW_ITEMS(GW_INT(at.trace_id), row.items[0], row.items[1]));
        else if (row.table == GW_TABLE_SEGMENT)
            gw_txn_add_segment(txn, at.trace_id, &row);
        else if (row.table == GW_TABLE_FORGET)
            forget(&at);
        else if (tables[row.table].insert)
            add_record(&at, &row);
    }
    note_longest(&txn->db, "longest_in_gaps", at.longest_ns[GW_TABLE_GAP]);
    note_longest(&txn->db, "longest_in_recoveries", at.longest_ns[GW_TABLE_RECOVERY]);
    note_longest(&txn->db, "longest_in_threads", at.longest_ns[GW_TABLE_THREAD]);
}
