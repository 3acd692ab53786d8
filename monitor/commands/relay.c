#include "monitor/commands/relay.h"

#include "monitor/alert/service.h"
#include "monitor/commands/commands.h"
#include "monitor/commands/followed.h"
#include "monitor/session/service.h"
#include "transport/live/lister.h"
#include "transport/succession.h"

#include <stdlib.h>

#define WAITING_PERIOD_MS 100
#define FOLLOWING_PERIOD_MS 400
#define HELD_GRACE_MS 500      /* The relay may not have noticed yet that a viewer has left. */
#define HELD_ALERT_MS_MAX 5000 /* How long an exit waits for its alert. */
#define LOCKED_OUT_MS 5000     /* After a broken connection, the same with more patience. */
#define REFUSED_EMPTY_MS 4000  /* A relay that refuses for this long has no sessions. */
#define ELDER_FIRST_MS 1000    /* In a resize, the traces of the older session are opened first. */
#define SESSIONS_NAMED_MAX 5

/* What one URL asks for. */
struct target {
    char *source; /* Empty for all sessions. */
    bool is_over; /* A session of its has ended. */
    bool has_failed, has_said_waiting;
};

/* An entry of the relay's list. */
struct known {
    struct gw_listed_session listed;
    struct gw_followed *followed;
    uint64_t held_since_ms, locked_out_ms;
    bool is_listed, is_settled, has_said_held, has_said_locked_out, is_alerted;
};

struct gw_relay {
    struct gw_app *app;
    struct gw_fetch_buffer *buffer;
    struct gw_url url;
    struct gw_lister *lister;
    struct gw_relay_status state;
    bool is_surveyed;
    GW_VECTOR(struct target) targets;
    GW_VECTOR(struct known) entries;
    GW_VECTOR(struct gw_followed *) sessions;
    enum gw_exit_status status;
};

static bool names(const struct gw_relay *relay, const struct target *target, const char *source)
{
    return target->source[0] ? gw_share_lasting_name(target->source, source)
                             : gw_source_is_selected(relay->app->options, source);
}

static bool is_for(const struct gw_relay *relay, const struct target *target, const char *source)
{
    if (target->has_failed || (target->source[0] && target->is_over && relay->app->options->until_end))
        return false;
    return names(relay, target, source);
}

/* A session that a URL names, and that cannot be had, is an error. Returns whether it was one. */
static bool fail_if_named(struct gw_relay *relay, const char *source)
{
    bool is_named = false;
    for (struct target *target = relay->targets.at; target < relay->targets.at + relay->targets.len; target++) {
        if (target->source[0] && is_for(relay, target, source)) {
            is_named = target->has_failed = true;
            relay->status = GW_EXIT_FAILED;
        }
    }
    return is_named;
}

static void alert_held(const struct gw_relay *relay, struct known *known, bool is_held)
{
    if (is_held)
        gw_alerts_raise(relay->app->alerts, GW_RULE_SESSION_HELD, known->listed.source, NULL,
                        "another viewer holds the session on %s, so it is not watched, and any loss stays hidden",
                        relay->url.relay);
    else if (known->is_alerted)
        gw_alerts_clear(relay->app->alerts, GW_RULE_SESSION_HELD, known->listed.source, NULL);
    known->is_alerted = is_held;
}

/* A watch gives up on a session that it was named, unless it is to run on for others anyway. */
static bool gives_up_on_held(const struct gw_relay *relay, const char *source)
{
    const struct gw_options *options = relay->app->options;
    bool is_named = false;
    for (const struct target *target = relay->targets.at; target < relay->targets.at + relay->targets.len; target++)
        is_named |= target->source[0] && is_for(relay, target, source);
    return is_named && (options->until_end || options->args.operands.len <= 1);
}

static void note_held(struct gw_relay *relay, struct known *known)
{
    const uint64_t now_ms = uv_now(relay->app->loop);
    const bool gives_up = gives_up_on_held(relay, known->listed.source);
    const uint64_t alert_ms =
        GW_MIN(gw_alerts_rule(relay->app->alerts, GW_RULE_SESSION_HELD)->hold_ms, HELD_ALERT_MS_MAX);
    known->held_since_ms = known->held_since_ms ? known->held_since_ms : now_ms;
    alert_held(relay, known, true);
    if (known->has_said_held || now_ms - known->held_since_ms < HELD_GRACE_MS + (gives_up ? alert_ms : 0))
        return;
    known->has_said_held = true;
    if (gives_up)
        fail_if_named(relay, known->listed.source);
    gw_say("%s is held by another viewer, and a relay allows one per session; %s, or watch the relay's output folder",
           known->listed.source, gives_up ? "stop that viewer" : "it will be taken when that viewer leaves");
}

