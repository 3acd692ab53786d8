#include "fsm/kernel/describe.h"

#include "fsm/kernel/account.h"
#include "fsm/kernel/causes.h"
#include "fsm/kernel/evidence.h"

#include <string.h>

static const char *comm_of(const struct gw_kernel *k, uint32_t index)
{
    return gw_is_thread(index) && gw_thread_at(k, index)->comm[0] ? gw_thread_at(k, index)->comm : NULL;
}

static int64_t tid_of(const struct gw_kernel *k, uint32_t index)
{
    return index == GW_NONE ? GW_NO_TID : (int64_t)gw_thread_at(k, index)->tid;
}

static void describe_caller(void *ctx, const struct gw_instance *x, struct gw_subject *subject)
{
    subject->tid = tid_of(ctx, x->id);
    subject->comm = comm_of(ctx, x->id);
}

static void describe_thread(void *ctx, const struct gw_instance *x, struct gw_subject *subject)
{
    describe_caller(ctx, x, subject);
    subject->cpu = x->state == GW_RUNNING ? gw_thread_at(ctx, x->id)->cpu : GW_NONE;
}

static void describe_cpu(void *ctx, const struct gw_instance *x, struct gw_subject *subject)
{
    (void)ctx;
    subject->cpu = x->id;
    subject->key.kind = GW_FIELD_SIGNED;
    subject->key.value.i = x->id;
}

static struct gw_datum number_or_none(const char *name, uint32_t number)
{
    return number == GW_ANY_DETAIL ? gw_datum_none(name) : gw_datum_int(name, number);
}

static struct gw_datum name_occupant(void *ctx, uint8_t state, uint32_t tid)
{
    (void)ctx;
    return state == GW_BUSY ? number_or_none("running_tid", tid) : gw_datum_none(NULL);
}

static struct gw_datum name_syscall(void *ctx, uint8_t state, uint32_t syscall)
{
    const struct gw_kernel *k = ctx;
    if (state != GW_INSIDE || syscall == GW_ANY_DETAIL)
        return gw_datum_none(state == GW_INSIDE ? "syscall" : NULL);
    return gw_datum_text("syscall", k->syscalls.at[syscall].name, SIZE_MAX);
}

static struct gw_datum name_irq(void *ctx, uint8_t state, uint32_t irq)
{
    (void)ctx;
    return state == GW_INSIDE ? number_or_none("irq", irq) : gw_datum_none(NULL);
}

static struct gw_datum name_softirq(void *ctx, uint8_t state, uint32_t vector)
{
    (void)ctx;
    return state == GW_INSIDE ? number_or_none("vec", vector) : gw_datum_none(NULL);
}

static struct gw_datum comm_field(const struct gw_kernel *k, const char *name, uint32_t index)
{
    return comm_of(k, index) ? gw_datum_text(name, comm_of(k, index), GW_COMM_BYTES) : gw_datum_none(name);
}

static void report(struct gw_kernel *k, enum gw_kernel_model model, uint32_t about, struct gw_inferred inferred)
{
    const bool is_per_cpu = model == GW_MODEL_IRQ || model == GW_MODEL_SOFTIRQ;
    inferred.subject =
        (struct gw_subject){ .model = gw_kernel_machines[model].name,
                             .tid = tid_of(k, about),
                             .comm = comm_of(k, about),
                             .key = is_per_cpu ? gw_datum_int("key", inferred.guess.cpu) : gw_datum_none("key"),
                             .cpu = inferred.guess.cpu };
    if (!inferred.guess.is_silent && inferred.name)
        gw_context_report(k->context, model, &inferred);
}

void gw_report_switch(struct gw_kernel *k, uint32_t prev, uint32_t way_out, uint32_t next, const struct gw_guess *guess)
{
    const int64_t dead = k->state_encoding == GW_STATES_REPORTED ? GW_PREV_EXIT_DEAD
                         : k->state_encoding == GW_STATES_RAW    ? GW_PREV_DEAD_RAW
                                                                 : GW_PREV_DEAD_BEFORE_4_14;
    const struct gw_datum fields[] = {
        comm_field(k, "prev_comm", prev),
        gw_datum_int("prev_tid", tid_of(k, prev)),
        gw_datum_int("prev_state", way_out == GW_DIE ? dead : way_out == GW_SLEEP),
        comm_field(k, "next_comm", next),
        gw_datum_int("next_tid", tid_of(k, next)),
    };
    report(k, GW_MODEL_THREAD, gw_is_thread(next) ? next : prev,
           (struct gw_inferred){ .name = "sched_switch", tid_of(k, prev), *guess, fields, GW_COUNT(fields) });
}

