/* The part of the engine that repairs one instance on its own: a path of inferred events to a state that accepts what
 * was recorded. */
#pragma once

#include "fsm/engine.h"

/* The transition that a state takes on an input, or NULL if it cannot accept it. */
const struct gw_transition *gw_engine_choose(const struct gw_engine *engine, const struct gw_input *input,
                                             uint8_t state, uint32_t detail);

/* Takes the timeline to one of `sources`, the states that accept the input. */
void gw_engine_repair(struct gw_engine *engine, struct gw_instance *x, const struct gw_input *input, uint64_t sources);

#define GW_FILL_EVENTS_MAX 24

/* For an instance in a known state that has lost exactly `count` events before the input, with some chance: infers the
 * most usual such run, unless it is likelier to be wrong than right. The input need not contradict anything. */
void gw_engine_fill(struct gw_engine *engine, struct gw_instance *x, const struct gw_input *input, size_t count,
                    float chance);