/* A relay sends nothing unasked, so it never finds out by itself that a viewer's connection is dead. */
static void note_locked_out(const struct gw_relay *relay, struct known *known)
{
    const struct gw_source *source = known->followed->source;
    const uint64_t now_ms = uv_now(relay->app->loop);
    if (!source || source->live->state != GW_LIVE_RECONNECTING || !known->listed.viewers) {
        known->locked_out_ms = 0;
        alert_held(relay, known, false);
        return;
    }
    known->locked_out_ms = known->locked_out_ms ? known->locked_out_ms : now_ms;
    alert_held(relay, known, now_ms - known->locked_out_ms >= LOCKED_OUT_MS);
    if (known->has_said_locked_out || !known->is_alerted)
        return;
    known->has_said_locked_out = known->followed->owes_notice = true;
    gw_say("%s is still held, for the connection that broke or by another viewer; close that connection on the relay's "
           "host, or watch the relay's output folder",
           known->listed.source);
}

static void on_end(void *ctx, uint64_t id, enum gw_session_end end, const struct gw_error *err)
{
    struct gw_followed *followed = ctx;
    struct gw_relay *relay = followed->relay;
    for (struct known *known = relay->entries.at; known < relay->entries.at + relay->entries.len; known++) {
        if (known->followed != followed || known->listed.id != id)
            continue;
        known->followed = NULL;
        /* A relay that has restarted gives out the same ids again. One that was given up must not be counted twice. */
        known->is_settled =
            end != GW_SESSION_HELD && end != GW_SESSION_VANISHED && (end != GW_SESSION_UNREACHABLE || followed->source);
    }
    if (end == GW_SESSION_REFUSED) {
        gw_say("cannot attach to %s: %s; \"gapwatch analyze\" can read the relay's output folder", followed->name,
               err->text);
        if (relay->app->options->until_end)
            fail_if_named(relay, followed->name);
    } else if (end != GW_SESSION_DESTROYED && end != GW_SESSION_HELD && followed->source &&
               !(end == GW_SESSION_CUT_SHORT && relay->app->is_ending_session)) {
        struct gw_error cause = *err;
        gw_error_add(&cause, end == GW_SESSION_UNREACHABLE ? "gave up on the relay, and the rest of the session with it"
                                                           : "the session is gone");
        gw_source_fail(followed->source, &cause);
    }
}

static void on_close(void *ctx)
{
    struct gw_followed *followed = ctx;
    struct gw_relay *relay = followed->relay;
    size_t at = 0;
    while (relay->sessions.at[at] != followed)
        at++;
    relay->sessions.at[at] = relay->sessions.at[--relay->sessions.len];
    const bool was_open = followed->source;
    const enum gw_exit_status status = gw_followed_finish(followed);
    relay->status = GW_MAX(relay->status, status);
    for (struct target *target = relay->targets.at; target < relay->targets.at + relay->targets.len; target++) {
        if (was_open && is_for(relay, target, followed->name)) {
            target->is_over = true;
            target->has_said_waiting = false;
        }
    }
    free(followed->name);
    free(followed);
}

static bool are_of_one_resize(const struct known *one, const struct known *other)
{
    return gw_share_lasting_name(one->listed.source, other->listed.source) &&
           strcmp(one->listed.source, other->listed.source) != 0;
}

static bool waits_for_elder(const struct gw_relay *relay, const struct known *known)
{
    for (const struct known *other = relay->entries.at; other < relay->entries.at + relay->entries.len; other++)
        if (other->listed.id < known->listed.id && are_of_one_resize(known, other) &&
            (other->followed ? uv_now(relay->app->loop) - other->followed->started_ms < ELDER_FIRST_MS
                             : !other->is_settled && !other->listed.viewers))
            return true;
    return false;
}

