#include "monitor/stays/measure.h"

#include <string.h>

static const struct gw_measure kernel_measures[] = {
    /* A switch to sleep, the wake-up, and the switch in. */
    { "wakeup", "thread", "wake-up", "runnable", GW_WAIT_WAKEUP, 3, 1, .is_scheduler = true },
    { "first_run", "thread", "first run", "runnable", GW_WAIT_FIRST_RUN, 2, 2, .is_scheduler = true },
    { "syscall", "syscall", "system call", "syscall", GW_WAIT_UNKNOWN, 2, 2, .has_guessed_threads = true },
    { "irq", "irq", "interrupt", "irq", GW_WAIT_UNKNOWN, 2, 2, .is_per_cpu = true },
    { "softirq", "softirq", "soft interrupt", "softirq", GW_WAIT_UNKNOWN, 2, 2, .is_per_cpu = true },
    { "thread", "thread", "stay", NULL, GW_WAIT_UNKNOWN, 2, 1, .is_scheduler = true },
    { "cpu", "cpu", "stay", NULL, GW_WAIT_UNKNOWN, 1, 1, .is_scheduler = true, .is_per_cpu = true },
};

struct gw_measure gw_measure_named(const char *name)
{
    for (size_t i = 0; i < GW_COUNT(kernel_measures); i++)
        if (strcmp(name, kernel_measures[i].name) == 0)
            return kernel_measures[i];
    return (struct gw_measure){ name, name, "stay", NULL, GW_WAIT_UNKNOWN, 2, 2, .is_users = true };
}
