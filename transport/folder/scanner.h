/* Follows every trace under a folder: opens each as it appears, closes it when nothing writes it any more, and opens it
 * again, where it left off, if it grows after all. It is told what time it is. */
#pragma once

#include "transport/trace.h"

struct gw_scanner;

enum gw_scanner_notice {
    GW_SCANNER_LATE_METADATA,  /* Packets have come, and the metadata that they need has not. */
    GW_SCANNER_SILENT_STREAM,  /* The merge has gone on without one. */
    GW_SCANNER_WRITER_UNKNOWN, /* So the trace will end only after GW_SCANNER_SILENCE_S. */
};

#define GW_SCANNER_SILENCE_S 60

struct gw_scanner_opts {
    bool is_final; /* Nothing writes there any more. */
    bool from_now;
    void *ctx;
    /* A trace has been found. Returns the context for the next three, or NULL if it is not wanted. uuid may be NULL. */
    void *(*on_found)(void *ctx, const char *source, const char *uuid);
    /* The caller resumes the new trace from the position, unless that is NULL. */
    struct gw_trace *(*open_trace)(void *owner, const void *position, size_t len);
    void (*close_trace)(void *owner, struct gw_trace *trace); /* It is the caller's again. */
    void (*on_gone)(void *owner);                             /* It is closed, and its folders have been removed. */
    void (*on_notice)(void *ctx, enum gw_scanner_notice notice, const char *folder);
    void (*on_error)(void *ctx, const struct gw_error *err); /* One that belongs to no open trace. */
    /* 0, or how soon after an event its packet is ready for the consumer, as a switch timer on every channel ensures.
     * An idle stream then holds nothing back. */
    int64_t flush_ns;
};

struct gw_scanner_status {
    bool is_surveyed;  /* Every folder has been looked at. */
    size_t unfinished; /* Traces that are open, or have yet to be. */
    bool is_calm;      /* There have been none for long enough that no new chunk is to be expected. */
};

struct gw_scanner *gw_scanner_new(const struct gw_scanner_opts *opts, const char *root);
void gw_scanner_free(struct gw_scanner *scanner); /* Analyses what has been read, and closes every trace. */

/* Works for a few milliseconds. Returns how long it can wait before the next call. wall_ns is the time of day. */
uint64_t gw_scanner_work(struct gw_scanner *scanner, uint64_t now_ms, int64_t wall_ns);

/* Reads what has been written since it last looked, without a pause. It gives up on more than about a second's work. */
void gw_scanner_catch_up(struct gw_scanner *scanner, uint64_t now_ms, int64_t wall_ns);

/* Nothing writes there any more. It is surveyed again, and then is final. */
void gw_scanner_finish(struct gw_scanner *scanner);

const struct gw_scanner_status *gw_scanner_status(const struct gw_scanner *scanner);
