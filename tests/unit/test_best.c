/* The strategy `best`, after a few rounds of a steady workload. tests/support/script.h explains the notation. */
#include "core/text.h"
#include "tests/support/check.h"
#include "tests/support/script.h"

#define ROUNDS 30
#define ROUND_NS 100000

/* Thread 7 wakes 8 and sleeps; 8 makes a call, wakes 7 and sleeps. */
static const char *const round_events[] = { "wake 8 target_cpu=0", "switch 7 1 8",        "syscall_entry_read",
                                            "syscall_exit_read",   "wake 7 target_cpu=0", "switch 8 1 7" };

static const struct scenario {
    const char *name, *model;
    size_t first, count; /* The events that are lost, in the middle of the run. */
    const char *findings[3];
} scenarios[] = {
    { "one lost switch", "thread", 1, 1, { "infer sched_switch prev_tid=7 prev_state=1 next_tid=8" } },
    { "a whole call that nothing contradicts is found by the count",
      "syscall",
      2,
      2,
      { "infer syscall_entry_read", "infer syscall_exit_read" } },
    { "a whole round is found by habit",
      "thread",
      0,
      6,
      { "infer sched_wakeup tid=8", "prev_tid=7 prev_state=1 next_tid=8", "prev_tid=8 prev_state=1 next_tid=7" } },
};

static void play(size_t first, size_t count, const char *model, struct script_result *result)
{
    struct gw_text script = { 0 };
    const size_t per_round = GW_COUNT(round_events), from = ROUNDS / 2 * per_round + first;
    for (size_t i = 0; i < ROUNDS * per_round; i++) {
        const size_t step_ns = ROUND_NS / per_round;
        if (i == from)
            gw_text_printf(&script, "%zu 0 lose %zu %zu;", (i - 1) * step_ns, (i + count) * step_ns, count);
        if (i < from || i >= from + count)
            gw_text_printf(&script, "%zu 0 %s;", i * step_ns, round_events[i % per_round]);
    }
    script_play(&(struct script_opts){ gw_text_string(&script), model, 8, GW_STRATEGY_BEST }, result);
    free(script.at);
}

static void test_scenario(void **state)
{
    const struct scenario *scenario = *state;
    struct script_result result;
    play(scenario->first, scenario->count, scenario->model, &result);
    const char *at = result.findings;
    for (size_t i = 0; i < GW_COUNT(scenario->findings) && scenario->findings[i]; i++) {
        assert_contains(at, scenario->findings[i]);
        at = strstr(at, scenario->findings[i]);
    }
}

static void a_thread_at_neither_end_of_a_long_gap_gets_a_share(void **state)
{
    (void)state;
    struct script_result result;
    play(0, 10 * GW_COUNT(round_events), "thread", &result);
    char *at = strstr(result.totals, "cpu ") + strlen("cpu ");
    const long min = strtol(at, &at, 10), estimate = strtol(at + 2, &at, 10), max = strtol(at + 2, &at, 10);
    /* It truly runs for two thirds of each round. Splitting the gap between its two ends would give it nothing. */
    assert_in_range(estimate - min, 10 * ROUND_NS / 3, 10 * ROUND_NS * 5 / 6);
    assert_in_range(max - min, 10 * ROUND_NS, 11 * ROUND_NS);
}

static void a_thread_that_was_seen_elsewhere_is_not_named(void **state)
{
    (void)state;
    struct script_result result;
    script_play(
        &(struct script_opts){
            "10 0 switch 0 0 8; 90000 0 switch 8 0 7; 90001 1 switch 0 0 8; 100000 0 lose 200000 500;"
            "250000 0 switch 7 1 0; 300000 1 switch 8 1 0",
            "thread", 8, GW_STRATEGY_BEST },
        &result);
    assert_string_equal(result.timeline, "running 10-90000, runnable 90000-90001, running 90001-300000");
    assert_string_equal(result.findings, "");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_thread_at_neither_end_of_a_long_gap_gets_a_share),
        cmocka_unit_test(a_thread_that_was_seen_elsewhere_is_not_named),
    };
    return RUN_ROWS(test_scenario, scenarios) + cmocka_run_group_tests(tests, NULL, NULL);
}
