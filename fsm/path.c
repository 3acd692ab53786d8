#include "fsm/path.h"

#include <math.h>
#include <string.h>

#define EXTRA_EVENT_COST 0.7F /* Of two paths that are as usual, the shorter is twice as likely. */
#define TOO_LONG_COST 20.0F   /* For a path of more events than were lost. */

struct route {
    struct gw_path path;
    uint8_t target;
    float cost;
    float chance; /* That it is the right one. */
    bool is_whole_gap;
};

struct weights {
    float of[GW_TRANSITIONS_MAX * GW_STATES_MAX];
};

/* For the thesis, a transition seen n times weighs 1/n. For `best` it weighs the log of its odds from its state. */
static void weigh(const struct gw_engine *engine, const struct gw_instance *x, struct weights *weights)
{
    const struct gw_machine *machine = engine->opts.machine;
    for (unsigned i = 0; i < machine->transition_count; i++) {
        for (uint64_t from = machine->transitions[i].from; from; from &= from - 1) {
            const uint8_t state = (uint8_t)__builtin_ctzll(from);
            weights->of[i * machine->state_count + state] =
                engine->strategy == GW_STRATEGY_BEST ? EXTRA_EVENT_COST - logf(gw_engine_share(engine, x, i, state))
                                                     : 1 / (float)GW_MAX(gw_engine_frequency(engine, x, i, state), 1);
        }
    }
}

/* An instance that is in the right state with the wrong detail has to leave it and come back. */
static bool find_path(const struct gw_engine *engine, const struct gw_instance *x, const struct weights *weights,
                      uint8_t target, struct gw_path *path)
{
    const struct gw_machine *machine = engine->opts.machine;
    if (target != x->state)
        return gw_machine_find_path(machine, weights->of, x->state, target, path);
    const uint8_t way_out = (uint8_t)__builtin_ctzll(engine->states[x->state].leaving);
    if (!gw_machine_find_path(machine, weights->of, machine->transitions[way_out].to, target, path) ||
        path->len == GW_STATES_MAX)
        return false;
    memmove(path->transitions + 1, path->transitions, path->len++);
    path->transitions[0] = way_out;
    return true;
}

static float path_cost(const struct gw_engine *engine, const struct gw_instance *x, const struct weights *weights,
                       const struct gw_path *path)
{
    const struct gw_machine *machine = engine->opts.machine;
    float cost = x->loss.gap && x->loss.events_lost && path->len > x->loss.events_lost ? TOO_LONG_COST : 0;
    uint8_t state = x->state;
    for (size_t i = 0; i < path->len; state = machine->transitions[path->transitions[i++]].to)
        cost += weights->of[path->transitions[i] * machine->state_count + state];
    return cost;
}

/* The thesis aims for the state in which the recorded event is most frequent, however far that is. `best` weighs the
 * way there too. */
static struct route choose_route(const struct gw_engine *engine, const struct gw_instance *x,
                                 const struct gw_input *input, uint64_t sources)
{
    const bool is_best = engine->strategy == GW_STRATEGY_BEST;
    struct weights weights;
    struct route best = { .target = (uint8_t)__builtin_ctzll(sources), .cost = INFINITY };
    float total = 0;
    weigh(engine, x, &weights);
    for (; sources; sources &= sources - 1) {
        struct route route = { .target = (uint8_t)__builtin_ctzll(sources) };
        const size_t last =
            (size_t)(gw_engine_choose(engine, input, route.target, GW_ANY_DETAIL) - engine->opts.machine->transitions);
        if (!find_path(engine, x, &weights, route.target, &route.path))
            continue;
        route.cost = weights.of[last * engine->opts.machine->state_count + route.target];
        route.cost += is_best ? path_cost(engine, x, &weights, &route.path) : 0;
        total += expf(-route.cost);
        best = route.cost < best.cost ? route : best;
    }
    best.chance = is_best && total > 0 ? expf(-best.cost) / total : 1;
    return best;
}

/* How long an instance usually stays in a state. The thesis takes all stays to be as long. */
static double usual_stay(const struct gw_engine *engine, uint8_t state)
{
    const struct gw_state_tally *tally = &engine->states[state];
    return engine->strategy == GW_STRATEGY_BEST ? ((double)tally->proved_ns + 1) / ((double)tally->stays + 1) : 1;
}

