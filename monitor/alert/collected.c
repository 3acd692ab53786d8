/* Applies the rules that a collector's configuration names to the gaps and incoherences of many hosts. */
#include "monitor/alert/state.h"

#include <stdlib.h>

#define OPEN_MAX 16384 /* Sources with an incident open. */

struct collected {
    struct gw_alerts alerts; /* First, since the service's table has their address. */
    char *name;
    struct gw_origin origin;
};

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
    struct gw_alerts *known = gw_alerts_find(service, gw_hash_text(1, name));
    if (known)
        return known;
    if (service->sources.len >= OPEN_MAX) {
        service->conditions.dropped++;
        return NULL;
    }
    struct collected *source = GW_NEW(struct collected);
    source->name = gw_strdup(name);
    gw_origin_init(&source->origin, source->name, NULL);
    source->alerts.origin = &source->origin;
    source->alerts.rules = &service->collector_rules;
    gw_alerts_add(service, &source->alerts, gw_hash_text(1, name));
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

static void release(struct gw_alert_service *service, struct gw_alerts *alerts)
{
    struct collected *source = (struct collected *)alerts;
    gw_alerts_remove(service, alerts);
    gw_origin_fini(&source->origin);
    free(source->name);
    free(source);
}

void gw_collected_tick(struct gw_alert_service *service, uint64_t now_ms)
{
    for (size_t i = service->sources.len; i--;) {
        struct gw_alerts *alerts = service->sources.at[i];
        if (alerts->source)
            continue;
        gw_alerts_tick(alerts, now_ms);
        if (gw_alerts_are_idle(alerts)) {
            gw_inherit_save(service, alerts);
            release(service, alerts);
        }
    }
}

void gw_collected_stop(struct gw_alert_service *service)
{
    for (size_t i = 0; i < service->sources.len; i++) {
        struct gw_alerts *alerts = service->sources.at[i];
        if (!alerts->source) {
            alerts->is_stopped = true;
            gw_alerts_finish(alerts);
        }
    }
}

void gw_collected_fini(struct gw_alert_service *service)
{
    for (size_t i = service->sources.len; i--;)
        if (!service->sources.at[i]->source)
            release(service, service->sources.at[i]);
    gw_rules_fini(&service->collector_rules);
}
