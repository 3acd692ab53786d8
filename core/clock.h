/* The time of day. fsm/ reads no clock. */
#pragma once

#include "core/base.h"

#include <time.h>

static inline int64_t gw_wall_clock_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return now.tv_sec * GW_NS_PER_S + now.tv_nsec;
}
