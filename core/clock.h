/* The time of day, and when timers are due. fsm/ reads no clock. */
#pragma once

#include "core/base.h"

#include <time.h>

#define GW_LAST_TURN_MS 300

static inline int64_t gw_wall_clock_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return now.tv_sec * GW_NS_PER_S + now.tv_nsec;
}

static inline uint64_t gw_monotonic_ms(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)(now.tv_sec * 1000 + now.tv_nsec / GW_NS_PER_MS);
}

/* Waking up is most of what an idle process costs, so its timers fire together, at multiples of their periods. */
static inline uint64_t gw_ms_to_beat(uint64_t now_ms, uint64_t period_ms)
{
    return period_ms ? period_ms - now_ms % period_ms : 0;
}

/* The deadline, or a moment from now if others have used up the time. */
static inline uint64_t gw_last_turn_ms(uint64_t deadline_ms)
{
    const uint64_t least_ms = gw_monotonic_ms() + GW_LAST_TURN_MS;
    return GW_MAX(deadline_ms, least_ms);
}
