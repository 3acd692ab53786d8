#include "fsm/kernel/calls.h"

#include "fsm/confidence.h"
#include "fsm/timeline.h"

/* A form's number, below the system call's. */
enum { CALL_IS_INSIDE = 1, CALL_BEGINS = 2, CALL_HAS_RESULT = 4, CALL_SHIFT = 3 };

static void expand(void *ctx, const struct gw_plain_interval *plain, struct gw_interval *interval)
{
    const struct gw_kernel *k = ctx;
    const struct gw_engine *engine = &k->engines[GW_MODEL_SYSCALL];
    const uint8_t state = plain->form & CALL_IS_INSIDE ? GW_INSIDE : GW_OUTSIDE;
    const bool has_result = plain->form & CALL_HAS_RESULT;
    *interval = (struct gw_interval){
        .subject = gw_engine_subject(engine, &gw_thread_at(k, plain->instance)->syscall),
        .state = engine->opts.machine->states[state],
        .detail = gw_engine_detail(engine, state, (plain->form >> CALL_SHIFT) - 1),
        .begin_ns = plain->begin_ns,
        .end_ns = plain->end_ns,
        .certainty = GW_CERTAIN,
        .confidence = 1,
        .edges = GW_EDGES_TOLD | GW_STAY_ENDS | (plain->form & CALL_BEGINS ? GW_STAY_BEGINS : 0),
        .has_result = has_result,
        .result = has_result ? plain->result : 0,
    };
}

/* What a run of calls needs, kept apart so that it can stay in registers. */
struct run {
    struct gw_plain_interval *next; /* NULL unless intervals are given out. */
    uint64_t exits, inside_ns, all_ns;
};

static bool can_run(const struct gw_kernel *k)
{
    const struct gw_engine *engine = &k->engines[GW_MODEL_SYSCALL];
    return k->is_used[GW_MODEL_SYSCALL] &&
           (k->calls ? gw_recovered_is_empty(&engine->recovered) : !engine->is_observed);
}

GW_INLINE void note_interval(struct gw_kernel *k, struct run *run, struct gw_thread *thread,
                             const struct gw_record *record, uint32_t if_exit)
{
    const struct gw_window *window = &k->context->window;
    struct gw_instance *x = &thread->syscall;
    struct gw_plain_interval *plain = run->next++;
    const uint32_t exit_form = (x->detail + 1) << CALL_SHIFT | CALL_IS_INSIDE |
                               k->classes.at[record->cls].has_result * (uint32_t)CALL_HAS_RESULT;
    plain->begin_ns = x->since_ns;
    plain->end_ns = record->time_ns;
    plain->result = window->values[record - window->ring] & (int32_t)if_exit;
    plain->lane = thread->lane;
    plain->form = x->is_entered * (uint32_t)CALL_BEGINS | (exit_form & if_exit);
    plain->instance = x->id;
    gw_confidence_learn(&k->engines[GW_MODEL_SYSCALL], x, record->time_ns - x->since_ns);
    x->is_entered = true;
}

/* As gw_engine_step. Entries and exits of several CPUs come in no predictable order, so both take the same path. */
GW_INLINE bool step(struct gw_kernel *k, struct run *run, struct gw_thread *thread, const struct gw_record *record,
                    bool gives)
{
    struct gw_instance *x = &thread->syscall;
    const uint32_t is_exit = (uint32_t)record->kind - GW_REC_SYSCALL_ENTRY, if_exit = -is_exit;
    const int64_t len_ns = record->time_ns - x->since_ns;
    _Static_assert(GW_OUTSIDE == 0 && GW_INSIDE == 1, "an event leaves the state that is_exit numbers");
    if (GW_UNLIKELY(!record->is_paired || !gw_instance_is_settled(x) || x->state != is_exit ||
                    (x->detail ^ record->detail) & if_exit ||
                    (gives && (len_ns <= 0 || x->since_ns < k->engines[GW_MODEL_SYSCALL].trusted_from_ns))))
        return false;
    if (gives)
        note_interval(k, run, thread, record, if_exit);
    run->exits += is_exit;
    run->inside_ns += (uint64_t)len_ns * is_exit;
    run->all_ns += (uint64_t)len_ns;
    x->since_ns = record->time_ns;
    x->state = (uint8_t)(is_exit ^ 1);
    x->detail = record->detail & ~if_exit;
    return true;
}

GW_INLINE void end_run(struct gw_kernel *k, const struct run *run, size_t count)
{
    struct gw_engine *engine = &k->engines[GW_MODEL_SYSCALL];
    engine->taken[GW_LEAVE * GW_ACTIVITY_STATES + GW_INSIDE] += run->exits;
    engine->taken[GW_ENTER * GW_ACTIVITY_STATES + GW_OUTSIDE] += count - run->exits;
    engine->states[GW_INSIDE].stays += run->exits;
    engine->states[GW_OUTSIDE].stays += count - run->exits;
    engine->states[GW_INSIDE].proved_ns += run->inside_ns;
    engine->states[GW_OUTSIDE].proved_ns += run->all_ns - run->inside_ns;
    if (k->calls)
        engine->listener->on_batch(engine->listener->ctx, &(struct gw_interval_batch){ k->calls, count, k, expand });
}

bool gw_calls_take(struct gw_kernel *k, struct gw_thread *thread, const struct gw_record *record)
{
    struct run run = { k->calls };
    if (!can_run(k) || !step(k, &run, thread, record, k->calls))
        return false;
    end_run(k, &run, 1);
    return true;
}

GW_INLINE const struct gw_record *take_run(struct gw_kernel *k, const struct gw_record *first,
                                           const struct gw_record *end, int64_t until_ns, bool gives, bool is_noting)
{
    struct gw_cpu *const *cpus = k->cpus.at;
    struct gw_thread *threads = k->threads.at;
    struct run run = { k->calls };
    const struct gw_record *record = first;
    for (; record < end && gw_is_syscall(record->kind) && record->time_ns <= until_ns; record++) {
        __builtin_prefetch(record + GW_RECORDS_AHEAD);
        struct gw_cpu *cpu = cpus[record->cpu];
        const uint32_t index = cpu->current;
        if (GW_UNLIKELY(!cpu->is_clear || !gw_is_thread(index) ||
                        (record->subject != GW_NONE && record->subject != index)) ||
            !step(k, &run, &threads[index], record, gives))
            break;
        if (is_noting)
            gw_history_note(k, cpu, record);
    }
    if (record > first) {
        k->context->now_ns = record[-1].time_ns;
        k->context->window.head += (uint64_t)(record - first);
        end_run(k, &run, (size_t)(record - first));
    }
    return record;
}

const struct gw_record *gw_calls_take_run(struct gw_kernel *k, const struct gw_record *record,
                                          const struct gw_record *end, int64_t until_ns)
{
    if (!can_run(k))
        return record;
    if (k->calls)
        return take_run(k, record, end, until_ns, true, k->is_noting);
    return k->is_noting ? take_run(k, record, end, until_ns, false, true)
                        : take_run(k, record, end, until_ns, false, false);
}
