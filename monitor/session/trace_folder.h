/* Where `record` has its trace written. */
#pragma once

#include "core/error.h"

/* Makes a new folder that only its owner can enter, whatever modes LTTng gives to the files in it. It is named after
 * the session in trace_dir, or is temporary if that is NULL. Returns its whole path, to be freed, or NULL. */
char *gw_trace_folder_make(const char *trace_dir, const char *session, struct gw_error *err);
