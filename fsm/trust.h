/* Decides which models may call anything certain. Filters, trackers and disabled events leave no mark in a trace, so
 * one contradiction that no gap explains takes certainty from its model and from all that rest on the same events. */
#pragma once

#include "fsm/tracker.h"

#define GW_AGREEMENT_STEPS 100 /* Silence is no agreement: the model must also have taken this many events. */

struct gw_engine;

struct gw_trust_of_model {
    struct gw_engine *engine; /* NULL if the trace has no such model. */
    uint32_t dependents;
    int64_t contradicted_ns, restored_ns;
    uint64_t steps_at_contradiction;
    int64_t suspect_from_ns, suspect_until_ns; /* The two events of a contradiction that is still in the window. */
};

/* Sets of models are masks, numbered as in gw_binding. */
struct gw_trust {
    const struct gw_tracker_opts *opts;
    uint32_t contradicted; /* They have yet to earn certainty back. */
    uint32_t barred;       /* They never will. */
    bool knows_settings;   /* The session is known to record every event that the models need. */
    struct gw_trust_of_model models[GW_MODELS_MAX];
};

void gw_trust_init(struct gw_trust *trust, const struct gw_tracker_opts *opts);
void gw_trust_add(struct gw_trust *trust, unsigned model, struct gw_engine *engine);

/* Whatever hides events from one of `models` can hide them from `dependents` too. */
void gw_trust_link(struct gw_trust *trust, uint32_t models, uint32_t dependents);

void gw_trust_contradict(struct gw_trust *trust, unsigned model, int64_t time_ns);
void gw_trust_bar(struct gw_trust *trust, uint32_t models);
uint32_t gw_trust_withdrawn(const struct gw_trust *trust);

/* Two events that are entering the window disagree. Nothing that begins before the second is certain, which reaches
 * back as far as the window does. A hole that turns up between them lifts that. */
void gw_trust_suspect(struct gw_trust *trust, unsigned model, int64_t first_ns, int64_t second_ns);
void gw_trust_expect_hole(struct gw_trust *trust, const struct gw_hole *hole);

/* Gives certainty back to the models that have agreed with their events for long enough. */
void gw_trust_review(struct gw_trust *trust, int64_t now_ns);
