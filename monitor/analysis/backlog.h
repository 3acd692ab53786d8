/* Keeps a batch of what a finished trace or its models have given out, in order, to give it again on another thread. It
 * keeps no intervals. The trace and the tracker must outlive it, since names are borrowed from them. */
#pragma once

#include "fsm/tracker.h"
#include "transport/ctf/kept.h"
#include "transport/trace.h"

/* Starts zeroed, and is told of its trace, and of any tracker, before they give anything. */
struct gw_backlog {
    const struct gw_trace *trace;
    const struct gw_tracker *tracker;
    GW_VECTOR(struct gw_backlog_entry) entries;
    struct gw_kept_events events; /* For its owner to set up, if it is used as a sink. */
    struct gw_arena copies;
    bool has_withdrawn; /* A model has, which cannot be told later as it would have been then. */
};

/* How the trace and the models stood when what is being given was found. */
struct gw_backlog_moment {
    const struct gw_trace_stats *stats; /* NULL unless the trace is further on. */
    bool are_models_ahead;
    int64_t now_ns; /* Theirs, if so. */
};

/* Only those are needed whose counterparts below were used. */
struct gw_backlog_takers {
    const struct gw_trace_opts *callbacks; /* on_open is given no sink. */
    const struct gw_sink *sink;
    const struct gw_listener *listener;
};

size_t gw_backlog_bytes(const struct gw_backlog *backlog);

/* These fill it. The trace's on_open is left to the caller, who must also call gw_backlog_note_open. */
struct gw_trace_opts gw_backlog_callbacks(struct gw_backlog *backlog);
struct gw_sink gw_backlog_sink(struct gw_backlog *backlog); /* It binds nothing. */
struct gw_listener gw_backlog_listener(struct gw_backlog *backlog);
void gw_backlog_note_open(struct gw_backlog *backlog, const struct gw_trace_info *info);

/* Leaves it empty, and the moment as it was. */
void gw_backlog_give(struct gw_backlog *backlog, const struct gw_backlog_takers *to, struct gw_backlog_moment *moment);
void gw_backlog_fini(struct gw_backlog *backlog);
