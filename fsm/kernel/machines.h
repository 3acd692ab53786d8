/* The kernel's machines. */
#pragma once

#include "fsm/machine.h"

enum gw_kernel_model { GW_MODEL_THREAD, GW_MODEL_CPU, GW_MODEL_SYSCALL, GW_MODEL_IRQ, GW_MODEL_SOFTIRQ };

/* `new` lasts from fork to the first wake-up. Neither it nor `dead` is on the timeline. */
enum gw_thread_state { GW_RUNNING, GW_RUNNABLE, GW_BLOCKED, GW_NEW_THREAD, GW_DEAD };

enum gw_thread_transition {
    GW_SWITCH_IN,
    GW_PREEMPT,
    GW_SLEEP,
    GW_DIE,
    GW_WAKE,
    GW_WAKE_RUNNABLE,
    GW_WAKE_RUNNING,
    GW_WAKE_NEW,
};

#define GW_ANY_WAKE (GW_BIT(GW_WAKE) | GW_BIT(GW_WAKE_RUNNABLE) | GW_BIT(GW_WAKE_RUNNING))

/* What a CPU runs. The detail is the thread's id. */
enum gw_cpu_state { GW_IDLE, GW_BUSY };
enum gw_cpu_transition { GW_TO_IDLE, GW_TO_THREAD };

/* System calls and interrupts share one shape. The detail says which call, line or vector. */
enum gw_activity_state { GW_OUTSIDE, GW_INSIDE, GW_ACTIVITY_STATES };
enum gw_activity_transition { GW_ENTER, GW_LEAVE, GW_STAY_OUTSIDE };

extern const struct gw_machine gw_kernel_machines[];
