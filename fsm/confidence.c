#include "fsm/confidence.h"

#include <math.h>

#define EVEN_ODDS 0.5
/* Waits have long tails, so only a stay this many times the typical one is implausible. */
#define LONG_STAY_FACTOR 100
#define PRECEDENTS_PRIOR 2 /* So many stays say half of what there is to say about the next. */

/* The share of a stretch in which a state that held as the holes began is expected to hold still. Stays are taken to
 * be memoryless, and an instance that has left to be in the state as often as any. */
static double hold_confidence(const struct gw_engine *engine, const struct gw_instance *x, int64_t len_ns)
{
    const struct gw_state_tally *tally = &engine->states[x->state];
    if (!gw_instance_is_doubted(x) || !tally->stays || !tally->proved_ns)
        return EVEN_ODDS;
    const int64_t hidden_ns = x->loss.gap ? GW_MIN(x->loss.end_ns - x->loss.begin_ns, len_ns) : len_ns;
    const double stays = (double)GW_MAX(hidden_ns, 1) * (double)tally->stays / (double)tally->proved_ns;
    const double usual = (double)tally->proved_ns / gw_engine_proved_ns(engine);
    return usual + (1 - usual) * -expm1(-stays) / stays;
}

/* A stay cannot be expected to last much longer than such stays do, or than this one has. Past that, the state is only
 * right as often as any instance is in it. */
static double length_limit(const struct gw_engine *engine, const struct gw_instance *x, int64_t begin_ns,
                           int64_t end_ns)
{
    const size_t kind = gw_kind_of_stay(engine, x);
    /* A wait lasts as long as what it waits for, however short the others were. */
    const bool is_wait = kind != x->state && x->waited_in && x->waited_in == (uint16_t)(x->detail + 1);
    if (is_wait || kind >= engine->lengths.len || engine->lengths.at[kind].sum_ns <= 0)
        return 1;
    const struct gw_lengths *lengths = &engine->lengths.at[kind];
    const double typical_ns = lengths->sum_of_squares / lengths->sum_ns; /* Of the stay that a given instant is in. */
    const double lasts_ns = LONG_STAY_FACTOR * GW_MAX(typical_ns, (double)(begin_ns - x->since_ns));
    const double usual = lengths->sum_ns / gw_engine_proved_ns(engine);
    const double limit = usual + (1 - usual) * lasts_ns / (double)(end_ns - begin_ns);
    return (limit * lengths->count + PRECEDENTS_PRIOR) / (lengths->count + PRECEDENTS_PRIOR);
}

float gw_confidence_in(const struct gw_engine *engine, const struct gw_instance *x, int64_t begin_ns, int64_t end_ns,
                       enum gw_proof proof)
{
    const double steps = (double)gw_engine_steps(engine) + 2;
    double confidence = EVEN_ODDS;
    if (proof == GW_PROVED)
        confidence = 1 - ((double)engine->contradictions + 1) / steps;
    else if (proof == GW_UNPROVED)
        confidence = x->confidence >= 0 ? x->confidence : hold_confidence(engine, x, end_ns - begin_ns);
    return (float)GW_CLAMP(GW_MIN(confidence, length_limit(engine, x, begin_ns, end_ns)), 0.01, 0.99);
}
