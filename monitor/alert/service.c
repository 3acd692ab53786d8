#include "monitor/alert/service.h"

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
           gw_dispatch_is_firing(&service->dispatch, GW_RULE_EVENTS_LOST, service->host, condition->source);
}

const char *gw_alert_host(const struct gw_options *options, struct gw_arena *texts)
{
    char own[UV_MAXHOSTNAMESIZE] = "";
    uv_os_gethostname(own, &(size_t){ sizeof own });
    const char *host = options->fleet.host ? options->fleet.host : own;
    for (size_t i = 0; i < options->alerts.labels.len; i++)
        if (strcmp(options->alerts.labels.at[i].name, "host") == 0)
            host = options->alerts.labels.at[i].value;
    return gw_arena_strdup(texts, host);
}

struct gw_alert_service *gw_alert_service_of(struct gw_app *app)
{
    if (!app->alerts) {
        struct gw_alert_service *service = app->alerts = GW_NEW(struct gw_alert_service);
        service->app = app;
        service->host = gw_alert_host(app->options, &service->texts);
        service->conditions =
            (struct gw_conditions){ &app->output, &service->rules, is_covered, service, service->host };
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
    free(service->heritage.incidents.at);
    gw_arena_fini(&service->texts);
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

void gw_alerts_committed(struct gw_app *app, uint64_t commit)
{
    gw_dispatch_committed(&gw_alert_service_of(app)->dispatch, commit);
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
