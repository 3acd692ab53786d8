/* Visits the session daemon now and then, one visit at a time, and acts on what each brings back. */
#include "monitor/alert/service.h"
#include "monitor/control/service.h"
#include "transport/control/triggers.h"

#include <stdio.h>
#include <stdlib.h>

#define VISIT_PERIOD_MS 900 /* Every fifth tick. */
#define QUIET_SURVEY_PERIOD_MS 5000
#define YOUNG_MS 2000 /* A new session is still being given its rules, and may soon be gone. */
#define FIRST_SURVEY_PATIENCE_MS 2000
#define FILLINGS_MAX 16
#define STATEDUMP_QUIET_MS 1000 /* A dump into buffers that are still overflowing would be lost too. */

struct name {
    char text[GW_LTTNG_NAME_BYTES];
    int64_t created_s; /* 0 until a trace has told it. */
};

struct gw_daemon_link {
    struct gw_job visit, farewell;
    struct gw_control_service *service; /* NULL once unlinked. */
    bool is_busy, is_hurried;
    uint64_t visit_ms, survey_ms;

    /* While it is busy, the rest is the worker's. */
    bool wants_survey, wants_all, wants_kernel_rules, wants_user_rules;
    GW_VECTOR(struct name) wanted;
    double threshold;
    struct name to_dump; /* Its text is empty for none. */
    struct gw_error dump_err;
    struct gw_local_survey survey;
    struct gw_filling fillings[FILLINGS_MAX];
    size_t filling_count;
    struct gw_triggers triggers;
};

static const struct name *find_wanted(const struct gw_daemon_link *link, const struct gw_local_session *session)
{
    for (size_t i = 0; i < link->wanted.len; i++) {
        const struct name *name = &link->wanted.at[i];
        if ((!name->created_s || name->created_s == session->created_s) && strcmp(name->text, session->name) == 0)
            return name;
    }
    return NULL;
}

static bool wants(void *ctx, const struct gw_local_session *session)
{
    return find_wanted(ctx, session);
}

static bool is_watched(void *ctx, const struct gw_local_session *session)
{
    const struct name *name = find_wanted(ctx, session);
    return name && name->created_s;
}

static void visit(struct gw_job *job)
{
    struct gw_daemon_link *link = (struct gw_daemon_link *)job;
    if (link->to_dump.text[0])
        gw_regenerate_statedump(link->to_dump.text, link->to_dump.created_s, &link->dump_err);
    link->filling_count = 0;
    while (link->filling_count < FILLINGS_MAX &&
           gw_triggers_poll(&link->triggers, &link->fillings[link->filling_count]))
        link->filling_count++;
    if (!link->wants_survey)
        return;
    gw_local_survey_take(&link->survey,
                         &(struct gw_local_survey_opts){ link, link->wants_all ? NULL : wants, link->wants_kernel_rules,
                                                         link->wants_user_rules });
    gw_triggers_update(&link->triggers, &link->survey, link->threshold, is_watched, link);
}

static const struct gw_controlled *source_named(const struct gw_control_service *service, const char *session)
{
    for (size_t i = 0; i < service->sources.len; i++)
        if (service->sources.at[i]->is_local && strcmp(service->sources.at[i]->session, session) == 0)
            return service->sources.at[i];
    return NULL;
}

static void report(struct gw_control_service *service, const struct gw_daemon_link *link)
{
    for (const struct gw_filling *found = link->fillings; found < link->fillings + link->filling_count; found++) {
        const struct gw_controlled *controlled = source_named(service, found->session);
        if (controlled)
            GW_ALERTS_PULSE(service->app, GW_RULE_BUFFERS_FILLING, controlled->source->name, found->channel,
                            "a buffer of channel %s was %.0f%% full", found->channel, 100 * found->share);
    }
    const struct gw_controlled *dumped = link->to_dump.text[0] ? source_named(service, link->to_dump.text) : NULL;
    if (dumped && link->dump_err.text[0]) {
        gw_say("%s: cannot regenerate the state dump: %s", dumped->source->name, link->dump_err.text);
    } else if (dumped) {
        service->statedumps++;
        GW_ALERTS_PULSE(service->app, GW_RULE_STATEDUMP_REGENERATED, dumped->source->name, NULL, "%s",
                        "the state dump was regenerated after a loss");
    }
}

