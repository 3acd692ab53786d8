#include "fsm/engine.h"

#include "core/alloc.h"
#include "fsm/path.h"
#include "fsm/timeline.h"

#include <stdlib.h>
#include <string.h>

/* A filter makes almost every event incoherent. So many are reported, and no more until there has been a pause. */
#define UNEXPLAINED_RUN_MAX 16
#define UNEXPLAINED_PAUSE_NS (60 * GW_NS_PER_S)

void gw_engine_init(struct gw_engine *engine, const struct gw_engine_opts *opts)
{
    const struct gw_machine *machine = opts->machine;
    const struct gw_listener *listener = &opts->trust->opts->listener;
    *engine = (struct gw_engine){
        .opts = *opts,
        .listener = listener,
        .strategy = opts->trust->opts->strategy,
        .is_observed = (opts->hooks->account && listener->on_thread) || listener->on_interval,
        .trusted_from_ns = GW_TIME_MIN,
        .states = gw_alloc(machine->state_count, sizeof *engine->states),
        .edge_count = machine->transition_count * machine->state_count,
        .settling = UINT64_MAX,
    };
    engine->taken = gw_alloc(engine->edge_count, sizeof *engine->taken);
    for (size_t i = 0; i < machine->transition_count; i++)
        for (size_t state = 0; state < machine->state_count; state++)
            engine->states[state].leaving |= (machine->transitions[i].from >> state & 1) << i;
    gw_trust_add(opts->trust, opts->model, engine);
}

void gw_engine_fini(struct gw_engine *engine)
{
    gw_recovered_fini(&engine->recovered);
    free(engine->states);
    free(engine->taken);
    free(engine->own_taken);
    free(engine->lengths.at);
}

void gw_engine_hide(struct gw_engine *engine, uint64_t transitions)
{
    const struct gw_machine *machine = engine->opts.machine;
    engine->hidden = transitions;
    engine->settling = engine->entered_unseen = 0;
    for (size_t i = 0; i < machine->transition_count; i++) {
        const uint64_t to = GW_BIT(machine->transitions[i].to);
        if (gw_engine_drift(engine, to) == to)
            engine->settling |= GW_BIT(i);
        if (transitions >> i & 1 && machine->transitions[i].from != to)
            engine->entered_unseen |= to;
    }
}

uint64_t gw_engine_drift(const struct gw_engine *engine, uint64_t states)
{
    for (uint64_t before = 0; engine->hidden && states != before;) {
        before = states;
        for (size_t i = 0; i < engine->opts.machine->transition_count; i++)
            if (engine->hidden >> i & 1 && engine->opts.machine->transitions[i].from & states)
                states |= GW_BIT(engine->opts.machine->transitions[i].to);
    }
    return states;
}

void gw_engine_trust_from(struct gw_engine *engine, int64_t time_ns)
{
    engine->trusted_from_ns = time_ns;
    engine->is_observed |= time_ns != GW_TIME_MIN;
}

uint64_t gw_engine_steps(const struct gw_engine *engine)
{
    uint64_t steps = engine->steps_in_doubt;
    for (size_t state = 0; state < engine->opts.machine->state_count; state++)
        steps += engine->states[state].stays;
    return steps;
}

double gw_engine_proved_ns(const struct gw_engine *engine)
{
    double proved_ns = 0;
    for (size_t state = 0; state < engine->opts.machine->state_count; state++)
        proved_ns += (double)engine->states[state].proved_ns;
    return proved_ns;
}

void gw_engine_status(const struct gw_engine *engine, struct gw_model_status *status)
{
    const double proved_ns = gw_engine_proved_ns(engine);
    status->name = engine->opts.machine->name;
    status->is_withdrawn = engine->trusted_from_ns == GW_TIME_MAX;
    status->total_ns = proved_ns + engine->unproved_ns;
    status->certain_ns =
        status->is_withdrawn && engine->opts.trust->opts->is_finished ? 0 : GW_MAX(proved_ns - engine->untrusted_ns, 0);
}

bool gw_engine_expects_omissions(const struct gw_engine *engine, int64_t now_ns)
{
    return engine->opts.trust->opts->is_partial || (engine->unexplained_run >= UNEXPLAINED_RUN_MAX &&
                                                    now_ns - engine->last_unexplained_ns < UNEXPLAINED_PAUSE_NS);
}

