/* Buffered output in whole lines. In the foreground it waits for its reader, and drops nothing unless a write fails. In
 * the background it holds up its caller only briefly, and drops and counts what its reader has no room for. */
#pragma once

#include "core/text.h"
#include "monitor/output/pump.h"

#define GW_WRITER_FLUSH_BYTES (65536 - 512) /* So that with its last line it mostly still fits a pipe. */

struct gw_writer {
    struct gw_text buffer; /* Append whole lines, then call gw_writer_added. */
    const char *name;
    bool is_terminal;

    /* In the foreground. */
    struct gw_line_file file;
    int fault; /* The errno of the last write that failed, or 0. */

    /* In the background. */
    struct gw_pump *pump;
    bool is_sole;    /* Set by the owner: waiting for the reader holds up no other output. */
    bool is_crowded; /* What room is left is for the records that matter most. Count the others in `skipped`. */
    uint64_t skipped;
    uint64_t credit_us, credited_ms; /* How long it may now wait for its reader, and when that was worked out. */
};

/* A NULL path is standard output. A file is appended to. */
int gw_writer_open(struct gw_writer *writer, const char *path, bool in_background, struct gw_error *err);
int gw_writer_open_rotating(struct gw_writer *writer, const char *path, struct gw_rotation rotation, bool in_background,
                            struct gw_error *err);
void gw_writer_flush(struct gw_writer *writer);
void gw_writer_reopen(struct gw_writer *writer); /* Before the next line, should the file have been moved. */
struct gw_pump_status gw_writer_status(const struct gw_writer *writer);

/* Waits for everything to be written. Returns false if anything was not. Accepts a zeroed writer. */
bool gw_writer_close(struct gw_writer *writer);
/* The same, but in the background it gives up at the deadline, or on a reader that is stuck. With a deadline of
 * GW_NEVER, a sole writer waits for ever. */
bool gw_writer_close_by(struct gw_writer *writer, uint64_t deadline_ms);

const char *gw_writer_explain(int fault); /* An errno of a write, in words. */

GW_INLINE void gw_writer_added(struct gw_writer *writer)
{
    if (writer->buffer.len >= GW_WRITER_FLUSH_BYTES)
        gw_writer_flush(writer);
}
