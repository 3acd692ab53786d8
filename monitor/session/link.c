/* Visits the session daemon now and then, one visit at a time, and acts on what each brings back. */
#include "monitor/alert/service.h"
#include "monitor/session/service.h"
#include "transport/control/helper.h"
#include "transport/control/triggers.h"
#include "transport/succession.h"

#include <stdio.h>
#include <stdlib.h>

#define VISIT_PERIOD_MS 900 /* Every fifth tick. */
#define QUIET_SURVEY_PERIOD_MS 5000
#define QUIET_SESSIONS_MAX 10 /* In that period, so that many idle sessions cost no more than a few. */
#define YOUNG_MS 2000         /* A new session is still being given its rules, and may soon be gone. */
#define FALLEN_SILENT_MS 2500 /* Whatever silences a session leaves no packet to prompt a question. */
#define FIRST_SURVEY_PATIENCE_MS 2000
#define CHECK_PATIENCE_MS 2000
#define STATEDUMP_QUIET_MS 1000 /* A dump into buffers that are still overflowing would be lost too. */

struct name {
    char text[GW_LTTNG_NAME_BYTES];
    int64_t created_s; /* 0 until a trace has told it. */
};

struct gw_daemon_link {
    struct gw_job visit, teardown;
    struct gw_control_service *service; /* NULL once unlinked. */
    bool is_busy, is_hurried;
    uint64_t visit_ms, survey_ms, quiet_ms; /* The last of each. */
    /* Sources that have closed while the daemon still listed their sessions. The visit under way answers for the first
     * closed_asked. */
    GW_VECTOR(char *) closed;
    size_t closed_asked;
    uint64_t closed_ms;
    uint64_t targets_hash; /* Of the triggers that the daemon has been asked for. 0 if it must be asked again. */

    /* While it is busy, the rest is the worker's. */
    bool wants_survey, wants_triggers, wants_consumers;
    struct gw_consumers consumers;
    struct gw_local_survey_opts opts;
    GW_VECTOR(struct name) wanted;
    GW_VECTOR(struct gw_trigger_target) targets;
    struct name to_dump; /* Its text is empty for none. */
    struct gw_error dump_err;
    struct gw_local_survey survey;
    struct gw_filling fillings[GW_FILLINGS_MAX];
    size_t filling_count;
};

static bool wants(void *ctx, const struct gw_local_session *session)
{
    const struct gw_daemon_link *link = ctx;
    for (size_t i = 0; i < link->wanted.len; i++) {
        const struct name *name = &link->wanted.at[i];
        if ((!name->created_s || name->created_s == session->created_s) && strcmp(name->text, session->name) == 0)
            return true;
    }
    return false;
}

static void visit(struct gw_job *job)
{
    struct gw_daemon_link *link = (struct gw_daemon_link *)job;
    if (link->to_dump.text[0])
        gw_regenerate_statedump(link->to_dump.text, link->to_dump.created_s, &link->dump_err);
    link->filling_count = link->targets.len ? gw_triggers_poll(link->fillings) : 0;
    if (link->wants_survey)
        gw_local_survey_take(&link->survey, &link->opts);
    if (link->wants_consumers)
        link->consumers = gw_consumers_read();
    if (link->wants_triggers)
        gw_triggers_set(link->targets.at, link->targets.len);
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
            GW_ALERTS_PULSE(service->opts.alerts, GW_RULE_BUFFERS_FILLING, controlled->source->name, found->channel,
                            "a buffer of channel %s was %.0f%% full", found->channel, 100 * found->share);
    }
    const struct gw_controlled *dumped = link->to_dump.text[0] ? source_named(service, link->to_dump.text) : NULL;
    if (dumped && link->dump_err.text[0]) {
        gw_say("%s: cannot regenerate the state dump: %s", dumped->source->name, link->dump_err.text);
    } else if (dumped) {
        service->statedumps++;
        GW_ALERTS_PULSE(service->opts.alerts, GW_RULE_STATEDUMP_REGENERATED, dumped->source->name, NULL, "%s",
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
            *(found = GW_PUSH(fresh->sessions)) = (struct gw_local_session){ .is_destroyed = true };
        const struct gw_local_session spare = *found;
        *found = *old;
        found->is_active = spare.is_active;
        found->is_destroyed = spare.is_destroyed;
        *old = spare;
    }
}

