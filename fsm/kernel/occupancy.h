/* Keeps threads and CPUs in agreement where switches are missing: a CPU runs one thread, a thread runs on one CPU, and
 * the switch that ends one run starts another. */
#pragma once

#include "fsm/kernel/planned.h"

void gw_cpu_hole_begins(struct gw_kernel *k, struct gw_cpu *cpu, const struct gw_hole *hole);
void gw_cpu_hole_ends(struct gw_kernel *k, struct gw_cpu *cpu, int64_t end_ns);

/* For a record on a CPU that is not clear, or whose subject is not the CPU's current thread. */
void gw_cpu_reconsider(struct gw_kernel *k, struct gw_cpu *cpu, const struct gw_record *record);

/* Gives out the time up to end_ns as unknown, for a CPU whose stream has not begun by then. */
void gw_cpu_give_unobserved(struct gw_kernel *k, struct gw_cpu *cpu, int64_t end_ns);

/* For a system call on a CPU that is believed idle. */
void gw_cpu_call_while_idle(struct gw_kernel *k, struct gw_cpu *cpu, const struct gw_record *record);

/* The next record in the window that shows what the CPU runs, if there is one before its next hole. */
struct gw_record *gw_cpu_find_witness(const struct gw_kernel *k, const struct gw_cpu *cpu);

/* Infers a switch from the CPU's current thread to another, which must be on no CPU. */
void gw_cpu_infer_switch(struct gw_kernel *k, struct gw_cpu *cpu, uint32_t way_out, uint32_t next,
                         struct gw_guess guess);

/* Infers whatever a thread needs before it can be switched in: that it left another CPU, and was woken. */
void gw_thread_make_ready(struct gw_kernel *k, uint32_t index, struct gw_guess guess);

/* Takes a thread off the CPU that it is believed to run on, by now, because it has been seen elsewhere. */
void gw_thread_evict(struct gw_kernel *k, uint32_t index, uint32_t way_out);

/* A thread that is not its process's leader takes the leader's id when it calls execve. */
void gw_cpu_swap_ids(struct gw_kernel *k, struct gw_cpu *cpu, uint32_t index);
