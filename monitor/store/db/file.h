/* Makes, locks and opens the file of a store. */
#pragma once

#include "monitor/store/db/db.h"

#define GW_STORE_IN_MEMORY "" /* As a path: the one store in this process's memory. */

uint64_t gw_store_random_id(void); /* Never 0. */

/* Makes the store if there is no file or an empty one, and keeps other writers out. Returns a descriptor, or -1.
 * Closing it drops every lock that SQLite has on the file, so do that after the last connection has closed. */
int gw_store_file_claim(const char *path, struct gw_error *err);

bool gw_store_file_has_writer(int fd); /* Whether some other descriptor has claimed it. */

/* A file that is not a store of this format is refused before SQLite can touch it. Call gw_db_close whether or not
 * these fail. A writer makes the store in memory, which lasts as long as any connection to it. */
int gw_store_file_open_writer(struct gw_db *db, const char *path, struct gw_error *err);
int gw_store_file_open_reader(struct gw_db *db, const char *path, bool *is_frozen, struct gw_error *err);

/* Whether the store has a write-ahead log. A reader that is_frozen counts on there being none. */
bool gw_store_file_has_log(const char *path);
