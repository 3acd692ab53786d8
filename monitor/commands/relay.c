#include "monitor/commands/relay.h"

#include "monitor/commands/commands.h"
#include "transport/live/lister.h"
#include "transport/live/session.h"

#include <fnmatch.h>
#include <stdlib.h>

#define WAITING_PERIOD_MS 100
#define FOLLOWING_PERIOD_MS 400
#define SESSIONS_NAMED_MAX 5

/* What one URL asks for. */
struct target {
    char *source; /* Empty for all sessions. */
    bool is_over; /* A session of its has ended. */
    bool has_failed, has_said_waiting;
};

/* A session that the relay has listed. */
struct known {
    struct gw_relay *relay;
    struct gw_listed_session listed;
    struct gw_session *session;
    struct gw_source *source;
    bool is_listed, is_settled, has_said_held, was_cut_off;
};

struct gw_relay {
    struct gw_relay_opts opts;
    struct gw_url url;
    struct gw_lister *lister;
    GW_VECTOR(struct target) targets;
    GW_VECTOR(struct known *) sessions;
    size_t following;
    bool has_answered, has_said_away;
    enum gw_exit_status status;
};

static bool matches_any(const char *const *patterns, size_t count, const struct gw_listed_session *session)
{
    for (size_t i = 0; i < count; i++)
        if (fnmatch(patterns[i], strchr(patterns[i], '/') ? session->source : session->name, 0) == 0)
            return true;
    return false;
}

static bool is_for(const struct gw_relay *relay, const struct target *target, const struct gw_listed_session *session)
{
    const struct gw_options *options = relay->opts.options;
    if (target->has_failed || (target->source[0] && target->is_over && options->until_end))
        return false;
    if (target->source[0])
        return strcmp(target->source, session->source) == 0;
    return (!options->includes.len || matches_any(options->includes.at, options->includes.len, session)) &&
           !matches_any(options->excludes.at, options->excludes.len, session);
}

/* A session that a URL names, and that cannot be had, is an error. Returns whether it was one. */
static bool fail_if_named(struct gw_relay *relay, const struct gw_listed_session *session)
{
    bool is_named = false;
    for (struct target *target = relay->targets.at; target < relay->targets.at + relay->targets.len; target++) {
        if (target->source[0] && is_for(relay, target, session)) {
            is_named = target->has_failed = true;
            relay->status = GW_EXIT_FAILED;
        }
    }
    return is_named;
}

static void note_held(struct known *known)
{
    /* After a broken connection, the viewer that holds it may be our own. */
    const bool is_final = !known->was_cut_off && fail_if_named(known->relay, &known->listed);
    if (!known->has_said_held && !known->was_cut_off)
        gw_say(
            "%s is held by another viewer, and a relay allows one per session; %s, or run \"gapwatch analyze\" on the "
            "relay's output folder",
            known->listed.source, is_final ? "stop that viewer" : "it will be taken when that viewer leaves");
    known->has_said_held = true;
}

static void on_attached(void *ctx)
{
    struct known *known = ctx;
    const struct gw_relay *relay = known->relay;
    gw_say("watching %s/host/%s%s", relay->url.relay, known->listed.source,
           known->was_cut_off ? " again, from now on; what it recorded meanwhile is not counted" : "");
    known->source = gw_source_new(relay->opts.analysis, known->listed.source);
    gw_source_tick(known->source, uv_now(relay->opts.loop));
}

static void on_caught_up(void *ctx)
{
    gw_source_caught_up(((struct known *)ctx)->source);
}

static struct gw_trace *open_trace(void *ctx)
{
    return gw_source_open_trace(((struct known *)ctx)->source);
}

static void close_trace(void *ctx, struct gw_trace *trace)
{
    gw_source_close_trace(((struct known *)ctx)->source, trace);
}