/* An idle session has no trace to tell of a resize. */
static void follow_resizes(struct gw_control_service *service, const struct gw_local_survey *fresh)
{
    for (size_t i = 0; i < service->sources.len; i++) {
        struct gw_controlled *controlled = service->sources.at[i];
        if (gw_local_survey_find(fresh, controlled->session, controlled->created_s))
            continue;
        for (size_t k = 0; k < fresh->sessions.len; k++) {
            const struct gw_local_session *session = &fresh->sessions.at[k];
            if (gw_share_lasting_name(session->name, controlled->session) &&
                strcmp(session->name, controlled->session) != 0)
                gw_local_succeed(service, controlled, session->name, session->created_s);
        }
    }
}

static void alert_gone(struct gw_control_service *service, const char *source)
{
    GW_ALERTS_PULSE(service->opts.alerts, GW_RULE_SESSION_GONE, source, NULL, "%s",
                    "the session is gone: its session daemon has ended");
}

/* Before the fresh survey takes the place of the last. */
static void check_daemon(struct gw_control_service *service, struct gw_daemon_link *link)
{
    const bool has_ended = link->survey.has_daemon_ended;
    for (size_t i = 0; has_ended && i < service->sources.len; i++) {
        struct gw_controlled *controlled = service->sources.at[i];
        if (gw_local_is_listed(service, controlled)) {
            controlled->has_lost_daemon = true;
            alert_gone(service, controlled->source->name);
        }
    }
    size_t kept = 0;
    for (size_t i = 0; i < link->closed.len; i++) {
        if (has_ended)
            alert_gone(service, link->closed.at[i]);
        if (has_ended || i < link->closed_asked)
            free(link->closed.at[i]);
        else
            link->closed.at[kept++] = link->closed.at[i];
    }
    link->closed.len = kept;
    if (has_ended || !link->survey.has_daemon || link->survey.has_new_helper)
        link->targets_hash = 0;
}

