/* Makes the coarser levels of a segment, a lane at a time. Each lane gets one run in each, under its latest name. */
#pragma once

#include "monitor/store/chunk/packer.h"

struct gw_summary_maker;

/* `packers` are those of levels 1 and 2, and zeroed. They can be finished until it is freed. Level 2 is emptied
 * once it is plain that it does not shrink. */
struct gw_summary_maker *gw_summary_maker_new(struct gw_packer *packers, struct gw_compressor *compressor);
void gw_summary_maker_free(struct gw_summary_maker *maker); /* Accepts NULL. */

/* Whether a level is so much smaller than the one below it that it can be worth having. */
static inline bool gw_summary_shrinks(const struct gw_packer *level, const struct gw_packer *finer)
{
    return level->plain_bytes <= finer->plain_bytes / 5 * 2;
}

/* Before the first run of that head, which must last as long as the maker. */
void gw_summary_add_head(struct gw_summary_maker *maker, const struct gw_head *head);

/* Takes all the runs of one lane, oldest first. Lanes must come in the order of their groups. Returns false if a run is
 * damaged. */
bool gw_summary_add_lane(struct gw_summary_maker *maker, int64_t group, const struct gw_packed_run *runs, size_t count);
