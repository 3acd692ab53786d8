#include "monitor/store/service/ledger.h"

#include "monitor/store/db/file.h"
#include "monitor/store/read/reading.h"
#include "monitor/store/service/earlier.h"
#include "monitor/store/service/resume.h"

#include <stdlib.h>

#define ENDED_KEPT 4096 /* Of those that have ended in this run, should one be offered again. */

uint64_t gw_trace_identity(const char *source, const char *uuid)
{
    return gw_hash(gw_hash_bytes(source, strlen(source)), gw_hash_bytes(uuid, strlen(uuid)));
}

uint64_t gw_session_identity(const char *source, int64_t session)
{
    return gw_hash(gw_hash_bytes(source, strlen(source)), (uint64_t)session);
}

static void free_entry(struct gw_entry *entry)
{
    free((char *)entry->totals.source);
    free((char *)entry->totals.trace);
    free(entry->position.at);
    free(entry->imported.at);
    free(entry->unobserved.all.at);
    gw_ends_fini(&entry->replay.marks);
    gw_encoder_free(entry->segment);
    free(entry);
}

static void append(struct gw_ledger *ledger, struct gw_entry *entry)
{
    if (!entry->is_cut_off)
        gw_map_put(&ledger->index_of_identity, entry->identity, (uint32_t)ledger->entries.len);
    *GW_PUSH(ledger->entries) = entry;
}

static void prune(struct gw_ledger *ledger)
{
    const size_t count = ledger->entries.len;
    ledger->entries.len = 0;
    gw_map_fini(&ledger->index_of_identity);
    ledger->index_of_identity = (struct gw_map){ 0 };
    for (size_t i = 0; i < count; i++) {
        struct gw_entry *entry = ledger->entries.at[i];
        if (i + ENDED_KEPT < count && entry->totals.state == GW_STORED_ENDED && !entry->users && !entry->has_news)
            free_entry(entry);
        else
            append(ledger, entry);
    }
    ledger->kept = ledger->entries.len;
}

struct gw_entry *gw_ledger_add(struct gw_ledger *ledger, uint64_t identity, const char *source, const char *trace,
                               int64_t session)
{
    if (!ledger->keeps_all && ledger->entries.len >= 2 * GW_MAX(ledger->kept, ENDED_KEPT))
        prune(ledger);
    struct gw_entry *entry = GW_NEW(struct gw_entry);
    entry->key = trace ? gw_store_random_id() : identity;
    entry->identity = identity;
    entry->has_namesake = gw_ledger_find(ledger, identity);
    entry->totals = (struct gw_stored_trace){
        gw_strdup(source),    trace ? gw_strdup(trace) : NULL, session, GW_STORED_ENDED, true, .begin_ns = GW_TIME_MAX,
        .end_ns = GW_TIME_MIN
    };
    append(ledger, entry);
    return entry;
}

void gw_ledger_reidentify(struct gw_ledger *ledger, struct gw_entry *entry, uint64_t identity)
{
    uint32_t index = 0;
    while (ledger->entries.at[index] != entry)
        index++;
    gw_map_remove(&ledger->index_of_identity, entry->identity);
    gw_map_put(&ledger->index_of_identity, entry->identity = identity, index);
}

struct gw_entry *gw_ledger_find(const struct gw_ledger *ledger, uint64_t identity)
{
    const uint32_t index = gw_map_get(&ledger->index_of_identity, identity);
    return index == GW_NONE ? NULL : ledger->entries.at[index];
}

static void load_entries(struct gw_ledger *ledger, struct gw_db *db)
{
    struct gw_item row[GW_ROW_ITEMS_MAX];
    struct gw_stored_trace totals;
    sqlite3_stmt *query = gw_db_query(db,
                                      "SELECT " GW_TRACE_COLUMNS ", ifnull(identity, key), data FROM traces"
                                      " LEFT JOIN positions ON trace_id = id WHERE sender IS NULL ORDER BY end_ns, id",
                                      GW_NO_ITEMS);
    while (gw_db_next(db, query, row)) {
        if (!gw_schema_trace(db, row, &totals))
            continue;
        const struct gw_item *position = &row[GW_TRACE_ITEMS + 1];
        struct gw_entry *entry = GW_NEW(struct gw_entry);
        totals.source = gw_strdup(totals.source);
        totals.trace = totals.trace ? gw_strdup(totals.trace) : NULL;
        *entry = (struct gw_entry){ (uint64_t)row[GW_ORIGIN_KEY].i, (uint64_t)row[GW_TRACE_ITEMS].i, totals,
                                    .is_left_over = totals.state == GW_STORED_LIVE };
        entry->is_cut_off = totals.state == GW_STORED_IMPORTING && totals.trace;
        if (entry->is_cut_off)
            *GW_PUSH(ledger->cut_off) = entry;
        if (position->len)
            gw_text_add(&entry->position, position->at, position->len);
        entry->has_namesake = gw_ledger_find(ledger, entry->identity);
        append(ledger, entry);
    }
    ledger->kept = ledger->entries.len;
}

static void load_firing(struct gw_ledger *ledger, struct gw_db *db)
{
    struct gw_item row[GW_ROW_ITEMS_MAX];
    sqlite3_stmt *query =
        gw_db_query(db,
                    "SELECT json FROM alerts WHERE status = 'firing' AND"
                    " alerts.rowid IN (SELECT max(alerts.rowid) FROM alerts JOIN traces ON traces.id = trace_id"
                    " WHERE sender IS NULL GROUP BY source, alerts.id) ORDER BY alerts.rowid",
                    GW_NO_ITEMS);
    while (gw_db_next(db, query, row))
        if (row[0].type == GW_ITEM_TEXT)
            *GW_PUSH(ledger->firing) = gw_strdup(row[0].at);
}

static void load_facts(struct gw_ledger *ledger, struct gw_db *db)
{
    struct gw_item row[GW_ROW_ITEMS_MAX];
    sqlite3_stmt *query = gw_db_query(db, "SELECT name, value FROM facts ORDER BY name", GW_NO_ITEMS);
    while (gw_db_next(db, query, row))
        if (row[0].type == GW_ITEM_TEXT && row[1].type >= GW_ITEM_TEXT)
            gw_facts_set(&ledger->facts, row[0].at, row[1].len ? row[1].at : "", row[1].len);
}

int gw_ledger_load(struct gw_ledger *ledger, const char *path, struct gw_error *err)
{
    struct gw_store_reader *reader = gw_store_open(path, err);
    int rc = reader ? gw_store_hold(reader, err) : -1;
    if (rc == 0) {
        ledger->store_id =
            (uint64_t)gw_db_number(&reader->db, 1, "SELECT value FROM facts WHERE name = 'id'", GW_NO_ITEMS);
        load_entries(ledger, &reader->db);
        load_firing(ledger, &reader->db);
        load_facts(ledger, &reader->db);
        gw_earlier_load(ledger);
        rc = gw_reading_end(reader, err);
    }
    if (rc == 0)
        rc = gw_resume_load(ledger, reader, err);
    gw_store_close(reader);
    return rc;
}

void gw_ledger_fini(struct gw_ledger *ledger)
{
    for (size_t i = 0; i < ledger->entries.len; i++)
        free_entry(ledger->entries.at[i]);
    for (size_t i = 0; i < ledger->firing.len; i++)
        free(ledger->firing.at[i]);
    free(ledger->entries.at);
    free(ledger->firing.at);
    free(ledger->cut_off.at);
    gw_facts_fini(&ledger->facts);
    gw_map_fini(&ledger->index_of_identity);
}
