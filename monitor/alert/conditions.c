#include "monitor/alert/conditions.h"

#include "core/clock.h"
#include "monitor/format/words.h"

#include <stdlib.h>

#define FIRST_LOOK_MS 5000 /* A run that has just begun clears what it has not had the time to notice. */

uint64_t gw_alert_name_hash(const struct gw_alert_name *name)
{
    const uint64_t hash = gw_hash(gw_hash_bytes(name->source, strlen(name->source)), name->rule);
    return name->subject ? gw_hash(hash, gw_hash_bytes(name->subject, strlen(name->subject))) : hash;
}

/* Whoever takes the record may raise or clear this very condition, so it is given a message of its own. */
static void send(struct gw_conditions *conditions, struct gw_condition *condition, char *message, bool is_stopped)
{
    struct gw_origin origin;
    gw_origin_init(&origin, condition->source, NULL);
    gw_emit(conditions->subscribers, GW_OUT_ALERT, &origin,
            &(struct gw_alert){ .id = condition->id,
                                .rule = condition->rule,
                                .severity = condition->severity,
                                .subject = condition->subject,
                                .message = message,
                                .is_resolved = !condition->is_firing,
                                .host = condition->host,
                                .is_stopped = is_stopped,
                                .updates = condition->updates++,
                                .resolved_ns = condition->is_firing ? 0 : gw_wall_clock_ns(),
                                .raised_ns = condition->raised_ns,
                                .begin_ns = condition->stay.begin_ns,
                                .end_ns = condition->stay.end_ns,
                                .tids = { condition->stay.tid },
                                .tid_count = condition->stay.tid > 0,
                                .explanation = condition->stay.explanation });
    gw_origin_fini(&origin);
    free(message);
}

static void resolve(struct gw_conditions *conditions, struct gw_condition *condition, const char *how, uint64_t end_ms)
{
    condition->is_firing = condition->is_inherited = condition->is_unseen = false;
    send(conditions, condition,
         gw_rule_is_momentary(condition->rule)
             ? gw_format("earlier: %s", condition->message)
             : gw_format("%s after %s: %s", how, gw_words_span(end_ms - condition->began_ms).text, condition->message),
         false);
}

static uint64_t quiet_ms(const struct gw_condition *condition, const struct gw_rule_settings *rule)
{
    const uint64_t usual_ms = gw_relapses_quiet_ms(&condition->relapses, rule);
    return condition->is_inherited ? GW_MAX(usual_ms, GW_MAX(rule->hold_ms, FIRST_LOOK_MS)) : usual_ms;
}

static void judge(struct gw_conditions *conditions, struct gw_condition *condition, uint64_t now_ms)
{
    const struct gw_rule_settings *rule = &conditions->rules->of[condition->rule];
    if (condition->is_firing) {
        if (!rule->is_enabled) {
            resolve(conditions, condition, "its rule was turned off", now_ms);
        } else if (condition->is_unseen) {
            if (now_ms - condition->cleared_ms >= GW_UNWATCHED_MS)
                resolve(conditions, condition, "no longer watched", now_ms);
        } else if (!condition->holds && now_ms - condition->cleared_ms >= quiet_ms(condition, rule)) {
            condition->over_ms = gw_rule_is_momentary(condition->rule) ? 0 : condition->cleared_ms;
            resolve(conditions, condition, "over", condition->cleared_ms);
        }
    } else if ((condition->holds || condition->is_owed) && now_ms - condition->began_ms >= rule->hold_ms) {
        condition->is_owed = false;
        if (!rule->is_enabled || (conditions->is_covered && conditions->is_covered(conditions->ctx, condition)))
            return;
        gw_relapses_note(&condition->relapses,
                         condition->over_ms ? condition->began_ms - condition->over_ms : UINT64_MAX);
        condition->over_ms = 0;
        condition->is_firing = true;
        condition->host = conditions->host;
        condition->updates = 0;
        condition->severity = rule->severity;
        condition->raised_ns = gw_wall_clock_ns();
        condition->id = gw_hash(condition->key, (uint64_t)condition->raised_ns) | 1;
        send(conditions, condition, gw_strdup(condition->message), false);
    }
}

