/* Runs the instances of one machine: follows their state, says how certain it is, finds the events that contradict it,
 * and infers the ones that are missing. What an instance is, and which holes can hide its changes, is up to a binding.
 *
 * An instance has three views of its state:
 *   state     what the timeline shows, inferred events included;
 *   seen      where the recorded events alone lead, which is what an incoherence contradicts;
 *   possible  every state that the recorded events and the holes allow, which decides certainty. */
#pragma once

#include "core/alloc.h"
#include "fsm/holes.h"
#include "fsm/recovered.h"
#include "fsm/trust.h"

#define GW_UNSETTLED UINT64_MAX
#define GW_ANY_DETAIL GW_NONE
#define GW_NO_CONFIDENCE (-1.0F)

struct gw_instance {
    /* While this equals holes->count, the state is certain, and nothing below `state` is in use. */
    uint64_t settled_at;
    const struct gw_holes *holes;
    int64_t since_ns; /* Where the timeline that has been given out ends. */
    uint32_t detail;
    uint8_t state;

    uint8_t seen;
    bool is_sure; /* The state was certain at since_ns, unless doubt_from_ns is earlier. */
    bool in_hole; /* One was open at `mark`. */
    uint32_t id;  /* The binding's. */
    uint32_t seen_detail;
    bool exists;        /* If not, time in no known state is left out of the timeline. */
    bool is_entered;    /* A recorded event entered the state at since_ns. Kept only while the engine is observed. */
    uint16_t waited_in; /* One more than the detail in which it was last put to sleep, or 0. */
    float confidence;   /* In the current state, when a repair has worked one out. */
    uint64_t possible;
    uint64_t mark; /* Holes up to this count are summed up in the fields below. */
    int64_t marked_ns;
    int64_t agreed_ns; /* When `state` and `seen` were last the same. */
    int64_t doubt_from_ns, doubt_until_ns;
    struct gw_hole loss; /* The likeliest cause of a contradiction. Its gap is 0 if no counted loss can be. */
};

/* A recorded event, as one machine sees it. */
struct gw_input {
    int64_t time_ns;
    uint64_t transitions; /* Those that its name and fields allow. */
    uint32_t expects;     /* The detail that it leaves, for a transition that checks. */
    uint32_t detail;      /* The one that it enters. */
    uint32_t cpu;
    bool is_doubtful; /* It may belong to another instance, so it contradicts nothing. */
    const char *event;
};

struct gw_engine;

struct gw_engine_hooks {
    /* Fills in what applies. The subject starts with the model's name, and a key named "key" that has no value. */
    void (*describe)(void *ctx, const struct gw_instance *x, struct gw_subject *subject);
    /* May be NULL. */
    struct gw_datum (*name_detail)(void *ctx, uint8_t state, uint32_t detail);
    /* Reports the event behind an inferred transition, before the instance takes it. */
    void (*report)(void *ctx, const struct gw_instance *x, unsigned transition, uint32_t detail,
                   const struct gw_guess *guess);
    /* Sees every stretch of the timeline. May be NULL. */
    void (*account)(void *ctx, const struct gw_instance *x, int64_t begin_ns, int64_t end_ns, bool is_certain);
    /* For a stretch up to end_ns that no recorded event closes: until when the trace shows that the events which would
     * close it were being recorded. */
    int64_t (*shown_until)(void *ctx, const struct gw_instance *x, int64_t end_ns);
    /* Adds what else is known of an interval, such as its name or its causes. May be NULL. */
    void (*annotate)(void *ctx, const struct gw_instance *x, struct gw_interval *interval);
};

struct gw_engine_opts {
    const struct gw_machine *machine;
    const struct gw_engine_hooks *hooks;
    void *ctx;
    struct gw_trust *trust; /* It also leads to the tracker's options. */
    unsigned model;
    bool counts_per_instance; /* Instance ids must then be small. */
};

struct gw_state_tally {
    uint64_t leaving;          /* The transitions that it has. */
    uint64_t proved_ns, stays; /* By the recorded events, whether or not those are trusted. */
};

