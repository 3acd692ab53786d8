/* The coarser levels of a segment. */
#pragma once

#include "monitor/store/chunk/encoder.h"

/* Makes that level from the one below it, whose runs must be sorted. Each lane gets one run, under its latest name. */
struct gw_encoder *gw_summarise(const struct gw_encoder *finer, unsigned level);

/* Gives a summary each finer form without its detail. Returns their indexes, for the caller to free. */
uint32_t *gw_summary_forms(struct gw_encoder *summary, const struct gw_head *finer);

static inline bool gw_drafts_share_lane(const struct gw_draft *a, const struct gw_draft *b)
{
    return a->group == b->group && a->model == b->model && a->tid == b->tid && a->key == b->key;
}
