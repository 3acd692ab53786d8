/* How far to trust a stretch of the timeline that is not certain. */
#pragma once

#include "fsm/engine.h"

/* What the recorded events say of a stretch, if they are all that there were. */
enum gw_proof {
    GW_UNPROVED,
    GW_PROVED_BY_SILENCE, /* No event closes it, and nothing shows that such events were being recorded. */
    GW_PROVED,
};

#define GW_DETAILS_MAX 2048 /* Higher ones share one kind. */

/* Each system call and each interrupt has a length of its own. A thread's id says nothing of the kind. */
GW_INLINE size_t gw_kind_of_stay(const struct gw_engine *engine, const struct gw_instance *x)
{
    const struct gw_machine *machine = engine->opts.machine;
    return machine->states_with_kinds >> x->state & 1 ? machine->state_count + GW_MIN(x->detail, GW_DETAILS_MAX)
                                                      : x->state;
}

/* Learns how long the instance's state lasts, from a stretch that the recorded events prove. */
GW_INLINE void gw_confidence_learn(struct gw_engine *engine, const struct gw_instance *x, int64_t len_ns)
{
    const size_t kind = gw_kind_of_stay(engine, x);
    while (GW_UNLIKELY(engine->lengths.len <= kind))
        *GW_PUSH(engine->lengths) = (struct gw_lengths){ 0 };
    struct gw_lengths *lengths = &engine->lengths.at[kind];
    lengths->count++;
    lengths->sum_ns += (double)len_ns;
    lengths->sum_of_squares += (double)len_ns * (double)len_ns;
}

/* The share of the stretch in which the instance's state is expected to be right. */
float gw_confidence_in(const struct gw_engine *engine, const struct gw_instance *x, int64_t begin_ns, int64_t end_ns,
                       enum gw_proof proof);
