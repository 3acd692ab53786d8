/* Sends each record to standard output and to the log file, as each has asked. */
#pragma once

#include "monitor/format/brief.h"
#include "monitor/output/settings.h"
#include "monitor/output/writer.h"
#include "monitor/records/subscribers.h"

/* Keeps out of the log what an earlier run has written there. Returns the record, a part of it, or NULL. */
struct gw_log_filter {
    void *ctx;
    const void *(*admit)(void *ctx, enum gw_record_type type, const struct gw_origin *origin, const void *record);
};

struct gw_output {
    struct gw_output_opts opts;
    struct gw_log_filter log_filter;
    struct gw_writer out, log;
    struct gw_brief brief;
};

int gw_output_open(struct gw_output *output, const struct gw_output_opts *opts, struct gw_error *err);
bool gw_output_close(struct gw_output *output, uint64_t deadline_ms); /* As gw_writer_close_by. */

void gw_output_subscribe(struct gw_output *output, struct gw_subscribers *subscribers);
void gw_output_reopen(struct gw_output *output); /* The log file, which another program may have moved. */

/* Nobody is left to write for: standard output is closed, and there is no other output. */
bool gw_output_is_gone(const struct gw_output *output);
