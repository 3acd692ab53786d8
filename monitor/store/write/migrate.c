#include "monitor/store/write/migrate.h"

#include "monitor/store/db/schema.h"
#include "monitor/store/read/repairs.h"

enum { COLUMN_ROWID, COLUMN_SOURCE, COLUMN_TRACE, COLUMN_ITEMS = COLUMN_TRACE + 1 + GW_COLUMN_ITEMS };

static void link_incoherences(struct gw_db *db, const struct gw_derived_repairs *repairs)
{
    struct gw_item columns[GW_ROW_ITEMS_MAX];
    sqlite3_stmt *query = gw_db_query(db,
                                      "SELECT incoherences.rowid, source, trace, incoherences.* FROM incoherences"
                                      " JOIN traces ON traces.id = trace_id ORDER BY 1",
                                      GW_NO_ITEMS);
    while (gw_db_next(db, query, columns)) {
        struct gw_row row = { GW_TABLE_INCOHERENCE };
        memcpy(row.items, columns + COLUMN_ITEMS, sizeof columns - COLUMN_ITEMS * sizeof *columns);
        if (!gw_row_is_valid(&row) || columns[COLUMN_SOURCE].type != GW_ITEM_TEXT)
            continue;
        struct gw_row_record record;
        gw_row_get_record(&row, &record);
        const struct gw_origin origin = { columns[COLUMN_SOURCE].at, columns[COLUMN_TRACE].type == GW_ITEM_TEXT
                                                                         ? columns[COLUMN_TRACE].at
                                                                         : NULL };
        const struct gw_links *links = gw_repairs_find(repairs, &origin, &record.incoherence);
        record.incoherence.links = links ? *links : record.incoherence.links;
        struct gw_link_items items;
        gw_row_link_items(&items, &record.incoherence);
        gw_db_run(db, "UPDATE incoherences SET id = ?, inferred = ?, inferred_from_ns = ? WHERE rowid = ?",
                  GW_ITEMS(items.id, items.inferred, items.from_ns, GW_INT(columns[COLUMN_ROWID].i)));
    }
}

/* Old damage must not keep new records out, so a store that cannot be read through only goes without links. */
static void derive_links(struct gw_derived_repairs *repairs, const char *path)
{
    struct gw_error ignored = { 0 };
    struct gw_store_reader *reader = gw_store_open(path, &ignored);
    if (!reader || gw_repairs_derive(repairs, reader, (struct gw_filter){ 0 }, &ignored) < 0) {
        gw_repairs_fini(repairs);
        *repairs = (struct gw_derived_repairs){ 0 };
    }
    gw_store_close(reader);
}

int gw_store_migrate(struct gw_db *db, const char *path, struct gw_error *err)
{
    if (db->format != 1 || gw_db_number(db, 0, "PRAGMA user_version", GW_NO_ITEMS) != 1)
        return gw_db_take_fault(db, err);
    struct gw_derived_repairs repairs = { 0 };
    derive_links(&repairs, path);
    gw_db_script(db, "BEGIN IMMEDIATE");
    gw_schema_add_format_2(db);
    link_incoherences(db, &repairs);
    /* The format is read from the file's own header too, which only a checkpoint writes. */
    gw_db_script(db, "COMMIT; PRAGMA wal_checkpoint(TRUNCATE)");
    gw_repairs_fini(&repairs);
    if (gw_db_take_fault(db, err) < 0)
        return GW_FAIL(err, "cannot bring it from format 1 to %d", GW_STORE_FORMAT);
    gw_say("the store \"%s\" now has format %d, which older versions of gapwatch cannot open", path, GW_STORE_FORMAT);
    return 0;
}
