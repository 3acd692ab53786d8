/* The log is written before the store commits, so after a crash it has records that the next run finds again. This
 * reads the log's end, and keeps those from being written twice. */
#pragma once

#include "monitor/analysis/replay.h"
#include "monitor/output/output.h"

/* A zeroed one knows of no record. */
struct gw_log_tail {
    struct gw_ends marks;
    int64_t last_ns; /* No record in it is about a later time. */
    struct gw_text line;
    union {
        struct gw_interval interval;
        struct gw_thread_totals thread;
    } part;
};

/* Does nothing unless the output has a log that is a regular file. */
void gw_log_tail_attach(struct gw_log_tail *tail, struct gw_output *output);
void gw_log_tail_detach(struct gw_log_tail *tail, struct gw_output *output); /* And frees what it holds. */
