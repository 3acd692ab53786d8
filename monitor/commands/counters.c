/* `watch --counters`: loss from the session daemon's counters alone, for sessions that have no relay. */
#include "core/clock.h"
#include "monitor/alert/service.h"
#include "monitor/app/app.h"
#include "monitor/commands/commands.h"
#include "monitor/format/words.h"
#include "monitor/records/patterns.h"
#include "monitor/session/service.h"
#include "monitor/store/service.h"
#include "transport/succession.h"

#include <stdlib.h>

#define ANSWER_PATIENCE_MS 1000

struct counters {
    struct gw_app *app;
    bool has_surveyed, has_had_session, has_said_waiting;
    int64_t surveyed_ns;
    enum gw_exit_status status;
};

static bool is_wanted(const struct gw_options *options, const struct gw_local_session *session)
{
    bool is_named = false;
    char *name = gw_strndup(session->name, gw_lasting_name_len(session->name));
    for (size_t i = 0; i < options->args.operands.len; i++)
        is_named |= gw_share_lasting_name(options->args.operands.at[i], name) ||
                    gw_name_matches(options->args.operands.at[i], name);
    free(name);
    char *source = gw_format("%s/%s", options->hostname, session->name);
    is_named &= gw_source_is_selected(options, source);
    free(source);
    return is_named;
}

static struct gw_controlled *follow(struct counters *counters, const struct gw_local_session *session)
{
    struct gw_control_service *service = counters->app->control;
    for (size_t i = 0; i < service->sources.len; i++)
        if (service->sources.at[i]->created_s == session->created_s &&
            strcmp(service->sources.at[i]->session, session->name) == 0)
            return service->sources.at[i];
    char *name = gw_format("%s/%s", counters->app->options->hostname, session->name);
    gw_say("watching the counters of %s", name);
    gw_source_new(&counters->app->analysis, name);
    free(name);
    struct gw_controlled *controlled = service->sources.at[service->sources.len - 1]; /* Its observer has added it. */
    memcpy(controlled->session, session->name, sizeof controlled->session);
    controlled->created_s = session->created_s;
    controlled->is_local = counters->has_had_session = true;
    controlled->source->tally.summary.is_from_counters = true;
    gw_store_adopt(counters->app->store, controlled->source, session->created_s);
    gw_source_tick(controlled->source, uv_now(counters->app->loop));
    return controlled;
}

/* A channel counts either events or, if it overwrites, packets. The counters say only that it happened by now. */
static void count(const struct counters *counters, struct gw_controlled *controlled,
                  const struct gw_local_channel *channel, int64_t now_ns)
{
    struct gw_counter_pair *pair = gw_counter_pair(controlled, channel->is_kernel, channel->name);
    const uint64_t total = channel->is_overwrite ? channel->packets_lost : channel->events_discarded;
    if (!pair || total <= pair->reported)
        return;
    const uint64_t counter = gw_hash(gw_hash_bytes(channel->name, strlen(channel->name)), channel->is_kernel);
    const uint64_t stored = gw_store_raise_counter(counters->app->store, controlled->source, counter, total);
    const uint64_t rise = total - GW_CLAMP(stored, pair->reported, total);
    const int64_t begin_ns = controlled->created_s * GW_NS_PER_S;
    pair->reported = total;
    pair->in_daemon = channel->events_discarded;
    if (!rise || (!counters->has_surveyed && counters->app->options->from_now))
        return;
    const uint64_t names = gw_hash(gw_hash_bytes(controlled->source->name, strlen(controlled->source->name)),
                                   gw_hash_bytes(channel->name, strlen(channel->name)));
    const int64_t since_ns = GW_MIN(now_ns, GW_MAX(begin_ns, counters->surveyed_ns));
    const struct gw_gap gap = { .id = gw_hash(gw_hash(names, (uint64_t)begin_ns + channel->is_kernel), total) | 1,
                                .cause = channel->is_overwrite ? GW_GAP_PACKETS_MISSING : GW_GAP_DISCARDED,
                                .channel = pair->channel,
                                .cpu = GW_NONE,
                                .begin_ns = since_ns,
                                .end_ns = now_ns,
                                .outer_begin_ns = GW_MIN(begin_ns, since_ns),
                                .outer_end_ns = now_ns,
                                .events_lost = channel->is_overwrite ? GW_COUNT_UNKNOWN : rise,
                                .packets_lost = channel->is_overwrite ? rise : GW_COUNT_UNKNOWN,
                                .replayed = !counters->has_surveyed };
    gw_adviser_counted(&controlled->adviser, channel, &gap);
    gw_source_gap(controlled->source, &gap);
}

