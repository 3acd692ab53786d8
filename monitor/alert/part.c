/* Ties the rules, the destinations and the metrics to a run of the program. */
#include "monitor/alert/config.h"
#include "monitor/alert/state.h"
#include "monitor/alert/test_alert.h"
#include "monitor/store/service.h"

#include <stdlib.h>

#define COLLECTED_KEPT_MS (UINT64_C(24) * 3600 * 1000) /* The end of a collected source may never be told. */

#define NOTIFIERS (GW_FOR_SERVICES | GW_FOR_TEST_ALERT)

#define FLAG(function, type, has_value)                                                       \
    static int function(struct gw_options *options, const char *value, struct gw_error *err)  \
    {                                                                                         \
        return gw_alert_add_destination_flag(options, type, (has_value) ? value : NULL, err); \
    }

FLAG(add_webhook, GW_TO_WEBHOOK, true)
FLAG(add_alertmanager, GW_TO_ALERTMANAGER, true)
FLAG(add_slack, GW_TO_SLACK, true)
FLAG(add_teams, GW_TO_TEAMS, true)
FLAG(add_discord, GW_TO_DISCORD, true)
FLAG(add_pagerduty, GW_TO_PAGERDUTY, true)
FLAG(add_command, GW_TO_COMMAND, true)
FLAG(add_journal, GW_TO_JOURNAL, false)
FLAG(add_syslog, GW_TO_SYSLOG, false)

static const struct gw_command commands[] = {
    { "test-alert", "", "Send a test alert to each destination, and show its answer.", "", GW_FOR_TEST_ALERT,
      gw_test_alert },
    { 0 },
};

static const struct gw_option table[] = {
    { "rule", "RULE.KEY=VALUE", GW_FOR_ANALYSES | GW_FOR_COLLECT,
      "change an alert rule, as in events_lost.threshold=100", gw_alert_add_rule_flag, NULL, true },
    { "webhook", "URL", NOTIFIERS, "post alerts there, as JSON", add_webhook, NULL, true },
    { "alertmanager", "URL", NOTIFIERS, "send alerts to this Alertmanager", add_alertmanager, NULL, true },
    { "slack", "URL", NOTIFIERS, "post alerts to this webhook of Slack or Mattermost", add_slack, NULL, true },
    { "teams", "URL", NOTIFIERS, "post alerts to this workflow of Microsoft Teams", add_teams, NULL, true },
    { "discord", "URL", NOTIFIERS, "post alerts to this webhook of Discord", add_discord, NULL, true },
    { "pagerduty", "FILE", NOTIFIERS, "page through PagerDuty, with the key in this file", add_pagerduty, NULL, true },
    { "alert-command", "PROGRAM", NOTIFIERS, "run it with each alert on standard input", add_command, NULL, true },
    { "journal", "", NOTIFIERS, "send alerts to systemd's journal", add_journal },
    { "syslog", "", NOTIFIERS, "send alerts to syslog", add_syslog },
    { 0 },
};

static const struct gw_section sections[] = {
    { "alerts.rules", gw_alert_read_rules },
    { "alerts.destinations", gw_alert_read_destinations },
    { "alerts.labels", gw_alert_read_labels },
    { 0 },
};

static void init_settings(struct gw_options *options)
{
    gw_rules_copy(&options->alerts.rules, gw_rules_default());
}

static int check_settings(struct gw_options *options, struct gw_error *err)
{
    (void)err;
    gw_alert_name_destinations(&options->alerts);
    return 0;
}

static void fini_settings(struct gw_options *options)
{
    gw_rules_fini(&options->alerts.rules);
    free(options->alerts.destinations.at);
    free(options->alerts.labels.at);
    gw_arena_fini(&options->alerts.texts);
}

static void on_finished(void *ctx, struct gw_alerts *alerts)
{
    gw_inherit_save(ctx, alerts);
}

static void on_source_open(void *ctx, struct gw_source *source)
{
    struct gw_alert_service *service = ctx;
    source->alerts.rules = &service->rules;
    source->alerts.adviser = &service->adviser;
    source->alerts.source = source;
    source->alerts.host = service->host;
    source->alerts.on_finished = on_finished;
    source->alerts.ctx = service;
    gw_inherit_offer(service, &source->alerts);
    source->alerts.is_resuming = source->live && !gw_alerts_are_idle(&source->alerts);
    if (service->has_series)
        gw_series_source(&service->series, source->name)->open++;
    gw_probes_source_opened(service, source);
}

static void on_source_close(void *ctx, struct gw_source *source)
{
    gw_probes_source_closing(ctx, source);
}

static struct gw_stream_series *series_of(struct gw_alert_service *service, const struct gw_follower *follower,
                                          const struct gw_stream_status *stream)
{
    return gw_series_read(&service->series, gw_series_source(&service->series, follower->source->name), stream->channel,
                          stream->cpu);
}

static void on_packet_in(void *ctx, struct gw_follower *follower, const struct gw_stream_status *stream,
                         struct gw_packet *packet)
{
    (void)packet;
    struct gw_stream_series *series = series_of(ctx, follower, stream);
    if (series)
        series->last_packet_ms = gw_alert_service_now_ms(ctx);
}

