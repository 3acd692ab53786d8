#include "transport/control/worker.h"

#include "core/alloc.h"
#include "core/thread.h"
#include "transport/control/helper.h"

#include <stdlib.h>
#include <string.h>

struct gw_worker {
    pthread_t thread;
    uv_mutex_t lock;
    uv_cond_t changed;
    uv_async_t wake;
    struct gw_job *waiting, *finished; /* The job that is running is the first of those waiting. */
    bool is_closed, is_ending;
};

static void append(struct gw_job **list, struct gw_job *job)
{
    while (*list)
        list = &(*list)->next;
    job->next = NULL;
    *list = job;
}

static void *work(void *ctx)
{
    struct gw_worker *worker = ctx;
    uv_mutex_lock(&worker->lock);
    while (!worker->is_ending) {
        struct gw_job *job = worker->waiting;
        if (!job) {
            uv_cond_wait(&worker->changed, &worker->lock);
            continue;
        }
        uv_mutex_unlock(&worker->lock);
        job->run(job);
        uv_mutex_lock(&worker->lock);
        worker->waiting = job->next;
        append(&worker->finished, job);
        if (!worker->is_closed)
            uv_async_send(&worker->wake);
        uv_cond_broadcast(&worker->changed);
    }
    uv_mutex_unlock(&worker->lock);
    return NULL;
}

static void deliver(uv_async_t *wake)
{
    struct gw_worker *worker = wake->data;
    uv_mutex_lock(&worker->lock);
    struct gw_job *job = worker->finished;
    worker->finished = NULL;
    uv_mutex_unlock(&worker->lock);
    for (struct gw_job *next; job; job = next) {
        next = job->next;
        if (job->done)
            job->done(job);
    }
}

struct gw_worker *gw_worker_new(uv_loop_t *loop, const char *group, struct gw_error *err)
{
    gw_helper_set_group(group);
    struct gw_worker *worker = GW_NEW(struct gw_worker);
    uv_mutex_init(&worker->lock);
    uv_cond_init(&worker->changed);
    const int rc = gw_thread_spawn(&worker->thread, work, worker);
    if (rc != 0) {
        gw_error_add(err, "cannot start a thread for the session daemon: %s", strerror(rc));
        free(worker);
        return NULL;
    }
    worker->wake.data = worker;
    uv_async_init(loop, &worker->wake, deliver);
    return worker;
}

void gw_worker_submit(struct gw_worker *worker, struct gw_job *job)
{
    uv_mutex_lock(&worker->lock);
    append(&worker->waiting, job);
    uv_cond_broadcast(&worker->changed);
    uv_mutex_unlock(&worker->lock);
}

bool gw_worker_wait(struct gw_worker *worker, unsigned timeout_ms)
{
    const uint64_t deadline_ns = uv_hrtime() + timeout_ms * (uint64_t)GW_NS_PER_MS;
    for (;;) {
        deliver(&worker->wake); /* Which may submit more. */
        uv_mutex_lock(&worker->lock);
        const uint64_t now_ns = uv_hrtime();
        const bool is_idle = !worker->waiting && !worker->finished;
        if (!worker->finished && !is_idle && now_ns < deadline_ns)
            uv_cond_timedwait(&worker->changed, &worker->lock, deadline_ns - now_ns);
        uv_mutex_unlock(&worker->lock);
        if (is_idle || now_ns >= deadline_ns)
            return is_idle;
    }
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
    uv_mutex_lock(&worker->lock);
    worker->is_ending = true;
    uv_cond_broadcast(&worker->changed);
    uv_mutex_unlock(&worker->lock);
    pthread_join(worker->thread, NULL);
    uv_cond_destroy(&worker->changed);
    uv_mutex_destroy(&worker->lock);
    free(worker);
}
