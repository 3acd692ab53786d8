#include "monitor/store/db/db.h"

#include <stdlib.h>

void gw_db_close(struct gw_db *db)
{
    for (size_t i = 0; i < db->statements.len; i++)
        sqlite3_finalize(db->statements.at[i].prepared);
    free(db->statements.at);
    sqlite3_close(db->handle);
    *db = (struct gw_db){ 0 };
}

static void check(struct gw_db *db, int code)
{
    if (db->code || code == SQLITE_OK || code == SQLITE_ROW || code == SQLITE_DONE)
        return;
    db->code = code;
    const int number = sqlite3_system_errno(db->handle);
    const int primary = code & 0xff; /* The rest makes it an extended code. */
    if (number && (primary == SQLITE_IOERR || primary == SQLITE_CANTOPEN))
        gw_error_add(&db->fault, "%s", strerror(number));
    gw_error_add(&db->fault, "%s", code == SQLITE_FULL ? "the disk is full" : sqlite3_errmsg(db->handle));
}

void gw_db_script(struct gw_db *db, const char *sql)
{
    if (!db->code)
        check(db, sqlite3_exec(db->handle, sql, NULL, NULL, NULL));
}

static sqlite3_stmt *prepare(struct gw_db *db, const char *sql)
{
    for (size_t i = 0; i < db->statements.len; i++)
        if (db->statements.at[i].sql == sql && !sqlite3_stmt_busy(db->statements.at[i].prepared))
            return db->statements.at[i].prepared;
    sqlite3_stmt *prepared = NULL;
    check(db, sqlite3_prepare_v3(db->handle, sql, -1, SQLITE_PREPARE_PERSISTENT, &prepared, NULL));
    if (prepared)
        *GW_PUSH(db->statements) = (struct gw_statement){ sql, prepared };
    return prepared;
}

static int bind(sqlite3_stmt *query, int place, const struct gw_item *item)
{
    switch (item->type) {
    case GW_ITEM_INT:
        return sqlite3_bind_int64(query, place, item->i);
    case GW_ITEM_REAL:
        return sqlite3_bind_double(query, place, item->real);
    case GW_ITEM_TEXT:
        return sqlite3_bind_text64(query, place, item->at, item->len, SQLITE_STATIC, SQLITE_UTF8);
    case GW_ITEM_BLOB:
        return sqlite3_bind_blob64(query, place, item->at, item->len, SQLITE_STATIC);
    default:
        return sqlite3_bind_null(query, place);
    }
}

sqlite3_stmt *gw_db_query(struct gw_db *db, const char *sql, const struct gw_item *items, size_t count)
{
    sqlite3_stmt *query = db->code ? NULL : prepare(db, sql);
    const int places = sqlite3_bind_parameter_count(query);
    for (int i = 0; i < places && (size_t)i < count; i++)
        check(db, bind(query, i + 1, &items[i]));
    return db->code ? NULL : query;
}

static struct gw_item column(sqlite3_stmt *query, int place)
{
    const int type = sqlite3_column_type(query, place);
    if (type == SQLITE_INTEGER)
        return GW_INT(sqlite3_column_int64(query, place));
    if (type == SQLITE_FLOAT)
        return (struct gw_item){ GW_ITEM_REAL, .real = sqlite3_column_double(query, place) };
    const char *at =
        type == SQLITE_TEXT ? gw_checked((void *)sqlite3_column_text(query, place)) : sqlite3_column_blob(query, place);
    if (!at)
        return GW_NULL;
    return (struct gw_item){ type == SQLITE_TEXT ? GW_ITEM_TEXT : GW_ITEM_BLOB, .at = at,
                             .len = (size_t)sqlite3_column_bytes(query, place) };
}

static bool step(struct gw_db *db, sqlite3_stmt *query)
{
    const int code = query && !db->code ? sqlite3_step(query) : SQLITE_DONE;
    check(db, code);
    if (code != SQLITE_ROW)
        gw_db_end(query);
    return code == SQLITE_ROW;
}

bool gw_db_next(struct gw_db *db, sqlite3_stmt *query, struct gw_item items[GW_ROW_ITEMS_MAX])
{
    if (!step(db, query))
        return false;
    const int count = sqlite3_column_count(query);
    for (int i = 0; i < GW_ROW_ITEMS_MAX; i++)
        items[i] = i < count ? column(query, i) : GW_NULL;
    return true;
}

void gw_db_end(sqlite3_stmt *query)
{
    sqlite3_reset(query);
}

int64_t gw_db_number(struct gw_db *db, int64_t otherwise, const char *sql, const struct gw_item *items, size_t count)
{
    sqlite3_stmt *query = gw_db_query(db, sql, items, count);
    const bool is_known = step(db, query) && sqlite3_column_type(query, 0) != SQLITE_NULL;
    const int64_t number = is_known ? sqlite3_column_int64(query, 0) : otherwise;
    gw_db_end(query);
    return number;
}

void gw_db_run(struct gw_db *db, const char *sql, const struct gw_item *items, size_t count)
{
    sqlite3_stmt *query = gw_db_query(db, sql, items, count);
    while (step(db, query))
        continue;
}

void gw_db_damaged(struct gw_db *db, const char *what)
{
    if (!db->code)
        gw_error_add(&db->fault, "%s is damaged", what);
    db->code = db->code ? db->code : SQLITE_CORRUPT;
}

void gw_db_check_in_place(struct gw_db *db)
{
    int has_moved = 0;
    sqlite3_file_control(db->handle, "main", SQLITE_FCNTL_HAS_MOVED, &has_moved);
    if (db->code || !has_moved)
        return;
    gw_error_add(&db->fault, "its file was moved or deleted");
    db->code = SQLITE_READONLY;
}

int gw_db_take_fault(struct gw_db *db, struct gw_error *err)
{
    if (!db->code)
        return 0;
    gw_error_add(err, "%s", db->fault.text);
    db->fault.text[0] = '\0';
    db->code = 0;
    return -1;
}
