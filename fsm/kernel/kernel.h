/* The built-in models of a kernel trace: thread, cpu, syscall, irq and softirq. */
#pragma once

#include "core/map.h"
#include "fsm/context.h"

#define GW_KERNEL_CLASSES_MAX (UINT32_C(1) << 31)

struct gw_kernel;

struct gw_kernel *gw_kernel_new(struct gw_context *context);
void gw_kernel_free(struct gw_kernel *kernel); /* Accepts NULL. */

/* Must be the first to fill in the binding. Returns the handler for gw_kernel_read, or GW_NONE. */
uint32_t gw_kernel_bind(struct gw_kernel *kernel, const struct gw_event_class *cls, struct gw_binding *binding);

void gw_kernel_prefetch(const struct gw_kernel *kernel, const struct gw_event *events, size_t count); /* For reading. */

/* Events and holes enter the window, and later leave it. Reading stops when the window's tail has reached `end`, or at
 * a handler that is no kernel class. It returns how many events it has read. */
size_t gw_kernel_read(struct gw_kernel *kernel, const struct gw_event *events, size_t count, uint64_t end);
void gw_kernel_expect_edge(struct gw_kernel *kernel, const struct gw_hole *hole, bool is_end);
/* Takes the window's first record, and perhaps more: none from number `end` on, past until_ns, or of a user's model.
 * notes_ns is when the notes will next be read. */
void gw_kernel_take(struct gw_kernel *kernel, uint64_t end, int64_t until_ns, int64_t notes_ns);
void gw_kernel_take_edge(struct gw_kernel *kernel, const struct gw_edge *edge);

void gw_kernel_start_sweep(struct gw_kernel *kernel);
bool gw_kernel_sweep(struct gw_kernel *kernel, size_t budget); /* Returns whether the sweep is done. */
void gw_kernel_finish(struct gw_kernel *kernel);

/* The thread on a CPU as of the last record that was taken: 0 if it is idle, and GW_NO_TID if that is not certain. Then
 * *gap is the loss that hides it, or 0. */
int64_t gw_kernel_running_tid(const struct gw_kernel *kernel, uint32_t cpu, uint64_t *gap);
const char *gw_kernel_comm(const struct gw_kernel *kernel, int64_t tid); /* See gw_subject. */
bool gw_kernel_has_schedule(const struct gw_kernel *kernel);

struct gw_doubts gw_kernel_doubts(const struct gw_kernel *kernel);
size_t gw_kernel_thread_slots(const struct gw_kernel *k);
size_t gw_kernel_cpu_count(const struct gw_kernel *kernel);
void gw_kernel_models(const struct gw_kernel *kernel, struct gw_model_status status[GW_KERNEL_MODELS]);
