/* The last intervals and gaps of each trace, in memory, for questions that cannot wait for a store or have none. It is
 * for the loop's thread, and never blocks. */
#pragma once

#include "monitor/records/subscribers.h"
#include "monitor/store/reader.h"

struct gw_recent;

/* Subscribes, so it has each record before those who subscribe later. */
struct gw_recent *gw_recent_new(struct gw_subscribers *subscribers);
void gw_recent_free(struct gw_recent *recent); /* Accepts NULL. */

/* As gw_store_read. Gaps come as they were made, and without their channels. */
void gw_recent_read(struct gw_recent *recent, const struct gw_filter *filter, gw_stored_fn *on_stored, void *ctx);
