/* A descriptor that takes whole lines: a standard stream, or a log file that is appended to and rotated. Calls block,
 * and only one thread may make them. */
#pragma once

#include "monitor/output/rotation.h"

struct gw_line_file {
    char *path; /* NULL for a standard stream. */
    int fd;     /* -1 while the file is not open. */
    struct gw_rotation rotation;
    bool is_patient; /* Opening a named pipe waits for a reader. Otherwise it fails with ENXIO. */
    bool is_regular, can_rotate;
    bool is_torn; /* The file was opened with half a line at its end. */
};

/* Each returns 0 or an errno. */
int gw_line_file_open(struct gw_line_file *file); /* A file that was open stays so if this fails. */
int gw_line_file_close(struct gw_line_file *file);

/* Writes from *at on, and moves *at past what was written. After a failure it can be called again. It stops early, at
 * the end of a line, once it has filled a file or written what a pipe takes in one piece. */
int gw_line_file_write(struct gw_line_file *file, const char *lines, size_t len, size_t *at);

void gw_line_file_reopen(struct gw_line_file *file); /* The file, which may have been moved. Says so if it cannot. */