static void let_go(struct known *known)
{
    struct gw_relay *relay = known->relay;
    known->session = NULL;
    relay->following--;
    if (!known->source)
        return;
    const enum gw_exit_status status = gw_source_finish(known->source);
    relay->status = GW_MAX(relay->status, status);
    known->source = NULL;
    for (struct target *target = relay->targets.at; target < relay->targets.at + relay->targets.len; target++) {
        if (is_for(relay, target, &known->listed)) {
            target->is_over = true;
            target->has_said_waiting = false;
        }
    }
}

static void on_end(void *ctx, enum gw_session_end end, const struct gw_error *err)
{
    struct known *known = ctx;
    struct gw_error cause = *err;
    if (end == GW_SESSION_HELD) {
        note_held(known);
    } else if (end == GW_SESSION_CUT_OFF && known->source) {
        gw_error_add(&cause, "lost the relay %s, and the rest of the session with it", known->relay->url.relay);
        gw_source_fail(known->source, &cause);
        known->was_cut_off = true;
    } else if (end == GW_SESSION_REFUSED) {
        gw_say("cannot attach to %s: %s; \"gapwatch analyze\" can read the relay's output folder", known->listed.source,
               err->text);
        if (known->relay->opts.options->until_end)
            fail_if_named(known->relay, &known->listed);
    }
    known->is_settled = end == GW_SESSION_DESTROYED || end == GW_SESSION_REFUSED;
    let_go(known);
}

static void take(struct known *known)
{
    struct gw_relay *relay = known->relay;
    if (!known->listed.live_timer_us) {
        gw_say("%s is not a live session; create it with \"lttng create --live\", or run \"gapwatch analyze\" on the "
               "relay's output folder",
               known->listed.source);
        fail_if_named(relay, &known->listed);
        known->is_settled = true;
    } else if (known->listed.viewers) {
        note_held(known);
    } else {
        relay->following++;
        known->session = gw_session_start(&(struct gw_session_opts){
            .loop = relay->opts.loop,
            .url = &relay->url,
            .live_timer_us = known->listed.live_timer_us,
            .viewer = { known->listed.id, relay->opts.options->from_now || known->was_cut_off, 0, known, on_attached,
                        on_caught_up, open_trace, close_trace },
            .on_end = on_end });
    }
}

static struct known *know(struct gw_relay *relay, const struct gw_listed_session *session)
{
    for (size_t i = 0; i < relay->sessions.len; i++)
        if (relay->sessions.at[i]->listed.id == session->id &&
            strcmp(relay->sessions.at[i]->listed.source, session->source) == 0)
            return relay->sessions.at[i];
    struct known *known = *GW_PUSH(relay->sessions) = GW_NEW(struct known);
    known->relay = relay;
    return known;
}

/* A relay that has restarted gives out the same ids again. */
static void forget_unlisted(struct gw_relay *relay)
{
    for (size_t i = relay->sessions.len; i--;) {
        struct known *known = relay->sessions.at[i];
        const bool is_kept = known->is_listed || known->session;
        known->is_listed = false;
        if (!is_kept) {
            free(known);
            relay->sessions.at[i] = relay->sessions.at[--relay->sessions.len];
        }
    }
}

static void say_waiting(const struct gw_relay *relay, const struct target *target,
                        const struct gw_listed_session *sessions, size_t count)
{
    struct gw_text others = { 0 };
    for (size_t i = 0; i < GW_MIN(count, SESSIONS_NAMED_MAX); i++)
        gw_text_printf(&others, "%s%s", i ? ", " : "it has ", sessions[i].source);
    gw_text_put(&others, count ? "; \"gapwatch list\" gives their URLs"
                               : "it has none yet; \"lttng create NAME --live\" makes one");
    gw_say("waiting for %s%s on %s: %s", target->source[0] ? "the session " : "a live session", target->source,
           relay->url.relay, gw_text_string(&others));
    free(others.at);
}

