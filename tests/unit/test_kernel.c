/* The kernel's models under the thesis's repair. tests/support/script.h explains the notation. */
#include "tests/support/check.h"
#include "tests/support/script.h"

#define READ "-1 0 syscall_entry_read; -1 0 syscall_exit_read; -1 0 syscall_entry_write; -1 0 syscall_exit_write;"

static const struct scenario {
    const char *name, *model;
    int64_t id;
    const char *script, *timeline, *findings, *totals, *kernel_release;
} scenarios[] = {
    { "a thread runs, sleeps, is woken and runs again", "thread", 7,
      "10 0 switch 0 0 7; 20 0 switch 7 1 0; 30 0 wake 7; 35 0 switch 0 0 7; 50 0 switch 7 256 8; 60 0 switch 8 1 0",
      "running 10-20, blocked 20-30, runnable 30-35, running 35-50, runnable 50-60", "",
      "cpu 25..25..25 latency 5..5" },
    { "the first switch tells who has run since the CPU's first event", "thread", 7, "10 0 wake 9; 20 0 switch 7 1 9",
      "running 10-20", "" },
    { "a lost wake-up is inferred inside its gap", "thread", 7,
      "-1 0 wake 7; 10 0 switch 7 1 0; 20 1 lose 30 1; 40 0 switch 0 0 7",
      "blocked 10-20, blocked? 20-25, runnable? 25-30, runnable 30-40",
      "thread 7: blocked cannot take sched_switch; infer sched_wakeup tid=7 at 25", "cpu 0..0..10 latency 0..20" },
    { "a lost switch is inferred, and the run after the gap is certain", "thread", 8,
      "5 0 switch 8 256 7; 20 0 lose 30 1; 50 0 switch 8 1 0",
      "runnable 5-20, runnable? 20-25, running? 25-30, running 30-50",
      "thread 8: runnable cannot take sched_switch; infer sched_switch prev_tid=7 prev_state=0 next_tid=8 at 25" },
    { "a gap on another CPU casts no doubt on a running thread", "thread", 7,
      "10 0 switch 0 0 7; 20 1 lose 30 9; 40 0 switch 7 1 0", "running 10-40", "" },
    { "a thread that sleeps through many gaps gets one inferred stretch", "thread", 7,
      "10 0 switch 7 1 0; 20 1 lose 30 9; 40 1 lose 50 9; 60 1 lose 70 9; 80 0 wake 7", "blocked 10-20, blocked? 20-80",
      "" },
    { "a run between two gaps is a guess", "thread", 7,
      "10 0 switch 0 0 7; 20 0 lose 30 9; 40 0 lose 50 9; 60 0 switch 7 1 0",
      "running 10-20, running? 20-50, running 50-60", "" },
    { "a loss that is revealed late still takes certainty back", "thread", 7,
      "10 0 switch 0 0 7; 40 0 switch 7 1 0; 45 0 wake 7; 20 0 late 30 9",
      "running 10-20, running? 20-30, running 30-40, blocked 40-45", "" },
    { "unobserved time casts doubt, and raises nothing", "thread", 7,
      "-1 0 wake 7; 10 0 switch 7 1 0; 20 1 lose 30 0; 40 0 switch 0 0 7",
      "blocked 10-20, blocked? 20-25, runnable? 25-30, runnable 30-40", "" },
    { "a break with no gap is unexplained, and nothing around it is certain", "thread", 7,
      "10 0 switch 0 0 7; 30 0 switch 0 0 8", "running? 10-20, blocked? 20-30",
      "cpu 0: busy cannot take sched_switch (no gap); infer sched_switch prev_tid=7 prev_state=1 next_tid=0 at 20" },
    { "a running or runnable thread can be woken", "thread", 7,
      "10 0 switch 0 0 7; 15 1 wake 7; 20 0 switch 7 256 8; 25 1 wake 7; 30 0 switch 8 1 7",
      "running 10-20, runnable 20-30", "" },
    { "a thread that leaves with a prev_state of 0 and is then woken was asleep", "thread", 7,
      "10 0 switch 0 0 7; 20 0 switch 7 0 8; 25 1 wake 7; 30 0 switch 8 1 7",
      "running 10-20, blocked? 20-25, runnable 25-30", "" },
    { "a thread that is woken twice has run in between", "thread", 7,
      "10 0 switch 7 1 0; 20 0 wake 7; 30 0 wake 7; 40 0 switch 0 0 7",
      "blocked 10-20, blocked? 20-30, runnable? 30-40", "thread 7: runnable cannot take sched_wakeup (no gap)" },
    { "a second wake-up after a gap raises nothing", "thread", 7,
      "10 0 switch 7 1 0; 20 0 wake 7; 22 1 lose 25 9; 30 0 wake 7; 40 0 switch 0 0 7",
      "blocked 10-20, runnable 20-22, runnable? 22-30, runnable 30-40", "" },
    { "a new thread that is woken from sleep has run", "thread", 7,
      "-1 0 sched_wakeup_new 7; 5 0 switch 0 0 8; 10 0 sched_process_fork child_tid=7 parent_tid=8; 20 0 wake 7",
      "blocked? 10-20", "thread 7: new cannot take sched_wakeup (no gap)" },
    { "an idle CPU makes no system call", "cpu", 0, READ "10 0 switch 7 1 0; 20 0 syscall_entry_read; 30 0 wake 7",
      "idle? 10-20, unknown 20-30", "cpu 0: idle cannot take syscall_entry_read (no gap)" },
    { "a sleeper can be switched in with no wake-up", "thread", 7, "-1 0 wake 7; 10 0 switch 7 1 0; 30 0 switch 0 0 7",
      "blocked? 10-20, runnable? 20-30", "" },
    { "sched_waking does not end a sleep when sched_wakeup is enabled", "thread", 7,
      "10 0 switch 7 1 0; 20 0 sched_waking 7; 25 0 wake 7; 30 0 switch 0 0 7", "blocked 10-25, runnable 25-30", "" },
    { "sched_waking ends a sleep when it is alone", "thread", 7,
      "10 0 switch 7 1 0; 20 0 sched_waking 7; 30 0 switch 0 0 7", "blocked 10-20, runnable 20-30", "" },
    { "sched_waking can come just before the sleep", "thread", 7,
      "5 0 switch 0 0 7; 9 1 sched_waking 7; 10 0 switch 7 1 0; 30 0 switch 0 0 7",
      "running 5-10, blocked? 10-20, runnable? 20-30", "" },
    { "without wake-ups a sleep is never certain", "thread", 7,
      "10 0 switch 7 1 0; 30 0 switch 0 0 7; 40 0 switch 7 1 0", "blocked? 10-20, runnable? 20-30, running 30-40", "",
      "cpu 10..10..10 latency -1..-1" },
    { "a thread can seem to be on two CPUs for an instant", "thread", 7,
      "5 1 switch 9 1 0; 10 0 switch 0 0 7; 20 1 switch 0 0 7; 21 0 switch 7 0 8; 30 1 switch 7 1 0",
      "running 10-20, running 20-30", "" },
    { "a thread's id is reused after its end", "thread", 7,
      "10 0 switch 0 0 7; 20 0 switch 7 16 8; 30 0 sched_process_fork child_tid=7 parent_tid=8; 35 0 sched_wakeup_new "
      "7; 40 0 switch 8 1 7",
      "running 10-20, runnable 35-40", "" },
    { "an id is reused after an end that was lost", "thread", 7,
      "-1 0 wake 7; 10 0 switch 7 1 8; 20 1 lose 30 9; 35 0 sched_wakeup_new 7; 40 0 switch 8 1 7",
      "blocked 10-20, blocked? 20-35, runnable 35-40", "thread 7: blocked cannot take sched_wakeup_new" },
    { "execve gives a thread its leader's id", "thread", 7,
      "10 0 switch 0 0 8; 20 0 sched_process_exec tid=7 old_tid=8; 30 0 switch 7 1 0", "running 20-30", "" },
    { "the new id can show before the exec event", "thread", 7,
      "10 0 switch 0 0 8; 20 0 switch 7 0 9; 30 0 switch 9 1 7; 35 0 sched_process_exec tid=7 old_tid=8; 40 0 switch 7 "
      "1 0",
      "runnable 20-30, running 30-40", "" },
    { "the state dump is a guess that nothing contradicts", "thread", 7,
      "-1 0 wake 7; 10 0 lttng_statedump_process_state tid=7 status=5; 15 0 switch 9 1 0; 30 0 switch 0 0 7",
      "blocked? 10-20, runnable 20-30", "" },
    { "64 is dead before Linux 4.14", "thread", 7, "10 0 switch 7 64 0; 20 0 wake 8", "", "", NULL, "4.12.8" },
    { "64 is parked from Linux 4.14 on", "thread", 7, "10 0 switch 7 64 0; 20 0 wake 8", "blocked 10-20", "", NULL,
      "4.15.0" },
    { "512 is preempted before Linux 3.9", "thread", 7, "10 0 switch 7 512 0; 20 0 wake 8", "runnable 10-20", "", NULL,
      "3.6.11" },

    { "a CPU is idle or busy", "cpu", 0, "10 0 switch 0 0 7; 20 0 switch 7 1 8; 30 0 switch 8 1 0; 40 0 wake 7",
      "busy 10-20, busy 20-30, idle 30-40", "" },

    { "two entries in a row imply a lost exit", "syscall", 7,
      READ "5 0 switch 0 0 7; 10 0 syscall_entry_read; 20 0 lose 30 1; 40 0 syscall_entry_write; 50 0 switch 7 1 0",
      "syscall 10-20, syscall? 20-25, none? 25-30, none 30-40, syscall 40-50",
      "syscall 7: syscall cannot take syscall_entry_write; infer syscall_exit_read at 25" },
    { "the exit of another call implies an exit and an entry", "syscall", 7,
      READ "5 0 switch 0 0 7; 10 0 syscall_entry_read; 20 0 lose 32 2; 40 0 syscall_exit_write; 40 0 switch 7 1 0",
      "syscall 10-20, syscall? 20-24, none? 24-28, syscall? 28-32, syscall 32-40",
      "syscall 7: syscall cannot take syscall_exit_write; infer syscall_exit_read at 24; infer syscall_entry_write at "
      "28" },
    { "a thread first seen inside a call is not a loss", "syscall", 7,
      READ "5 0 switch 0 0 7; 20 0 syscall_exit_read; 30 0 switch 7 1 0", "none 20-30", "" },
    { "rt_sigreturn has no exit", "syscall", 7,
      READ "-1 0 syscall_exit_unknown; 5 0 switch 0 0 7; 10 0 syscall_entry_unknown id=15; 20 0 syscall_entry_read; 30 "
           "0 syscall_exit_read",
      "syscall 20-30", "" },
    { "a call that seccomp refuses has no entry", "syscall", 7,
      READ "5 0 switch 0 0 7; 10 0 syscall_exit_read ret=0; 20 0 syscall_exit_write ret=-1; 30 0 syscall_entry_read",
      "none? 10-20, none 20-30", "" },
    { "nor has one that it traps, whose result is positive", "syscall", 7,
      READ "5 0 switch 0 0 7; 10 0 syscall_exit_read ret=0; 20 0 syscall_exit_write ret=1; 30 0 syscall_entry_read",
      "none? 10-20, none 20-30", "" },
    { "the context tid names the caller when switches are not enabled", "syscall", 7,
      "10 0 syscall_entry_read $tid=7; 15 0 syscall_entry_read $tid=8; 20 1 syscall_exit_read $tid=7", "syscall 10-20",
      "" },

    { "a switch shows that an interrupt's exit was lost", "irq", 0,
      "-1 0 irq_handler_exit irq=0; 10 0 irq_handler_entry irq=4; 20 0 lose 30 1; 40 0 switch 0 0 7",
      "irq 10-20, irq? 20-25, none? 25-30, none 30-40",
      "irq 0: irq cannot take sched_switch; infer irq_handler_exit irq=4 at 25" },
    { "handlers can nest", "irq", 0,
      "10 0 irq_handler_entry irq=4; 12 0 irq_handler_entry irq=5; 14 0 irq_handler_exit irq=5; 20 0 irq_handler_exit "
      "irq=4",
      "irq 10-20", "" },
    { "hard interrupts nest inside soft ones", "softirq", 0,
      "10 0 softirq_entry vec=1; 12 0 irq_handler_entry irq=5; 14 0 irq_handler_exit irq=5; 20 0 softirq_exit vec=1",
      "softirq 10-20", "" },
    { "entries alone are not checked", "irq", 0, "10 0 irq_handler_entry irq=4; 20 0 irq_handler_entry irq=4", "", "" },
};

