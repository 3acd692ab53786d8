/* Carries the alerts that are open from one run to the next, through the store. They keep their ids and their counts,
 * and resolve when the new run sees that they are over. */
#include "core/clock.h"
#include "monitor/alert/state.h"
#include "monitor/format/parsed_alert.h"
#include "monitor/format/words.h"
#include "monitor/store/service.h"
#include "transport/status.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

static void keep(struct gw_alert_service *service, uint64_t id, const char *line)
{
    char name[32];
    snprintf(name, sizeof name, "incident/%016" PRIx64, id);
    gw_store_keep(service->store, name, line);
}

/* An incident's last record is not enough: its counts must be those of the commit's positions. */
void gw_inherit_save(struct gw_alert_service *service, struct gw_alerts *alerts)
{
    for (size_t i = 0; service->store && i < GW_INCIDENT_COUNT; i++) {
        struct gw_incident *incident = &alerts->incidents[i];
        const struct gw_alert *alert = &incident->alert;
        const uint64_t id = incident->is_open ? alert->id : 0;
        const uint64_t changes = alert->updates + alert->gap_count + alert->incoherences + alert->inferred;
        if (incident->kept_id && incident->kept_id != id)
            keep(service, incident->kept_id, NULL);
        if (id && (incident->kept_id != id || incident->kept_changes != changes)) {
            struct gw_text line = { 0 };
            gw_format_json(&line, GW_OUT_ALERT, alerts->origin, alert);
            keep(service, id, gw_text_string(&line));
            free(line.at);
        }
        incident->kept_id = id;
        incident->kept_changes = changes;
    }
}

void gw_alerts_save(struct gw_alert_service *service)
{
    for (size_t i = 0; i < service->sources.len; i++)
        gw_inherit_save(service, service->sources.at[i]);
}

/* `is_record` unless the line is an incident as it was kept, whose `update` is that of its next record. */
static void inherit(struct gw_alert_service *service, const char *line, bool is_record)
{
    struct gw_parsed_alert parsed;
    struct gw_alert *alert = &parsed.alert;
    struct gw_left_open *left_open = &service->left_open;
    if (gw_parsed_alert_init(&parsed, line) && !alert->is_resolved &&
        gw_map_get(&left_open->ids, alert->id) == GW_NONE) {
        gw_map_put(&left_open->ids, alert->id, 0);
        alert->updates += is_record;
        alert->is_stopped = false;
        /* Its labels must stay, even if this machine's name has changed. */
        alert->host = alert->host ? gw_arena_strdup(&service->texts, alert->host) : service->opts.host;
        if (gw_rule_counts_findings(alert->rule)) {
            alert->subject = alert->message = NULL;
            alert->advice = (struct gw_advice_text){ 0 };
            *GW_PUSH(left_open->incidents) =
                (struct gw_inherited){ gw_arena_strdup(&service->texts, parsed.source), *alert };
        } else {
            gw_conditions_inherit(&service->conditions, parsed.source, alert, gw_alert_service_now_ms(service));
        }
    }
    gw_parsed_alert_fini(&parsed);
}

static void on_incident(void *ctx, const char *id, const struct gw_text *line)
{
    (void)id;
    inherit(ctx, line->at, false);
}

static void on_firing(void *ctx, const char *key, const struct gw_text *line)
{
    (void)key;
    inherit(ctx, line->at, true);
}

void gw_alerts_resume(struct gw_alert_service *service, struct gw_store_service *store)
{
    struct gw_left_open *left_open = &service->left_open;
    service->store = store;
    gw_store_recall(store, "incident/", on_incident, service);
    gw_store_recall(store, "firing/", on_firing, service);
    for (size_t i = 0; gw_store_firing(store, i); i++)
        inherit(service, gw_store_firing(store, i), true);
    gw_map_fini(&left_open->ids);
    left_open->until_ms = gw_alert_service_now_ms(service) + GW_UNWATCHED_MS;
    for (size_t i = left_open->incidents.len; service->opts.is_collector && i--;)
        if (i < left_open->incidents.len)
            gw_collected_alerts(service, left_open->incidents.at[i].source);
}

void gw_inherit_offer(struct gw_alert_service *service, struct gw_alerts *alerts)
{
    struct gw_left_open *left_open = &service->left_open;
    for (size_t i = left_open->incidents.len; i--;) {
        const struct gw_inherited *inherited = &left_open->incidents.at[i];
        if (strcmp(inherited->source, alerts->origin->source) == 0 && gw_alerts_inherit(alerts, &inherited->alert))
            left_open->incidents.at[i] = left_open->incidents.at[--left_open->incidents.len];
    }
}

static void end_unwatched(struct gw_alert_service *service, struct gw_inherited *inherited)
{
    struct gw_alert *alert = &inherited->alert;
    struct gw_text message = { 0 };
    struct gw_origin origin;
    gw_text_put(&message, "no longer watched: ");
    gw_words_message(&message, alert);
    alert->message = gw_text_string(&message);
    alert->is_resolved = true;
    alert->resolved_ns = gw_wall_clock_ns();
    gw_origin_init(&origin, inherited->source, NULL);
    if (alert->updates)
        gw_emit(service->opts.analysis->subscribers, GW_OUT_ALERT, &origin, alert);
    keep(service, alert->id, NULL);
    gw_origin_fini(&origin);
    free(message.at);
}

void gw_inherit_tick(struct gw_alert_service *service, uint64_t now_ms)
{
    struct gw_left_open *left_open = &service->left_open;
    /* A session may well be there, behind a relay that is out of reach. */
    for (size_t i = 0; left_open->incidents.len && i < service->opts.analysis->relays.len; i++)
        if (service->opts.analysis->relays.at[i]->is_away)
            left_open->until_ms = now_ms + GW_UNWATCHED_MS;
    while (left_open->incidents.len && now_ms >= left_open->until_ms)
        end_unwatched(service, &left_open->incidents.at[--left_open->incidents.len]);
}