/* Entries of one name that are listed together are one session. One that is no longer listed is an earlier session. */
static void follow(struct gw_relay *relay, struct known *known)
{
    for (const struct known *other = relay->entries.at; other < relay->entries.at + relay->entries.len; other++) {
        if (other->followed && (are_of_one_resize(known, other) ||
                                (other->is_listed && strcmp(other->listed.source, known->listed.source) == 0))) {
            known->followed = other->followed;
            gw_session_add(known->followed->session, &known->listed);
            return;
        }
    }
    known->followed = *GW_PUSH(relay->sessions) = GW_NEW(struct gw_followed);
    *known->followed =
        (struct gw_followed){ relay->app, relay,
                              gw_strndup(known->listed.source, gw_lasting_name_len(known->listed.source)) };
    const struct gw_session_opts opts = {
        .url = &relay->url, .relay = &relay->state, .buffer = relay->buffer, .on_end = on_end, .on_close = on_close
    };
    gw_followed_start(known->followed, opts, &known->listed);
}

static void take(struct gw_relay *relay, struct known *known)
{
    if (!known->listed.live_timer_us) {
        gw_say("%s is not a live session; create it with \"lttng create --live\", or watch the relay's output folder",
               known->listed.source);
        fail_if_named(relay, known->listed.source);
        known->is_settled = true;
    } else if (known->listed.viewers) {
        note_held(relay, known);
    } else if (!waits_for_elder(relay, known)) {
        known->held_since_ms = 0;
        alert_held(relay, known, false);
        follow(relay, known);
    }
}

static struct known *know(struct gw_relay *relay, const struct gw_listed_session *session)
{
    for (struct known *known = relay->entries.at; known < relay->entries.at + relay->entries.len; known++)
        if (known->listed.id == session->id && strcmp(known->listed.source, session->source) == 0)
            return known;
    return memset(GW_PUSH(relay->entries), 0, sizeof(struct known));
}

static void note_list(struct gw_relay *relay, const struct gw_listed_session *sessions, size_t count)
{
    for (struct known *known = relay->entries.at; known < relay->entries.at + relay->entries.len; known++)
        known->is_listed = false;
    for (size_t i = 0; i < count; i++) {
        struct known *known = know(relay, &sessions[i]);
        known->listed = sessions[i];
        known->is_listed = true;
    }
    for (size_t i = relay->entries.len; i--;) {
        if (relay->entries.at[i].is_listed)
            continue;
        alert_held(relay, &relay->entries.at[i], false);
        if (!relay->entries.at[i].followed)
            relay->entries.at[i] = relay->entries.at[--relay->entries.len];
    }
}

static void say_waiting(const struct gw_relay *relay, const struct target *target)
{
    const size_t count = relay->entries.len;
    struct gw_text others = { 0 };
    for (size_t i = 0; i < GW_MIN(count, SESSIONS_NAMED_MAX); i++)
        gw_text_printf(&others, "%s%s", i ? ", " : "it has ", relay->entries.at[i].listed.source);
    gw_text_put(&others, count ? "; \"gapwatch list\" gives their URLs"
                               : "it has none yet; \"lttng create NAME --live\" makes one");
    gw_say("waiting for %s%s on %s: %s", target->source[0] ? "the session " : "a live session", target->source,
           relay->url.relay, gw_text_string(&others));
    free(others.at);
}

static void serve(struct gw_relay *relay, struct target *target)
{
    bool has_session = false;
    for (struct known *known = relay->entries.at; known < relay->entries.at + relay->entries.len; known++) {
        if (!is_for(relay, target, known->listed.source))
            continue;
        has_session = true;
        if (known->followed)
            note_locked_out(relay, known);
        else if (!known->is_settled)
            take(relay, known);
    }
    const bool is_over = target->has_failed || (target->is_over && relay->app->options->until_end);
    if (has_session || is_over || target->has_said_waiting || (relay->sessions.len && relay->targets.len == 1))
        return;
    say_waiting(relay, target);
    target->has_said_waiting = true;
}

static void on_sessions(void *ctx, struct gw_listed_session *sessions, size_t count)
{
    struct gw_relay *relay = ctx;
    relay->state.has_answered = true;
    relay->state.is_away = false;
    note_list(relay, sessions, count);
    for (struct target *target = relay->targets.at; target < relay->targets.at + relay->targets.len; target++)
        serve(relay, target);
    relay->is_surveyed = true;
    gw_lister_set_period(relay->lister, relay->sessions.len ? FOLLOWING_PERIOD_MS : WAITING_PERIOD_MS);
}

