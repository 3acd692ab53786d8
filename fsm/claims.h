/* Several models can miss the same event, and it must be reported once. A built-in model reports those that it follows,
 * since it knows the most about them. Of users' models, the first to miss an event reports it. Each still repairs its
 * own timeline. */
#pragma once

#include "core/map.h"
#include "fsm/trust.h"

#define GW_CLAIMS_RECENT 64

/* Starts zeroed. */
struct gw_claims {
    struct gw_map models_of_name; /* Of the events that a user's model follows. */
    struct gw_claim {
        uint64_t event; /* A hash of its name and its gap. */
        int64_t tid;
        uint32_t models; /* Those that have missed it. */
    } recent[GW_CLAIMS_RECENT];
    size_t count;
};

void gw_claims_follow(struct gw_claims *claims, const char *name, uint32_t models);
void gw_claims_fini(struct gw_claims *claims);

/* Returns whether the model is to report the event. */
bool gw_claims_grant(struct gw_claims *claims, const struct gw_trust *trust, unsigned model,
                     const struct gw_inferred *inferred);
