/* A connection to SQLite that takes and gives rows. The first fault sticks, and later calls do nothing until it is
 * taken, so a run of them needs one check. Statements are kept by the address of their text, which must be constant. */
#pragma once

#include "monitor/store/chunk/rows.h"

#include <sqlite3.h>

struct gw_statement {
    const char *sql;
    sqlite3_stmt *prepared;
};

struct gw_db {
    sqlite3 *handle;
    GW_VECTOR(struct gw_statement) statements;
    int code; /* SQLite's, for the fault. 0 if there is none. */
    struct gw_error fault;
    int64_t format; /* Of the store when it was opened. A writer's is from the header, which can lag behind the log. */
};

void gw_db_close(struct gw_db *db); /* Leaves it zeroed. */

void gw_db_script(struct gw_db *db, const char *sql); /* Any number of statements, which are not kept. */

/* Items past the last parameter are ignored. Their bytes must last as long as the query. NULL after a fault. */
sqlite3_stmt *gw_db_query(struct gw_db *db, const char *sql, const struct gw_item *items, size_t count);

/* Returns false, and ends the query, when there is no further row. The items last until the next call. */
bool gw_db_next(struct gw_db *db, sqlite3_stmt *query, struct gw_item items[GW_ROW_ITEMS_MAX]);
void gw_db_end(sqlite3_stmt *query); /* For one that is left early. Accepts NULL. */

/* Returns the first value of the first row, or `otherwise` if there is none or it is null. */
int64_t gw_db_number(struct gw_db *db, int64_t otherwise, const char *sql, const struct gw_item *items, size_t count);
void gw_db_run(struct gw_db *db, const char *sql, const struct gw_item *items, size_t count);

void gw_db_check_in_place(struct gw_db *db);            /* Notes a fault if its file no longer has its name. */
void gw_db_damaged(struct gw_db *db, const char *what); /* Notes a fault in what was read. */

/* Returns 0 if there was no fault. Otherwise adds its cause to err, forgets it and returns -1. */
int gw_db_take_fault(struct gw_db *db, struct gw_error *err);
