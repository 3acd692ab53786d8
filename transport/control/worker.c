#include "transport/control/worker.h"

#include "core/alloc.h"
#include "core/clock.h"
#include "core/invariant.h"
#include "core/queue.h"
#include "core/thread.h"
#include "transport/control/helper.h"

#include <stdlib.h>
#include <string.h>

#define JOBS_MAX 16

struct gw_worker {
    pthread_t thread;
    struct gw_queue waiting, finished;
    size_t under_way; /* The loop's: submitted, and not yet delivered. */
    uv_mutex_t lock;  /* Keeps the handle from being closed while it is sent. */
    uv_async_t wake;
    bool is_closed;
};

static void *work(void *ctx)
{
    struct gw_worker *worker = ctx;
    while (gw_queue_await_item(&worker->waiting, GW_NEVER)) {
        struct gw_job *job = gw_queue_pop(&worker->waiting);
        job->run(job);
        gw_queue_push(&worker->finished, job, 1);
        uv_mutex_lock(&worker->lock);
        if (!worker->is_closed)
            uv_async_send(&worker->wake);
        uv_mutex_unlock(&worker->lock);
    }
    return NULL;
}

static void deliver(uv_async_t *wake)
{
    struct gw_worker *worker = wake->data;
    for (size_t count = gw_queue_status(&worker->finished).len; count; count--) {
        struct gw_job *job = gw_queue_pop(&worker->finished);
        worker->under_way--;
        if (job->done)
            job->done(job);
    }
}

static void release(struct gw_worker *worker)
{
    gw_queue_fini(&worker->waiting);
    gw_queue_fini(&worker->finished);
    uv_mutex_destroy(&worker->lock);
    free(worker);
}

struct gw_worker *gw_worker_new(uv_loop_t *loop, const char *group, struct gw_error *err)
{
    gw_helper_set_group(group);
    struct gw_worker *worker = GW_NEW(struct gw_worker);
    uv_mutex_init(&worker->lock);
    gw_queue_init(&worker->waiting, &(struct gw_queue_opts){ JOBS_MAX, GW_FULL_WAITS });
    gw_queue_init(&worker->finished, &(struct gw_queue_opts){ JOBS_MAX, GW_FULL_WAITS });
    const int rc = gw_thread_spawn(&worker->thread, work, worker);
    if (rc != 0) {
        gw_error_add(err, "cannot start a thread for the session daemon: %s", strerror(rc));
        release(worker);
        return NULL;
    }
    worker->wake.data = worker;
    uv_async_init(loop, &worker->wake, deliver);
    return worker;
}

void gw_worker_submit(struct gw_worker *worker, struct gw_job *job)
{
    GW_ASSERT(worker->under_way < JOBS_MAX); /* So neither queue is ever full. */
    worker->under_way++;
    gw_queue_push(&worker->waiting, job, 1);
}

bool gw_worker_wait(struct gw_worker *worker, unsigned timeout_ms)
{
    const uint64_t deadline_ms = gw_monotonic_ms() + timeout_ms;
    while (worker->under_way && gw_queue_await_item(&worker->finished, deadline_ms)) {
        deliver(&worker->wake); /* Which may submit more. */
        if (gw_monotonic_ms() >= deadline_ms)
            break;
    }
    return !worker->under_way;
}

void gw_worker_close(struct gw_worker *worker)
{
    uv_mutex_lock(&worker->lock);
    worker->is_closed = true;
    uv_mutex_unlock(&worker->lock);
    uv_close((uv_handle_t *)&worker->wake, NULL);
}

void gw_worker_free(struct gw_worker *worker)
{
    GW_ASSERT(!worker->under_way);
    gw_queue_close(&worker->waiting);
    pthread_join(worker->thread, NULL);
    release(worker);
}
