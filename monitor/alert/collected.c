/* Applies the rules that a collector's configuration names to the gaps and incoherences of many hosts. */
#include "monitor/alert/state.h"

#include <stdlib.h>

#define OPEN_MAX 16384 /* Sources with an incident open. */

static uint64_t hash_of(const char *name)
{
    return gw_hash_bytes(name, strlen(name));
}

void gw_collected_configure(struct gw_alert_service *service)
{
    gw_rules_copy(&service->collector_rules, &service->rules);
    for (enum gw_rule rule = 0; rule < GW_RULE_COUNT; rule++)
        service->collector_rules.of[rule].is_enabled &= service->rules.of[rule].is_configured;
}

static bool has_own_rules(const struct gw_alert_service *service)
{
    for (enum gw_rule rule = 0; gw_rule_counts_findings(rule); rule++)
        if (service->collector_rules.of[rule].is_enabled)
            return true;
    return false;
}

struct gw_alerts *gw_collected_alerts(struct gw_alert_service *service, const char *name)
{
    const uint32_t at = gw_map_get(&service->collected_index, hash_of(name));
    if (at != GW_NONE)
        return &service->collected.at[at]->alerts;
    if (service->collected.len == OPEN_MAX) {
        service->conditions.dropped++;
        return NULL;
    }
    gw_map_put(&service->collected_index, hash_of(name), (uint32_t)service->collected.len);
    struct gw_collected *source = *GW_PUSH(service->collected) = GW_NEW(struct gw_collected);
    source->name = gw_strdup(name);
    gw_origin_init(&source->origin, source->name, NULL);
    source->alerts.subscribers = service->opts.analysis->subscribers;
    source->alerts.origin = &source->origin;
    source->alerts.host = service->opts.host;
    source->alerts.rules = &service->collector_rules;
    gw_alerts_tick(&source->alerts, gw_alert_service_now_ms(service));
    gw_inherit_offer(service, &source->alerts);
    return &source->alerts;
}

void gw_collected_record(struct gw_alert_service *service, enum gw_record_type type, const struct gw_origin *origin,
                         const void *record)
{
    struct gw_alerts *alerts = has_own_rules(service) ? gw_collected_alerts(service, origin->source) : NULL;
    if (alerts && type == GW_OUT_GAP)
        gw_alerts_gaps(alerts, record, 1);
    else if (alerts)
        gw_alerts_incoherence(alerts, record);
}

static void release(struct gw_collected *source)
{
    gw_origin_fini(&source->origin);
    free(source->name);
    free(source);
}

void gw_collected_tick(struct gw_alert_service *service, uint64_t now_ms)
{
    for (size_t i = service->collected.len; i--;) {
        struct gw_collected *source = service->collected.at[i];
        gw_alerts_tick(&source->alerts, now_ms);
        if (!gw_alerts_are_idle(&source->alerts))
            continue;
        gw_inherit_save(service, &source->alerts);
        service->collected.at[i] = service->collected.at[--service->collected.len];
        gw_map_put(&service->collected_index, hash_of(service->collected.at[i]->name), (uint32_t)i);
        gw_map_remove(&service->collected_index, hash_of(source->name));
        release(source);
    }
}

void gw_collected_stop(struct gw_alert_service *service)
{
    for (size_t i = 0; i < service->collected.len; i++) {
        service->collected.at[i]->alerts.is_stopped = true;
        gw_alerts_finish(&service->collected.at[i]->alerts);
    }
}

void gw_collected_fini(struct gw_alert_service *service)
{
    for (size_t i = 0; i < service->collected.len; i++)
        release(service->collected.at[i]);
    free(service->collected.at);
    gw_map_fini(&service->collected_index);
    gw_rules_fini(&service->collector_rules);
}
