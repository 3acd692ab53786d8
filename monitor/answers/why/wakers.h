/* Who ended a sleep, with what the sleeper's system call adds to the wake-up's own record. */
#pragma once

#include "monitor/answers/why/lanes.h"

/* Of the thread's piece that starts at a wake-up. */
struct gw_why_waker gw_waker_of_wait(struct gw_lanes *lanes, int64_t tid, const struct gw_piece *wait);

/* Of the sleep that a piece is part of. Its kind is GW_WAKER_NONE if no recorded wake-up ends that. */
struct gw_why_waker gw_waker_of_sleep(struct gw_lanes *lanes, int64_t tid, const struct gw_piece *sleep);
