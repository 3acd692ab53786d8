/* A trace does not say that a timer flushed its packets, and a tick that closes one in every stream looks like a stop.
 * So whoever knows of the timer leaves an empty, hidden file in a folder, which speaks for the traces under it. */
#pragma once

#include "core/error.h"

#include <stdbool.h>

int gw_timer_mark_leave(const char *folder, struct gw_error *err);
bool gw_timer_mark_covers(const char *trace_folder);

void gw_folder_remove_if_unused(const char *folder); /* If it holds nothing, or only the mark. */
