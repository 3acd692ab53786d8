#include "fsm/trust.h"

#include "fsm/engine.h"

static uint32_t with_dependents(const struct gw_trust *trust, uint32_t models)
{
    for (uint32_t before = 0; models != before;) {
        before = models;
        for (uint32_t left = before; left; left &= left - 1)
            models |= trust->models[__builtin_ctz(left)].dependents;
    }
    return models;
}

uint32_t gw_trust_withdrawn(const struct gw_trust *trust)
{
    return trust->barred | with_dependents(trust, trust->contradicted);
}

static void tell_engines(const struct gw_trust *trust)
{
    const uint32_t withdrawn = gw_trust_withdrawn(trust);
    for (unsigned i = 0; i < GW_MODELS_MAX; i++) {
        const struct gw_trust_of_model *model = &trust->models[i];
        if (model->engine)
            gw_engine_trust_from(
                model->engine, withdrawn >> i & 1 ? GW_TIME_MAX : GW_MAX(model->restored_ns, model->suspect_until_ns));
    }
}

void gw_trust_init(struct gw_trust *trust, const struct gw_tracker_opts *opts)
{
    *trust = (struct gw_trust){ .opts = opts, .barred = opts->is_partial ? UINT32_MAX : opts->withdrawn };
    for (unsigned i = 0; i < GW_MODELS_MAX; i++)
        trust->models[i].restored_ns = trust->models[i].suspect_until_ns = GW_TIME_MIN;
}

void gw_trust_add(struct gw_trust *trust, unsigned model, struct gw_engine *engine)
{
    trust->models[model].engine = engine;
    tell_engines(trust);
}

void gw_trust_link(struct gw_trust *trust, uint32_t models, uint32_t dependents)
{
    for (; models; models &= models - 1)
        trust->models[__builtin_ctz(models)].dependents |= dependents;
    if (trust->contradicted)
        tell_engines(trust);
}

void gw_trust_contradict(struct gw_trust *trust, unsigned model, int64_t time_ns)
{
    struct gw_trust_of_model *ours = &trust->models[model];
    const bool is_news = !(with_dependents(trust, trust->contradicted) >> model & 1);
    ours->contradicted_ns = time_ns;
    ours->steps_at_contradiction = gw_engine_steps(ours->engine);
    trust->contradicted |= 1U << model;
    if (!is_news)
        return;
    tell_engines(trust);
    if (trust->opts->listener.on_withdrawn)
        trust->opts->listener.on_withdrawn(trust->opts->listener.ctx, ours->engine->opts.machine->name);
}

void gw_trust_bar(struct gw_trust *trust, uint32_t models)
{
    trust->barred |= models;
    tell_engines(trust);
}

void gw_trust_suspect(struct gw_trust *trust, unsigned model, int64_t first_ns, int64_t second_ns)
{
    for (uint32_t left = with_dependents(trust, 1U << model); left; left &= left - 1) {
        trust->models[__builtin_ctz(left)].suspect_from_ns = first_ns;
        trust->models[__builtin_ctz(left)].suspect_until_ns = second_ns;
    }
    tell_engines(trust);
}

void gw_trust_expect_hole(struct gw_trust *trust, const struct gw_hole *hole)
{
    bool has_lifted = false;
    for (unsigned i = 0; hole->gap && i < GW_MODELS_MAX; i++) {
        struct gw_trust_of_model *model = &trust->models[i];
        if (hole->begin_ns <= model->suspect_until_ns && hole->end_ns >= model->suspect_from_ns) {
            model->suspect_until_ns = GW_TIME_MIN;
            has_lifted = true;
        }
    }
    if (has_lifted)
        tell_engines(trust);
}

void gw_trust_review(struct gw_trust *trust, int64_t now_ns)
{
    const uint32_t before = gw_trust_withdrawn(trust);
    for (uint32_t left = trust->opts->is_finished ? 0 : trust->contradicted; left; left &= left - 1) {
        const struct gw_trust_of_model *model = &trust->models[__builtin_ctz(left)];
        if (now_ns - model->contradicted_ns >= GW_AGREEMENT_NS &&
            gw_engine_steps(model->engine) - model->steps_at_contradiction >= GW_AGREEMENT_STEPS)
            trust->contradicted &= ~(left & -left);
    }
    const uint32_t restored = before & ~gw_trust_withdrawn(trust);
    if (!restored)
        return;
    for (uint32_t left = restored; left; left &= left - 1)
        trust->models[__builtin_ctz(left)].restored_ns = now_ns;
    tell_engines(trust);
    if (trust->opts->listener.on_restored)
        trust->opts->listener.on_restored(trust->opts->listener.ctx);
}
