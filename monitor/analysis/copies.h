/* A finding borrows its texts and fields for one call. These move them into an arena, for a copy that is kept. */
#pragma once

#include "core/alloc.h"
#include "fsm/finding.h"

const char *gw_keep_comm(struct gw_arena *arena, const char *comm); /* Accepts NULL. */
void gw_keep_incoherence(struct gw_arena *arena, struct gw_incoherence *copy);
void gw_keep_inferred(struct gw_arena *arena, struct gw_inferred *copy);
