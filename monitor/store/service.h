/* The store of a running command. These are for the loop's thread, and only gw_store_finish blocks. */
#pragma once

#include "monitor/records/exit_status.h"
#include "monitor/records/health.h"
#include "monitor/store/opts.h"
#include "monitor/store/reader.h"

struct gw_source;
struct gw_store_service;

struct gw_store_service *gw_store_start(const struct gw_store_opts *opts, struct gw_error *err);
void gw_store_tick(struct gw_store_service *service, uint64_t now_ms);
void gw_store_stop(struct gw_store_service *service);
/* Once the loop has run out. Frees it, and returns false if anything could not be written. */
bool gw_store_finish(struct gw_store_service *service, uint64_t deadline_ms);

struct gw_output_report gw_store_health(struct gw_store_service *service); /* Its texts last until the next call. */
void gw_store_write_metrics(void *ctx, struct gw_text *out);               /* ctx is the service. */

/* The last record of each alert that the store showed as firing at the start, and then NULL. */
const char *gw_store_firing(const struct gw_store_service *service, size_t index);

/* What to pass to gw_store_open, also for a store in memory. Readers must be closed before the store's part finishes.
 */
const char *gw_store_path(const struct gw_store_service *service);

struct gw_store_status {
    uint64_t commits; /* Rises when there is something new to read. */
    uint64_t spooled; /* The number of the last batch that is in the spool. */
    uint64_t size_bytes, queued_bytes;
    uint64_t dropped; /* Records that could not be stored. */
    bool is_failing;
};

struct gw_store_status gw_store_status(struct gw_store_service *service);

/* What a run leaves for the next one. A name is `kind/which`. The text, or its removal if it is NULL, goes with the
 * next commit. */
void gw_store_keep(struct gw_store_service *service, const char *name, const char *text);

/* Gives what the last run left under names with this start, in the order of the rest of their names. */
void gw_store_recall(const struct gw_store_service *service, const char *start,
                     void (*on_kept)(void *ctx, const char *rest, const struct gw_text *value), void *ctx);

/* Commits all that has been given, once the loop is between events. Returns a number that on_committed is then
 * called with, or with a higher one. Returns 0 if the store is failing or has stopped. */
uint64_t gw_store_commit_soon(struct gw_store_service *service);

/* For `watch`. Each accepts NULL. */

/* Makes a source that has no trace go on with the stored session that was created then. */
void gw_store_adopt(struct gw_store_service *service, struct gw_source *source, int64_t created_s);

/* Keeps a counter of such a source, and returns what it was last kept at, in any run, or 0. It never falls. */
uint64_t gw_store_raise_counter(struct gw_store_service *service, const struct gw_source *source, uint64_t counter,
                                uint64_t value);

/* Says that every relay has been listed, and every trace that they have is open. Those that an earlier run was
 * watching, that is_watched accepts and that are not among them, are then completed from --relay-dir or given up. */
void gw_store_settle(struct gw_store_service *service, bool (*is_watched)(void *ctx, const char *source), void *ctx);
void gw_store_end_settling(struct gw_store_service *service); /* At once. The next run does the rest. */
bool gw_store_is_settling(const struct gw_store_service *service);
enum gw_exit_status gw_store_settled_status(const struct gw_store_service *service); /* Of those sessions. */
