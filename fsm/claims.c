#include "fsm/claims.h"

#include "fsm/engine.h"

void gw_claims_follow(struct gw_claims *claims, const char *name, uint32_t models)
{
    if (models & ~GW_KERNEL_MODEL_SET)
        gw_map_put(&claims->models_of_name, gw_hash_text(0, name), models);
}

void gw_claims_fini(struct gw_claims *claims)
{
    gw_map_fini(&claims->models_of_name);
}

/* A built-in model that lacks some of its events never runs. */
static bool has_any_run(const struct gw_trust *trust, uint32_t models)
{
    for (; models; models &= models - 1)
        if (gw_engine_steps(trust->models[__builtin_ctz(models)].engine))
            return true;
    return false;
}

static bool is_first(struct gw_claims *claims, const struct gw_claim *own)
{
    for (struct gw_claim *claim = claims->recent; claim < claims->recent + GW_COUNT(claims->recent); claim++) {
        if (claim->event == own->event && !(claim->models & own->models) &&
            (claim->tid == own->tid || claim->tid == GW_NO_TID || own->tid == GW_NO_TID)) {
            claim->models |= own->models;
            return false;
        }
    }
    claims->recent[claims->count++ % GW_COUNT(claims->recent)] = *own;
    return true;
}

bool gw_claims_grant(struct gw_claims *claims, const struct gw_trust *trust, unsigned model,
                     const struct gw_inferred *inferred)
{
    const uint64_t name = claims->models_of_name.len ? gw_hash_text(0, inferred->name) : 0;
    const uint32_t models = gw_map_get(&claims->models_of_name, name);
    if (models == GW_NONE)
        return true;
    const bool is_built_in = has_any_run(trust, models & GW_KERNEL_MODEL_SET);
    if (model < GW_KERNEL_MODELS || is_built_in)
        return model < GW_KERNEL_MODELS && is_built_in;
    return is_first(claims, &(struct gw_claim){ gw_hash(name, inferred->guess.gap), inferred->tid, 1U << model });
}
