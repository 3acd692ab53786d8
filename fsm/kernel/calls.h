/* Most events of a kernel trace enter or leave a system call just as expected. These take them without the engine's
 * tables, and give their intervals out in batches, before any other finding and before a thread's name can change. */
#pragma once

#include "fsm/kernel/state.h"

/* Takes the window's first records for as long as they are such calls on CPUs that are in no doubt: none from `end` on,
 * and none past until_ns. Returns the first that it has left. */
const struct gw_record *gw_calls_take_run(struct gw_kernel *k, const struct gw_record *record,
                                          const struct gw_record *end, int64_t until_ns);

/* For a record that has left the window. Returns whether it is such a call. */
bool gw_calls_take(struct gw_kernel *k, struct gw_thread *thread, const struct gw_record *record);
