#include "fsm/kernel/machines.h"

static const char *const thread_states[] = { "running", "runnable", "blocked", "new", "dead" };

static const struct gw_transition thread_transitions[] = {
    [GW_SWITCH_IN] = { "sched_switch", GW_BIT(GW_RUNNABLE), GW_RUNNING },
    [GW_PREEMPT] = { "sched_switch", GW_BIT(GW_RUNNING), GW_RUNNABLE },
    [GW_SLEEP] = { "sched_switch", GW_BIT(GW_RUNNING), GW_BLOCKED },
    [GW_DIE] = { "sched_switch", GW_BIT(GW_RUNNING), GW_DEAD },
    [GW_WAKE] = { "sched_wakeup", GW_BIT(GW_BLOCKED), GW_RUNNABLE },
    /* A thread that has only prepared to sleep can be woken. */
    [GW_WAKE_RUNNABLE] = { "sched_wakeup", GW_BIT(GW_RUNNABLE), GW_RUNNABLE, .is_never_inferred = true },
    [GW_WAKE_RUNNING] = { "sched_wakeup", GW_BIT(GW_RUNNING), GW_RUNNING, .is_never_inferred = true },
    [GW_WAKE_NEW] = { "sched_wakeup_new", GW_BIT(GW_NEW_THREAD), GW_RUNNABLE },
};

static const char *const cpu_states[] = { "idle", "busy" };

static const struct gw_transition cpu_transitions[] = {
    [GW_TO_IDLE] = { "sched_switch", GW_BIT(GW_IDLE) | GW_BIT(GW_BUSY), GW_IDLE, .checks_detail = true },
    [GW_TO_THREAD] = { "sched_switch", GW_BIT(GW_IDLE) | GW_BIT(GW_BUSY), GW_BUSY, .checks_detail = true },
};

static const char *const syscall_states[] = { "none", "syscall" };
static const char *const irq_states[] = { "none", "irq" };
static const char *const softirq_states[] = { "none", "softirq" };

/* Their events' names depend on the trace. */
static const struct gw_transition activity_transitions[] = {
    [GW_ENTER] = { NULL, GW_BIT(GW_OUTSIDE), GW_INSIDE },
    [GW_LEAVE] = { NULL, GW_BIT(GW_INSIDE), GW_OUTSIDE, .checks_detail = true },
    [GW_STAY_OUTSIDE] = { NULL, GW_BIT(GW_OUTSIDE), GW_OUTSIDE, .is_never_inferred = true },
};

#define MACHINE(title, state_names, table)                                                                  \
    .name = (title), .states = (state_names), .state_count = GW_COUNT(state_names), .transitions = (table), \
    .transition_count = GW_COUNT(table)

const struct gw_machine gw_kernel_machines[] = {
    [GW_MODEL_THREAD] = { MACHINE("thread", thread_states, thread_transitions),
                          .final = GW_BIT(GW_NEW_THREAD) | GW_BIT(GW_DEAD) },
    [GW_MODEL_CPU] = { MACHINE("cpu", cpu_states, cpu_transitions) },
    [GW_MODEL_SYSCALL] = { MACHINE("syscall", syscall_states, activity_transitions),
                           .states_with_kinds = GW_BIT(GW_INSIDE) },
    [GW_MODEL_IRQ] = { MACHINE("irq", irq_states, activity_transitions), .states_with_kinds = GW_BIT(GW_INSIDE) },
    [GW_MODEL_SOFTIRQ] = { MACHINE("softirq", softirq_states, activity_transitions),
                           .states_with_kinds = GW_BIT(GW_INSIDE) },
};
