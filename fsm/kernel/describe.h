/* Puts the kernel models' instances and inferred events into the terms that the tracer uses. */
#pragma once

#include "fsm/kernel/state.h"

extern const struct gw_engine_hooks gw_kernel_hooks[GW_KERNEL_MODELS];

/* Each reports an inferred event, unless the guess is silent. Threads are given by index; `actor` may be GW_NONE. */
void gw_report_switch(struct gw_kernel *k, uint32_t prev, uint32_t way_out, uint32_t next,
                      const struct gw_guess *guess);
void gw_report_wakeup(struct gw_kernel *k, enum gw_record_kind kind, uint32_t actor, uint32_t woken,
                      const struct gw_guess *guess);
void gw_report_event(struct gw_kernel *k, enum gw_kernel_model model, const char *name, uint32_t actor, uint32_t target,
                     const struct gw_guess *guess);
void gw_report_interrupt(struct gw_kernel *k, enum gw_record_kind kind, uint32_t actor, uint32_t number,
                         const struct gw_guess *guess);
