#include "monitor/analysis/pipeline.h"

#include "core/queue.h"
#include "core/thread.h"

#include <stdatomic.h>
#include <stdlib.h>

#define TURNS_QUEUED 3 /* With the one that is being given out. */

struct turn {
    struct gw_backlog backlog;
    struct gw_trace_stats stats; /* At its end. */
    bool is_last;
};

struct gw_pipeline {
    struct gw_trace *trace;
    struct gw_trace_opts callbacks; /* These two are the trace's own. */
    struct gw_sink sink;
    struct gw_backlog_moment *moment;
    struct gw_trace_stats stats; /* After the last turn that was given out. */
    struct turn turns[TURNS_QUEUED + 1];
    struct gw_queue queue;
    pthread_t thread;
    atomic_bool is_stopping;
    bool is_done;
};

static void *run(void *ctx)
{
    struct gw_pipeline *pipeline = ctx;
    for (size_t number = 0, is_last = false; !is_last; number++) {
        struct turn *turn = &pipeline->turns[number % GW_COUNT(pipeline->turns)];
        const struct gw_trace_opts callbacks =
            pipeline->callbacks.on_gaps ? gw_backlog_callbacks(&turn->backlog) : (struct gw_trace_opts){ 0 };
        const struct gw_sink sink = gw_backlog_sink(&turn->backlog);
        gw_trace_redirect(pipeline->trace, &callbacks, &sink);
        is_last = pipeline->is_stopping || gw_trace_run(pipeline->trace, GW_EVENTS_PER_TURN) != GW_TRACE_BUSY;
        turn->is_last = is_last;
        turn->stats = *gw_trace_stats(pipeline->trace);
        gw_queue_push(&pipeline->queue, turn, 1);
    }
    return NULL;
}

static void release(struct gw_pipeline *pipeline)
{
    gw_trace_redirect(pipeline->trace, &pipeline->callbacks, &pipeline->sink);
    pipeline->moment->stats = NULL;
    for (size_t i = 0; i < GW_COUNT(pipeline->turns); i++)
        gw_backlog_fini(&pipeline->turns[i].backlog);
    gw_queue_fini(&pipeline->queue);
    free(pipeline);
}

struct gw_pipeline *gw_pipeline_start(struct gw_trace *trace, struct gw_backlog_moment *moment)
{
    struct gw_pipeline *pipeline = GW_NEW(struct gw_pipeline);
    pipeline->trace = trace;
    pipeline->callbacks = *gw_trace_callbacks(trace);
    pipeline->sink = *gw_trace_sink(trace);
    pipeline->stats = *gw_trace_stats(trace);
    pipeline->moment = moment;
    moment->stats = &pipeline->stats;
    for (size_t i = 0; i < GW_COUNT(pipeline->turns); i++) {
        pipeline->turns[i].backlog.trace = trace;
        gw_kept_events_init(&pipeline->turns[i].backlog.events, gw_trace_decoder(trace), GW_EVENTS_PER_TURN);
    }
    gw_queue_init(&pipeline->queue, &(struct gw_queue_opts){ TURNS_QUEUED, GW_FULL_WAITS });
    if (gw_thread_spawn(&pipeline->thread, run, pipeline) == 0)
        return pipeline;
    release(pipeline);
    return NULL;
}

bool gw_pipeline_run(struct gw_pipeline *pipeline)
{
    while (!gw_queue_await_item(&pipeline->queue, GW_NEVER))
        continue;
    struct turn *turn = gw_queue_peek(&pipeline->queue, 0);
    gw_backlog_give(&turn->backlog, &(struct gw_backlog_takers){ &pipeline->callbacks, &pipeline->sink },
                    pipeline->moment);
    pipeline->stats = turn->stats;
    pipeline->is_done = turn->is_last;
    gw_queue_pop(&pipeline->queue);
    return !pipeline->is_done;
}

void gw_pipeline_free(struct gw_pipeline *pipeline)
{
    if (!pipeline)
        return;
    pipeline->is_stopping = true;
    while (!pipeline->is_done)
        gw_pipeline_run(pipeline);
    pthread_join(pipeline->thread, NULL);
    release(pipeline);
}