void gw_report_wakeup(struct gw_kernel *k, enum gw_record_kind kind, uint32_t actor, uint32_t woken,
                      const struct gw_guess *guess)
{
    const struct gw_datum fields[] = { comm_field(k, "comm", woken), gw_datum_int("tid", tid_of(k, woken)) };
    report(k, GW_MODEL_THREAD, woken,
           (struct gw_inferred){ .name = k->enabled[kind], tid_of(k, actor), *guess, fields, GW_COUNT(fields) });
}

void gw_report_event(struct gw_kernel *k, enum gw_kernel_model model, const char *name, uint32_t actor, uint32_t target,
                     const struct gw_guess *guess)
{
    const bool is_fork = name && name == k->enabled[GW_REC_FORK], has_target = gw_is_thread(target);
    const struct gw_datum field = gw_datum_int(is_fork ? "child_tid" : "tid", tid_of(k, target));
    report(k, model, has_target ? target : actor,
           (struct gw_inferred){ .name = name, tid_of(k, actor), *guess, &field, has_target });
}

void gw_report_interrupt(struct gw_kernel *k, enum gw_record_kind kind, uint32_t actor, uint32_t number,
                         const struct gw_guess *guess)
{
    const bool is_soft = kind >= GW_REC_SOFTIRQ_ENTRY;
    const struct gw_datum field = number_or_none(is_soft ? "vec" : "irq", number);
    report(k, is_soft ? GW_MODEL_SOFTIRQ : GW_MODEL_IRQ, GW_NONE,
           (struct gw_inferred){ .name = k->enabled[kind], tid_of(k, actor), *guess, &field, 1 });
}

/* The engine is left only the wake-ups to infer: a switch involves a CPU and two threads. */
static void report_thread(void *ctx, const struct gw_instance *x, unsigned transition, uint32_t detail,
                          const struct gw_guess *guess)
{
    (void)detail;
    struct gw_kernel *k = ctx;
    gw_report_wakeup(k, transition == GW_WAKE_NEW ? GW_REC_WAKEUP_NEW : k->wake_kind, GW_NONE, x->id, guess);
}

static void report_syscall(void *ctx, const struct gw_instance *x, unsigned transition, uint32_t detail,
                           const struct gw_guess *guess)
{
    struct gw_kernel *k = ctx;
    const bool is_exit = transition == GW_LEAVE;
    const uint32_t syscall = is_exit ? x->detail : detail;
    const char *name = NULL;
    if (syscall != GW_ANY_DETAIL)
        name = is_exit ? k->syscalls.at[syscall].exit : k->syscalls.at[syscall].entry;
    gw_report_event(k, GW_MODEL_SYSCALL, is_exit && !name ? k->any_syscall_exit : name, x->id, GW_NONE, guess);
}

static void report_irq(void *ctx, const struct gw_instance *x, unsigned transition, uint32_t detail,
                       const struct gw_guess *guess)
{
    gw_report_interrupt(ctx, GW_REC_IRQ_ENTRY + transition, GW_NONE, transition == GW_LEAVE ? x->detail : detail,
                        guess);
}

static void report_softirq(void *ctx, const struct gw_instance *x, unsigned transition, uint32_t detail,
                           const struct gw_guess *guess)
{
    gw_report_interrupt(ctx, GW_REC_SOFTIRQ_ENTRY + transition, GW_NONE, transition == GW_LEAVE ? x->detail : detail,
                        guess);
}

static void report_nothing(void *ctx, const struct gw_instance *x, unsigned transition, uint32_t detail,
                           const struct gw_guess *guess)
{
    (void)ctx, (void)x, (void)transition, (void)detail, (void)guess;
}

const struct gw_engine_hooks gw_kernel_hooks[GW_KERNEL_MODELS] = {
    [GW_MODEL_THREAD] = { describe_thread, NULL, report_thread, gw_account_stretch, gw_thread_shown_until,
                          gw_causes_of_thread },
    [GW_MODEL_CPU] = { describe_cpu, name_occupant, report_nothing, NULL, gw_cpu_shown_until },
    [GW_MODEL_SYSCALL] = { describe_caller, name_syscall, report_syscall, NULL, gw_syscall_shown_until,
                           gw_causes_of_syscall },
    [GW_MODEL_IRQ] = { describe_cpu, name_irq, report_irq, NULL, gw_irq_shown_until, gw_causes_of_irq },
    [GW_MODEL_SOFTIRQ] = { describe_cpu, name_softirq, report_softirq, NULL, gw_softirq_shown_until,
                           gw_causes_of_softirq },
};