static bool may_be_watched(const struct gw_control_service *service, const struct gw_local_session *session)
{
    for (size_t i = 0; i < service->sources.len; i++) {
        const struct gw_controlled *controlled = service->sources.at[i];
        const char *name =
            !controlled->created_s && controlled->opened_ms ? gw_local_name_of(controlled->source) : NULL;
        if (name ? strcmp(name, session->name) == 0
                 : controlled->created_s == session->created_s && strcmp(controlled->session, session->name) == 0)
            return true;
    }
    return false;
}

/* A session that is being destroyed answers only in part, or not at all, while its last packets are still to come. One
 * that was not asked about may yet be attached to, with a backlog. */
static void keep_what_was_known(struct gw_control_service *service, struct gw_local_survey *fresh)
{
    for (size_t i = 0; i < service->survey.sessions.len; i++) {
        struct gw_local_session *old = &service->survey.sessions.at[i];
        struct gw_local_session *found =
            (struct gw_local_session *)gw_local_survey_find(fresh, old->name, old->created_s);
        if (!old->is_described || (found ? found->is_described : service->on_survey || !may_be_watched(service, old)))
            continue;
        if (!found)
            *(found = GW_PUSH(fresh->sessions)) = (struct gw_local_session){ 0 };
        const struct gw_local_session spare = *found;
        *found = *old;
        found->is_active = spare.is_active;
        *old = spare;
    }
}

static void come_back(struct gw_job *job)
{
    struct gw_daemon_link *link = (struct gw_daemon_link *)job;
    struct gw_control_service *service = link->service;
    link->is_busy = false;
    if (!service)
        return;
    report(service, link);
    if (link->wants_survey) {
        keep_what_was_known(service, &link->survey);
        gw_local_survey_fini(&service->survey);
        service->survey = link->survey;
        link->survey = (struct gw_local_survey){ 0 };
        for (size_t i = 0; i < service->sources.len; i++) {
            struct gw_controlled *controlled = service->sources.at[i];
            gw_local_review(service, controlled);
            if (controlled->is_in_question)
                gw_alerts_daemon_answered(&controlled->source->alerts);
        }
        if (service->on_survey)
            service->on_survey(service->ctx);
    }
    if (link->is_hurried)
        gw_daemon_hurry(service);
}

static bool is_due_a_statedump(const struct gw_control_service *service, const struct gw_controlled *controlled,
                               uint64_t now_ms)
{
    const struct gw_control_settings *settings = &service->app->options->control;
    const struct gw_local_session *session = gw_local_session_of(service, controlled);
    /* A dump can itself overflow the buffers, and must not call for another. */
    const uint64_t covered_ms = controlled->statedump_ms ? controlled->statedump_ms + STATEDUMP_QUIET_MS : 0;
    return settings->regenerates_statedump && session && session->is_active && controlled->loss_ms > covered_ms &&
           now_ms - controlled->loss_ms >= STATEDUMP_QUIET_MS &&
           (!controlled->statedump_ms ||
            (int64_t)(now_ms - controlled->statedump_ms) >= settings->statedump_interval_ns / GW_NS_PER_MS);
}