static void on_fault(void *ctx, enum gw_link_fault fault, const struct gw_error *err)
{
    struct gw_relay *relay = ctx;
    struct gw_relay_status *state = &relay->state;
    const uint64_t now_ms = uv_now(relay->app->loop);
    if (fault == GW_LINK_NO_SUCH_HOST && !state->has_answered) {
        gw_say(GW_NO_SUCH_HOST, relay->url.host, err->text);
        relay->status = GW_EXIT_FAILED;
        relay->is_surveyed = true;
        for (struct target *target = relay->targets.at; target < relay->targets.at + relay->targets.len; target++)
            target->has_failed = true;
        gw_relay_stop(relay);
        return;
    }
    if (!state->is_away && !relay->sessions.len)
        gw_say("waiting for the relay %s: %s; " GW_RELAY_HINT, relay->url.relay, err->text);
    state->since_ms = state->is_away ? state->since_ms : now_ms;
    state->is_away = true;
    state->fault = *err;
    if (fault != GW_LINK_REFUSED)
        return;
    note_list(relay, NULL, 0);
    relay->is_surveyed |= now_ms - state->since_ms >= REFUSED_EMPTY_MS;
}

struct gw_relay *gw_relay_new(struct gw_app *app, struct gw_fetch_buffer *buffer, const struct gw_url *url)
{
    struct gw_relay *relay = GW_NEW(struct gw_relay);
    *relay = (struct gw_relay){ .app = app, .buffer = buffer, .url = *url, .state.url = relay->url.relay };
    relay->lister = gw_lister_start(&(struct gw_lister_opts){ .loop = app->loop,
                                                              .url = &relay->url,
                                                              .period_ms = WAITING_PERIOD_MS,
                                                              .ctx = relay,
                                                              .on_sessions = on_sessions,
                                                              .on_fault = on_fault });
    *GW_PUSH(app->analysis.relays) = &relay->state;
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
        gw_followed_tick(relay->sessions.at[i]);
}

bool gw_relay_is_surveyed(const struct gw_relay *relay)
{
    for (size_t i = 0; i < relay->sessions.len; i++)
        if (!relay->sessions.at[i]->source || !relay->sessions.at[i]->source->live->is_caught_up)
            return false;
    for (struct known *known = relay->entries.at; known < relay->entries.at + relay->entries.len; known++)
        if (known->held_since_ms && !known->has_said_held)
            return false;
    return relay->is_surveyed;
}

bool gw_relay_claim(struct gw_relay *relay, const char *source)
{
    bool is_listed = false, is_asked_for = false;
    for (struct known *known = relay->entries.at; known < relay->entries.at + relay->entries.len; known++) {
        if (!gw_share_lasting_name(known->listed.source, source))
            continue;
        if (!known->followed && !known->is_settled)
            return false;
        is_listed = true;
    }
    for (struct target *target = relay->targets.at; target < relay->targets.at + relay->targets.len; target++) {
        if (!target->has_failed && names(relay, target, source)) {
            is_asked_for = true;
            target->is_over |= !is_listed;
        }
    }
    return is_asked_for;
}

bool gw_relay_is_done(const struct gw_relay *relay)
{
    for (struct target *target = relay->targets.at; target < relay->targets.at + relay->targets.len; target++)
        if (!target->has_failed && !(target->is_over && relay->app->options->until_end))
            return false;
    return !relay->sessions.len && !gw_control_is_checking(relay->app->control);
}

void gw_relay_stop(struct gw_relay *relay)
{
    gw_lister_stop(relay->lister);
    relay->lister = NULL;
    while (relay->sessions.len)
        gw_session_stop(relay->sessions.at[0]->session);
    relay->entries.len = 0;
}

enum gw_exit_status gw_relay_free(struct gw_relay *relay)
{
    const enum gw_exit_status status = relay->status;
    struct gw_analysis *analysis = &relay->app->analysis;
    size_t at = 0;
    while (analysis->relays.at[at] != &relay->state)
        at++;
    analysis->relays.at[at] = analysis->relays.at[--analysis->relays.len];
    for (struct target *target = relay->targets.at; target < relay->targets.at + relay->targets.len; target++)
        free(target->source);
    free(relay->sessions.at);
    free(relay->entries.at);
    free(relay->targets.at);
    free(relay);
    return status;
}
