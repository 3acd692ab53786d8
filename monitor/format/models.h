/* Records name their model. What treats the kernel's models apart goes by their numbers. */
#pragma once

#include "fsm/kernel/machines.h"

#include <string.h>

#define GW_MODEL_OF_USER ((enum gw_kernel_model)(GW_MODEL_SOFTIRQ + 1))

/* A user's model cannot have the name of one of the kernel's. */
static inline enum gw_kernel_model gw_model_number(const char *name)
{
    enum gw_kernel_model model = GW_MODEL_THREAD;
    while (model < GW_MODEL_OF_USER &&
           (name[0] != gw_kernel_machines[model].name[0] || strcmp(name, gw_kernel_machines[model].name) != 0))
        model++;
    return model;
}

static inline bool gw_model_is_per_cpu(enum gw_kernel_model model)
{
    return model == GW_MODEL_CPU || model == GW_MODEL_IRQ || model == GW_MODEL_SOFTIRQ;
}

/* Something that is entered and left. */
static inline bool gw_model_is_activity(enum gw_kernel_model model)
{
    return model == GW_MODEL_SYSCALL || model == GW_MODEL_IRQ || model == GW_MODEL_SOFTIRQ;
}
