#include "monitor/commands/follow.h"

#include "core/clock.h"
#include "transport/folder/scanner.h"
#include "transport/status.h"

#include <stdlib.h>

/* The traces of one source. It stays open while any of them is on disk, since more can come. */
struct session {
    struct gw_follow *follow;
    struct gw_source *source;
    struct gw_live_status live;
    size_t traces, open_traces;
};

struct gw_follow {
    struct gw_follow_opts opts;
    char *path;
    struct gw_scanner *scanner; /* NULL once it has been stopped. */
    uv_timer_t pause;
    uv_idle_t work;
    GW_VECTOR(struct session *) sessions;
    bool has_found, has_said_waiting;
    unsigned notices_said;
    uint64_t busy_since_ms;
    enum gw_exit_status status;
};

static bool is_wanted(const struct gw_follow_opts *opts, const char *source, const char *uuid)
{
    return opts->wants ? opts->wants(opts->ctx, source, uuid) : gw_source_is_selected(opts->options, source);
}

static struct session *find_session(struct gw_follow *follow, const char *source)
{
    for (size_t i = 0; i < follow->sessions.len; i++)
        if (strcmp(follow->sessions.at[i]->source->name, source) == 0)
            return follow->sessions.at[i];
    if (!follow->opts.is_final && !follow->opts.own_source && !follow->opts.options->from_now)
        gw_say("watching %s in \"%s\"", source, follow->path);
    struct session *session = *GW_PUSH(follow->sessions) = GW_NEW(struct session);
    *session = (struct session){ .follow = follow };
    session->source = gw_source_new_live(follow->opts.analysis, source, &session->live);
    gw_source_tick(session->source, uv_now(follow->opts.loop));
    return session;
}

static void *on_found(void *ctx, const char *source, const char *uuid)
{
    struct gw_follow *follow = ctx;
    if (follow->opts.own_source)
        source = follow->opts.own_source;
    else if (!is_wanted(&follow->opts, source, uuid))
        return NULL;
    struct session *session = find_session(follow, source);
    session->traces++;
    follow->has_found = true;
    return session;
}

static struct gw_trace *open_trace(void *owner, const void *position, size_t len)
{
    struct session *session = owner;
    session->open_traces++;
    return gw_source_resume_trace(session->source, position, len);
}

static void close_trace(void *owner, struct gw_trace *trace)
{
    struct session *session = owner;
    gw_source_close_trace(session->source, trace);
    session->open_traces--;
}

static void finish(struct session *session, enum gw_live_state state)
{
    session->live.state = session->live.state == GW_LIVE_GONE ? GW_LIVE_GONE : state;
    const enum gw_exit_status status = gw_source_finish(session->source);
    session->follow->status = GW_MAX(session->follow->status, status);
    free(session);
}

static void on_gone(void *owner)
{
    struct session *session = owner;
    struct gw_follow *follow = session->follow;
    if (--session->traces || follow->opts.own_source)
        return;
    size_t at = 0;
    while (follow->sessions.at[at] != session)
        at++;
    memmove(follow->sessions.at + at, follow->sessions.at + at + 1, (--follow->sessions.len - at) * sizeof(void *));
    finish(session, GW_LIVE_ENDED);
}

static void on_notice(void *ctx, enum gw_scanner_notice notice, const char *folder)
{
    struct gw_follow *follow = ctx;
    if (follow->notices_said >> notice & 1)
        return;
    follow->notices_said |= 1U << notice;
    if (notice == GW_SCANNER_LATE_METADATA)
        gw_say(
            "waiting for the metadata of \"%s\"; unless a session is live, LTTng writes that of user space only when "
            "a traced program exits, or at \"lttng stop\" or \"lttng rotate\"",
            folder);
    else if (notice == GW_SCANNER_SILENT_STREAM && !follow->opts.own_source)
        gw_say("a stream of \"%s\" is silent, and a folder cannot tell idle from late; until it writes, its loss is "
               "not counted, and what depends on it is not certain. --switch-timer on the channel helps",
               folder);
    else if (notice == GW_SCANNER_WRITER_UNKNOWN && follow->opts.options->until_end && !follow->opts.own_source)
        gw_say(
            "cannot tell whether \"%s\" is still being written, which takes root or the owner of its files, on a local "
            "file system; a trace will count as ended after %d s without a change",
            folder, GW_SCANNER_SILENCE_S);
}

static void on_error(void *ctx, const struct gw_error *err)
{
    gw_say("%s", err->text);
    ((struct gw_follow *)ctx)->status = GW_EXIT_FAILED;
}

static void note_idle(struct gw_follow *follow)
{
    for (size_t i = 0; i < follow->sessions.len; i++) {
        struct session *session = follow->sessions.at[i];
        if (!session->live.is_caught_up) {
            /* Only now is it settled which packets are left out. */
            if (!follow->opts.is_final && follow->opts.options->from_now)
                gw_say("watching %s in \"%s\" from now on", session->source->name, follow->path);
            session->live.is_caught_up = true;
            gw_source_caught_up(session->source);
        }
    }
    if (!follow->has_found && !follow->has_said_waiting && !follow->opts.is_final && !follow->opts.own_source)
        gw_say("waiting for a trace in \"%s\"", follow->path);
    follow->has_said_waiting = true;
}