static void follow(struct gw_engine *engine, struct gw_instance *x, const struct gw_input *input, struct route route)
{
    const struct gw_transition *transitions = engine->opts.machine->transitions;
    struct gw_guess guess = gw_engine_place(engine, x, GW_TIME_MIN, input->time_ns);
    guess.evidence = route.is_whole_gap ? GW_EVIDENCE_COUNT | GW_EVIDENCE_HABIT : guess.evidence;
    guess.is_silent |= input->is_doubtful;
    guess.cpu = guess.cpu == GW_NONE ? input->cpu : guess.cpu;
    double total = usual_stay(engine, x->state), passed = 0;
    for (size_t i = 0; i < route.path.len; i++)
        total += usual_stay(engine, transitions[route.path.transitions[i]].to);

    for (size_t i = 0; i < route.path.len; i++) {
        const uint8_t transition = route.path.transitions[i];
        const uint32_t detail = i + 1 == route.path.len ? input->expects : GW_ANY_DETAIL;
        const int64_t span_ns = guess.latest_ns - guess.earliest_ns;
        passed += usual_stay(engine, x->state);
        guess.time_ns = guess.earliest_ns + GW_MIN(gw_whole_ns((double)span_ns * passed / total), span_ns);
        guess.confidence =
            GW_MAX(route.chance * (route.is_whole_gap ? 1 : gw_engine_share(engine, x, transition, x->state)), 0.01F);
        if (!guess.is_silent && !(engine->hidden >> transition & 1))
            engine->opts.hooks->report(engine->opts.ctx, x, transition, detail, &guess);
        gw_engine_assume(engine, x, transitions[transition].to, detail, guess.time_ns);
    }
    if (!route.path.len)
        gw_engine_assume(engine, x, route.target, input->expects, gw_guess_spread(&guess, 0, 1));
}

void gw_engine_repair(struct gw_engine *engine, struct gw_instance *x, const struct gw_input *input, uint64_t sources)
{
    follow(engine, x, input, choose_route(engine, x, input, sources));
}

/* The ways to be in one state after some number of events. */
struct arrival {
    float best, all; /* The chance of the likeliest, and of all together. */
    uint8_t from, transition;
};

static void spread(const struct gw_engine *engine, const struct gw_instance *x, const struct arrival *now,
                   struct arrival *next)
{
    const struct gw_machine *machine = engine->opts.machine;
    for (uint8_t state = 0; state < machine->state_count; state++) {
        for (uint64_t left = now[state].all > 0 ? engine->states[state].leaving : 0; left; left &= left - 1) {
            const uint8_t transition = (uint8_t)__builtin_ctzll(left);
            const float share = gw_engine_share(engine, x, transition, state);
            struct arrival *to = &next[machine->transitions[transition].to];
            to->all += now[state].all * share;
            if (now[state].best * share > to->best)
                *to = (struct arrival){ now[state].best * share, to->all, state, transition };
        }
    }
}

void gw_engine_fill(struct gw_engine *engine, struct gw_instance *x, const struct gw_input *input, size_t count,
                    float chance)
{
    struct arrival arrivals[GW_FILL_EVENTS_MAX + 1][GW_STATES_MAX] = { 0 };
    arrivals[0][x->state] = (struct arrival){ 1, 1 };
    for (size_t step = 0; step < count; step++)
        spread(engine, x, arrivals[step], arrivals[step + 1]);
    struct route route = { .path.len = count, .is_whole_gap = true };
    float total = 0;
    for (uint8_t state = 0; state < engine->opts.machine->state_count; state++) {
        const struct gw_transition *last = gw_engine_choose(engine, input, state, GW_ANY_DETAIL);
        const float share =
            last ? gw_engine_share(engine, x, (unsigned)(last - engine->opts.machine->transitions), state) : 0;
        total += arrivals[count][state].all * share;
        if (arrivals[count][state].best * share > route.chance) {
            route.chance = arrivals[count][state].best * share;
            route.target = state;
        }
    }
    /* Otherwise the gap held other instances' events, and the input follows straight on. */
    const struct gw_transition *direct = gw_engine_choose(engine, input, x->state, GW_ANY_DETAIL);
    const float otherwise =
        direct ? gw_engine_share(engine, x, (unsigned)(direct - engine->opts.machine->transitions), x->state) : total;
    route.chance = total > 0 ? chance * route.chance / (chance * total + (1 - chance) * otherwise) : 0;
    if (route.chance < 0.5F)
        return;
    for (uint8_t state = route.target; count; state = arrivals[count--][state].from)
        route.path.transitions[count - 1] = arrivals[count][state].transition;
    follow(engine, x, input, route);
}
