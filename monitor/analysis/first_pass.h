/* Reads a finished trace once, only to learn which models it contradicts. */
#pragma once

#include "fsm/tracker.h"
#include "transport/splice/splice.h"

struct gw_first_pass;

/* Gives the trace its metadata and packets, and runs it until it is done or gw_first_pass_is_over. */
typedef void gw_feed(void *ctx, struct gw_trace *trace, const struct gw_first_pass *pass);

/* Returns gw_tracker_opts.withdrawn for the real pass, which is left to report any fault. snapshots may be NULL. */
uint32_t gw_first_pass_run(const struct gw_tracker_opts *opts, struct gw_snapshots *snapshots, gw_feed *feed,
                           void *ctx);

bool gw_first_pass_is_over(const struct gw_first_pass *pass); /* No model has any certainty left to lose. */
