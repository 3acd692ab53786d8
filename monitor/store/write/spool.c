/* The batches that wait to leave a store, and the account of those that have come to it. */
#include "monitor/records/patterns.h"
#include "monitor/store/write/batch.h"
#include "monitor/store/write/transaction.h"

#include <stdlib.h>

#define OWED (-1) /* In place of a batch, for totals that none has carried yet. */

static bool sends_timeline(const struct gw_store_settings *settings, const char *source)
{
    bool is_chosen = !settings->spool_source_count;
    for (size_t i = 0; i < settings->spool_source_count; i++)
        is_chosen |= gw_name_matches(settings->spool_sources[i], source);
    return is_chosen && settings->spool_records >> GW_OUT_INTERVAL & 1;
}

/* Makes a batch of the rows, which it frees, and of the totals that last went with a batch in the range. */
static int64_t add_batch(struct gw_txn *txn, struct gw_text *rows, int64_t first, int64_t last)
{
    struct gw_db *db = &txn->db;
    const struct gw_item range[] = { GW_INT(first), GW_INT(last) };
    struct gw_item row[GW_ROW_ITEMS_MAX];
    sqlite3_stmt *query =
        gw_db_query(db, "SELECT " GW_TRACE_COLUMNS " FROM traces WHERE batch BETWEEN ? AND ?", range, GW_COUNT(range));
    while (gw_db_next(db, query, row)) {
        gw_row_put(rows, GW_TABLE_ORIGIN, row, GW_TRACE_TOTALS);
        gw_row_put(rows, GW_TABLE_TOTALS, row + GW_TRACE_TOTALS, GW_TOTALS_ITEMS);
    }
    if (!rows->len)
        return 0;
    struct gw_text batch = { 0 };
    gw_batch_make(&txn->compressor, rows, &batch);
    gw_db_run(db, "INSERT INTO spool (stored_ms, data) VALUES (?, ?)",
              GW_ITEMS(GW_INT(txn->stored_ms), GW_BLOB(batch.at, batch.len)));
    free(batch.at);
    free(rows->at);
    const int64_t number = sqlite3_last_insert_rowid(db->handle);
    gw_db_run(db, "UPDATE traces SET batch = ? WHERE batch BETWEEN ? AND ?",
              GW_ITEMS(GW_INT(number), range[0], range[1]));
    return number;
}

static bool can_wait(const struct gw_row *row)
{
    return row->table == GW_TABLE_ORIGIN || (row->table == GW_TABLE_TOTALS && row->items[0].i == GW_STORED_LIVE);
}

int64_t gw_txn_spool(struct gw_txn *txn, const struct gw_text *rows)
{
    const unsigned records = txn->settings->spool_records;
    if (!records)
        return 0;
    struct gw_text chosen = { 0 };
    struct gw_scan in = gw_scan_of(rows->at, rows->len);
    struct gw_row row;
    bool has_timeline = false, has_news = false;
    for (const uint8_t *start = in.at; gw_row_next(&in, &row); start = in.at) {
        const enum gw_record_type type = gw_table_type(row.table);
        if (row.table == GW_TABLE_ORIGIN)
            has_timeline = sends_timeline(txn->settings, row.items[GW_ORIGIN_SOURCE].at);
        const bool is_wanted = type == GW_OUT_TYPE_COUNT ? gw_table_travels(row.table) : records >> type & 1;
        if (row.table == GW_TABLE_SEGMENT ? has_timeline : is_wanted) {
            gw_text_add(&chosen, (const char *)start, (size_t)(in.at - start));
            has_news |= !can_wait(&row);
        }
    }
    if (has_news)
        return add_batch(txn, &chosen, OWED, OWED);
    free(chosen.at);
    txn->owes_totals = true;
    return OWED;
}

void gw_txn_spool_totals(struct gw_txn *txn)
{
    add_batch(txn, &(struct gw_text){ 0 }, OWED, OWED);
}

/* The totals that no later batch carries go into a new one. */
void gw_txn_drop_batches(struct gw_txn *txn, int64_t last)
{
    add_batch(txn, &(struct gw_text){ 0 }, gw_db_number(&txn->db, 1, "SELECT min(number) FROM spool", GW_NO_ITEMS),
              last);
    gw_db_run(&txn->db, "DELETE FROM spool WHERE number <= ?", GW_ITEMS(GW_INT(last)));
}

void gw_txn_keep_findings(struct gw_txn *txn, const struct gw_text *rows, const char *name)
{
    struct gw_text chosen = { 0 }, batch = { 0 };
    struct gw_scan in = gw_scan_of(rows->at, rows->len);
    struct gw_row row;
    bool has_any = false;
    for (const uint8_t *start = in.at; gw_row_next(&in, &row); start = in.at) {
        const bool is_finding =
            row.table == GW_TABLE_GAP || row.table == GW_TABLE_INCOHERENCE || row.table == GW_TABLE_ALERT;
        if (is_finding || row.table == GW_TABLE_ORIGIN)
            gw_text_add(&chosen, (const char *)start, (size_t)(in.at - start));
        has_any |= is_finding;
    }
    if (has_any) {
        gw_batch_make(&txn->compressor, &chosen, &batch);
        gw_db_run(&txn->db, "REPLACE INTO facts VALUES (?, ?)", GW_ITEMS(GW_TEXT(name), GW_BLOB(batch.at, batch.len)));
    }
    free(batch.at);
    free(chosen.at);
}

/* What has come is kept as ranges of numbers, and is mostly one range for each sender. */
bool gw_txn_receive(struct gw_txn *txn, uint64_t sender, uint64_t number, uint64_t *previous)
{
    struct gw_db *db = &txn->db;
    const struct gw_item both[] = { GW_INT(sender), GW_INT(number) };
    *previous =
        (uint64_t)gw_db_number(db, 0, "SELECT last FROM received WHERE sender = ? ORDER BY first DESC", both, 1);
    const int64_t reached = gw_db_number(
        db, -1, "SELECT last FROM received WHERE sender = ? AND first <= ? ORDER BY first DESC", both, GW_COUNT(both));
    if (reached >= (int64_t)number)
        return false;
    gw_db_run(db,
              reached == (int64_t)number - 1 ? "UPDATE received SET last = ?2 WHERE sender = ?1 AND last = ?2 - 1"
                                             : "INSERT INTO received VALUES (?1, ?2, ?2)",
              both, GW_COUNT(both));
    return true;
}