static void on_packet_done(void *ctx, struct gw_follower *follower, const struct gw_stream_status *stream,
                           const struct gw_packet_info *packet, uint64_t events)
{
    struct gw_stream_series *series = series_of(ctx, follower, stream);
    if (series) {
        series->counts[GW_STREAM_EVENTS] += events;
        series->counts[GW_STREAM_BYTES] += packet->content_bits / 8;
    }
}

static void on_summary(void *ctx, enum gw_record_type type, const struct gw_origin *origin, const void *record)
{
    (void)type;
    struct gw_alert_service *service = ctx;
    struct gw_source_series *series = gw_series_source(&service->series, origin->source);
    if (!series->ended)
        series->ended = GW_NEW(struct gw_findings);
    gw_findings_add_summary(series->ended, record);
    series->open -= series->open > 0;
    series->expires_ms = gw_alert_service_now_ms(service) + GW_SERIES_KEPT_MS;
}

static void on_finding(void *ctx, enum gw_record_type type, const struct gw_origin *origin, const void *record)
{
    struct gw_alert_service *service = ctx;
    if (type == GW_OUT_GAP && ((const struct gw_gap *)record)->cause == GW_GAP_CLEARED)
        return;
    if (type == GW_OUT_GAP && service->has_series) {
        struct gw_source_series *series = gw_series_source(&service->series, origin->source);
        gw_series_gap(&service->series, series, record);
        series->expires_ms = gw_alert_service_now_ms(service) + COLLECTED_KEPT_MS;
    }
    if (origin->is_collected)
        gw_collected_record(service, type, origin, record);
}

static void on_alert(void *ctx, enum gw_record_type type, const struct gw_origin *origin, const void *record)
{
    (void)type;
    struct gw_alert_service *service = ctx;
    struct gw_alert alert = *(const struct gw_alert *)record;
    const struct gw_rule_settings *rule = &service->rules.of[alert.rule];
    if (origin->is_collected && rule->is_configured) {
        if (!rule->is_enabled || gw_rule_counts_findings(alert.rule))
            return;
        alert.severity = rule->severity;
    }
    gw_dispatch_alert(&service->dispatch, origin, &alert, origin->is_collected);
}

static void reload(struct gw_app *app, const struct gw_options *fresh)
{
    struct gw_alert_service *service = gw_alert_service_of(app);
    if (!app->loop || !(fresh->command & GW_FOR_SERVICES))
        return;
    gw_rules_copy(&service->rules, &fresh->alerts.rules);
    gw_collected_configure(service);
    gw_dispatch_configure(&service->dispatch, &fresh->alerts);
}

static int start(struct gw_app *app, struct gw_error *err)
{
    (void)err;
    struct gw_alert_service *service = gw_alert_service_of(app);
    const struct gw_options *options = app->options;
    struct gw_observer *observer = GW_PUSH(app->analysis.observers);
    *observer = (struct gw_observer){ service, on_source_open, on_source_close };
    if (!app->loop || !(options->command & GW_FOR_SERVICES))
        return 0;
    reload(app, options);
    gw_probes_start(service);
    gw_output_add_tap(&app->output, &(struct gw_tap){ 1U << GW_OUT_ALERT, service, on_alert });
    const unsigned findings = 1U << GW_OUT_GAP | (options->command == GW_FOR_COLLECT ? 1U << GW_OUT_INCOHERENCE : 0);
    gw_output_add_tap(&app->output, &(struct gw_tap){ findings, service, on_finding });
    service->has_series = options->web.listen;
    if (service->has_series) {
        observer->on_packet_in = on_packet_in;
        observer->on_packet_done = on_packet_done;
        gw_output_add_tap(&app->output, &(struct gw_tap){ 1U << GW_OUT_SUMMARY, service, on_summary });
    }
    return 0;
}

static void tick(struct gw_app *app, uint64_t now_ms)
{
    struct gw_alert_service *service = gw_alert_service_of(app);
    gw_probes_tick(service, now_ms);
    gw_outputs_tick(app);
    gw_conditions_tick(&service->conditions, now_ms);
    gw_collected_tick(service, now_ms);
    gw_inherit_tick(service, now_ms);
    gw_dispatch_tick(&service->dispatch, now_ms);
    gw_series_expire(&service->series, now_ms);
}

static void stop(struct gw_app *app)
{
    struct gw_alert_service *service = gw_alert_service_of(app);
    service->is_stopped = true;
    gw_store_end_settling(app->store);
    gw_collected_stop(service);
    gw_conditions_stop(&service->conditions);
    gw_dispatch_stop(&service->dispatch);
}

static bool finish(struct gw_app *app)
{
    /* The taps go with the service: a part that finishes later may still give out a record. */
    gw_output_remove_taps(&app->output, app->alerts);
    gw_alert_service_free(app);
    return true;
}

const struct gw_part gw_alert_part = { commands, table, sections, init_settings, check_settings, fini_settings,
                                       start,    tick,  reload,   stop,          finish };
