/* Gathers the plain intervals of system calls into batches. A batch must be given out before any other finding, and
 * before a thread's name can change. */
#pragma once

#include "fsm/confidence.h"
#include "fsm/kernel/state.h"

/* A form's number, below the system call's. */
enum { GW_CALL_IS_INSIDE = 1, GW_CALL_BEGINS = 2, GW_CALL_HAS_RESULT = 4, GW_CALL_SHIFT = 3 };

void gw_calls_give(struct gw_kernel *k);

GW_INLINE void gw_calls_flush(struct gw_kernel *k)
{
    if (k->call_count)
        gw_calls_give(k);
}

/* As gw_engine_move, for the record that is being taken. */
GW_INLINE void gw_calls_move(struct gw_kernel *k, struct gw_thread *thread, const struct gw_record *record,
                             bool is_exit)
{
    struct gw_engine *engine = &k->engines[GW_MODEL_SYSCALL];
    struct gw_instance *x = &thread->syscall;
    const uint8_t from = is_exit ? GW_INSIDE : GW_OUTSIDE, to = is_exit ? GW_OUTSIDE : GW_INSIDE;
    const uint32_t detail = is_exit ? 0 : record->detail;
    const int64_t len_ns = record->time_ns - x->since_ns;
    if (!k->calls || GW_UNLIKELY(x->since_ns < engine->trusted_from_ns || len_ns <= 0 ||
                                 !gw_recovered_is_empty(&engine->recovered))) {
        gw_calls_flush(k);
        gw_engine_move(engine, x, from, to, detail, record->time_ns);
        return;
    }
    const struct gw_window *window = &k->context->window;
    struct gw_plain_interval *plain = &k->calls[k->call_count++];
    plain->begin_ns = x->since_ns;
    plain->end_ns = record->time_ns;
    plain->result = is_exit ? window->values[record - window->ring] : 0;
    plain->lane = thread->lane;
    plain->form = x->is_entered ? GW_CALL_BEGINS : 0;
    if (is_exit)
        plain->form |= (x->detail + 1) << GW_CALL_SHIFT | GW_CALL_IS_INSIDE |
                       (k->classes.at[record->cls].has_result ? GW_CALL_HAS_RESULT : 0);
    plain->instance = x->id;
    engine->states[from].stays++;
    engine->states[from].proved_ns += (uint64_t)len_ns;
    gw_confidence_learn(engine, x, len_ns);
    x->since_ns = record->time_ns;
    x->state = to;
    x->detail = detail;
    x->is_entered = true;
}
