/* Keeps a log file below a size: FILE becomes FILE.1, that becomes FILE.2, and the oldest goes. */
#pragma once

#include "core/base.h"

struct gw_rotation {
    uint64_t bytes_max;  /* 0 means no limit. */
    uint64_t files_kept; /* Besides the one being written. */
};

/* Whether the path is a plain file of its own. A device, a pipe or a link is left as it is. */
bool gw_rotation_applies(const char *path);

/* How many of these bytes, in whole lines, fit a file that already has file_bytes. An empty file takes any one line. */
size_t gw_rotation_room(const struct gw_rotation *rotation, uint64_t file_bytes, const char *lines, size_t len);

/* Moves the file out of the way. Returns 0 or an errno. */
int gw_rotation_shift(const struct gw_rotation *rotation, const char *path);
