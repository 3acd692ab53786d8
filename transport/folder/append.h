/* Writes a trace's files without keeping them open, so it can have more streams than the process has descriptors. */
#pragma once

#include "core/error.h"

/* Makes the file if there is none. It blocks. */
int gw_file_append(const char *path, const void *bytes, size_t len, struct gw_error *err);
int gw_folder_make(const char *path, struct gw_error *err); /* With those above it. It may exist. */
