/* Keeps a batch of what a trace and its models have given out, in order, to give it again on another thread. It keeps
 * no intervals. The trace and the tracker must outlive it, since names are borrowed from them. */
#pragma once

#include "fsm/tracker.h"
#include "transport/trace.h"

/* Starts zeroed, and is told of its trace and its tracker before they give anything. */
struct gw_backlog {
    const struct gw_trace *trace;
    const struct gw_tracker *tracker;
    GW_VECTOR(struct gw_backlog_entry) entries;
    struct gw_arena copies;
    bool has_withdrawn; /* A model has, which cannot be told later as it would have been then. */
};

/* How the trace and the models stood when what is being given was found. */
struct gw_backlog_moment {
    const struct gw_doubts *doubts; /* NULL unless a backlog is being given. */
    int64_t now_ns;
};

size_t gw_backlog_bytes(const struct gw_backlog *backlog);

/* These fill it. The trace's on_open is left to the caller, who must also call gw_backlog_note_open. */
struct gw_trace_opts gw_backlog_callbacks(struct gw_backlog *backlog);
struct gw_listener gw_backlog_listener(struct gw_backlog *backlog);
void gw_backlog_note_open(struct gw_backlog *backlog, const struct gw_trace_info *info);

/* on_open is given no sink. */
void gw_backlog_give(const struct gw_backlog *backlog, const struct gw_trace_opts *callbacks,
                     const struct gw_listener *listener, struct gw_backlog_moment *moment);
void gw_backlog_fini(struct gw_backlog *backlog);
