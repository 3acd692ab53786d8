#include "monitor/web/api/alerts.h"

#include <stdlib.h>

/* Of a stored record. Inside a string, the quotes of GW_KEY would have been escaped. */
#define HAS(json, name, value) (strstr(json, GW_KEY(name) "\"" value "\"") != NULL)

static bool keep_alert(void *ctx, const struct gw_stored *stored)
{
    struct gw_stored_alerts *alerts = ctx;
    const char *id = strstr(stored->json, GW_KEY("id"));
    if (!id)
        return true;
    const uint64_t key = gw_hash_text(gw_hash_bytes(id, 1 + strcspn(id + 1, ",")), stored->origin->source);
    uint32_t index = gw_map_get(&alerts->index_of_id, key);
    if (index == GW_NONE) {
        index = (uint32_t)alerts->latest.len;
        gw_map_put(&alerts->index_of_id, key, index);
        *GW_PUSH(alerts->latest) = (struct gw_stored_alert){ gw_strdup(stored->origin->source), .serial = index };
    }
    struct gw_stored_alert *alert = &alerts->latest.at[index];
    free(alert->json);
    alert->json = gw_strdup(stored->json);
    const char *json = stored->json;
    alert->is_firing = HAS(json, "status", "firing");
    alert->is_critical = HAS(json, "severity", "critical");
    alert->is_silence = HAS(json, "rule", "host_silent");
    alert->is_general = HAS(json, "rule", "relay_gone") || HAS(json, "rule", "relay_disk_filling") ||
                        HAS(json, "rule", "store_full") || HAS(json, "rule", "bus_unreachable") ||
                        HAS(json, "rule", "output_failing");
    return true;
}

int gw_stored_alerts_read(struct gw_call *call, struct gw_stored_alerts *alerts)
{
    const struct gw_filter filter = { .records = 1U << GW_OUT_ALERT };
    return gw_store_read(call->reader, &filter, keep_alert, alerts, &call->err);
}

void gw_stored_alerts_fini(struct gw_stored_alerts *alerts)
{
    for (size_t i = 0; i < alerts->latest.len; i++) {
        free(alerts->latest.at[i].source);
        free(alerts->latest.at[i].json);
    }
    free(alerts->latest.at);
    gw_map_fini(&alerts->index_of_id);
}

bool gw_stored_alert_concerns(const struct gw_stored_alert *alert, const char *source)
{
    const size_t len = strlen(alert->source);
    return !source || (strncmp(alert->source, source, len) == 0 && (!source[len] || source[len] == '/')) ||
           alert->is_general;
}

static int order_alerts(const void *left, const void *right)
{
    const struct gw_stored_alert *a = left, *b = right;
    return a->is_firing != b->is_firing ? GW_ORDER(b->is_firing, a->is_firing) : GW_ORDER(b->serial, a->serial);
}

int gw_api_alerts(struct gw_call *call)
{
    struct gw_stored_alerts alerts = { 0 };
    size_t first = 0, end = 0, total = 0;
    const int rc =
        gw_stored_alerts_read(call, &alerts) < 0 ? -1 : gw_call_page(call, 50, alerts.latest.len, &first, &end);
    const char *source = gw_call_text(call, "source");
    GW_SORT(alerts.latest, order_alerts);
    gw_text_put(&call->out, "{\"alerts\":[");
    for (size_t i = 0; i < alerts.latest.len; i++) {
        if (!gw_stored_alert_concerns(&alerts.latest.at[i], source))
            continue;
        if (total >= first && total < end)
            gw_json_raw(&call->out, total > first ? "," : "", alerts.latest.at[i].json);
        total++;
    }
    gw_json_count(&call->out, "]" GW_KEY("total"), total, true);
    gw_text_put(&call->out, "}");
    gw_stored_alerts_fini(&alerts);
    return rc;
}
