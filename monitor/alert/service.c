#include "monitor/alert/service.h"

#include "core/clock.h"
#include "monitor/alert/limits.h"
#include "monitor/alert/state.h"

#include <stdio.h>
#include <stdlib.h>

/* Full buffers are a warning of loss, which is no use once the loss itself has been told. */
static bool is_covered(void *ctx, const struct gw_condition *condition)
{
    const struct gw_alert_opts *opts = ctx;
    return condition->rule == GW_RULE_BUFFERS_FILLING &&
           opts->is_firing(opts->ctx, GW_RULE_EVENTS_LOST, condition->source);
}

struct gw_alert_service *gw_alert_service_new(const struct gw_alert_opts *opts, const struct gw_rules *rules)
{
    struct gw_alert_service *service = GW_NEW(struct gw_alert_service);
    service->opts = *opts;
    service->started_ns = opts->is_service ? gw_wall_clock_ns() : 0;
    service->conditions =
        (struct gw_conditions){ opts->analysis->subscribers, &service->rules, is_covered, &service->opts, opts->host };
    gw_alert_service_configure(service, rules);
    gw_alerts_observe(service);
    return service;
}

void gw_alert_service_configure(struct gw_alert_service *service, const struct gw_rules *rules)
{
    gw_rules_copy(&service->rules, rules);
    gw_collected_configure(service);
}

void gw_alert_service_tick(struct gw_alert_service *service, uint64_t now_ms)
{
    gw_probes_tick(service, now_ms);
    gw_outputs_tick(service);
    gw_limit_watch_tick(service->limits, now_ms);
    gw_conditions_tick(&service->conditions, now_ms);
    gw_collected_tick(service, now_ms);
    gw_inherit_tick(service, now_ms);
    gw_series_expire(&service->series, now_ms);
}

void gw_alert_service_stop(struct gw_alert_service *service)
{
    service->is_stopped = true;
    gw_collected_stop(service);
    gw_conditions_stop(&service->conditions);
}

void gw_alert_service_free(struct gw_alert_service *service)
{
    gw_unsubscribe(service->opts.analysis->subscribers, service);
    gw_limit_watch_free(service->limits);
    gw_collected_fini(service);
    gw_conditions_fini(&service->conditions);
    gw_outputs_fini(&service->outputs);
    gw_series_fini(&service->series);
    gw_rules_fini(&service->rules);
    gw_map_fini(&service->index_of_key);
    free(service->sources.at);
    free(service->writers.at);
    free(service->disks.at);
    free(service->left_open.incidents.at);
    gw_arena_fini(&service->texts);
    free(service);
}

struct gw_alerts *gw_alerts_find(const struct gw_alert_service *service, uint64_t key)
{
    const uint32_t at = gw_map_get(&service->index_of_key, key);
    return at == GW_NONE ? NULL : service->sources.at[at];
}

void gw_alerts_add(struct gw_alert_service *service, struct gw_alerts *alerts, uint64_t key)
{
    alerts->key = key;
    alerts->subscribers = service->opts.analysis->subscribers;
    alerts->host = service->opts.host;
    gw_map_put(&service->index_of_key, key, (uint32_t)service->sources.len);
    *GW_PUSH(service->sources) = alerts;
}

void gw_alerts_remove(struct gw_alert_service *service, struct gw_alerts *alerts)
{
    const uint32_t at = gw_map_get(&service->index_of_key, alerts->key);
    service->sources.at[at] = service->sources.at[--service->sources.len];
    gw_map_put(&service->index_of_key, service->sources.at[at]->key, at);
    gw_map_remove(&service->index_of_key, alerts->key);
}

void gw_alerts_raise(struct gw_alert_service *service, enum gw_rule rule, const char *source, const char *subject,
                     const char *format, ...)
{
    char message[2048];
    va_list args;
    va_start(args, format);
    vsnprintf(message, sizeof message, format, args);
    va_end(args);
    gw_conditions_raise(&service->conditions, &(struct gw_alert_name){ rule, source, subject }, message,
                        gw_alert_service_now_ms(service));
}

void gw_alerts_clear(struct gw_alert_service *service, enum gw_rule rule, const char *source, const char *subject)
{
    gw_conditions_clear(&service->conditions, &(struct gw_alert_name){ rule, source, subject },
                        gw_alert_service_now_ms(service));
}

const struct gw_rule_settings *gw_alerts_rule(struct gw_alert_service *service, enum gw_rule rule)
{
    return &service->rules.of[rule];
}

void gw_alerts_set_adviser(struct gw_alert_service *service, const struct gw_adviser *adviser)
{
    service->adviser = *adviser;
}

void gw_metrics_add_writer(struct gw_alert_service *service, void (*write)(void *ctx, struct gw_text *out), void *ctx)
{
    *GW_PUSH(service->writers) = (struct gw_metrics_writer){ write, ctx };
}
