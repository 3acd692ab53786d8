/* A thread that writes lines to a file, so that a file which is stuck, closed or full holds up nobody. Lines wait in a
 * bounded queue, where those that find it full are dropped and counted. A write that fails is tried again. */
#pragma once

#include "core/error.h"
#include "monitor/output/line_file.h"

struct gw_pump;

/* It counts records: lines that are not indented. */
struct gw_pump_status {
    uint64_t written, waiting, dropped;
    uint64_t moved_ms; /* When it last wrote, or was given lines while it had none. On gw_monotonic_ms. */
    int fault;         /* The errno of the last write, or 0. */
};

/* Takes the file, unless it fails and returns NULL. */
struct gw_pump *gw_pump_new(const struct gw_line_file *file, size_t queue_bytes, struct gw_error *err);

/* Any thread may call these. */
void gw_pump_add(struct gw_pump *pump, const char *lines, size_t len);
void gw_pump_reopen(struct gw_pump *pump); /* Before the next line. */
struct gw_pump_status gw_pump_status(struct gw_pump *pump);
bool gw_pump_await_room(struct gw_pump *pump, size_t queued_bytes, uint64_t deadline_ms);

/* Takes no more lines, and waits for the rest: until the deadline, a failure, or patience_ms without progress. Returns
 * false if the thread is still writing, in which case the pump must be left alone until the program ends. */
bool gw_pump_drain(struct gw_pump *pump, uint64_t deadline_ms, uint64_t patience_ms);
int gw_pump_free(struct gw_pump *pump); /* After a drain that succeeded. Returns the errno of closing the file, or 0. */
