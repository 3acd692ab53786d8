/* One tracing session, live or on disk: runs the models over each of its traces, and gives out its records. */
#pragma once

#include "monitor/output/output.h"
#include "transport/trace.h"

enum gw_exit_status { GW_EXIT_CLEAN, GW_EXIT_FOUND, GW_EXIT_FAILED };

struct gw_source;

/* Shared by all sources, and outlives them. */
struct gw_analysis {
    struct gw_output *output;
    struct gw_tracker_opts tracker; /* Without info and listener. */
    int64_t from_ns, to_ns;         /* Only what touches this half-open window is reported. */
    double loss_max;
};

struct gw_source *gw_source_new(const struct gw_analysis *analysis, const char *name);

/* Gives out the summary, and frees the source. Its traces must have been closed. */
enum gw_exit_status gw_source_finish(struct gw_source *source);

struct gw_trace *gw_source_open_trace(struct gw_source *source);
void gw_source_close_trace(struct gw_source *source, struct gw_trace *trace); /* Gives out the rest, and frees it. */

/* Says that something could not be read. */
void gw_source_fail(struct gw_source *source, const struct gw_error *err);

/* Whether any of its events so far lie on both sides of, or within, the window. */
bool gw_source_meets_window(const struct gw_source *source);

/* For a live source. */
void gw_source_caught_up(struct gw_source *source);
void gw_source_tick(struct gw_source *source, uint64_t now_ms);
