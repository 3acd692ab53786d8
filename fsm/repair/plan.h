/* The strategy `best`. When a CPU goes dark, the evidence on both sides is weighed at once, and the events that it
 * implies are planned. They are then played among the recorded events of the other CPUs, in time order, so the two
 * cannot disagree. What a plan leaves open falls to the thesis's repair. A plan never touches what is certain.
 *
 * All that it learns comes from the loss-free stretches of the trace at hand. The switches between the threads that
 * a long gap's slices name are reported, with a low confidence; its other lost events are not guessed at. When the
 * work allowed runs out, one machine at a time is repaired as for users' models, and repair_fallbacks counts it. */
#pragma once

#include "fsm/repair/habits.h"
#include "fsm/repair/survey.h"

#define GW_SEQUENCE_EVENTS_MAX 16 /* A gap with more is repaired by shares of time, not event by event. */

struct gw_plan {
    GW_VECTOR(struct gw_planned) steps;
    size_t done;
    float first_confidence; /* In the run that is under way. */
};

struct gw_planner;

struct gw_planner *gw_planner_new(struct gw_kernel *kernel);
void gw_planner_free(struct gw_planner *planner); /* Accepts NULL. */

/* For a hole that enters the window. Only the plan of a short gap reads the kernel's notes, and the second function
 * says when the next begins. It accepts NULL. */
void gw_planner_expect_hole(struct gw_planner *planner, const struct gw_hole *hole);
int64_t gw_planner_needs_notes_ns(struct gw_planner *planner);

/* For an edge that the kernel's models have taken. A counted loss that can hide switches gets a plan. */
void gw_planner_take_edge(struct gw_planner *planner, const struct gw_edge *edge);

/* When something is next due, and does it. The first accepts NULL. The context's time must have been moved there. */
int64_t gw_planner_next_ns(const struct gw_planner *planner);
void gw_planner_step(struct gw_planner *planner);

/* Each fills in a plan from a survey. The first returns the work that it did, and leaves the plan empty if it fails. */
size_t gw_plan_sequence(const struct gw_kernel *k, struct gw_habits *habits, struct gw_survey *survey,
                        struct gw_plan *plan);
void gw_plan_shares(const struct gw_kernel *k, const struct gw_survey *survey, struct gw_plan *plan);

/* A step at a time within the survey's stretch. */
struct gw_planned *gw_plan_add(struct gw_plan *plan, const struct gw_kernel *k, const struct gw_survey *survey,
                               struct gw_record record);
