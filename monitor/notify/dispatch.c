#include "monitor/notify/dispatch.h"

#include "monitor/alert/conditions.h"
#include "monitor/format/json.h"
#include "monitor/notify/kept.h"

#include <stdlib.h>

#define COMMIT_WAIT_MS 500
#define REMOTE_INCIDENT_MS (UINT64_C(20) * 60 * 1000) /* By default, one ends within 15 minutes of its last news. */
#define REMOTE_CONDITION_MS (UINT64_C(24) * 3600 * 1000)

static bool is_same(const char *a, const char *b)
{
    return a && b ? strcmp(a, b) == 0 : a == b;
}

/* Takes out of the dispatch the destination that these settings are for, if it has one. */
static struct gw_destination *claim(struct gw_dispatch *dispatch, const struct gw_destination_settings *settings,
                                    bool by_name)
{
    for (size_t i = 0; i < dispatch->destinations.len; i++) {
        struct gw_destination *old = dispatch->destinations.at[i];
        if (!old || old->settings.type != settings->type)
            continue;
        if (by_name ? is_same(old->settings.name, settings->name) : is_same(old->settings.target, settings->target)) {
            dispatch->destinations.at[i] = NULL;
            return old;
        }
    }
    return NULL;
}

static struct gw_destination *add(struct gw_dispatch *dispatch, const struct gw_destination_settings *settings)
{
    struct gw_destination *destination = gw_destination_new(dispatch->loop, settings, &dispatch->shared);
    gw_destination_tell_firing(destination);
    return destination;
}

static void end_destinations(struct gw_dispatch *dispatch, bool are_removed)
{
    for (size_t i = 0; i < dispatch->destinations.len; i++)
        if (dispatch->destinations.at[i])
            gw_destination_end(dispatch->destinations.at[i], are_removed);
    dispatch->destinations.len = 0;
}

void gw_dispatch_configure(struct gw_dispatch *dispatch, const struct gw_notify_settings *settings)
{
    const size_t count = settings->destinations.len;
    struct gw_destination **next = gw_alloc(count + 1, sizeof(struct gw_destination *));
    /* By name too, so that correcting a URL delivers what had piled up for the wrong one. */
    for (int by_name = 0; by_name < 2; by_name++)
        for (size_t i = 0; i < count; i++)
            if (!next[i] && (next[i] = claim(dispatch, &settings->destinations.at[i], by_name)))
                gw_destination_configure(next[i], &settings->destinations.at[i]);
    end_destinations(dispatch, true);
    for (size_t i = 0; i < count; i++)
        *GW_PUSH(dispatch->destinations) = next[i] ? next[i] : add(dispatch, &settings->destinations.at[i]);
    free(next);

    dispatch->labels.len = 0;
    for (size_t i = 0; i < settings->labels.len; i++) {
        if (strcmp(settings->labels.at[i].name, "host") == 0)
            continue;
        gw_json_name(&dispatch->labels, ",", settings->labels.at[i].name);
        gw_json_name(&dispatch->labels, ":", settings->labels.at[i].value);
    }
}

static void forget(struct gw_dispatch *dispatch, size_t at)
{
    struct gw_notice *notice = dispatch->shared.firing.at[at];
    dispatch->shared.firing.at[at] = dispatch->shared.firing.at[--dispatch->shared.firing.len];
    gw_map_put(&dispatch->firing_index, dispatch->shared.firing.at[at]->key, (uint32_t)at);
    gw_map_remove(&dispatch->firing_index, notice->key);
    gw_keep_firing(dispatch, notice, false);
    gw_notice_release(notice);
}

