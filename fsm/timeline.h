/* The part of the engine that decides which stretches of an instance's timeline are certain. */
#pragma once

#include "fsm/engine.h"

/* Starts a stretch at a recorded event that leaves these states possible. state and seen must have been set. */
void gw_instance_anchor(struct gw_instance *x, uint64_t possible, int64_t now_ns);

/* Gives out the stretch up to end_ns. It is certain from its start to the first hole if its start was, and from the
 * last hole to its end if is_proved says that its end is. is_left says that a recorded event ends the stay. Only
 * an instance that has caught up. */
void gw_timeline_close(struct gw_engine *engine, struct gw_instance *x, int64_t end_ns, bool is_proved, bool is_left);

struct gw_datum gw_engine_detail(const struct gw_engine *engine, uint8_t state, uint32_t detail);
