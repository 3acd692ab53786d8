/* Keeps a store within its size and age. What it holds falls into grades. Whenever one grade loses what was stored up
 * to some moment, so do all the lower ones: nothing outlasts a gap or an alert of its own age. */
#include "core/clock.h"
#include "monitor/store/db/facts.h"
#include "monitor/store/write/transaction.h"

#define PAGE_BYTES 4096
#define STEPS 128           /* A step removes about one part in so many of a grade. */
#define SLACK_SHARE 32      /* A full store is trimmed by one part in so many, so that few commits have to. */
#define SHRINK_PAGES "4096" /* In one commit, of a file that is larger than it may be. */
#define NEVER INT64_MAX

enum grade { GRADE_DETAIL, GRADE_FINE, GRADE_COARSE, GRADE_FINDINGS, GRADE_GAPS, GRADE_COUNT };

/* The percentage of the size that a grade keeps before a higher one has to give way. */
static const unsigned shares[GRADE_COUNT] = { 40, 5, 5, 15, 0 };
#define SPOOL_SHARE 20

#define ROWS(name) "(ifnull((SELECT max(rowid) FROM " name ") - (SELECT min(rowid) FROM " name ") + 1, 0))"
#define ROW_STEP(name) \
    "(SELECT stored_ms FROM " name " ORDER BY rowid LIMIT 1 OFFSET (SELECT count(*) FROM " name ") / ?1)"
#define SEGMENT_STEP(which)                                                                                           \
    "SELECT stored_ms FROM segments WHERE " which " ORDER BY stored_ms LIMIT 1 OFFSET (SELECT count(*) FROM segments" \
    " WHERE " which ") / ?1"
#define EARLIEST(queries) "SELECT min(column1) FROM (VALUES " queries ")"
#define IS_OVER "state != 0"

/* About how many bytes a grade takes, and the moment up to which its next step removes. Rows are taken at their usual
 * size. */
static const struct {
    const char *bytes, *step;
} grades[GRADE_COUNT] = {
    { "SELECT sum(detail_bytes) FROM segments", SEGMENT_STEP("detail_bytes") },
    { "SELECT sum(summary_bytes) FROM segments WHERE parent", SEGMENT_STEP("parent") },
    { "SELECT sum(summary_bytes) FROM segments WHERE parent IS NULL", SEGMENT_STEP("1") },
    { "SELECT 160 * " ROWS("incoherences") " + 80 * " ROWS("threads"),
      EARLIEST("(" ROW_STEP("incoherences") "), (" ROW_STEP("threads") ")") },
    { "SELECT 1", EARLIEST("(" ROW_STEP("gaps") "), (" ROW_STEP("alerts") "), (" ROW_STEP(
                      "summaries") "), ((SELECT min(stored_ms) FROM traces WHERE " IS_OVER "))") },
};

static const struct {
    const char *first_kept, *ends, *remove;
} tables[GW_TABLE_COUNT] = {
#define X(name, table, begin, end, places)                                                           \
    [table] = { "SELECT rowid FROM " name " WHERE stored_ms > ? ORDER BY rowid",                     \
                "SELECT trace_id, max(" end ") + 1 FROM " name " WHERE rowid < ? GROUP BY trace_id", \
                "DELETE FROM " name " WHERE rowid < ?" },
    GW_RECORD_TABLES(X)
#undef X
};

#define MARK(column) "UPDATE traces SET " column " = max(ifnull(" column ", ?2), ?2) WHERE id = ?1"

/* `mark`, if there is one, notes for each trace where what is left begins. */
static void remove_rows(struct gw_db *db, enum gw_store_table table, int64_t until_ms, const char *mark)
{
    const struct gw_item kept = GW_INT(gw_db_number(db, NEVER, tables[table].first_kept, GW_ITEMS(GW_INT(until_ms))));
    struct gw_item row[GW_ROW_ITEMS_MAX];
    sqlite3_stmt *query = mark ? gw_db_query(db, tables[table].ends, &kept, 1) : NULL;
    while (gw_db_next(db, query, row))
        gw_db_run(db, mark, row, 2);
    gw_db_run(db, tables[table].remove, &kept, 1);
}

static void remove_segments(struct gw_txn *txn, enum grade grade, int64_t until_ms)
{
    enum { TRACE, END, ID, HAS_DETAIL, GOES };
    struct gw_db *db = &txn->db;
    struct gw_item row[GW_ROW_ITEMS_MAX];
    sqlite3_stmt *query = gw_db_query(
        db,
        "SELECT trace_id, end_ns + 1, id, detail_bytes > 0, levels = 1 OR ?3 OR (?2 AND parent IS NOT NULL) AS goes"
        " FROM segments WHERE stored_ms <= ?1 AND (detail_bytes OR goes) ORDER BY id",
        GW_ITEMS(GW_INT(until_ms), GW_INT(grade >= GRADE_FINE), GW_INT(grade >= GRADE_COARSE)));
    while (gw_db_next(db, query, row)) {
        if (row[HAS_DETAIL].i)
            gw_db_run(db, MARK("detail_from_ns"), row, 2);
        if (row[GOES].i) {
            gw_txn_remove_segment(txn, row[ID].i);
        } else {
            gw_txn_remove_chunks(txn, row[ID].i, 1);
            gw_db_run(db, "UPDATE segments SET detail_bytes = 0 WHERE id = ?", &row[ID], 1);
        }
    }
}

