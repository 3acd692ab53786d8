#include "transport/live/pace.h"

#define POLLS_PER_TIMER 5
#define POLL_MS_MIN 2
#define POLL_MS_MAX 200
#define ACTIVE_MS_MIN 2000     /* After a packet, or two timer periods if that is more. */
#define IDLE_PAUSE_MS_MAX 1000 /* Well short of what counts as a stall. */
#define HITS_PER_MISS 16

void gw_pace_init(struct gw_pace *pace, size_t *idle_sessions, int64_t timer_ns)
{
    const uint64_t timer_ms = (uint64_t)(timer_ns / GW_NS_PER_MS);
    *pace = (struct gw_pace){ 0 };
    pace->idle_sessions = idle_sessions;
    pace->timer_ms = timer_ms;
    pace->poll_ms = GW_CLAMP(timer_ms / POLLS_PER_TIMER, POLL_MS_MIN, POLL_MS_MAX);
}

static void set_idle(struct gw_pace *pace, bool is_idle)
{
    *pace->idle_sessions = *pace->idle_sessions + is_idle - pace->is_idle;
    pace->is_idle = is_idle;
}

void gw_pace_fini(struct gw_pace *pace)
{
    set_idle(pace, false);
}

void gw_pace_note_activity(struct gw_pace *pace, uint64_t now_ms)
{
    pace->active_ms = now_ms;
    set_idle(pace, false);
}

/* The delay creeps down until a poll comes too early, and then steps up, so it follows clocks that drift apart. */
void gw_pace_note_beacon(struct gw_pace *pace, uint64_t asked_ms, int64_t time_ns)
{
    const int64_t poll_ns = (int64_t)pace->poll_ms * GW_NS_PER_MS;
    const int64_t delay_ns = (int64_t)asked_ms * GW_NS_PER_MS - GW_MAX(time_ns, 0), late_ns = delay_ns - pace->delay_ns;
    if (!pace->has_delay || late_ns < 0 || late_ns > (int64_t)pace->timer_ms * GW_NS_PER_MS + poll_ns)
        pace->delay_ns = delay_ns;
    else if (pace->is_idle)
        pace->delay_ns += late_ns >= poll_ns ? poll_ns / 4 : -poll_ns / 4 / HITS_PER_MISS;
    pace->has_delay = true;
}

uint64_t gw_pace_tick_ms(const struct gw_pace *pace, uint64_t polled_ms, int64_t heard_ns)
{
    if (heard_ns == GW_TIME_MIN || !pace->has_delay)
        return UINT64_MAX;
    const int64_t timer_ms = (int64_t)pace->timer_ms;
    const int64_t tick_ms = (heard_ns + pace->delay_ns + GW_NS_PER_MS - 1) / GW_NS_PER_MS + timer_ms;
    /* A stream that has missed a whole tick has stalled. */
    return tick_ms + timer_ms < (int64_t)polled_ms ? UINT64_MAX : (uint64_t)GW_MAX(tick_ms, 0);
}

uint64_t gw_pace_next_ms(struct gw_pace *pace, uint64_t polled_ms, uint64_t tick_ms)
{
    set_idle(pace, polled_ms - pace->active_ms >= GW_MAX(ACTIVE_MS_MIN, 2 * pace->timer_ms));
    const uint64_t beat_ms = polled_ms / pace->poll_ms * pace->poll_ms;
    const uint64_t polls_per_tick =
        pace->is_idle ? GW_IDLE_POLLS_PER_S * pace->timer_ms / 1000 / *pace->idle_sessions : 0;
    uint64_t next_ms = beat_ms + pace->poll_ms;
    if (pace->is_idle && polls_per_tick * pace->poll_ms < pace->timer_ms) {
        const uint64_t share_ms = GW_MIN(1000 * *pace->idle_sessions / GW_IDLE_POLLS_PER_S, IDLE_PAUSE_MS_MAX);
        const uint64_t skipped_ms = (share_ms - 1) / pace->timer_ms * pace->timer_ms;
        const uint64_t pause_ms = polls_per_tick > 1 || tick_ms == UINT64_MAX
                                      ? pace->timer_ms / GW_MAX(polls_per_tick, 1)
                                      : 2 * pace->timer_ms;
        next_ms = GW_MAX(next_ms, GW_MIN(beat_ms + pause_ms, tick_ms) + skipped_ms);
    }
    return (next_ms + pace->poll_ms - 1) / pace->poll_ms * pace->poll_ms;
}