static void on_pause_over(uv_timer_t *pause);

static void on_work(uv_idle_t *work)
{
    struct gw_follow *follow = work->data;
    uv_update_time(work->loop);
    const uint64_t pause_ms = gw_scanner_work(follow->scanner, uv_now(work->loop), gw_wall_clock_ns());
    if (!pause_ms)
        return;
    note_idle(follow);
    uv_idle_stop(work);
    uv_timer_start(&follow->pause, on_pause_over, pause_ms, 0);
}

static void on_pause_over(uv_timer_t *pause)
{
    struct gw_follow *follow = pause->data;
    follow->busy_since_ms = uv_now(pause->loop);
    uv_idle_start(&follow->work, on_work);
}

struct gw_follow *gw_follow_new(const struct gw_follow_opts *opts, const char *path)
{
    struct gw_follow *follow = GW_NEW(struct gw_follow);
    size_t len = strlen(path);
    while (len > 1 && path[len - 1] == '/')
        len--;
    follow->opts = *opts;
    follow->path = gw_strndup(path, len);
    follow->scanner = gw_scanner_new(
        &(struct gw_scanner_opts){ .is_final = opts->is_final,
                                   .from_now = opts->options->from_now && !opts->is_final && !opts->own_source,
                                   .ctx = follow,
                                   .on_found = on_found,
                                   .open_trace = open_trace,
                                   .close_trace = close_trace,
                                   .on_gone = on_gone,
                                   .on_notice = on_notice,
                                   .on_error = on_error,
                                   .flush_ns = opts->flush_ns },
        follow->path);
    follow->pause.data = follow->work.data = follow;
    uv_timer_init(opts->loop, &follow->pause);
    uv_idle_init(opts->loop, &follow->work);
    on_pause_over(&follow->pause);
    return follow;
}

struct gw_source *gw_follow_open(struct gw_follow *follow)
{
    return find_session(follow, follow->opts.own_source)->source;
}

void gw_follow_finish(struct gw_follow *follow, const struct gw_error *fault)
{
    for (size_t i = 0; fault && i < follow->sessions.len; i++) {
        struct session *session = follow->sessions.at[i];
        struct gw_error cause = session->live.fault = *fault;
        session->live.state = GW_LIVE_GONE;
        gw_error_add(&cause, "the session is gone");
        gw_source_fail(session->source, &cause);
    }
    follow->opts.is_final = true;
    gw_scanner_finish(follow->scanner);
}

void gw_follow_tick(struct gw_follow *follow)
{
    const uint64_t now_ms = uv_now(follow->opts.loop);
    for (size_t i = 0; i < follow->sessions.len; i++) {
        struct session *session = follow->sessions.at[i];
        const bool is_behind = session->open_traces && uv_is_active((uv_handle_t *)&follow->work);
        session->live.lag_ms = is_behind ? now_ms - follow->busy_since_ms : 0;
        gw_source_tick(session->source, now_ms);
    }
}

static bool has_ended(const struct gw_follow *follow)
{
    const struct gw_scanner_status *status = gw_scanner_status(follow->scanner);
    return status->is_surveyed && !status->unfinished;
}

bool gw_follow_was_closed(const struct gw_follow *follow)
{
    return follow->has_found && has_ended(follow) && gw_scanner_status(follow->scanner)->is_calm &&
           !(follow->notices_said >> GW_SCANNER_WRITER_UNKNOWN & 1);
}

bool gw_follow_is_done(const struct gw_follow *follow)
{
    const bool has_seen_any = follow->has_found || follow->status == GW_EXIT_FAILED;
    return !follow->scanner ||
           (has_ended(follow) && (follow->opts.is_final || (follow->opts.options->until_end && has_seen_any &&
                                                            gw_scanner_status(follow->scanner)->is_calm)));
}

void gw_follow_stop(struct gw_follow *follow)
{
    if (!follow->scanner)
        return;
    if (!gw_follow_is_done(follow))
        gw_scanner_catch_up(follow->scanner, uv_now(follow->opts.loop), gw_wall_clock_ns());
    const bool is_over = has_ended(follow);
    gw_scanner_free(follow->scanner);
    follow->scanner = NULL;
    for (size_t i = 0; i < follow->sessions.len; i++)
        finish(follow->sessions.at[i], is_over ? GW_LIVE_ENDED : GW_LIVE_FOLLOWING);
    follow->sessions.len = 0;
    uv_close((uv_handle_t *)&follow->pause, NULL);
    uv_close((uv_handle_t *)&follow->work, NULL);
}

enum gw_exit_status gw_follow_free(struct gw_follow *follow)
{
    const enum gw_exit_status status = follow->status;
    free(follow->sessions.at);
    free(follow->path);
    free(follow);
    return status;
}