static void on_visit_done(struct gw_job *job)
{
    struct gw_daemon_link *link = (struct gw_daemon_link *)job;
    struct gw_control_service *service = link->service;
    if (!service)
        return;
    /* With counters alone, each session is a source of its own, since its counters start at 0. */
    if (link->wants_survey && !service->on_survey)
        follow_resizes(service, &link->survey);
    link->is_busy = false;
    report(service, link);
    for (size_t i = 0; link->wants_consumers && i < service->sources.len; i++)
        gw_adviser_consumers(&service->sources.at[i]->adviser, &link->consumers);
    if (link->wants_survey) {
        check_daemon(service, link);
        keep_what_was_known(service, &link->survey);
        gw_local_survey_fini(&service->survey);
        service->survey = link->survey;
        link->survey = (struct gw_local_survey){ 0 };
        for (size_t i = 0; i < service->sources.len; i++) {
            struct gw_controlled *controlled = service->sources.at[i];
            gw_local_review(service, controlled);
            if (controlled->is_in_question)
                gw_alerts_daemon_answered(gw_alerts_of(service->opts.alerts, controlled->source));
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
    const struct gw_control_settings *settings = service->opts.settings;
    const struct gw_local_session *session = gw_local_session_of(service, controlled);
    /* A dump can itself overflow the buffers, and must not call for another. */
    const uint64_t covered_ms = controlled->statedump_ms ? controlled->statedump_ms + STATEDUMP_QUIET_MS : 0;
    return settings->regenerates_statedump && session && session->is_active && controlled->loss_ms > covered_ms &&
           now_ms - controlled->loss_ms >= STATEDUMP_QUIET_MS &&
           (!controlled->statedump_ms ||
            (int64_t)(now_ms - controlled->statedump_ms) >= settings->statedump_interval_ns / GW_NS_PER_MS);
}

/* NULL unless it may be a session of this host's daemon. */
static const char *session_of(const struct gw_controlled *controlled)
{
    return controlled->created_s   ? controlled->session
           : controlled->opened_ms ? gw_local_name_of(controlled->source)
                                   : NULL;
}

static bool is_young(const struct gw_controlled *controlled, uint64_t now_ms)
{
    return controlled->opened_ms && now_ms - controlled->opened_ms < YOUNG_MS;
}

/* It is asked about at the next visit, and once more a little later. */
static bool has_fallen_silent(const struct gw_controlled *controlled, uint64_t now_ms)
{
    const uint64_t again_ms = controlled->flowing_ms + FALLEN_SILENT_MS;
    return controlled->flowing_ms && (controlled->described_ms == controlled->flowing_ms ||
                                      (controlled->described_ms < again_ms && now_ms >= again_ms));
}

static bool has_news(const struct gw_controlled *controlled, uint64_t now_ms)
{
    return !controlled->described_ms || controlled->is_in_question || controlled->news_bytes >= GW_NEWS_BYTES ||
           is_young(controlled, now_ms) || has_fallen_silent(controlled, now_ms);
}

static void want(struct gw_daemon_link *link, struct gw_controlled *controlled, uint64_t now_ms)
{
    struct name *name = GW_PUSH(link->wanted);
    snprintf(name->text, sizeof name->text, "%s", session_of(controlled));
    name->created_s = controlled->created_s;
    controlled->described_ms = GW_MAX(now_ms, 1);
    if (controlled->news_bytes >= GW_NEWS_BYTES)
        controlled->flowing_ms = controlled->described_ms;
    controlled->news_bytes = 0;
}

/* Those that have news, and a few of the rest in turn. */
static void choose_sessions(struct gw_control_service *service, uint64_t now_ms)
{
    service->link->wanted.len = 0;
    for (size_t i = 0; i < service->sources.len; i++) {
        struct gw_controlled *controlled = service->sources.at[i];
        controlled->is_in_question = gw_alerts_await_daemon(gw_alerts_of(service->opts.alerts, controlled->source));
        if (session_of(controlled) && has_news(controlled, now_ms))
            want(service->link, controlled, now_ms);
    }
    if (now_ms - service->link->quiet_ms < QUIET_SURVEY_PERIOD_MS)
        return;
    service->link->quiet_ms = now_ms;
    for (size_t count = 0; count < QUIET_SESSIONS_MAX; count++) {
        struct gw_controlled *oldest = NULL;
        for (size_t i = 0; i < service->sources.len; i++) {
            struct gw_controlled *controlled = service->sources.at[i];
            if (controlled->described_ms && controlled->described_ms < now_ms &&
                (!oldest || controlled->described_ms < oldest->described_ms) && session_of(controlled))
                oldest = controlled;
        }
        if (oldest)
            want(service->link, oldest, now_ms);
    }
}

/* One for each discarding channel that is watched. */
static void choose_triggers(struct gw_control_service *service)
{
    struct gw_daemon_link *link = service->link;
    const struct gw_rule_settings *rule = gw_alerts_rule(service->opts.alerts, GW_RULE_BUFFERS_FILLING);
    uint64_t hash = gw_hash(1, (uint64_t)(1e9 * rule->threshold));
    link->targets.len = 0;
    for (size_t i = 0; rule->is_enabled && rule->threshold > 0 && i < service->sources.len; i++) {
        const struct gw_local_session *session = gw_local_session_of(service, service->sources.at[i]);
        for (size_t k = 0; session && !session->is_destroyed && k < session->channels.len; k++) {
            const struct gw_local_channel *channel = &session->channels.at[k];
            if (channel->is_overwrite)
                continue;
            struct gw_trigger_target *target = GW_PUSH(link->targets);
            *target = (struct gw_trigger_target){ .is_kernel = channel->is_kernel, .threshold = rule->threshold };
            memcpy(target->session, session->name, sizeof target->session);
            memcpy(target->channel, channel->name, sizeof target->channel);
            hash = gw_hash(gw_hash(hash, gw_hash_bytes(session->name, strlen(session->name))),
                           gw_hash_bytes(channel->name, strlen(channel->name)) + channel->is_kernel);
        }
    }
    link->wants_triggers = service->survey.has_daemon && (hash | 1) != link->targets_hash;
    link->targets_hash = link->wants_triggers ? hash | 1 : link->targets_hash;
}

static void choose_statedump(struct gw_control_service *service, uint64_t now_ms)
{
    struct gw_daemon_link *link = service->link;
    link->to_dump.text[0] = link->dump_err.text[0] = '\0';
    for (size_t i = 0; i < service->sources.len && !link->to_dump.text[0]; i++) {
        struct gw_controlled *controlled = service->sources.at[i];
        if (is_due_a_statedump(service, controlled, now_ms)) {
            memcpy(link->to_dump.text, controlled->session, sizeof link->to_dump.text);
            link->to_dump.created_s = controlled->created_s;
            controlled->statedump_ms = now_ms;
        }
    }
}

static void start_visit(struct gw_control_service *service, uint64_t now_ms, bool needs_survey)
{
    struct gw_daemon_link *link = service->link;
    const struct gw_control_settings *settings = service->opts.settings;
    choose_sessions(service, now_ms);
    choose_triggers(service);
    choose_statedump(service, now_ms);
    link->opts = (struct gw_local_survey_opts){ .ctx = link,
                                                .wants = !link->survey_ms || settings->counters ? NULL : wants,
                                                .with_settings = !settings->counters,
                                                .with_counters = settings->counters || settings->compares_counters };
    link->wants_survey = needs_survey || link->wanted.len;
    link->wants_consumers = link->wants_survey;
    for (size_t i = 0; i < service->sources.len; i++)
        link->wants_consumers |= service->sources.at[i]->loss_ms >= link->visit_ms;
    link->closed_asked = link->closed.len;
    link->is_busy = true;
    link->is_hurried = false;
    link->visit_ms = now_ms;
    link->survey_ms = link->wants_survey ? GW_MAX(now_ms, 1) : link->survey_ms;
    gw_worker_submit(service->worker, &link->visit);
}

void gw_daemon_hurry(struct gw_control_service *service)
{
    service->link->is_hurried = true;
    if (!service->link->is_busy)
        start_visit(service, uv_now(service->opts.loop), true);
}

void gw_daemon_note_closing(struct gw_control_service *service, const struct gw_controlled *controlled)
{
    if (!gw_local_is_listed(service, controlled))
        return;
    *GW_PUSH(service->link->closed) = gw_strdup(controlled->source->name);
    service->link->closed_ms = uv_now(service->opts.loop);
    gw_daemon_hurry(service);
}

bool gw_control_is_checking(const struct gw_control_service *service)
{
    const struct gw_daemon_link *link = service ? service->link : NULL;
    return link && link->closed.len && uv_now(service->opts.loop) - link->closed_ms < CHECK_PATIENCE_MS;
}

void gw_daemon_tick(struct gw_control_service *service, uint64_t now_ms)
{
    const struct gw_daemon_link *link = service->link;
    if (link->is_busy)
        return;
    const bool counts = service->opts.settings->counters;
    /* With nothing local to watch, one more visit takes the triggers away, and then the daemon is left in peace. */
    bool has_work = counts || link->targets.len;
    bool is_urgent = false;
    for (size_t i = 0; i < service->sources.len; i++) {
        const struct gw_controlled *controlled = service->sources.at[i];
        has_work = has_work || controlled->is_local || gw_local_is_listed(service, controlled);
        is_urgent |= is_young(controlled, now_ms) && service->survey.has_daemon;
        is_urgent |= gw_alerts_await_daemon(gw_alerts_of(service->opts.alerts, controlled->source));
    }
    if (is_urgent || (has_work && now_ms - link->visit_ms >= VISIT_PERIOD_MS))
        start_visit(service, now_ms, counts || is_urgent);
}

uint64_t gw_daemon_awaited_ms(const struct gw_control_service *service)
{
    return service->link->is_busy ? uv_now(service->opts.loop) - service->link->visit_ms : 0;
}

void gw_link_to_daemon(struct gw_control_service *service)
{
    struct gw_daemon_link *link = service->link = GW_NEW(struct gw_daemon_link);
    link->visit = (struct gw_job){ visit, on_visit_done };
    link->service = service;
    /* A backlog is read faster than the daemon answers, so filters must be known before the loop runs. */
    gw_daemon_hurry(service);
    gw_worker_wait(service->worker, FIRST_SURVEY_PATIENCE_MS);
}

static struct gw_daemon_link *link_of_teardown(struct gw_job *job)
{
    return (struct gw_daemon_link *)((char *)job - offsetof(struct gw_daemon_link, teardown));
}

static void end_helper(struct gw_job *job)
{
    (void)job;
    gw_helper_end();
}

static void free_link(struct gw_job *job)
{
    struct gw_daemon_link *link = link_of_teardown(job);
    gw_local_survey_fini(&link->survey);
    for (size_t i = 0; i < link->closed.len; i++)
        free(link->closed.at[i]);
    free(link->closed.at);
    free(link->wanted.at);
    free(link->targets.at);
    free(link);
}

void gw_daemon_unlink(struct gw_control_service *service)
{
    service->link->service = NULL;
    service->link->teardown = (struct gw_job){ end_helper, free_link };
    gw_worker_submit(service->worker, &service->link->teardown);
    service->link = NULL;
}
