/* The one thread that may call the helper, and so wait for the session daemon. Jobs run in the order given. */
#pragma once

#include "core/error.h"

#include <uv.h>

struct gw_worker;

/* The first member of what a job works on. Each user keeps at most one of a kind under way, which bounds the queue. */
struct gw_job {
    void (*run)(struct gw_job *job);  /* On the worker. */
    void (*done)(struct gw_job *job); /* Later, on the loop's thread. May be NULL. */
};

/* group is the one whose members may use root's session daemon. NULL means `tracing`. */
struct gw_worker *gw_worker_new(uv_loop_t *loop, const char *group, struct gw_error *err);
void gw_worker_submit(struct gw_worker *worker, struct gw_job *job);

/* Waits until every job has run, and calls their `done`. For use before the loop runs, and after it has run out. */
bool gw_worker_wait(struct gw_worker *worker, unsigned timeout_ms);

/* Leaves the loop. Jobs can still be submitted and waited for. */
void gw_worker_close(struct gw_worker *worker);

/* Only after the loop has run out, and a wait that succeeded: a worker that the daemon holds up must be left alone. */
void gw_worker_free(struct gw_worker *worker);