void gw_dispatch_remember(struct gw_dispatch *dispatch, struct gw_notice *notice, bool is_remote)
{
    const uint32_t at = gw_map_get(&dispatch->firing_index, notice->key);
    const uint64_t lasts_ms = gw_rule_counts_findings(notice->rule) ? REMOTE_INCIDENT_MS : REMOTE_CONDITION_MS;
    notice->expires_ms = is_remote ? uv_now(dispatch->loop) + lasts_ms : UINT64_MAX;
    notice->serial = notice->serial ? notice->serial : ++dispatch->serial;
    if (at != GW_NONE)
        forget(dispatch, at);
    if (dispatch->shared.firing.len == GW_CONDITIONS_MAX) {
        gw_notice_release(notice);
        return;
    }
    gw_map_put(&dispatch->firing_index, notice->key, (uint32_t)dispatch->shared.firing.len);
    *GW_PUSH(dispatch->shared.firing) = notice;
    gw_keep_firing(dispatch, notice, true);
}

void gw_dispatch_alert(struct gw_dispatch *dispatch, const struct gw_origin *origin, const struct gw_alert *alert,
                       bool is_remote)
{
    const uint32_t at = gw_map_get(&dispatch->firing_index, gw_notice_key(origin, alert));
    const struct gw_notice *last = at == GW_NONE ? NULL : dispatch->shared.firing.at[at];
    const bool is_known = last && last->id == alert->id;
    /* An alert keeps its labels through a reload, or Alertmanager would take it for another. */
    struct gw_notice *notice =
        gw_notice_new(origin, alert, is_known ? last->labels : gw_text_string(&dispatch->labels));
    notice->is_update &= is_known;
    notice->told_ns = is_known ? last->told_ns : alert->is_resolved ? 0 : notice->made_ns;
    dispatch->raised[alert->rule] += !is_known && !alert->is_resolved;
    /* The end of an older alert must not end, in Alertmanager, the one that has its labels now. */
    notice->is_superseded = alert->is_resolved && last && !is_known;
    notice->serial = ++dispatch->serial;
    notice->commit = dispatch->shared.store ? gw_store_commit_soon(dispatch->shared.store) : 0;
    notice->patient_until_ms = uv_now(dispatch->loop) + COMMIT_WAIT_MS;
    if (!alert->is_resolved)
        gw_dispatch_remember(dispatch, gw_notice_keep(notice), is_remote);
    else if (is_known)
        forget(dispatch, at);
    for (size_t i = 0; i < dispatch->destinations.len; i++)
        gw_destination_offer(dispatch->destinations.at[i], notice, false);
    gw_notice_release(notice);
}

bool gw_dispatch_is_firing(const struct gw_dispatch *dispatch, enum gw_rule rule, const char *host, const char *source)
{
    const uint64_t key = gw_notice_key(&(struct gw_origin){ source }, &(struct gw_alert){ .rule = rule, .host = host });
    return gw_map_get(&dispatch->firing_index, key) != GW_NONE;
}

void gw_dispatch_tick(struct gw_dispatch *dispatch, uint64_t now_ms)
{
    for (size_t i = dispatch->shared.firing.len; i--;)
        if (now_ms >= dispatch->shared.firing.at[i]->expires_ms)
            forget(dispatch, i);
    for (size_t i = 0; i < dispatch->destinations.len; i++)
        gw_destination_tick(dispatch->destinations.at[i]);
}

void gw_dispatch_committed(struct gw_dispatch *dispatch, uint64_t commit)
{
    dispatch->shared.committed = commit;
    for (size_t i = 0; i < dispatch->destinations.len; i++)
        gw_destination_tick(dispatch->destinations.at[i]);
}

void gw_dispatch_stop(struct gw_dispatch *dispatch)
{
    end_destinations(dispatch, false);
}

void gw_dispatch_fini(struct gw_dispatch *dispatch)
{
    for (size_t i = 0; i < dispatch->shared.firing.len; i++)
        gw_notice_release(dispatch->shared.firing.at[i]);
    free(dispatch->shared.firing.at);
    gw_map_fini(&dispatch->firing_index);
    free(dispatch->destinations.at);
    free(dispatch->labels.at);
}