/* NULL if the table is full. */
static struct gw_condition *find_or_add(struct gw_conditions *conditions, const struct gw_alert_name *name)
{
    const uint64_t key = gw_alert_name_hash(name);
    uint32_t at = gw_map_get(&conditions->index, key);
    if (at == GW_NONE && conditions->all.len == GW_CONDITIONS_MAX) {
        conditions->dropped++;
        return NULL;
    }
    if (at == GW_NONE) {
        struct gw_condition *fresh = GW_NEW(struct gw_condition);
        *fresh = (struct gw_condition){ .key = key,
                                        .rule = name->rule,
                                        .source = gw_strdup(name->source),
                                        .subject = name->subject ? gw_strdup(name->subject) : NULL };
        at = (uint32_t)conditions->all.len;
        gw_map_put(&conditions->index, key, at);
        *GW_PUSH(conditions->all) = fresh;
    }
    return conditions->all.at[at];
}

static void set_stay(struct gw_condition *condition, int64_t begin_ns, int64_t end_ns, int64_t tid,
                     const char *explanation)
{
    free(condition->stay.explanation);
    condition->stay = (struct gw_late_stay){ begin_ns, end_ns, tid, explanation ? gw_strdup(explanation) : NULL };
}

void gw_conditions_inherit(struct gw_conditions *conditions, const char *source, const struct gw_alert *alert,
                           uint64_t now_ms)
{
    struct gw_condition *condition =
        find_or_add(conditions, &(struct gw_alert_name){ alert->rule, source, alert->subject });
    if (!condition || condition->is_firing)
        return;
    const size_t lead = strlen(GW_STILL_FIRING);
    free(condition->message);
    condition->message = gw_strdup(alert->message + (strncmp(alert->message, GW_STILL_FIRING, lead) == 0 ? lead : 0));
    set_stay(condition, alert->begin_ns, alert->end_ns, alert->tid_count ? alert->tids[0] : 0, alert->explanation);
    condition->id = alert->id;
    condition->severity = alert->severity;
    condition->host = alert->host;
    condition->updates = alert->updates;
    condition->raised_ns = alert->raised_ns;
    condition->is_firing = condition->is_inherited = true;
    condition->is_unseen = !gw_rule_is_momentary(alert->rule);
    condition->cleared_ms = now_ms;
    const int64_t age_ms = (gw_wall_clock_ns() - alert->raised_ns) / GW_NS_PER_MS;
    condition->began_ms = now_ms - (uint64_t)GW_MAX(age_ms, 0);
}

void gw_conditions_raise(struct gw_conditions *conditions, const struct gw_alert_name *name, const char *message,
                         uint64_t now_ms)
{
    struct gw_condition *condition = find_or_add(conditions, name);
    if (!condition)
        return;
    free(condition->message);
    condition->message = gw_strdup(message);
    if (!condition->holds && !condition->is_owed && !condition->is_firing)
        condition->began_ms = now_ms;
    condition->holds = true;
    if (condition->is_inherited) {
        condition->is_inherited = condition->is_unseen = false;
        send(conditions, condition, gw_strdup(message), false);
    }
    condition->is_owed = !condition->is_firing && gw_rule_is_momentary(condition->rule);
    judge(conditions, condition, now_ms);
}

void gw_conditions_raise_late(struct gw_conditions *conditions, const struct gw_alert_name *name, const char *message,
                              const struct gw_late_stay *stay, bool is_news, uint64_t now_ms)
{
    struct gw_condition *condition = find_or_add(conditions, name);
    if (!condition)
        return;
    const bool is_update = is_news && condition->is_firing && !condition->is_inherited;
    set_stay(condition, stay->begin_ns, stay->end_ns, stay->tid, stay->explanation);
    gw_conditions_raise(conditions, name, message, now_ms);
    if (is_update && condition->is_firing)
        send(conditions, condition, gw_strdup(message), false);
}

