/* Sends each record to standard output and to the log file, as each has asked. */
#pragma once

#include "monitor/format/format.h"
#include "monitor/output/writer.h"

struct gw_output_opts {
    bool is_json;
    unsigned records, log_records; /* A bit for each gw_record_type. */
    const char *log_path;
    struct gw_rotation rotation;
    struct gw_style style; /* Colour is decided here. */
    bool in_background;
    bool has_others; /* Records also go to a store, a destination, a page or a bus. */
};

/* Takes records as they are made, on the thread that makes them. Each is borrowed for the call only. */
struct gw_tap {
    unsigned records;
    void *ctx;
    void (*on_record)(void *ctx, enum gw_record_type type, const struct gw_origin *origin, const void *record);
};

/* Keeps out of the log what an earlier run has written there. Returns the record, a part of it, or NULL. */
struct gw_log_filter {
    void *ctx;
    const void *(*admit)(void *ctx, enum gw_record_type type, const struct gw_origin *origin, const void *record);
};

struct gw_output {
    struct gw_output_opts opts;
    GW_VECTOR(struct gw_tap) taps;
    unsigned tapped_records;
    struct gw_log_filter log_filter;
    struct gw_tap sole_interval_tap; /* Set if nothing else takes intervals, which are most of all records. */
    struct gw_writer out, log;
};

int gw_output_open(struct gw_output *output, const struct gw_output_opts *opts, struct gw_error *err);
bool gw_output_close(struct gw_output *output, uint64_t deadline_ms); /* As gw_writer_close_by. */

void gw_output_add_tap(struct gw_output *output, const struct gw_tap *tap); /* Before any source is opened. */
void gw_output_remove_taps(struct gw_output *output, const void *ctx);

void gw_output_record(struct gw_output *output, enum gw_record_type type, const struct gw_origin *origin,
                      const void *record);
void gw_output_flush(struct gw_output *output);
void gw_output_reopen(struct gw_output *output); /* The log file, which another program may have moved. */

static inline bool gw_output_wants(const struct gw_output *output, enum gw_record_type type)
{
    return (output->opts.records | output->opts.log_records | output->tapped_records) >> type & 1;
}

/* Nobody is left to write for: standard output is closed, and there is no other output. */
bool gw_output_is_gone(const struct gw_output *output);
