/* Follows why threads change state: who woke each, for which CPU and at what priority, and what interrupts are called.
 * It only adds to intervals, so a kernel model that gives out none has no `causes`, and calls none of these. */
#pragma once

#include "fsm/kernel/state.h"

/* Events that no model follows, but that show what a CPU is doing when it wakes a thread. An exit follows its entry. */
enum gw_clue {
    GW_CLUE_NONE,
    GW_CLUE_TIMER_ENTRY,
    GW_CLUE_TIMER_EXIT,
    GW_CLUE_VECTOR_ENTRY, /* One of x86's own interrupts, which have no irq_handler_entry. */
    GW_CLUE_VECTOR_EXIT,
    GW_CLUE_DISK,
    GW_CLUE_NETWORK,
};

enum gw_clue gw_clue_of(const char *event);

struct gw_kernel_causes *gw_causes_new(void);
void gw_causes_free(struct gw_kernel_causes *causes); /* Accepts NULL. */

void gw_causes_bind(struct gw_kernel *k, struct gw_kernel_class *cls, const char *event);
void gw_causes_start_thread(struct gw_kernel *k, uint32_t index);
void gw_causes_prefetch(const struct gw_kernel *k, uint32_t index);

/* What goes with a record in the window's `values`. A system call's exit has its result there. */
int64_t gw_causes_name_value(struct gw_kernel *k, const struct gw_value *name);

static inline int64_t gw_causes_priority_value(int32_t entering, int32_t leaving)
{
    return (int64_t)((uint64_t)(uint32_t)leaving << 32 | (uint32_t)entering);
}

/* Once the models have taken a record. */
void gw_causes_take(struct gw_kernel *k, const struct gw_cpu *cpu, const struct gw_record *record);
void gw_causes_wake(struct gw_kernel *k, const struct gw_record *record, enum gw_wait wait);

/* The engines' hooks. */
void gw_causes_of_thread(void *ctx, const struct gw_instance *x, struct gw_interval *interval);
void gw_causes_of_syscall(void *ctx, const struct gw_instance *x, struct gw_interval *interval);
void gw_causes_of_irq(void *ctx, const struct gw_instance *x, struct gw_interval *interval);
void gw_causes_of_softirq(void *ctx, const struct gw_instance *x, struct gw_interval *interval);
