/* Simulates idle sessions whose live timers tick out of step, and a relay that has each beacon a little later. */
#include "tests/support/check.h"
#include "transport/live/pace.h"

#define SESSIONS_MAX 100
#define SECONDS 120
#define SETTLED_MS 10000
#define EPOCH_NS (INT64_C(1800000000) * GW_NS_PER_S)

struct outcome {
    uint64_t polls_per_s;
    double late_share; /* Of the beacons, those that polling at every beat would have fetched sooner. */
    uint64_t wait_ms_max;
    int64_t ticks_max; /* From one beacon that was fetched to the next. */
};

static struct outcome simulate(size_t sessions, int64_t timer_ms, int64_t drift_ppm, bool is_active)
{
    struct gw_pace paces[SESSIONS_MAX];
    uint64_t next_ms[SESSIONS_MAX] = { 0 }, polls = 0, beacons = 0, late = 0, wait_ms_max = 0;
    int64_t heard[SESSIONS_MAX] = { 0 }, ticks_max = 0;
    size_t idle = 0;
    for (size_t i = 0; i < sessions; i++)
        gw_pace_init(&paces[i], &idle, timer_ms * GW_NS_PER_MS);
    for (uint64_t now_ms = 2000; now_ms < SETTLED_MS + 1000 * SECONDS; now_ms += paces[0].poll_ms) {
        for (size_t i = 0; i < sessions; i++) {
            if (now_ms < next_ms[i])
                continue;
            const int64_t phase_ms = (int64_t)i * 37 % timer_ms + 3, tick = ((int64_t)now_ms - phase_ms) / timer_ms;
            const int64_t ready_ms = tick * timer_ms + phase_ms;
            const int64_t time_ns = EPOCH_NS + (ready_ms - 3) * (GW_NS_PER_MS + drift_ppm);
            if (is_active || !next_ms[i])
                gw_pace_note_activity(&paces[i], now_ms);
            if (tick > heard[i])
                gw_pace_note_beacon(&paces[i], now_ms, time_ns);
            if (tick > heard[i] && now_ms >= SETTLED_MS) {
                ticks_max = GW_MAX(ticks_max, tick - heard[i]);
                beacons++;
                late += now_ms - (uint64_t)ready_ms >= paces[i].poll_ms;
                wait_ms_max = GW_MAX(wait_ms_max, now_ms - (uint64_t)ready_ms);
            }
            heard[i] = tick;
            polls += now_ms >= SETTLED_MS;
            next_ms[i] = gw_pace_next_ms(&paces[i], now_ms, gw_pace_tick_ms(&paces[i], now_ms, time_ns));
        }
    }
    for (size_t i = 0; i < sessions; i++)
        gw_pace_fini(&paces[i]);
    assert_int_equal(idle, 0);
    return (struct outcome){ polls / SECONDS, (double)late / (double)beacons, wait_ms_max, ticks_max };
}

static void a_few_idle_sessions_and_any_active_ones_are_polled_five_times_a_tick(void **state)
{
    (void)state;
    assert_int_equal(simulate(14, 100, 0, false).polls_per_s, 14 * 50);
    assert_int_equal(simulate(100, 1000, 0, false).polls_per_s, 100 * 5);
    assert_int_equal(simulate(100, 100, 0, true).polls_per_s, 100 * 50);
}

static void many_idle_sessions_are_polled_once_a_tick_and_no_later_for_it(void **state)
{
    (void)state;
    static const int64_t drifts_ppm[] = { 0, 500, -500 };
    for (size_t i = 0; i < GW_COUNT(drifts_ppm); i++) {
        const struct outcome outcome = simulate(60, 100, drifts_ppm[i], false);
        assert_in_range(outcome.polls_per_s, 600, 660);
        assert_int_equal(outcome.ticks_max, 1);
        assert_in_range((uint64_t)(100 * outcome.late_share), 0, 20);
        assert_in_range(outcome.wait_ms_max, 0, 25);
    }
    assert_in_range(simulate(30, 100, 0, false).polls_per_s, 600, 950);
}

static void more_of_them_skip_ticks_to_keep_within_the_budget(void **state)
{
    (void)state;
    const struct outcome outcome = simulate(100, 100, 0, false), fast = simulate(100, 20, 0, false);
    assert_in_range(outcome.polls_per_s, 500, GW_IDLE_POLLS_PER_S);
    assert_int_equal(outcome.ticks_max, 2);
    assert_in_range(outcome.wait_ms_max, 0, 125);
    assert_in_range(fast.polls_per_s, 500, GW_IDLE_POLLS_PER_S);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_few_idle_sessions_and_any_active_ones_are_polled_five_times_a_tick),
        cmocka_unit_test(many_idle_sessions_are_polled_once_a_tick_and_no_later_for_it),
        cmocka_unit_test(more_of_them_skip_ticks_to_keep_within_the_budget),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
