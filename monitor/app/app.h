/* One run of the program: its output, its sources, and the parts that work beside them. */
#pragma once

#include "monitor/analysis/source.h"
#include "monitor/app/options.h"
#include "monitor/app/part.h"
#include "monitor/output/output.h"

#include <uv.h>

struct gw_app {
    uv_loop_t *loop; /* NULL for a command that runs straight through. */
    struct gw_options *options;
    struct gw_subscribers subscribers;
    struct gw_output output;
    struct gw_analysis analysis;
    uint64_t interrupted_ms; /* When it began to stop after a signal, on gw_monotonic_ms. Otherwise 0. */
    bool is_ending_session;  /* `record` is destroying its own, so no daemon is to be suspected of having died. */

    /* Each is NULL unless its part is at work. */
    struct gw_store_service *store;
    struct gw_log_tail *log_tail;
    struct gw_alert_service *alerts;
    struct gw_dispatch *dispatch;
    struct gw_control_service *control;
    struct gw_incidents *incidents;
    struct gw_web_service *web;
    struct gw_fleet_service *fleet;
    struct gw_config_service *config;
    struct gw_presence *presence; /* With the page. */
};

/* Opens the output and starts every part. Whether or not it fails, gw_app_stop and gw_app_finish must follow. */
int gw_app_start(struct gw_app *app, struct gw_options *options, uv_loop_t *loop, struct gw_error *err);
void gw_app_stop(struct gw_app *app);
bool gw_app_finish(struct gw_app *app); /* Returns false if anything could not be written. */

/* When a part that starts to finish now must give up on an output, on gw_monotonic_ms. GW_NEVER unless a signal came.
 */
uint64_t gw_app_deadline_ms(const struct gw_app *app);

/* What a command does on the loop. Any callback may be NULL. */
struct gw_work {
    void *ctx;
    int (*start)(void *ctx, struct gw_app *app, struct gw_error *err); /* After the parts have started. */
    void (*tick)(void *ctx);
    bool (*is_done)(void *ctx); /* Without it, only a signal ends the work. */
    /* Both follow a call to start, even one that failed. stop gives out the last records and closes the handles.
     * finish comes once the loop has run out. */
    void (*stop)(void *ctx);
    enum gw_exit_status (*finish)(void *ctx);
    bool (*on_signal)(void *ctx); /* Returns true to wind down by itself, up to is_done or a second signal. */
    bool judges_when_interrupted; /* A signal is its usual end, so finish's status stands. */
};

uv_loop_t *gw_app_loop(void); /* Once. If there can be none, it ends the program with a message. */

/* Runs the work on a loop, with the parts beside it, until it is done or SIGINT or SIGTERM comes. */
enum gw_exit_status gw_app_run(struct gw_options *options, const struct gw_work *work);
