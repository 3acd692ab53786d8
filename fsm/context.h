/* What the tracker shares with its models. */
#pragma once

#include "fsm/claims.h"
#include "fsm/trust.h"
#include "fsm/window.h"

#define GW_SILENT_PERIODS_MAX 10 /* An instance that may have ended in a gap is forgotten after this long unseen. */

struct gw_context {
    struct gw_window window;
    int64_t now_ns;        /* Of the record or edge that last left the window. */
    int64_t begin_ns;      /* Of the first record. */
    int64_t next_chore_ns; /* No edge, repair or sweep is due earlier. */
    struct gw_tracker_opts opts;
    struct gw_counters counters;
    struct gw_trust trust;
    struct gw_claims claims;
};

static inline void gw_context_report(struct gw_context *context, unsigned model, const struct gw_inferred *inferred)
{
    const struct gw_listener *listener = &context->opts.listener;
    if (listener->on_inferred && gw_claims_grant(&context->claims, &context->trust, model, inferred))
        listener->on_inferred(listener->ctx, inferred);
}

static inline void gw_context_add_edge(struct gw_context *context, const struct gw_hole *hole, bool is_end)
{
    gw_window_add_edge(&context->window, hole, is_end);
    context->next_chore_ns = GW_MIN(context->next_chore_ns, gw_window_next_edge_ns(&context->window));
}

/* The holes of one model that are on their way into the window. */
struct gw_expected_holes {
    uint32_t open;
    int64_t end_ns; /* The latest. */
};

static inline void gw_expected_holes_add(struct gw_expected_holes *holes, const struct gw_hole *hole, bool is_end)
{
    holes->open += is_end ? -(uint32_t)(holes->open != 0) : 1;
    holes->end_ns = is_end ? GW_MAX(holes->end_ns, hole->end_ns) : holes->end_ns;
}

static inline bool gw_expected_holes_follow(const struct gw_expected_holes *holes, int64_t time_ns)
{
    return holes->open || holes->end_ns >= time_ns;
}