static void close_sources(struct counters *counters, const struct gw_local_survey *survey)
{
    const struct gw_control_service *service = counters->app->control;
    for (size_t i = service->sources.len; i--;) {
        const struct gw_controlled *controlled = service->sources.at[i];
        if (gw_local_survey_find(survey, controlled->session, controlled->created_s))
            continue;
        const enum gw_exit_status status = gw_source_finish(controlled->source);
        counters->status = GW_MAX(counters->status, status);
    }
}

static void on_survey(void *ctx)
{
    struct counters *counters = ctx;
    const struct gw_control_service *service = counters->app->control;
    const struct gw_local_survey *survey = &service->survey;
    const int64_t now_ns = gw_wall_clock_ns();
    close_sources(counters, survey);
    for (size_t i = 0; i < survey->sessions.len; i++) {
        const struct gw_local_session *session = &survey->sessions.at[i];
        if (!is_wanted(counters->app->options, session))
            continue;
        struct gw_controlled *controlled = follow(counters, session);
        /* A snapshot session overwrites by design. */
        for (size_t k = 0; k < session->channels.len; k++)
            if (!session->is_snapshot || !session->channels.at[k].is_overwrite)
                count(counters, controlled, &session->channels.at[k], now_ns);
        gw_source_caught_up(controlled->source);
    }
    const bool is_over = counters->has_had_session && counters->app->options->until_end;
    if (!service->sources.len && !counters->has_said_waiting && !is_over)
        gw_say("waiting for a local session: %s", survey->has_daemon ? GW_OWN_SESSIONS_ONLY : survey->err.text);
    counters->has_said_waiting = !service->sources.len;
    counters->has_surveyed = true;
    counters->surveyed_ns = now_ns;
}

static int start(void *ctx, struct gw_app *app, struct gw_error *err)
{
    struct counters *counters = ctx;
    counters->app = app;
    if (!app->control->link)
        return GW_FAIL(err, "--counters needs the session daemon, which GAPWATCH_NO_SESSIOND forbids");
    for (size_t i = 0; i < app->options->args.operands.len; i++)
        if (strchr(app->options->args.operands.at[i], '/'))
            return GW_FAIL(err, "--counters takes names of local sessions, and \"%s\" is not one",
                           app->options->args.operands.at[i]);
    app->control->on_survey = on_survey;
    app->control->ctx = counters;
    gw_daemon_hurry(app->control);
    return 0;
}

static void tick(void *ctx)
{
    struct gw_app *app = ((struct counters *)ctx)->app;
    const uint64_t awaited_ms = gw_daemon_awaited_ms(app->control);
    for (size_t i = 0; i < app->control->sources.len; i++) {
        struct gw_source *source = app->control->sources.at[i]->source;
        gw_source_tick(source, uv_now(app->loop));
        /* The session daemon asks the consumer for the counters, and waits for it. */
        if (awaited_ms >= ANSWER_PATIENCE_MS)
            gw_alerts_raise(
                app->alerts, GW_RULE_STREAM_STALLED, source->name, NULL,
                "the session daemon or its consumer has not answered for %s; any loss stays hidden meanwhile",
                gw_words_duration((int64_t)awaited_ms * GW_NS_PER_MS).text);
        else
            gw_alerts_clear(app->alerts, GW_RULE_STREAM_STALLED, source->name, NULL);
    }
}

static bool is_done(void *ctx)
{
    const struct counters *counters = ctx;
    return counters->app->options->until_end && counters->has_had_session && !counters->app->control->sources.len;
}

static void stop(void *ctx)
{
    close_sources(ctx, &(struct gw_local_survey){ 0 });
}

static enum gw_exit_status finish(void *ctx)
{
    return ((struct counters *)ctx)->status;
}

enum gw_exit_status gw_watch_counters(struct gw_options *options)
{
    struct counters counters = { 0 };
    return gw_app_run(
        options,
        &(struct gw_work){
            .ctx = &counters, .start = start, .tick = tick, .is_done = is_done, .stop = stop, .finish = finish });
}