static void on_sessions(void *ctx, struct gw_listed_session *sessions, size_t count)
{
    struct gw_relay *relay = ctx;
    relay->has_answered = true;
    relay->has_said_away = false;
    for (struct target *target = relay->targets.at; target < relay->targets.at + relay->targets.len; target++) {
        bool has_session = false;
        for (size_t i = 0; i < count; i++) {
            if (!is_for(relay, target, &sessions[i]))
                continue;
            struct known *known = know(relay, &sessions[i]);
            known->listed = sessions[i];
            known->is_listed = has_session = true;
            if (!known->session && !known->is_settled)
                take(known);
        }
        const bool is_over = target->has_failed || (target->is_over && relay->opts.options->until_end);
        if (has_session || is_over || target->has_said_waiting || (relay->following && relay->targets.len == 1))
            continue;
        say_waiting(relay, target, sessions, count);
        target->has_said_waiting = true;
    }
    forget_unlisted(relay);
    gw_lister_set_period(relay->lister, relay->following ? FOLLOWING_PERIOD_MS : WAITING_PERIOD_MS);
}

static void on_fault(void *ctx, enum gw_link_fault fault, const struct gw_error *err)
{
    struct gw_relay *relay = ctx;
    if (fault == GW_LINK_NO_SUCH_HOST && !relay->has_answered) {
        gw_say(GW_NO_SUCH_HOST, relay->url.host, err->text);
        relay->status = GW_EXIT_FAILED;
        for (size_t i = 0; i < relay->targets.len; i++)
            relay->targets.at[i].has_failed = true;
        gw_relay_stop(relay);
        return;
    }
    if (!relay->has_said_away)
        gw_say("waiting for the relay %s: %s; " GW_RELAY_HINT, relay->url.relay, err->text);
    relay->has_said_away = true;
    if (fault == GW_LINK_UNREACHABLE)
        forget_unlisted(relay);
}

struct gw_relay *gw_relay_new(const struct gw_relay_opts *opts, const struct gw_url *url)
{
    struct gw_relay *relay = GW_NEW(struct gw_relay);
    relay->opts = *opts;
    relay->url = *url;
    relay->lister = gw_lister_start(
        &(struct gw_lister_opts){ opts->loop, &relay->url, WAITING_PERIOD_MS, relay, on_sessions, on_fault });
    gw_relay_add_url(relay, url);
    return relay;
}

bool gw_relay_add_url(struct gw_relay *relay, const struct gw_url *url)
{
    if (strcmp(url->relay, relay->url.relay) != 0)
        return false;
    *GW_PUSH(relay->targets) = (struct target){ .source = gw_strdup(url->source) };
    return true;
}

void gw_relay_tick(struct gw_relay *relay)
{
    for (size_t i = 0; i < relay->sessions.len; i++)
        if (relay->sessions.at[i]->source)
            gw_source_tick(relay->sessions.at[i]->source, uv_now(relay->opts.loop));
}

bool gw_relay_is_done(const struct gw_relay *relay)
{
    for (const struct target *target = relay->targets.at; target < relay->targets.at + relay->targets.len; target++)
        if (!target->has_failed && !(target->is_over && relay->opts.options->until_end))
            return false;
    return !relay->following;
}

void gw_relay_stop(struct gw_relay *relay)
{
    gw_lister_stop(relay->lister);
    relay->lister = NULL;
    for (size_t i = 0; i < relay->sessions.len; i++) {
        if (relay->sessions.at[i]->session) {
            gw_session_stop(relay->sessions.at[i]->session);
            let_go(relay->sessions.at[i]);
        }
    }
}

enum gw_exit_status gw_relay_free(struct gw_relay *relay)
{
    const enum gw_exit_status status = relay->status;
    for (size_t i = 0; i < relay->sessions.len; i++)
        free(relay->sessions.at[i]);
    for (size_t i = 0; i < relay->targets.len; i++)
        free(relay->targets.at[i].source);
    free(relay->sessions.at);
    free(relay->targets.at);
    free(relay);
    return status;
}
