/* The strategy `best`. When a CPU goes dark, the evidence on both sides is weighed at once, and the events that it
 * implies are planned. They are then played among the recorded events of the other CPUs, in time order, so the two
 * cannot disagree. What a plan leaves open falls to the thesis's repair. A plan never touches what is certain. */
#pragma once

#include "fsm/repair/habits.h"
#include "fsm/repair/survey.h"

#define GW_SEQUENCE_EVENTS_MAX 16 /* A gap with more is repaired by shares of time, not event by event. */

struct gw_planned {
    struct gw_record record; /* Without a subject: that is whoever is on the CPU. */
    uint32_t tid;            /* Of record.other, whose slot may be another thread's by then. */
    struct gw_guess guess;
    float stay_confidence; /* For a switch, in the run that it starts. */
};

struct gw_plan {
    GW_VECTOR(struct gw_planned) steps;
    size_t done;
    float first_confidence; /* In the run that is under way. */
};

struct gw_planner;

struct gw_planner *gw_planner_new(void);
void gw_planner_free(struct gw_planner *planner); /* Accepts NULL. */

/* A counted loss that can hide switches has begun. */
void gw_planner_take_hole(struct gw_kernel *k, struct gw_cpu *cpu, const struct gw_hole *hole);

/* When something is next due, and does it. The context's time must have been moved there. */
int64_t gw_planner_next_ns(const struct gw_planner *planner);
void gw_planner_step(struct gw_kernel *k);

/* Each fills in a plan from a survey. The first returns the work that it did, and leaves the plan empty if it fails. */
size_t gw_plan_sequence(struct gw_kernel *k, struct gw_habits *habits, struct gw_survey *survey, struct gw_plan *plan);
void gw_plan_shares(struct gw_kernel *k, const struct gw_survey *survey, struct gw_plan *plan);

/* A step at a time within the survey's stretch. */
struct gw_planned *gw_plan_add(struct gw_plan *plan, const struct gw_kernel *k, const struct gw_survey *survey,
                               struct gw_record record);

GW_INLINE struct gw_who gw_who_is(const struct gw_kernel *k, uint32_t index)
{
    const struct gw_thread *thread = gw_thread_at(k, index == GW_NONE ? GW_IDLE_THREAD : index);
    return (struct gw_who){ thread->tid, thread->program };
}

/* Notes an event, before the models take it. */
GW_INLINE void gw_history_note(struct gw_kernel *k, struct gw_cpu *cpu, const struct gw_record *record)
{
    struct gw_note *note = &k->notes[k->note_count++ % GW_NOTES];
    note->record = *record;
    note->actor = gw_who_is(k, cpu->current);
    note->target = gw_who_is(k, record->other);
    note->record.model = cpu->is_clear ? GW_NOTE_CLEAN : GW_NOTE_NEAR_GAP;
}

/* The current thread's run on a CPU ends, as far as it is known. */
GW_INLINE void gw_history_end_run(struct gw_kernel *k, struct gw_cpu *cpu, int64_t time_ns)
{
    if (cpu->current != GW_NONE && cpu->run_begin_ns < time_ns)
        cpu->runs[cpu->run_count++ % GW_RUNS_PER_CPU] =
            (struct gw_run){ cpu->run_begin_ns, time_ns, cpu->current, gw_thread_at(k, cpu->current)->tid,
                             !cpu->is_clear };
    cpu->run_begin_ns = time_ns;
}