static void remove_until(struct gw_txn *txn, enum grade grade, int64_t until_ms)
{
    struct gw_db *db = &txn->db;
    remove_segments(txn, grade, until_ms);
    gw_db_run(db, "DELETE FROM digests WHERE stored_ms <= ?", GW_ITEMS(GW_INT(until_ms)));
    if (grade < GRADE_FINDINGS)
        return;
    remove_rows(db, GW_TABLE_INCOHERENCE, until_ms, MARK("findings_from_ns"));
    remove_rows(db, GW_TABLE_THREAD, until_ms, MARK("findings_from_ns"));
    if (grade < GRADE_GAPS)
        return;
    remove_rows(db, GW_TABLE_GAP, until_ms, MARK("gaps_from_ns"));
    remove_rows(db, GW_TABLE_RECOVERY, until_ms, NULL);
    remove_rows(db, GW_TABLE_ALERT, until_ms, NULL);
    remove_rows(db, GW_TABLE_SUMMARY, until_ms, NULL);
    /* A trace that is still being imported was written to by this very commit. */
    gw_db_run(db, "DELETE FROM traces WHERE " IS_OVER " AND stored_ms <= ?",
              GW_ITEMS(GW_INT(GW_MIN(until_ms, txn->stored_ms - 1))));
    if (!sqlite3_changes(db->handle))
        return;
    gw_db_run(db, "DELETE FROM sources WHERE trace_id NOT IN (SELECT id FROM traces)", GW_NO_ITEMS);
    gw_db_run(db, "DELETE FROM positions WHERE trace_id NOT IN (SELECT id FROM traces)", GW_NO_ITEMS);
    gw_db_run(db, GW_FACTS_REMOVE_ORPHANS, GW_NO_ITEMS);
}

uint64_t gw_txn_file_bytes(struct gw_txn *txn)
{
    return PAGE_BYTES * (uint64_t)gw_db_number(&txn->db, 0, "PRAGMA page_count", GW_NO_ITEMS);
}

static uint64_t used_bytes(struct gw_txn *txn)
{
    return gw_txn_file_bytes(txn) -
           PAGE_BYTES * (uint64_t)gw_db_number(&txn->db, 0, "PRAGMA freelist_count", GW_NO_ITEMS);
}

static bool is_over_share(struct gw_txn *txn, const char *bytes_query, unsigned share)
{
    return (uint64_t)gw_db_number(&txn->db, 0, bytes_query, GW_NO_ITEMS) > txn->settings->size_max_bytes / 100 * share;
}

/* Returns false if there was nothing to remove. Grades keep their shares only while a higher one has something to give.
 */
static bool take_step(struct gw_txn *txn)
{
    for (int has_shares = 1; has_shares >= 0; has_shares--) {
        for (enum grade grade = 0; grade < GRADE_COUNT; grade++) {
            if (!is_over_share(txn, grades[grade].bytes, has_shares ? shares[grade] : 0))
                continue;
            const int64_t until_ms = gw_db_number(&txn->db, NEVER, grades[grade].step, GW_ITEMS(GW_INT(STEPS)));
            const int changes = sqlite3_total_changes(txn->db.handle);
            if (until_ms != NEVER && (until_ms < txn->stored_ms || !has_shares))
                remove_until(txn, grade, until_ms);
            if (sqlite3_total_changes(txn->db.handle) != changes)
                return true;
        }
    }
    return false;
}

static void trim_spool(struct gw_txn *txn)
{
    struct gw_item row[GW_ROW_ITEMS_MAX];
    sqlite3_stmt *query =
        gw_db_query(&txn->db, "SELECT number, length(data) FROM spool ORDER BY number DESC", GW_NO_ITEMS);
    int64_t last = 0;
    for (uint64_t bytes = 0; !last && gw_db_next(&txn->db, query, row);) {
        last = bytes > txn->settings->size_max_bytes / 100 * SPOOL_SHARE ? row[0].i : 0;
        bytes += (uint64_t)row[1].i;
    }
    gw_db_end(query);
    if (last)
        gw_txn_drop_batches(txn, last);
}

void gw_txn_expire(struct gw_txn *txn)
{
    const struct gw_store_settings *settings = txn->settings;
    const int64_t now_ns = gw_wall_clock_ns();
    if (settings->detail_age_max_ns)
        remove_until(txn, GRADE_DETAIL, (now_ns - settings->detail_age_max_ns) / GW_NS_PER_MS);
    if (settings->age_max_ns)
        remove_until(txn, GRADE_GAPS, (now_ns - settings->age_max_ns) / GW_NS_PER_MS);
}

bool gw_txn_retain(struct gw_txn *txn)
{
    const uint64_t limit = txn->settings->size_max_bytes;
    const bool is_full = used_bytes(txn) > limit;
    if (is_full)
        trim_spool(txn);
    while (is_full && used_bytes(txn) > limit - limit / SLACK_SHARE && take_step(txn))
        continue;
    return is_full;
}

bool gw_txn_shrink(struct gw_txn *txn)
{
    const uint64_t limit = txn->settings->size_max_bytes, before = gw_txn_file_bytes(txn);
    if (before <= limit)
        return false;
    gw_db_script(&txn->db, "PRAGMA incremental_vacuum(" SHRINK_PAGES ")");
    const uint64_t after = gw_txn_file_bytes(txn);
    return after > limit && after < before;
}
