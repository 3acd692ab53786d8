/* The few threads that a short gap can be about, and what the recorded events demand of each. */
#pragma once

#include "fsm/repair/habits.h"
#include "fsm/repair/survey.h"

#define GW_CAST_MAX 16
#define GW_CUES_MAX 8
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
struct gw_cue {
    int64_t time_ns;
    uint8_t needs, leaves;
    bool is_for_here; /* It leaves the thread bound for this CPU. */
    /* The log of the chance that it is met with no help from this gap: if that takes a wake-up, and if a run. */
    float wake_penalty, run_penalty;
};

/* What a thread still needs, from some cue and phase on, if nothing more is inferred for it. */
struct gw_debt {
    float penalty;
    unsigned events;
};

struct gw_actor {
    uint32_t suspect;
    struct gw_who who;
    struct gw_cue cues[GW_CUES_MAX];
    uint8_t cue_count, inside_count; /* Of those, how many fall within the gap. */
    struct gw_debt debts[GW_CUES_MAX + 1][GW_PHASE_COUNT];
    uint16_t needed_call; /* The system call, plus 1, that it must be left in. */
    float call_penalty;
    unsigned wakes; /* How often its period says that it was woken. */
    float wake_penalty;
};

/* The part of an actor that inferred events change. */
struct gw_pose {
    uint64_t own;
    uint16_t call;
    uint8_t phase, cue, wakes;
    bool is_home; /* This is its CPU. */
    bool has_acted;
};

/* The first actor is the idle task. */
struct gw_cast {
    struct gw_actor actors[GW_CAST_MAX];
    struct gw_pose poses[GW_CAST_MAX];
    uint8_t count, first, last; /* `last` is UINT8_MAX if it is not known who runs at the end. */
};

/* Returns false if the threads at the two ends are too busy elsewhere to be followed. */
bool gw_cast_choose(struct gw_cast *cast, const struct gw_kernel *k, const struct gw_habits *habits,
                    struct gw_survey *survey);

/* Lets the recorded events within the gap play until the actor is in a phase. Returns whether it gets there. */
bool gw_pose_reach(struct gw_pose *pose, const struct gw_actor *actor, uint8_t phase);

struct gw_debt gw_pose_debt(const struct gw_pose *pose, const struct gw_actor *actor);