static void set_out(struct gw_control_service *service, uint64_t now_ms, bool with_survey)
{
    struct gw_daemon_link *link = service->link;
    const struct gw_rule_settings *rule = gw_alerts_rule(service->app, GW_RULE_BUFFERS_FILLING);
    link->threshold = rule->is_enabled ? rule->threshold : 0;
    link->wants_all = !link->survey_ms || service->app->options->control.counters;
    link->wants_kernel_rules = !service->app->options->control.counters;
    /* Those for user space cost more, and matter only to a model, or to advice. */
    link->wants_user_rules = link->wants_kernel_rules && service->app->options->models.count;
    link->wants_survey = with_survey;
    link->wanted.len = 0;
    link->to_dump.text[0] = link->dump_err.text[0] = '\0';
    for (size_t i = 0; i < service->sources.len; i++) {
        struct gw_controlled *controlled = service->sources.at[i];
        controlled->is_in_question = gw_alerts_await_daemon(&controlled->source->alerts);
        const char *session = controlled->created_s   ? controlled->session
                              : controlled->opened_ms ? gw_local_name_of(controlled->source)
                                                      : NULL;
        if (!session)
            continue;
        struct name *name = GW_PUSH(link->wanted);
        snprintf(name->text, sizeof name->text, "%s", session);
        name->created_s = controlled->created_s;
        link->wants_user_rules |= link->wants_kernel_rules && controlled->adviser.channels.len != 0;
        if (!link->to_dump.text[0] && is_due_a_statedump(service, controlled, now_ms)) {
            link->to_dump = *name;
            controlled->statedump_ms = now_ms;
        }
    }
    link->is_busy = true;
    link->is_hurried = false;
    link->visit_ms = now_ms;
    link->survey_ms = with_survey ? GW_MAX(now_ms, 1) : link->survey_ms;
    service->news_bytes = with_survey ? 0 : service->news_bytes;
    gw_worker_submit(service->worker, &link->visit);
}

void gw_daemon_hurry(struct gw_control_service *service)
{
    service->link->is_hurried = true;
    if (!service->link->is_busy)
        set_out(service, uv_now(service->app->loop), true);
}

void gw_daemon_tick(struct gw_control_service *service, uint64_t now_ms)
{
    const struct gw_daemon_link *link = service->link;
    const bool counts = service->app->options->control.counters;
    /* With nothing local to watch, one more survey takes the triggers away, and then the daemon is left in peace. */
    bool has_work = counts || (!link->is_busy && link->triggers.set.len);
    bool is_urgent = false;
    for (size_t i = 0; i < service->sources.len; i++) {
        struct gw_controlled *controlled = service->sources.at[i];
        has_work |=
            controlled->is_local || gw_local_survey_find(&service->survey, controlled->session, controlled->created_s);
        is_urgent |= controlled->opened_ms && now_ms - controlled->opened_ms < YOUNG_MS && service->survey.has_daemon;
        is_urgent |= gw_alerts_await_daemon(&controlled->source->alerts);
    }
    if (link->is_busy || !(is_urgent || (has_work && now_ms - link->visit_ms >= VISIT_PERIOD_MS)))
        return;
    set_out(service, now_ms,
            counts || is_urgent || service->news_bytes >= GW_NEWS_BYTES ||
                now_ms - link->survey_ms >= QUIET_SURVEY_PERIOD_MS);
}

uint64_t gw_daemon_awaited_ms(const struct gw_control_service *service)
{
    return service->link->is_busy ? uv_now(service->app->loop) - service->link->visit_ms : 0;
}

void gw_link_to_daemon(struct gw_control_service *service)
{
    struct gw_daemon_link *link = service->link = GW_NEW(struct gw_daemon_link);
    link->visit = (struct gw_job){ visit, come_back };
    link->service = service;
    /* A backlog is read faster than the daemon answers, so filters must be known before the loop runs. */
    gw_daemon_hurry(service);
    gw_worker_wait(service->worker, FIRST_SURVEY_PATIENCE_MS);
}

static struct gw_daemon_link *link_of_farewell(struct gw_job *job)
{
    return (struct gw_daemon_link *)((char *)job - offsetof(struct gw_daemon_link, farewell));
}

static void remove_triggers(struct gw_job *job)
{
    gw_triggers_fini(&link_of_farewell(job)->triggers);
}

static void free_link(struct gw_job *job)
{
    struct gw_daemon_link *link = link_of_farewell(job);
    gw_local_survey_fini(&link->survey);
    free(link->wanted.at);
    free(link);
}

void gw_daemon_unlink(struct gw_control_service *service)
{
    service->link->service = NULL;
    service->link->farewell = (struct gw_job){ remove_triggers, free_link };
    gw_worker_submit(service->worker, &service->link->farewell);
    service->link = NULL;
}