void gw_engine_start(struct gw_engine *engine, struct gw_instance *x, uint32_t id, const struct gw_holes *holes,
                     int64_t now_ns)
{
    *x = (struct gw_instance){ .id = id, .holes = holes, .state = GW_NO_STATE, .seen = GW_NO_STATE };
    gw_instance_anchor(x, UINT64_MAX, now_ns);
    if (!engine->opts.counts_per_instance)
        return;
    const size_t row_bytes = engine->edge_count * sizeof *engine->own_taken;
    engine->own_taken = gw_vector_reserve(engine->own_taken, &engine->own_cap, (size_t)id + 1, row_bytes);
    memset(engine->own_taken + id * engine->edge_count, 0, row_bytes);
}

void gw_engine_count_own(struct gw_engine *engine, const struct gw_instance *x, size_t edge)
{
    uint32_t *count = &engine->own_taken[x->id * engine->edge_count + edge];
    *count += *count < UINT32_MAX;
}

uint64_t gw_engine_frequency(const struct gw_engine *engine, const struct gw_instance *x, unsigned transition,
                             uint8_t state)
{
    const size_t edge = transition * engine->opts.machine->state_count + state;
    const uint32_t own = engine->own_taken ? engine->own_taken[x->id * engine->edge_count + edge] : 0;
    return own ? own : engine->taken[edge];
}

float gw_engine_share(const struct gw_engine *engine, const struct gw_instance *x, unsigned transition, uint8_t state)
{
    /* One pretended sighting of every choice, and of something else altogether, keeps a guess from reading 1. */
    double all = 1;
    for (uint64_t left = engine->states[state].leaving; left; left &= left - 1)
        all += 1 + (double)gw_engine_frequency(engine, x, (unsigned)__builtin_ctzll(left), state);
    return (float)GW_MIN((1 + (double)gw_engine_frequency(engine, x, transition, state)) / all, 0.99);
}

struct gw_guess gw_engine_place(const struct gw_engine *engine, const struct gw_instance *x, int64_t after_ns,
                                int64_t now_ns)
{
    const bool is_counted = x->loss.gap != 0, is_doubted = gw_instance_is_doubted(x);
    const int64_t begin_ns = is_counted ? x->loss.begin_ns : is_doubted ? x->doubt_from_ns : x->since_ns;
    const int64_t end_ns = is_counted ? x->loss.end_ns : is_doubted ? x->doubt_until_ns : now_ns;
    /* The timeline may have been given out past the gap. The event still belongs in it. */
    after_ns = GW_MAX(after_ns, x->since_ns);
    after_ns = is_counted && after_ns > end_ns ? begin_ns : GW_MAX(after_ns, begin_ns);
    struct gw_guess guess = {
        .earliest_ns = GW_MIN(after_ns, now_ns),
        .gap = x->loss.gap,
        .cpu = is_counted ? x->loss.cpu : GW_NONE,
        .evidence = GW_EVIDENCE_CONTRADICTION | GW_EVIDENCE_FREQUENCY,
        .is_silent = !is_counted && (is_doubted || !x->is_sure || gw_engine_expects_omissions(engine, now_ns)),
    };
    guess.time_ns = guess.earliest_ns;
    guess.latest_ns = GW_CLAMP(end_ns, guess.earliest_ns, now_ns);
    return guess;
}

void gw_engine_contradict(struct gw_engine *engine, const struct gw_instance *x, const struct gw_input *input,
                          bool is_impossible)
{
    const uint64_t gap = is_impossible ? 0 : x->loss.gap;
    engine->contradictions++;
    if (x->seen == GW_NO_STATE || input->is_doubtful ||
        (!gap && (!is_impossible || engine->opts.trust->opts->is_partial)))
        return;
    const bool is_expected = !gap && gw_engine_expects_omissions(engine, input->time_ns);
    if (!gap) {
        const bool continues =
            engine->unexplained_run && input->time_ns - engine->last_unexplained_ns < UNEXPLAINED_PAUSE_NS;
        engine->unexplained_run = continues ? GW_MIN(engine->unexplained_run + 1, UNEXPLAINED_RUN_MAX) : 1;
        engine->last_unexplained_ns = input->time_ns;
        gw_trust_contradict(engine->opts.trust, engine->opts.model, input->time_ns);
    }
    if (is_expected || !engine->listener->on_incoherence)
        return;
    const struct gw_incoherence incoherence = {
        .subject = gw_engine_subject(engine, x),
        .time_ns = input->time_ns,
        .cpu = input->cpu,
        .state = engine->opts.machine->states[x->seen],
        .event = input->event,
        .detail = gw_engine_detail(engine, x->seen, x->seen_detail),
        .gap = gap,
        .agreed_ns = x->agreed_ns,
    };
    engine->listener->on_incoherence(engine->listener->ctx, &incoherence);
}

