/* A beam search for the events of a short gap. A guess has exactly as many events as were lost. It is scored by how
 * usual it is, by whether it leaves every thread as the later events need it, by how usual those events are after it,
 * and by how long it would take. */
#pragma once

#include "fsm/repair/plan.h"
#include "fsm/repair/shortlist.h"

#define GW_BEAM_MAX 160
#define GW_NO_ACTOR UINT8_MAX

struct gw_move {
    gw_symbol symbol;
    uint8_t actor, target;
    uint8_t previous; /* Its place among the moves of the step before. */
    uint8_t demand;   /* Of the target's demands, the first that comes after it. */
    float delay_ns;   /* The usual time before it. */
    float stretch;    /* How much that varies. */
};

struct gw_search {
    struct gw_shortlist shortlist;
    size_t length, count; /* Events in a guess, and guesses that were found. */
    struct gw_move moves[GW_SEQUENCE_EVENTS_MAX][GW_BEAM_MAX];
    float chances[GW_BEAM_MAX];          /* Of the guess that ends with each of the last moves. They add up to 1. */
    float unmet[GW_BEAM_MAX];            /* The penalties that each is left with. */
    struct gw_move closing[GW_BEAM_MAX]; /* The time from each one's last event to the gap's end. */
    size_t work;
};

/* The shortlist must have been chosen. */
void gw_search_run(struct gw_search *search, const struct gw_kernel *k, struct gw_habits *habits,
                   const struct gw_survey *survey);
