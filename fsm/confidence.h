/* How far to trust a stretch of the timeline that is not certain. */
#pragma once

#include "fsm/engine.h"

/* What the recorded events say of a stretch, if they are all that there were. */
enum gw_proof {
    GW_UNPROVED,
    GW_PROVED_BY_SILENCE, /* No event closes it, and nothing shows that such events were being recorded. */
    GW_PROVED,
};

/* Learns how long the instance's state lasts, from a stretch that the recorded events prove. */
void gw_confidence_learn(struct gw_engine *engine, const struct gw_instance *x, int64_t len_ns);

/* The share of the stretch in which the instance's state is expected to be right. */
float gw_confidence_in(const struct gw_engine *engine, const struct gw_instance *x, int64_t begin_ns, int64_t end_ns,
                       enum gw_proof proof);
