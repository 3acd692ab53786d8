/* What /proc says of the session daemon's consumer daemons. They are asked nothing, so one that is stuck holds up
 * nobody. */
#pragma once

#include "core/base.h"

/* Over all of their threads. A zeroed one means that none was found. */
struct gw_consumers {
    uint64_t ran_ns, waited_ns; /* On a CPU, and for one. */
    bool is_paused;             /* By a signal or a debugger. */
    bool can_be_raised;         /* Some thread has neither nice -20 nor a real-time policy. */
};

struct gw_consumers gw_consumers_read(void); /* It blocks. */
