/* The few threads that a short gap can be about, and what the recorded events demand of each. */
#pragma once

#include "fsm/repair/habits.h"
#include "fsm/repair/survey.h"

#define GW_SHORTLIST_MAX 16
#define GW_DEMANDS_MAX 8
#define GW_NO_CALL 0
#define GW_ANY_CALL UINT16_MAX

/* The first five are the round that a thread goes, one event at a time. */
enum gw_phase {
    GW_PHASE_UNBORN,
    GW_PHASE_FORKED,
    GW_PHASE_ASLEEP,
    GW_PHASE_WAKING,
    GW_PHASE_READY,
    GW_PHASE_HERE,
    GW_PHASE_ELSEWHERE,
    GW_PHASE_DEAD,
    GW_PHASE_ANY,
    GW_PHASE_COUNT
};

/* A recorded event that needs a thread in one phase, and leaves it in another. */
struct gw_demand {
    int64_t time_ns;
    uint8_t needs, leaves;
    bool is_for_here; /* It leaves the thread bound for this CPU. */
    /* The log of the chance that it is met with no help from this gap: if that takes a wake-up, and if a run. */
    float wake_penalty, run_penalty;
};

/* What a thread still needs, from some demand and phase on, if nothing more is inferred for it. */
struct gw_shortfall {
    float penalty;
    unsigned events;
};

struct gw_actor {
    uint32_t candidate;
    struct gw_task who;
    struct gw_demand demands[GW_DEMANDS_MAX];
    uint8_t demand_count, inside_count; /* Of those, how many fall within the gap. */
    struct gw_shortfall shortfalls[GW_DEMANDS_MAX + 1][GW_PHASE_COUNT];
    uint16_t needed_call; /* The system call, plus 1, that it must be left in. */
    float call_penalty;
    unsigned wakes; /* How often its period says that it was woken. */
    float wake_penalty;
};

/* The part of an actor that inferred events change. */
struct gw_supposed {
    uint64_t own;
    uint16_t call;
    uint8_t phase, demand, wakes;
    bool is_home; /* This is its CPU. */
    bool has_acted;
};

/* The first actor is the idle task. */
struct gw_shortlist {
    struct gw_actor actors[GW_SHORTLIST_MAX];
    struct gw_supposed supposed[GW_SHORTLIST_MAX];
    uint8_t count, first, last; /* `last` is UINT8_MAX if it is not known who runs at the end. */
};

/* Returns false if the threads at the two ends are too busy elsewhere to be followed. */
bool gw_shortlist_choose(struct gw_shortlist *shortlist, const struct gw_kernel *k, const struct gw_habits *habits,
                         struct gw_survey *survey);

/* Lets the recorded events within the gap play until the actor is in a phase. Returns whether it gets there. */
bool gw_supposed_reach(struct gw_supposed *supposed, const struct gw_actor *actor, uint8_t phase);

struct gw_shortfall gw_supposed_shortfall(const struct gw_supposed *supposed, const struct gw_actor *actor);
