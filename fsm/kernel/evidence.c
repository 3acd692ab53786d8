#include "fsm/kernel/evidence.h"

#include "fsm/kernel/occupancy.h"

/* A thread that seems runnable for longer, and is not seen to run, may be one that the kernel reported wrongly. */
#define RUNNABLE_OPEN_NS_MAX GW_NS_PER_S

int64_t gw_thread_shown_until(void *ctx, const struct gw_instance *x, int64_t end_ns)
{
    const struct gw_kernel *k = ctx;
    const struct gw_thread *thread = gw_thread_at(k, x->id);
    if (x->state == GW_BLOCKED)
        return thread->was_unwoken && !k->context->trust.knows_settings
                   ? GW_TIME_MIN
                   : gw_kernel_recorded_until(k, k->wake_kind, end_ns);
    if (x->state == GW_RUNNABLE && thread->may_be_asleep &&
        (thread->left_cpu_idle || end_ns - x->since_ns > RUNNABLE_OPEN_NS_MAX))
        return GW_TIME_MIN;
    return x->state >= GW_NEW_THREAD ? end_ns : gw_kernel_recorded_until(k, GW_REC_SWITCH, end_ns);
}

int64_t gw_cpu_shown_until(void *ctx, const struct gw_instance *x, int64_t end_ns)
{
    (void)x;
    return gw_kernel_recorded_until(ctx, GW_REC_SWITCH, end_ns);
}

int64_t gw_syscall_shown_until(void *ctx, const struct gw_instance *x, int64_t end_ns)
{
    return gw_kernel_recorded_until(ctx, x->state == GW_INSIDE ? GW_REC_SYSCALL_EXIT : GW_REC_SYSCALL_ENTRY, end_ns);
}

/* Interrupts can be rare, but every switch shows that its CPU is outside them. */
static int64_t interrupt_shown_until(const struct gw_kernel *k, const struct gw_instance *x, uint8_t entry,
                                     uint8_t exit, int64_t end_ns)
{
    if (x->state == GW_INSIDE)
        return gw_kernel_recorded_until(k, exit, end_ns);
    const int64_t switches_ns = gw_kernel_recorded_until(k, GW_REC_SWITCH, end_ns);
    const int64_t entries_ns = gw_kernel_recorded_until(k, entry, end_ns);
    return GW_MAX(switches_ns, entries_ns);
}

int64_t gw_irq_shown_until(void *ctx, const struct gw_instance *x, int64_t end_ns)
{
    return interrupt_shown_until(ctx, x, GW_REC_IRQ_ENTRY, GW_REC_IRQ_EXIT, end_ns);
}

int64_t gw_softirq_shown_until(void *ctx, const struct gw_instance *x, int64_t end_ns)
{
    return interrupt_shown_until(ctx, x, GW_REC_SOFTIRQ_ENTRY, GW_REC_SOFTIRQ_EXIT, end_ns);
}

void gw_evidence_broken_chain(struct gw_kernel *k, const struct gw_cpu *cpu, int64_t time_ns)
{
    if (cpu->newest != GW_NONE && !k->context->opts.is_finished &&
        !gw_expected_holes_follow(&cpu->expected, cpu->newest_ns))
        gw_trust_suspect(&k->context->trust, GW_MODEL_CPU, cpu->newest_ns, time_ns);
}

static struct gw_hole hole_of_absence(uint32_t cpu, int64_t end_ns)
{
    return (struct gw_hole){ .begin_ns = GW_TIME_MIN, .end_ns = end_ns, .cpu = cpu, .models = UINT32_MAX };
}

/* Every stream is a hole until its first packet, so these edges tell which CPUs have one. */
void gw_evidence_edge(struct gw_kernel *k, struct gw_cpu *cpu, const struct gw_hole *hole, bool is_end)
{
    gw_expected_holes_add(&cpu->expected, hole, is_end);
    /* It has been plugged in, and its stream has come a little after its first thread. */
    if (cpu->is_target && !cpu->has_stream) {
        const struct gw_hole absence = hole_of_absence(cpu->id, GW_MAX(hole->begin_ns, k->context->now_ns));
        gw_context_add_edge(k->context, &absence, true);
    }
    k->knows_streams |= !hole->gap && hole->end_ns == GW_TIME_MAX;
    cpu->has_stream = true;
    cpu->is_observed |= is_end;
}

void gw_evidence_odd_target(struct gw_kernel *k, uint8_t kind, uint32_t index, uint32_t target)
{
    if (target >= GW_CPUS_MAX || !k->knows_streams || !gw_is_thread(index))
        return;
    /* sched_waking names the CPU that the thread last ran on. That may have been unplugged since, but only once. */
    struct gw_thread *thread = gw_thread_at(k, index);
    if (kind == GW_REC_WAKING && thread->last_absent_cpu != target + 1) {
        thread->last_absent_cpu = (uint16_t)(target + 1);
        return;
    }
    struct gw_cpu *cpu = gw_kernel_cpu(k, target);
    if (!cpu->has_stream && !cpu->is_target) {
        const struct gw_hole absence = hole_of_absence(target, GW_TIME_MAX);
        gw_coming_add(&cpu->coming, &absence);
        gw_context_add_edge(k->context, &absence, false);
        /* What has left the window was judged as if there were no such CPU. */
        if (k->context->opts.is_finished && k->context->window.head)
            gw_trust_bar(&k->context->trust, ~(1U << GW_MODEL_CPU | 1U << GW_MODEL_IRQ | 1U << GW_MODEL_SOFTIRQ));
    }
    cpu->is_target = true;
}

struct gw_doubts gw_kernel_doubts(const struct gw_kernel *k)
{
    struct gw_doubts doubts = { 0 };
    for (size_t i = k->cpus.len; i--;) {
        if (k->cpus.at[i] && k->cpus.at[i]->is_target && !k->cpus.at[i]->is_observed) {
            gw_doubts_note(&doubts, GW_DOUBT_CPU_UNOBSERVED);
            doubts.unobserved_cpu = (uint32_t)i;
        }
    }
    if (k->enabled[GW_REC_SWITCH] && !k->is_used[GW_MODEL_CPU] && k->context->window.tail)
        gw_doubts_note(&doubts, GW_DOUBT_SWITCHES_ABSENT);
    return doubts;
}
