#include "fsm/kernel/calls.h"

#include "fsm/timeline.h"

static void expand(void *ctx, const struct gw_plain_interval *plain, struct gw_interval *interval)
{
    const struct gw_kernel *k = ctx;
    const struct gw_engine *engine = &k->engines[GW_MODEL_SYSCALL];
    const uint8_t state = plain->form & GW_CALL_IS_INSIDE ? GW_INSIDE : GW_OUTSIDE;
    const bool has_result = plain->form & GW_CALL_HAS_RESULT;
    *interval = (struct gw_interval){
        .subject = gw_engine_subject(engine, &gw_thread_at(k, plain->instance)->syscall),
        .state = engine->opts.machine->states[state],
        .detail = gw_engine_detail(engine, state, (plain->form >> GW_CALL_SHIFT) - 1),
        .begin_ns = plain->begin_ns,
        .end_ns = plain->end_ns,
        .certainty = GW_CERTAIN,
        .confidence = 1,
        .edges = GW_EDGES_TOLD | GW_STAY_ENDS | (plain->form & GW_CALL_BEGINS ? GW_STAY_BEGINS : 0),
        .has_result = has_result,
        .result = has_result ? plain->result : 0,
    };
}

void gw_calls_give(struct gw_kernel *k)
{
    const struct gw_listener *listener = &k->context->opts.listener;
    const struct gw_interval_batch batch = { k->calls, k->call_count, k, expand };
    k->call_count = 0;
    listener->on_batch(listener->ctx, &batch);
}
