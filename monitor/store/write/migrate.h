/* Brings a store of an earlier format up to this one, in one transaction. Its chunks stay as they are. */
#pragma once

#include "monitor/store/db/db.h"

int gw_store_migrate(struct gw_db *db, const char *path, struct gw_error *err);