struct gw_lengths {
    double count, sum_ns, sum_of_squares;
};

struct gw_engine {
    struct gw_engine_opts opts;
    const struct gw_listener *listener;
    enum gw_strategy strategy;
    bool is_observed;        /* A proved stretch needs more than a tally. */
    int64_t trusted_from_ns; /* A stretch that begins earlier is not certain. */
    struct gw_state_tally *states;
    uint64_t settling;               /* The transitions after which the state cannot change unseen. */
    uint64_t hidden, entered_unseen; /* The transitions whose events are not enabled, and the states they lead to. */
    uint64_t *taken;                 /* By transition * state_count + state. */
    uint32_t *own_taken;             /* The same for each instance, or NULL. */
    size_t own_cap, edge_count;
    double unproved_ns, untrusted_ns;
    uint64_t steps_in_doubt, contradictions;
    GW_VECTOR(struct gw_lengths) lengths; /* See confidence.c. */
    unsigned unexplained_run;
    int64_t last_unexplained_ns;
    struct gw_recovered recovered;
};

void gw_engine_init(struct gw_engine *engine, const struct gw_engine_opts *opts);
void gw_engine_fini(struct gw_engine *engine);

/* Says which transitions happen unseen, because their events are not enabled. */
void gw_engine_hide(struct gw_engine *engine, uint64_t transitions);

/* The given states, and those that hidden transitions lead to from them. */
uint64_t gw_engine_drift(const struct gw_engine *engine, uint64_t states);

void gw_engine_trust_from(struct gw_engine *engine, int64_t time_ns);
uint64_t gw_engine_steps(const struct gw_engine *engine); /* About as many as it has taken events. */
double gw_engine_proved_ns(const struct gw_engine *engine);
void gw_engine_status(const struct gw_engine *engine, struct gw_model_status *status); /* Its name, trust and times. */

/* Whether so many events are missing with no gap, or are meant to be, that they go unreported. */
bool gw_engine_expects_omissions(const struct gw_engine *engine, int64_t now_ns);

/* Starts an instance in no known state. */
void gw_engine_start(struct gw_engine *engine, struct gw_instance *x, uint32_t id, const struct gw_holes *holes,
                     int64_t now_ns);

/* Brings the fields of the three views up to date. Call it before reading or changing any of them. `cpu` is where a
 * missing event is likeliest. */
void gw_instance_catch_up(struct gw_instance *x, int64_t now_ns, uint32_t cpu);

static inline bool gw_instance_is_doubted(const struct gw_instance *x)
{
    return x->doubt_from_ns != GW_TIME_MAX;
}

/* Gives out the timeline up to now_ns. */
void gw_engine_flush(struct gw_engine *engine, struct gw_instance *x, int64_t now_ns);

/* The same at the end of a period. In a finished trace, a stretch that later events may yet prove waits for them. */
void gw_engine_flush_period(struct gw_engine *engine, struct gw_instance *x, int64_t now_ns);

/* Gives out the timeline up to now_ns, and drops all that is known about the instance. */
void gw_engine_forget(struct gw_engine *engine, struct gw_instance *x, int64_t now_ns);

/* Puts the timeline in another state from time_ns on, as a guess. Only an instance that has caught up. */
void gw_engine_assume(struct gw_engine *engine, struct gw_instance *x, uint8_t state, uint32_t detail, int64_t time_ns);

/* Takes proof that the current state holds now, and has since the last hole if reaches_back. */
void gw_engine_confirm(struct gw_engine *engine, struct gw_instance *x, int64_t now_ns, bool reaches_back);

/* Reports that `seen` cannot accept an event, unless it was a mere guess or the time was only unobserved. */
void gw_engine_contradict(struct gw_engine *engine, const struct gw_instance *x, const struct gw_input *input,
                          bool is_impossible);

/* How often an instance in a state takes a transition: its own count, else that of all instances. */
uint64_t gw_engine_frequency(const struct gw_engine *engine, const struct gw_instance *x, unsigned transition,
                             uint8_t state);
