/* Certainty is earned, in a session that cannot be asked about. tests/support/script.h explains the notation. */
#include "core/alloc.h"
#include "tests/support/check.h"
#include "tests/support/script.h"

#define CALLS "-1 0 syscall_entry_read; -1 0 syscall_exit_read;"

static const struct scenario {
    const char *name, *model, *script, *timeline;
    unsigned withdrawals;
} scenarios[] = {
    { "one break takes certainty as far back as the window reaches", "thread",
      "10 0 switch 0 0 7; 20 0 switch 7 256 8; 30 0 switch 8 1 7; 40 0 switch 7 1 8; 50 0 switch 9 1 0",
      "running? 10-20, runnable? 20-30, running? 30-40, blocked? 40-50", 1 },
    { "but not further", "thread",
      "10 0 switch 0 0 7; 20 0 switch 7 16 8; 3000000000 0 switch 8 1 0; 4000000000 0 switch 9 1 0", "running 10-20",
      1 },
    { "a break among the switches takes it from system calls", "syscall",
      "5 0 switch 0 0 7; 10 0 syscall_entry_read; 20 0 syscall_exit_read; 20 1 switch 0 0 8; 20 1 switch 9 1 0",
      "syscall? 10-20", 1 },
    { "a break among system calls leaves it to threads", "thread",
      CALLS "5 0 switch 0 0 7; 10 0 syscall_entry_read; 20 0 syscall_entry_read; 30 0 switch 7 16 0", "running 5-30",
      1 },
    { "a break that a late loss explains takes none", "thread",
      "10 0 switch 0 0 7; 20 0 switch 7 16 8; 40 0 switch 9 1 0; 25 0 late 30 4", "running 10-20" },
    { "a call is not certain if no exit has been recorded", "syscall",
      CALLS "5 0 switch 0 0 7; 10 0 syscall_entry_read; 30 0 switch 7 1 0", "syscall? 10-30" },
    { "it is while exits keep coming", "syscall",
      "5 0 switch 0 0 7; 10 0 syscall_entry_read; 20 0 switch 7 1 8; 5000000000 0 syscall_exit_read",
      "syscall 10-5000000000" },
    { "and only until they stop", "syscall",
      "5 0 switch 0 0 7; 10 0 syscall_entry_read; 20 0 switch 7 1 8; 30 0 syscall_exit_read; 5000000000 0 switch 8 1 0",
      "syscall 10-30, syscall? 30-5000000000" },
    { "a sleep is not certain if no wake-up has been recorded", "thread",
      "-1 0 wake 7; 10 0 switch 7 1 8; 30 0 switch 8 1 0", "blocked? 10-30" },
    { "a long wait that may be a frozen thread's is not certain", "thread",
      "10 0 switch 7 0 8; 5000000000 0 switch 8 1 0", "runnable? 10-5000000000" },
    { "a preempted thread's is", "thread", "10 0 switch 7 256 8; 5000000000 0 switch 8 1 0", "runnable 10-5000000000" },
    { "switches that never occur contradict nothing", "syscall",
      "-1 0 switch 0 0 7; 10 0 syscall_entry_read; 20 0 sched_process_fork child_tid=9 parent_tid=7; 30 0 "
      "syscall_exit_read; 40 0 sched_process_exit 8",
      "" },
};

static void test_scenario(void **state)
{
    const struct scenario *scenario = *state;
    struct script_result result;
    script_play(&(struct script_opts){ scenario->script, scenario->model, 7, .doubts_settings = true }, &result);
    assert_string_equal(result.timeline, scenario->timeline);
    assert_int_equal(result.withdrawals, scenario->withdrawals);
}

/* Plays `first`, then `count` turns that are `step_s` apart, in which thread 8 runs, and then a run of thread 7. */
static void play_turns(const char *first, const char *turn, int count, int step_s, struct script_result *result)
{
    char *script = gw_strdup(first);
    for (int i = 1; i <= count + 1; i++) {
        const int s = i * step_s;
        char *longer = i <= count
                           ? gw_format("%s; %d000000000 0 switch 0 0 8; %d000000010 0 %s", script, s, s, turn)
                           : gw_format("%s; %d000000000 0 switch 0 0 7; %d000000010 0 switch 7 16 0", script, s, s);
        free(script);
        script = longer;
    }
    script_play(&(struct script_opts){ script, "thread", 7, .doubts_settings = true }, result);
    free(script);
}

static void certainty_comes_back_after_long_agreement(void **state)
{
    (void)state;
    static const char broken[] = "10 0 switch 0 0 9; 20 0 switch 6 1 0", turn[] = "switch 8 256 0";
    struct script_result result;
    play_turns(broken, turn, 700, 1, &result);
    assert_string_equal(result.timeline, "running 701000000000-701000000010");
    assert_int_equal(result.restorations, 1);
    play_turns(broken, turn, 590, 1, &result);
    assert_string_equal(result.timeline, "running? 591000000000-591000000010");
    play_turns(broken, turn, 5, 1000, &result);
    assert_string_equal(result.timeline, "running? 6000000000000-6000000000010");
    assert_int_equal(result.restorations, 0);
}

static void many_sleepers_with_no_wakeup_are_a_contradiction(void **state)
{
    (void)state;
    struct script_result result;
    play_turns("-1 0 wake 7", "switch 8 1 0", 4, 1, &result);
    assert_int_equal(result.withdrawals, 0);
    play_turns("-1 0 wake 7", "switch 8 1 0", 7, 1, &result);
    assert_int_equal(result.withdrawals, 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(certainty_comes_back_after_long_agreement),
        cmocka_unit_test(many_sleepers_with_no_wakeup_are_a_contradiction),
    };
    return RUN_ROWS(test_scenario, scenarios) + cmocka_run_group_tests(tests, NULL, NULL);
}
