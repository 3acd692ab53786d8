/* Runs every model over one trace. Does no I/O and reads no clock. Not thread-safe. */
#pragma once

#include "core/counters.h"
#include "core/doubt.h"
#include "fsm/finding.h"

#define GW_KERNEL_MODELS 5
#define GW_KERNEL_MODEL_SET ((1U << GW_KERNEL_MODELS) - 1)
#define GW_USER_MODELS_MAX (GW_MODELS_MAX - GW_KERNEL_MODELS)
#define GW_HORIZON_NS_DEFAULT (2 * GW_NS_PER_S)
#define GW_PERIOD_NS_DEFAULT (60 * GW_NS_PER_S)
#define GW_AGREEMENT_NS (600 * GW_NS_PER_S) /* With no contradiction, before a live model is certain again. */

struct gw_tracker;

enum gw_strategy { GW_STRATEGY_BEST, GW_STRATEGY_THESIS };

struct gw_tracker_opts {
    const struct gw_trace_info *info;
    const struct gw_machine *const *machines; /* Users' models. These and info outlive the tracker. */
    size_t machine_count;
    enum gw_strategy strategy;
    bool is_partial;    /* Events may be filtered, so nothing is certain. */
    int64_t horizon_ns; /* An event waits for later evidence for half of this. 0 means the default. */
    int64_t period_ns;  /* Between two reports on a thread. 0 means the default. */
    struct gw_listener listener;
    bool is_finished;   /* The trace will not grow, so a contradiction counts against all of it. */
    uint32_t withdrawn; /* What gw_tracker_withdrawn said after an earlier pass over the same trace. */
};

struct gw_model_status {
    const char *name;
    bool is_used, is_withdrawn;
    bool bounds_threads;   /* The bounds of gw_thread_totals rest on it. */
    bool lacks_namespace;  /* Its key is an id that containers reuse, and the trace does not tell them apart. */
    const char *unchecked; /* What cannot be checked, and why. NULL if nothing. */
    const char *fault;     /* Where a user's model does not fit the trace's events. NULL if nowhere. */
    double certain_ns, total_ns;
};

struct gw_tracker *gw_tracker_new(const struct gw_tracker_opts *opts);
/* To another listener, which must want intervals only if the first did. */
void gw_tracker_redirect(struct gw_tracker *tracker, const struct gw_listener *listener);
void gw_tracker_free(struct gw_tracker *tracker); /* Accepts NULL. */

struct gw_sink gw_tracker_sink(struct gw_tracker *tracker);

/* From now on, as with is_partial. */
void gw_tracker_withdraw(struct gw_tracker *tracker);

/* Says whether the session is known to record every event that the models need. Then none has to be seen first. */
void gw_tracker_know_settings(struct gw_tracker *tracker, bool are_known);

/* The models that call nothing certain at present, numbered as in gw_binding. */
uint32_t gw_tracker_withdrawn(const struct gw_tracker *tracker);
bool gw_tracker_has_overclaimed(const struct gw_tracker *tracker); /* Some were withdrawn after the first event. */
bool gw_tracker_can_be_certain(struct gw_tracker *tracker);        /* Whether any model in use is left. */
struct gw_doubts gw_tracker_doubts(const struct gw_tracker *tracker);

/* Stops waiting for later evidence about the events so far. */
void gw_tracker_drain(struct gw_tracker *tracker);

/* Gives out everything, with timelines that run to end_ns. The sink must not be used again. */
void gw_tracker_finish(struct gw_tracker *tracker, int64_t end_ns);

/* How far the models have got, in the trace's time. Each is GW_TIME_MIN at first. */
struct gw_progress {
    int64_t now_ns;     /* The last event that they have taken. */
    int64_t settled_ns; /* The end of the last period: every timeline but a CPU's has been given out up to here. */
    int64_t cut_ns;     /* The last time that every record was made to end at: a cut, or the finish. */
};

struct gw_progress gw_tracker_progress(const struct gw_tracker *tracker);

/* Ends a period at this time, as an earlier run did, so that later records fit onto its. Before the first event. */
void gw_tracker_cut(struct gw_tracker *tracker, int64_t time_ns);

/* Returns how many models there are. The texts are valid until the tracker is next used. */
size_t gw_tracker_models(struct gw_tracker *tracker, struct gw_model_status status[GW_MODELS_MAX]);
const struct gw_counters *gw_tracker_counters(const struct gw_tracker *tracker);

/* The most threads that it has had to remember at once. */
size_t gw_tracker_thread_slots(const struct gw_tracker *tracker);