static void test_scenario(void **state)
{
    const struct scenario *scenario = *state;
    struct script_result result;
    script_play(&(struct script_opts){ scenario->script, scenario->model, scenario->id, GW_STRATEGY_THESIS,
                                       .kernel_release = scenario->kernel_release },
                &result);
    assert_string_equal(result.findings, scenario->findings);
    assert_string_equal(result.timeline, scenario->timeline);
    if (scenario->totals)
        assert_string_equal(result.totals, scenario->totals);
}

#define INTERRUPTS                                                                                    \
    "-1 0 irq_handler_entry irq=1 name=x; -1 0 irq_handler_exit irq=1; -1 0 irq_softirq_entry vec=1;" \
    "-1 0 irq_softirq_exit vec=1;"
#define TIMERS "-1 0 timer_hrtimer_expire_entry; -1 0 timer_hrtimer_expire_exit;"
#define ASLEEP "5 0 switch 0 0 8; 10 1 switch 7 1 0;"
#define WAKING "30 0 sched_waking tid=7 target_cpu=1;"
#define WOKEN "32 1 sched_wakeup tid=7 target_cpu=1; 40 1 switch 0 0 7"

static const struct cause {
    const char *name, *model;
    int64_t id;
    const char *script, *causes;
} causes[] = {
    { "the waker is on the CPU of sched_waking", "thread", 7, INTERRUPTS TIMERS ASLEEP WAKING WOKEN,
      "[32-40] wakeup for 1 by thread 8" },
    { "it is a guess while the timer's interrupt is not traced", "thread", 7, INTERRUPTS ASLEEP WAKING WOKEN,
      "[32-40] wakeup for 1 by thread? 8" },
    { "so it is when only the target CPU tells of the wake-up", "thread", 7,
      INTERRUPTS TIMERS "5 0 switch 0 0 8; 10 1 switch 7 1 9; 32 1 sched_wakeup tid=7 target_cpu=1; 40 1 switch 9 1 7",
      "[32-40] wakeup for 1 by thread? 9" },
    { "a timer wakes", "thread", 7, TIMERS ASLEEP "20 0 timer_hrtimer_expire_entry;" WAKING WOKEN,
      "[32-40] wakeup for 1 by timer 8" },
    { "the innermost handler wakes", "thread", 7,
      INTERRUPTS ASLEEP
      "20 0 irq_softirq_entry vec=3; 25 0 irq_handler_entry irq=9 name=nvme0; 28 0 block_rq_complete;" WAKING WOKEN,
      "[32-40] wakeup for 1 by irq nvme0 over 8 disk" },
    { "an earlier handler's device is not this one's", "thread", 7,
      INTERRUPTS ASLEEP "15 0 block_rq_complete; 20 0 irq_softirq_entry vec=3;" WAKING WOKEN,
      "[32-40] wakeup for 1 by softirq NET_RX over 8 network" },
    { "a gap may hide a timer's exit", "thread", 7,
      TIMERS ASLEEP "15 0 timer_hrtimer_expire_entry; 20 0 lose 25 1;" WAKING WOKEN ";50 0 switch 8 1 0",
      "(32-40] doubted for 1 by thread? 8" },
    { "a wait keeps its migrations", "thread", 7,
      "10 0 switch 7 256 8; 15 0 sched_migrate_task tid=7 dest_cpu=1; 20 1 switch 0 0 7; 30 1 switch 7 1 0",
      "[10-20] preempted for 0 to 1 at 15" },
    { "a second wake-up does not begin a stay", "thread", 7,
      "5 1 switch 0 0 9; 10 0 switch 7 256 8; 15 1 sched_wakeup tid=7 target_cpu=0; 20 0 switch 8 1 7",
      "[10-20] preempted for 0" },
    { "a gap cuts a stay into pieces", "thread", 7,
      "5 1 switch 0 0 9; 10 0 switch 7 256 8; 15 1 lose 18 1; 20 0 switch 8 1 7",
      "[10-15) preempted for 0, (15-20] preempted for 0" },
    { "a first run is woken by its parent", "thread", 7,
      "5 0 switch 0 0 8; 10 0 sched_process_fork child_tid=7 parent_tid=8; 12 0 sched_wakeup_new tid=7 target_cpu=1;"
      "20 1 switch 0 0 7",
      "[12-20] first for 1 by thread 8" },
    { "a call keeps all of its result", "syscall", 7,
      "5 0 switch 0 0 7; 10 0 syscall_entry_mmap; 20 0 syscall_exit_mmap ret=0x7f0000000000",
      "[10-20] = 139637976727552" },
    { "handlers that share a line keep their names", "irq", 0,
      "10 0 irq_handler_entry irq=9 name=a; 20 0 irq_handler_exit irq=9; 30 0 irq_handler_entry irq=9 name=b;"
      "40 0 irq_handler_exit irq=9",
      "[10-20] a, [30-40] b" },
};

static void test_cause(void **state)
{
    const struct cause *cause = *state;
    struct script_result result;
    script_play(&(struct script_opts){ cause->script, cause->model, cause->id, GW_STRATEGY_THESIS }, &result);
    assert_string_equal(result.causes, cause->causes);
}

static void a_partial_trace_has_no_certainty_and_no_alarm(void **state)
{
    (void)state;
    struct script_result result;
    script_play(&(struct script_opts){ "10 0 switch 0 0 7; 20 0 switch 7 0 8; 30 0 switch 9 1 7", "thread", 7,
                                       .is_partial = true },
                &result);
    assert_string_equal(result.timeline, "running? 10-20, runnable? 20-30");
    assert_string_equal(result.findings, "");
}

int main(void)
{
    const struct CMUnitTest tests[] = { cmocka_unit_test(a_partial_trace_has_no_certainty_and_no_alarm) };
    return RUN_ROWS(test_scenario, scenarios) + RUN_ROWS(test_cause, causes) +
           cmocka_run_group_tests(tests, NULL, NULL);
}
