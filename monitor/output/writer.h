/* Buffered output to a descriptor, in whole lines. */
#pragma once

#include "core/error.h"
#include "monitor/output/rotation.h"
#include "monitor/output/text.h"

#include <pthread.h>

struct gw_writer {
    struct gw_text buffer; /* Append whole lines, then call gw_writer_added. */
    int fd;
    const char *name, *path; /* The path is NULL for standard output. */
    struct gw_rotation rotation;
    bool can_rotate;
    _Atomic bool wants_reopening;
    _Atomic int fault; /* The errno of the last write that failed, or 0. */
    bool is_terminal;
    bool is_torn; /* The output ends inside a line. */

    /* In the background, a thread writes `queue`, so that a slow reader does not stall the loop until that is full. */
    bool in_background, is_closing, has_warned;
    pthread_t thread;
    pthread_mutex_t lock;
    pthread_cond_t changed;
    struct gw_text queue;
};

/* A NULL path is standard output. A file is appended to. */
int gw_writer_open(struct gw_writer *writer, const char *path, bool in_background, struct gw_error *err);
void gw_writer_rotate(struct gw_writer *writer, struct gw_rotation rotation); /* Before the first line. */
void gw_writer_flush(struct gw_writer *writer);
void gw_writer_reopen(struct gw_writer *writer); /* Before the next line, should the file have been moved. */

/* Waits for everything to be written. Returns false if anything was not. Accepts a zeroed writer. */
bool gw_writer_close(struct gw_writer *writer);

GW_INLINE void gw_writer_added(struct gw_writer *writer)
{
    if (writer->buffer.len >= 65536 - 512)
        gw_writer_flush(writer);
}
