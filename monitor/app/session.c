/* Advice, and the link to a local session daemon. */
#include "monitor/app/app.h"
#include "monitor/session/recover.h"

#include <stdlib.h>

#define SHUTDOWN_PATIENCE_MS 3000

static int check_settings(struct gw_options *options, struct gw_error *err)
{
    if (options->control.recover && options->args.command == GW_FOR_WATCH &&
        (options->control.without_daemon || options->control.counters))
        return GW_FAIL(err, "--recover needs %s",
                       options->control.counters ? "the events, which --counters does not read"
                                                 : "the session daemon, which --no-sessiond forbids");
    if (options->control.auto_resize_bytes && options->args.command == GW_FOR_WATCH &&
        (options->control.without_daemon || options->control.counters))
        return GW_FAIL(err, "--auto-resize needs the session daemon and the session's packets, so not with %s",
                       options->control.counters ? "--counters" : "--no-sessiond");
    if (!options->control.counters || options->args.command == GW_FOR_RECORD)
        return 0;
    if (options->control.without_daemon)
        return GW_FAIL(err, "--counters needs the session daemon, which --no-sessiond forbids");
    if (!options->args.operands.len)
        *GW_PUSH(options->args.operands) = "*";
    return 0;
}

static int start(struct gw_app *app, struct gw_error *err)
{
    const struct gw_options *options = app->options;
    if (!(options->args.command & GW_FOR_ANALYSES))
        return 0;
    struct gw_control_service *service = app->control = GW_NEW(struct gw_control_service);
    service->opts = (struct gw_control_opts){ .settings = &options->control,
                                              .command = options->args.command,
                                              .loop = app->loop,
                                              .analysis = &app->analysis,
                                              .alerts = app->alerts,
                                              .samples_always = options->web.listen };
    gw_control_observe(service);
    const char *forbidden = getenv("GAPWATCH_NO_SESSIOND");
    if (!(options->args.command & GW_FOR_LIVE) ||
        (options->control.without_daemon && options->args.command == GW_FOR_WATCH) || (forbidden && forbidden[0]))
        return options->control.recover && options->args.command == GW_FOR_WATCH
                   ? GW_FAIL(err, "--recover needs the session daemon, which GAPWATCH_NO_SESSIOND forbids")
                   : 0;
    if (!(service->worker = gw_worker_new(app->loop, options->control.group, err)))
        return -1;
    gw_metrics_add_writer(app->alerts, gw_local_write_metrics, service);
    gw_link_to_daemon(service);
    service->recover = gw_recover_new(service);
    if (options->control.recover && options->args.command == GW_FOR_WATCH && service->survey.err.text[0])
        gw_say("no flight recorder for now: %s", service->survey.err.text);
    return 0;
}

static void tick(struct gw_app *app, uint64_t now_ms)
{
    if (!app->control)
        return;
    gw_control_tick(app->control, now_ms);
    if (!app->control->link)
        return;
    gw_daemon_tick(app->control, now_ms);
    gw_recover_tick(app->control->recover, now_ms);
    gw_enlarge_tick(app->control, now_ms);
}

static bool needs_a_moment(struct gw_app *app)
{
    return app->control && gw_recover_is_waiting(app->control->recover);
}

static void stop(struct gw_app *app)
{
    if (!app->control || !app->control->link)
        return;
    gw_recover_stop(app->control->recover);
    gw_enlarge_stop(app->control);
    gw_daemon_unlink(app->control);
    gw_worker_close(app->control->worker);
}

static bool finish(struct gw_app *app)
{
    struct gw_control_service *service = app->control;
    if (!service)
        return true;
    if (service->worker && gw_worker_wait(service->worker, SHUTDOWN_PATIENCE_MS)) {
        gw_worker_free(service->worker);
        gw_recover_free(service->recover);
    } else if (service->worker) {
        gw_say("the session daemon does not answer; gapwatch's triggers%s will be removed once it does",
               service->opts.settings->recover ? " and flight recorders" : "");
    }
    gw_local_survey_fini(&service->survey);
    gw_control_forget(service);
    free(service);
    app->control = NULL;
    return true;
}

const struct gw_part gw_session_part = {
    .check_settings = check_settings,
    .start = start,
    .tick = tick,
    .needs_a_moment = needs_a_moment,
    .stop = stop,
    .finish = finish,
};
