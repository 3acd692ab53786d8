/* The thread that writes a store. It commits its jobs in order, each whole or not at all, and keeps them while it
 * cannot. */
#pragma once

#include "core/queue.h"
#include "monitor/store/chunk/encoder.h"
#include "monitor/store/settings.h"
#include "monitor/store/spool.h"

struct gw_store_writer;

struct gw_store_job_part {
    struct gw_text rows;
    struct gw_encoder *segment;
};

struct gw_store_job {
    /* Some rows, and then perhaps a segment of the origin that they end with. */
    GW_VECTOR(struct gw_store_job_part) parts;
    size_t bytes; /* About what it takes in memory. */

    /* A delivery has no parts, and its batch is in `rows`. */
    bool is_delivery;
    struct gw_delivery delivery;
    enum gw_applied result;
    uint64_t previous;
    char *why, *kept_as;

    struct gw_text rows;
    bool is_ready;
};

void gw_store_job_free(struct gw_store_job *job); /* Accepts NULL. */

struct gw_store_writer_state {
    struct gw_store_status status; /* Without `dropped`. */
    struct gw_error fault;         /* While it is failing. */
    bool has_trimmed;              /* Records have had to make room. */
};

/* on_delivered is NULL unless the run is live. It is called from the thread, and must not call back. NULL on failure.
 */
struct gw_store_writer *gw_store_writer_new(const char *path, const struct gw_store_settings *settings,
                                            void (*on_delivered)(void *ctx), void *ctx, struct gw_error *err);
int gw_store_writer_start(struct gw_store_writer *writer, struct gw_error *err);

/* Commits what it can first, until about the deadline. Returns -1 if anything is left. Accepts NULL. */
int gw_store_writer_free(struct gw_store_writer *writer, uint64_t deadline_ms, struct gw_error *err);

void gw_store_writer_add(struct gw_store_writer *writer, struct gw_store_job *job); /* Takes it. */
void gw_store_writer_forget(struct gw_store_writer *writer, uint64_t batch);
void gw_store_writer_state(struct gw_store_writer *writer, struct gw_store_writer_state *state);
size_t gw_store_writer_queued(struct gw_store_writer *writer);

/* Blocks until at most so many bytes are queued. Returns false if writing fails again, or the deadline passes. */
bool gw_store_writer_wait(struct gw_store_writer *writer, size_t queued_bytes, uint64_t deadline_ms);

/* Calls back for the deliveries that are done. The last call also abandons the rest. */
void gw_store_writer_answer(struct gw_store_writer *writer, bool is_last);
