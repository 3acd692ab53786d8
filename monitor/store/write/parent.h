/* Makes the segment that holds only summaries of some others. It goes through them side by side, a group at a time, so
 * it needs little more memory than its result. */
#pragma once

#include "monitor/store/db/level.h"

/* The levels are open, and oldest first. Appends no row if one is damaged, or if it would be empty or too large. */
void gw_pack_parent(struct gw_level *children, size_t count, struct gw_text *rows);