void gw_conditions_clear(struct gw_conditions *conditions, const struct gw_alert_name *name, uint64_t now_ms)
{
    const uint32_t at = conditions->all.len ? gw_map_get(&conditions->index, gw_alert_name_hash(name)) : GW_NONE;
    if (at == GW_NONE || !(conditions->all.at[at]->holds || conditions->all.at[at]->is_unseen))
        return;
    struct gw_condition *condition = conditions->all.at[at];
    condition->holds = condition->is_unseen = false;
    condition->cleared_ms = now_ms;
    judge(conditions, condition, now_ms);
}

static void release(struct gw_condition *condition)
{
    free(condition->source);
    free(condition->subject);
    free(condition->message);
    free(condition->stay.explanation);
    free(condition);
}

void gw_conditions_tick(struct gw_conditions *conditions, uint64_t now_ms)
{
    for (size_t i = conditions->all.len; i--;) {
        struct gw_condition *condition = conditions->all.at[i];
        judge(conditions, condition, now_ms);
        const bool may_relapse = condition->over_ms && now_ms - condition->over_ms <= GW_RELAPSE_PAUSE_MS_MAX;
        if (condition->holds || condition->is_owed || condition->is_firing || may_relapse)
            continue;
        conditions->all.at[i] = conditions->all.at[--conditions->all.len];
        gw_map_put(&conditions->index, conditions->all.at[i]->key, (uint32_t)i);
        gw_map_remove(&conditions->index, condition->key);
        release(condition);
    }
}

bool gw_conditions_is_firing(const struct gw_conditions *conditions, const struct gw_alert_name *name)
{
    const uint32_t at = gw_map_get(&conditions->index, gw_alert_name_hash(name));
    return at != GW_NONE && conditions->all.at[at]->is_firing;
}

void gw_conditions_end(struct gw_conditions *conditions, const struct gw_alert_name *name, const char *message)
{
    const uint32_t at = gw_map_get(&conditions->index, gw_alert_name_hash(name));
    if (at == GW_NONE)
        return;
    struct gw_condition *condition = conditions->all.at[at];
    const bool was_firing = condition->is_firing;
    condition->holds = condition->is_owed = condition->is_firing = false;
    condition->is_inherited = condition->is_unseen = false;
    if (was_firing)
        send(conditions, condition, gw_strdup(message), false);
}

static void abandon(struct gw_conditions *conditions, struct gw_condition *condition, uint64_t now_ms)
{
    const bool was_holding = condition->holds || condition->is_inherited;
    condition->holds = condition->is_owed = false;
    if (condition->is_firing)
        resolve(conditions, condition, was_holding ? "no longer watched" : "over",
                was_holding ? now_ms : condition->cleared_ms);
}

void gw_conditions_end_source(struct gw_conditions *conditions, const char *source, uint64_t now_ms)
{
    for (size_t i = 0; i < conditions->all.len; i++) {
        struct gw_condition *condition = conditions->all.at[i];
        const bool needs_source = condition->rule == GW_RULE_STREAM_STALLED ||
                                  condition->rule == GW_RULE_MONITOR_BEHIND ||
                                  condition->rule == GW_RULE_BUFFERS_FILLING;
        if (needs_source && strcmp(condition->source, source) == 0)
            abandon(conditions, condition, now_ms);
    }
}

void gw_conditions_stop(struct gw_conditions *conditions)
{
    for (size_t i = 0; i < conditions->all.len; i++) {
        struct gw_condition *condition = conditions->all.at[i];
        if (condition->is_firing)
            send(conditions, condition, gw_format(GW_STILL_FIRING "%s", condition->message), true);
    }
}

void gw_conditions_fini(struct gw_conditions *conditions)
{
    for (size_t i = 0; i < conditions->all.len; i++)
        release(conditions->all.at[i]);
    free(conditions->all.at);
    gw_map_fini(&conditions->index);
}
