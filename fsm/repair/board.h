/* A long gap, cut into slices, with how much speaks for each thread in each. The constants that weigh the evidence were
 * chosen on recordings; docs/repair.md says which. */
#pragma once

#include "fsm/repair/plan.h"

#define GW_SLICES 32

/* For one candidate and slice. */
struct gw_weights {
    float before[GW_SLICES], after[GW_SLICES]; /* From its runs on each side. */
    float presence[GW_SLICES];                 /* A factor for what it was doing, by the evidence. */
    float need[GW_SLICES];                     /* From the runs that it must have had. */
    float run_ns;                              /* How long its runs here are. */
    unsigned runs;
    struct gw_cpu_run *long_run;
};

struct gw_board {
    const struct gw_kernel *k;
    const struct gw_survey *survey;
    double span_ns, sampled_ns;  /* Of the stretch, and of the runs around it. */
    double edges[GW_SLICES + 1]; /* From the stretch's start. Slices are thinner at both ends, where more is known. */
    double from_start_ns[GW_SLICES], from_end_ns[GW_SLICES]; /* To each slice's middle. */
    float waiting[GW_SLICES]; /* How sure it is that some thread is waiting for this CPU. */
    struct gw_weights *of;
    struct gw_cpu_run *long_runs;
    size_t long_run_count;
};

/* Sets a candidate's presence and need from where it was seen. Its runs must have been weighed. */
void gw_board_weigh_course(struct gw_board *board, size_t index);

/* Gives the runs at the two ends their part of each slice. The shares so far become shares of the rest. */
void gw_board_extend_ends(struct gw_board *board);
