/* When to poll a session. Each poll costs a few system calls, so many idle sessions share a budget of them. One that is
 * held back by that is polled just after a tick of its live timer, which is when a burst's loss shows: after each,
 * or after every second or third if the budget is too small for that. */
#pragma once

#include "core/base.h"

#define GW_IDLE_POLLS_PER_S 700

struct gw_pace {
    size_t *idle_sessions; /* Shared by all. */
    uint64_t timer_ms, poll_ms;
    bool is_idle, has_delay;
    uint64_t active_ms;
    int64_t delay_ns; /* From a tick on the tracer's clock to when, on ours, the relay nearly always has its beacon. */
};

void gw_pace_init(struct gw_pace *pace, size_t *idle_sessions, int64_t timer_ns);
void gw_pace_fini(struct gw_pace *pace);

void gw_pace_note_activity(struct gw_pace *pace, uint64_t now_ms);
void gw_pace_note_beacon(struct gw_pace *pace, uint64_t asked_ms, int64_t time_ns); /* One for each tick. */

/* When a stream that was last heard of at this time will have had its next tick. UINT64_MAX if there is no telling. */
uint64_t gw_pace_tick_ms(const struct gw_pace *pace, uint64_t polled_ms, int64_t heard_ns);

/* When to poll next, given the earliest such tick. It is a multiple of poll_ms, so that sessions wake up together. */
uint64_t gw_pace_next_ms(struct gw_pace *pace, uint64_t polled_ms, uint64_t tick_ms);
