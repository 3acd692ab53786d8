/* Follows the scheduler's recorded events. The record's CPU must already run the record's subject. */
#pragma once

#include "fsm/kernel/state.h"

void gw_sched_switch(struct gw_kernel *k, struct gw_cpu *cpu, const struct gw_record *record);
void gw_sched_wake(struct gw_kernel *k, const struct gw_record *record);

/* Fork, first wake-up, exec, exit, free and the state dump. */
void gw_sched_life_event(struct gw_kernel *k, struct gw_cpu *cpu, const struct gw_record *record);
