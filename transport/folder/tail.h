/* Feeds a trace from folders that are still being written. Files may grow, appear, move, and be replaced or removed. No
 * file is kept open, and no clock is read. */
#pragma once

#include "transport/folder/writer.h"
#include "transport/trace.h"

struct gw_tail;

struct gw_tail_opts {
    struct gw_trace *trace;
    const char *uuid;       /* Outlives the tail, and may be NULL. Metadata of any other trace is left alone. */
    struct gw_map *backlog; /* Starts zeroed, and tells a later tail of the same trace what was skipped. */
    bool has_backlog;       /* What the first folders hold was there before reading began. */
    bool skips_backlog;
    int64_t flush_ns; /* See gw_scanner_opts. */
};

struct gw_tail_status {
    int64_t changed_ns;   /* The last change of any file, on the file system's clock. */
    bool awaits_metadata; /* A packet has events that are not declared yet. */
    bool is_done;         /* The trace has run to its end. */
};

struct gw_tail *gw_tail_new(const struct gw_tail_opts *opts);
void gw_tail_free(struct gw_tail *tail); /* Only once the trace will not run again. */

/* A file that is new or has changed, or every file in a folder. */
void gw_tail_add_file(struct gw_tail *tail, const char *path);
void gw_tail_add_folder(struct gw_tail *tail, const char *path);

#define GW_TAIL_PASSES_TO_SETTLE 2 /* Packets are taken to be missing only when so many have not found them. */

/* Every folder has been looked at once more. */
void gw_tail_note_pass(struct gw_tail *tail);

void gw_tail_poll(struct gw_tail *tail); /* Makes the next work look at its files again. */

/* Reads and analyses for a few milliseconds. Returns whether more is ready. */
bool gw_tail_work(struct gw_tail *tail, uint64_t now_ms);

const struct gw_tail_status *gw_tail_status(const struct gw_tail *tail);
enum gw_file_writer gw_tail_writer(const struct gw_tail *tail);

/* Nothing more will be written: work reads what there is, and ends the trace. */
void gw_tail_finish(struct gw_tail *tail);
/* Analyses what has been read, and ends the trace now. */
void gw_tail_stop(struct gw_tail *tail);
