#include "monitor/analysis/ahead.h"

#include "core/thread.h"
#include "monitor/analysis/first_pass.h"

#include <stdlib.h>

#define BACKLOG_BYTES_MAX (32u << 20)

static void open_folder(struct gw_ahead *ahead, struct gw_trace *trace)
{
    ahead->folder = gw_folder_open_around(ahead->found, trace, ahead->settings->from_ns, ahead->settings->to_ns);
}

static void run_first_pass(struct gw_ahead *ahead)
{
    struct gw_first_pass pass;
    gw_first_pass_start(&pass, &ahead->settings->tracker, NULL);
    open_folder(ahead, pass.trace);
    while (!gw_first_pass_is_over(&pass) && gw_trace_run(pass.trace, GW_EVENTS_PER_TURN) == GW_TRACE_BUSY)
        continue;
    ahead->withdrawn = gw_first_pass_end(&pass);
}

static void on_open(void *ctx, const struct gw_trace_info *info, struct gw_sink *sink)
{
    struct gw_ahead *ahead = ctx; /* The backlog is its first member. */
    struct gw_tracker_opts opts = ahead->settings->tracker;
    opts.is_finished = true;
    opts.is_partial |= info->repaired_by != NULL;
    opts.info = info;
    opts.listener = gw_backlog_listener(&ahead->backlog);
    ahead->backlog.tracker = ahead->tracker = gw_tracker_new(&opts);
    *sink = gw_tracker_sink(ahead->tracker);
    gw_backlog_note_open(&ahead->backlog, info);
}

static void read_trace(struct gw_ahead *ahead)
{
    struct gw_trace_opts opts = gw_backlog_callbacks(&ahead->backlog);
    opts.on_open = on_open;
    ahead->backlog.trace = ahead->trace = gw_trace_new(&opts);
    open_folder(ahead, ahead->trace);
    while (!ahead->is_done && !ahead->is_stopping && !ahead->backlog.has_withdrawn &&
           gw_backlog_bytes(&ahead->backlog) < BACKLOG_BYTES_MAX)
        ahead->is_done = gw_trace_run(ahead->trace, GW_EVENTS_PER_TURN) != GW_TRACE_BUSY;
}

static void drop_work(struct gw_ahead *ahead)
{
    gw_tracker_free(ahead->tracker);
    gw_trace_free(ahead->trace);
    gw_folder_free(ahead->folder);
    ahead->tracker = NULL;
    ahead->trace = NULL;
    ahead->folder = NULL;
    ahead->is_done = false;
}

static void *run(void *ctx)
{
    struct gw_ahead *ahead = ctx;
    if (ahead->is_first_pass)
        run_first_pass(ahead);
    else
        read_trace(ahead);
    if (ahead->is_first_pass || ahead->backlog.has_withdrawn)
        drop_work(ahead);
    ahead->is_idle = true;
    return NULL;
}

struct gw_ahead *gw_ahead_start(const struct gw_analysis_settings *settings, const struct gw_found_trace *found,
                                bool is_first_pass)
{
    struct gw_ahead *ahead = GW_NEW(struct gw_ahead);
    ahead->settings = settings;
    ahead->found = found;
    ahead->is_first_pass = is_first_pass;
    if (gw_thread_spawn(&ahead->thread, run, ahead) == 0)
        return ahead;
    free(ahead);
    return NULL;
}

void gw_ahead_stop(struct gw_ahead *ahead)
{
    ahead->is_stopping = true;
    pthread_join(ahead->thread, NULL);
}

void gw_ahead_free(struct gw_ahead *ahead)
{
    if (!ahead)
        return;
    gw_backlog_fini(&ahead->backlog);
    drop_work(ahead);
    free(ahead);
}