const struct gw_transition *gw_engine_choose(const struct gw_engine *engine, const struct gw_input *input,
                                             uint8_t state, uint32_t detail)
{
    const uint64_t enabled = state == GW_NO_STATE ? 0 : input->transitions & engine->states[state].leaving;
    if (!enabled)
        return NULL;
    const struct gw_transition *transition = &engine->opts.machine->transitions[__builtin_ctzll(enabled)];
    const bool differs = detail != input->expects && detail != GW_ANY_DETAIL && input->expects != GW_ANY_DETAIL;
    return transition->checks_detail && differs ? NULL : transition;
}

static unsigned index_of(const struct gw_engine *engine, const struct gw_transition *transition)
{
    return (unsigned)(transition - engine->opts.machine->transitions);
}

static uint64_t image(const struct gw_engine *engine, const struct gw_input *input, uint64_t sources)
{
    uint64_t states = 0;
    for (; sources; sources &= sources - 1)
        states |= GW_BIT(gw_engine_choose(engine, input, (uint8_t)__builtin_ctzll(sources), GW_ANY_DETAIL)->to);
    return states;
}

static uint8_t only_state(uint64_t states)
{
    return states & (states - 1) ? GW_NO_STATE : (uint8_t)__builtin_ctzll(states);
}

void gw_engine_step_slow(struct gw_engine *engine, struct gw_instance *x, const struct gw_input *input)
{
    uint64_t sources = gw_machine_sources(engine->opts.machine, input->transitions);
    if (!sources)
        return;
    gw_instance_catch_up(x, input->time_ns, input->cpu);
    const bool is_doubted = gw_instance_is_doubted(x);
    const struct gw_transition *as_seen = gw_engine_choose(engine, input, x->seen, x->seen_detail);
    const bool is_impossible = !is_doubted && (!(x->possible & sources) || (x->is_sure && !as_seen));
    engine->steps_in_doubt++;
    if (x->seen != GW_NO_STATE &&
        (is_impossible || (!as_seen && !(gw_engine_drift(engine, GW_BIT(x->seen)) & ~GW_BIT(x->seen) & sources))))
        gw_engine_contradict(engine, x, input, is_impossible);
    if (!is_doubted && !is_impossible)
        sources &= x->possible;

    if (x->state != GW_NO_STATE && !gw_engine_choose(engine, input, x->state, x->detail))
        gw_engine_repair(engine, x, input, sources);
    const bool proves_past = !is_impossible && !input->is_doubtful && only_state(sources) != GW_NO_STATE &&
                             !(sources & engine->entered_unseen);
    if (x->state == GW_NO_STATE && x->exists && proves_past)
        gw_engine_assume(engine, x, only_state(sources), input->expects, GW_MAX(x->since_ns, x->doubt_until_ns));
    const struct gw_transition *taken = gw_engine_choose(engine, input, x->state, x->detail);
    if (taken && x->is_sure && !is_doubted) {
        const size_t edge = index_of(engine, taken) * engine->opts.machine->state_count + x->state;
        engine->taken[edge]++;
        if (engine->opts.counts_per_instance)
            gw_engine_count_own(engine, x, edge);
    }

    const uint64_t possible = image(engine, input, sources);
    const uint8_t state = taken ? taken->to : only_state(possible);
    const uint8_t seen = as_seen && !is_impossible ? as_seen->to
                         : x->seen == GW_NO_STATE  ? only_state(possible)
                                                   : state;
    const bool stays = state == x->state && input->detail == x->detail;
    /* After a hole, an event that can also come inside its state does not show that it entered it. */
    const bool may_stay = is_doubted && state != GW_NO_STATE && sources >> state & 1 && input->detail == x->detail;
    gw_timeline_close(engine, x, input->time_ns, proves_past, !stays);
    x->is_entered = stays ? x->is_entered : !may_stay;
    const float confidence = stays && x->holes->open ? x->confidence : GW_NO_CONFIDENCE;
    x->state = state;
    x->seen = seen;
    x->detail = x->seen_detail = input->detail;
    x->exists = true;
    gw_instance_anchor(x, gw_engine_drift(engine, possible), input->time_ns);
    x->confidence = confidence;
}
