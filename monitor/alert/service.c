#include "monitor/alert/service.h"

#include "monitor/alert/parse.h"
#include "monitor/alert/state.h"

#include <stdio.h>
#include <stdlib.h>

/* Stands in for the service once it is freed, since other parts finish later. */
static struct gw_alert_service finished;

/* Full buffers are a warning of loss, which is no use once the loss itself has been told. */
static bool is_covered(void *ctx, const struct gw_condition *condition)
{
    const struct gw_alert_service *service = ctx;
    return condition->rule == GW_RULE_BUFFERS_FILLING &&
           gw_dispatch_is_firing(&service->dispatch, GW_RULE_EVENTS_LOST, condition->source);
}

struct gw_alert_service *gw_alert_service_of(struct gw_app *app)
{
    if (!app->alerts) {
        struct gw_alert_service *service = app->alerts = GW_NEW(struct gw_alert_service);
        service->app = app;
        service->conditions = (struct gw_conditions){ &app->output, &service->rules, is_covered, service };
        service->dispatch.loop = app->loop;
        gw_rules_copy(&service->rules, &app->options->alerts.rules);
    }
    return app->alerts == &finished ? NULL : app->alerts;
}

void gw_alert_service_free(struct gw_app *app)
{
    struct gw_alert_service *service = gw_alert_service_of(app);
    gw_collected_fini(service);
    gw_conditions_fini(&service->conditions);
    gw_dispatch_fini(&service->dispatch);
    gw_outputs_fini(&service->outputs);
    gw_series_fini(&service->series);
    gw_rules_fini(&service->rules);
    free(service->writers.at);
    free(service->disks.at);
    free(service);
    app->alerts = &finished;
}

void gw_alerts_raise(struct gw_app *app, enum gw_rule rule, const char *source, const char *subject, const char *format,
                     ...)
{
    struct gw_alert_service *service = gw_alert_service_of(app);
    if (!service)
        return;
    char message[2048];
    va_list args;
    va_start(args, format);
    vsnprintf(message, sizeof message, format, args);
    va_end(args);
    gw_conditions_raise(&service->conditions, &(struct gw_alert_name){ rule, source, subject }, message,
                        gw_alert_service_now_ms(service));
}

void gw_alerts_clear(struct gw_app *app, enum gw_rule rule, const char *source, const char *subject)
{
    struct gw_alert_service *service = gw_alert_service_of(app);
    if (service)
        gw_conditions_clear(&service->conditions, &(struct gw_alert_name){ rule, source, subject },
                            gw_alert_service_now_ms(service));
}

void gw_alerts_end_stale(struct gw_app *app, const char *source, const char *line)
{
    struct gw_parsed_alert parsed;
    struct gw_alert *alert = &parsed.alert;
    if (gw_parsed_alert_init(&parsed, line) && !alert->is_resolved) {
        char *message = gw_format("left open when gapwatch last stopped: %s", alert->message);
        alert->message = message;
        alert->is_resolved = alert->is_advice_shown = true;
        alert->updates++;
        struct gw_origin origin;
        gw_origin_init(&origin, source, NULL);
        gw_output_record(&app->output, GW_OUT_ALERT, &origin, alert);
        gw_origin_fini(&origin);
        free(message);
    }
    gw_parsed_alert_fini(&parsed);
}

const struct gw_rule_settings *gw_alerts_rule(struct gw_app *app, enum gw_rule rule)
{
    const struct gw_alert_service *service = gw_alert_service_of(app);
    return &(service ? &service->rules : gw_rules_default())->of[rule];
}

void gw_alerts_set_adviser(struct gw_app *app, const struct gw_adviser *adviser)
{
    struct gw_alert_service *service = gw_alert_service_of(app);
    if (service)
        service->adviser = *adviser;
}

void gw_metrics_add_writer(struct gw_app *app, void (*write)(void *ctx, struct gw_text *out), void *ctx)
{
    struct gw_alert_service *service = gw_alert_service_of(app);
    if (service)
        *GW_PUSH(service->writers) = (struct gw_metrics_writer){ write, ctx };
}
