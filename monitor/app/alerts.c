/* The rules, and the destinations that their alerts go to. */
#include "monitor/alert/limits.h"
#include "monitor/alert/outputs.h"
#include "monitor/alert/service.h"
#include "monitor/app/app.h"
#include "monitor/notify/status.h"
#include "monitor/output/diagnostics.h"
#include "monitor/store/service.h"

#include <stdlib.h>
#include <sys/stat.h>

#define WRITER_PATIENCE_MS 3000

static int check_settings(struct gw_options *options, struct gw_error *err)
{
    gw_name_destinations(&options->notify);
    uv_os_gethostname(options->hostname, &(size_t){ sizeof options->hostname });
    options->host = options->fleet.host ? options->fleet.host : options->hostname;
    for (size_t i = 0; i < options->notify.labels.len; i++)
        if (strcmp(options->notify.labels.at[i].name, "host") == 0)
            options->host = options->notify.labels.at[i].value;
    /* `check` may be given a store, which needs no models. */
    const bool has_models = options->args.command & (GW_FOR_ANALYSES | GW_FOR_CHECK_CONFIG);
    return has_models ? gw_limits_check(&options->stats.limits, &options->analysis.models, err) : 0;
}

static bool is_firing(void *ctx, enum gw_rule rule, const char *source)
{
    const struct gw_app *app = ctx;
    return gw_dispatch_is_firing(app->dispatch, rule, app->options->host, source);
}

/* A host's alert is passed on as it is, unless the collector's configuration names its rule. */
static void on_alert(void *ctx, enum gw_record_type type, const struct gw_origin *origin, const void *record)
{
    (void)type;
    struct gw_app *app = ctx;
    struct gw_alert alert = *(const struct gw_alert *)record;
    const struct gw_rule_settings *rule = gw_alerts_rule(app->alerts, alert.rule);
    if (origin->is_collected && rule->is_configured) {
        if (!rule->is_enabled || gw_rule_counts_findings(alert.rule))
            return;
        alert.severity = rule->severity;
    }
    gw_dispatch_alert(app->dispatch, origin, &alert, origin->is_collected);
}

/* The short verdict of `analyze` has no alerts, but these were asked for. */
static void print_breach(void *ctx, enum gw_record_type type, const struct gw_origin *origin, const void *record)
{
    struct gw_output *output = &((struct gw_app *)ctx)->output;
    const struct gw_alert *alert = record;
    if (!gw_rule_is_of_limit(alert->rule) || alert->is_resolved)
        return;
    gw_format_human(&output->out.buffer, &output->opts.style, type, origin, record);
    gw_writer_added(&output->out);
}

static void watch_limits(struct gw_app *app)
{
    const struct gw_output_opts *output = &app->options->output;
    gw_alerts_watch_limits(app->alerts, &app->options->stats.limits);
    if (!output->records && !(app->output.opts.records & 1U << GW_OUT_ALERT) && output->style.detail != GW_DETAIL_LEAST)
        gw_subscribe(&app->subscribers, &(struct gw_subscriber){ 1U << GW_OUT_ALERT, app, print_breach });
}

static void watch_disks(struct gw_app *app)
{
    const struct gw_options *options = app->options;
    struct stat status;
    if (options->store.relay_dir)
        gw_alerts_watch_disk(app->alerts, options->store.relay_dir);
    for (size_t i = 0; options->args.command == GW_FOR_WATCH && i < options->args.operands.len; i++)
        if (stat(options->args.operands.at[i], &status) == 0 && S_ISDIR(status.st_mode))
            gw_alerts_watch_disk(app->alerts, options->args.operands.at[i]);
}

static int start(struct gw_app *app, struct gw_error *err)
{
    (void)err;
    const struct gw_options *options = app->options;
    const bool is_service = options->args.command & GW_FOR_SERVICES;
    app->dispatch = GW_NEW(struct gw_dispatch);
    app->dispatch->loop = app->loop;
    app->alerts = gw_alert_service_new(&(struct gw_alert_opts){ .loop = app->loop,
                                                                .analysis = &app->analysis,
                                                                .host = options->host,
                                                                .is_service = is_service,
                                                                .is_collector = options->args.command == GW_FOR_COLLECT,
                                                                .has_series = is_service && options->web.listen,
                                                                .ctx = app,
                                                                .is_firing = is_firing },
                                       &options->alerts.rules);
    if (options->args.command & GW_FOR_ANALYSES)
        watch_limits(app);
    if (!is_service)
        return 0;
    watch_disks(app);
    gw_dispatch_configure(app->dispatch, &options->notify);
    gw_subscribe(&app->subscribers, &(struct gw_subscriber){ 1U << GW_OUT_ALERT, app, on_alert });
    gw_metrics_add_writer(app->alerts, gw_dispatch_write_metrics, app->dispatch);
    return 0;
}

static void reload(struct gw_app *app, const struct gw_options *fresh)
{
    if (!(fresh->args.command & GW_FOR_SERVICES))
        return;
    gw_alert_service_configure(app->alerts, &fresh->alerts.rules);
    gw_dispatch_configure(app->dispatch, &fresh->notify);
}

static void report_lines(struct gw_app *app, enum gw_output_kind kind, const char *name, struct gw_pump_status status)
{
    gw_outputs_report(app->alerts,
                      &(struct gw_output_report){ .kind = kind,
                                                  .name = name,
                                                  .fault = status.fault ? gw_writer_explain(status.fault) : NULL,
                                                  .dropped = status.dropped,
                                                  .has_backlog = status.waiting,
                                                  .progress = status.written,
                                                  .patience_ms = WRITER_PATIENCE_MS });
}

static void tick(struct gw_app *app, uint64_t now_ms)
{
    report_lines(app, GW_OUTPUT_STDOUT, "standard output", gw_writer_status(&app->output.out));
    report_lines(app, GW_OUTPUT_STDERR, "standard error", gw_diagnostics_status());
    if (app->output.log.name)
        report_lines(app, GW_OUTPUT_LOG, app->output.log.name, gw_writer_status(&app->output.log));
    for (size_t i = 0; i < app->dispatch->destinations.len; i++) {
        const struct gw_output_report report = gw_destination_health(app->dispatch->destinations.at[i]);
        gw_outputs_report(app->alerts, &report);
    }
    gw_alert_service_tick(app->alerts, now_ms);
    gw_dispatch_tick(app->dispatch, now_ms);
}

static void stop(struct gw_app *app)
{
    if (!app->alerts)
        return;
    gw_store_end_settling(app->store);
    gw_alert_service_stop(app->alerts);
    gw_dispatch_stop(app->dispatch);
}

static bool finish(struct gw_app *app)
{
    if (!app->alerts)
        return true;
    gw_unsubscribe(&app->subscribers, app);
    gw_alert_service_free(app->alerts);
    gw_dispatch_fini(app->dispatch);
    free(app->dispatch);
    return true;
}

const struct gw_part gw_alerts_part = {
    .check_settings = check_settings, .start = start, .tick = tick, .reload = reload, .stop = stop, .finish = finish
};