float gw_engine_share(const struct gw_engine *engine, const struct gw_instance *x, unsigned transition, uint8_t state);

/* Where the events that an instance has missed since after_ns can be. The time is left at the earliest. */
struct gw_guess gw_engine_place(const struct gw_engine *engine, const struct gw_instance *x, int64_t after_ns,
                                int64_t now_ns);

/* The time of one of `count` events that are spaced evenly over a guess's span. */
static inline int64_t gw_guess_spread(const struct gw_guess *guess, size_t index, size_t count)
{
    const int64_t span = guess->latest_ns - guess->earliest_ns, parts = (int64_t)count + 1, at = (int64_t)index + 1;
    return guess->earliest_ns + span / parts * at + span % parts * at / parts;
}

struct gw_subject gw_engine_subject(const struct gw_engine *engine, const struct gw_instance *x);

void gw_engine_give_certain(struct gw_engine *engine, struct gw_instance *x, int64_t end_ns);
void gw_engine_count_own(struct gw_engine *engine, const struct gw_instance *x, size_t edge);
void gw_engine_step_slow(struct gw_engine *engine, struct gw_instance *x, const struct gw_input *input);
void gw_instance_watch_slow(struct gw_instance *x, const struct gw_holes *holes, int64_t now_ns);

GW_INLINE bool gw_instance_is_settled(const struct gw_instance *x)
{
    return x->settled_at == x->holes->count;
}

GW_INLINE bool gw_transition_is_loop(const struct gw_transition *transition, const struct gw_instance *x,
                                     uint32_t detail)
{
    return transition->to == x->state && detail == x->detail;
}

/* Ends a settled instance's stay in `from`, which is its state. */
GW_INLINE void gw_engine_move(struct gw_engine *engine, struct gw_instance *x, uint8_t from, uint8_t to,
                              uint32_t detail, int64_t time_ns)
{
    struct gw_state_tally *tally = &engine->states[from];
    tally->stays++;
    if (engine->is_observed)
        gw_engine_give_certain(engine, x, time_ns);
    else
        tally->proved_ns += (uint64_t)(time_ns - x->since_ns);
    x->since_ns = time_ns;
    x->state = to;
    x->detail = detail;
}

/* Takes a recorded event. */
GW_INLINE void gw_engine_step(struct gw_engine *engine, struct gw_instance *x, const struct gw_input *input)
{
    const uint64_t enabled =
        GW_LIKELY(gw_instance_is_settled(x)) ? input->transitions & engine->states[x->state].leaving : 0;
    const size_t index = (size_t)__builtin_ctzll(enabled | GW_BIT(63));
    const struct gw_transition *transition = &engine->opts.machine->transitions[enabled ? index : 0];
    if (GW_UNLIKELY(!(enabled & -enabled & engine->settling) ||
                    (transition->checks_detail && input->expects != x->detail))) {
        const struct gw_input copy = *input; /* So that the caller's need not be in memory on the common path. */
        gw_engine_step_slow(engine, x, &copy);
        return;
    }
    const size_t edge = index * engine->opts.machine->state_count + x->state;
    engine->taken[edge]++;
    if (engine->opts.counts_per_instance)
        gw_engine_count_own(engine, x, edge);
    if (!gw_transition_is_loop(transition, x, input->detail))
        gw_engine_move(engine, x, x->state, transition->to, input->detail, input->time_ns);
}

/* From now on, other holes are the ones that can hide the instance's changes. */
GW_INLINE void gw_instance_watch(struct gw_instance *x, const struct gw_holes *holes, int64_t now_ns)
{
    if (GW_LIKELY(gw_instance_is_settled(x) && !holes->open)) {
        x->holes = holes;
        x->settled_at = holes->count;
    } else {
        gw_instance_watch_slow(x, holes, now_ns);
    }
}

/* The same for a state that was assumed from some time in the past: all those holes since then count. */
void gw_instance_watch_since(struct gw_instance *x, const struct gw_holes *holes);
