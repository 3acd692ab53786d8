/* Reads files without keeping them open, so a trace can have more streams than the process has descriptors. */
#pragma once

#include "core/error.h"

/* Reads exactly len bytes. The cause does not name the file. */
int gw_file_read(const char *path, uint64_t offset, void *into, size_t len, struct gw_error *err);

/* Reads a whole file or pipe of at most limit bytes, and adds a NUL. The caller frees it. NULL on failure. */
char *gw_file_load(const char *path, size_t limit, size_t *len, struct gw_error *err);

void gw_folder_remove(const char *path); /* With all that is in it, as far as it can. It follows no link. */
