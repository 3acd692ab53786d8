#include "transport/live/session.h"

#include <stdlib.h>

#define EVENTS_PER_TURN 32768 /* Then timers, signals and other sessions get theirs. */
#define POLLS_PER_TIMER 5
#define POLL_MS_MIN 2
#define POLL_MS_MAX 200
#define PATIENCE_MS_MIN 1500
#define TIMEOUT_MS 30000

struct gw_session {
    struct gw_session_opts opts;
    struct gw_viewer *viewer;
    struct gw_link *link;
    uv_timer_t poll;
    uv_idle_t work;
    unsigned open_handles;
};

static void on_closed(uv_handle_t *handle)
{
    struct gw_session *session = handle->data;
    if (--session->open_handles == 0)
        free(session);
}

void gw_session_stop(struct gw_session *session)
{
    if (!session)
        return;
    gw_link_close(session->link);
    gw_viewer_free(session->viewer);
    uv_close((uv_handle_t *)&session->poll, on_closed);
    uv_close((uv_handle_t *)&session->work, on_closed);
}

static void finish(struct gw_session *session, enum gw_session_end end, const struct gw_error *err)
{
    gw_session_stop(session);
    session->opts.on_end(session->opts.viewer.ctx, end, err);
}

static void on_work(uv_idle_t *work)
{
    struct gw_session *session = work->data;
    if (!gw_viewer_work(session->viewer, EVENTS_PER_TURN))
        uv_idle_stop(work);
    const enum gw_viewer_state state = gw_viewer_state(session->viewer);
    if (state != GW_VIEWER_ENDED && state != GW_VIEWER_REFUSED) {
        gw_link_flush(session->link);
        return;
    }
    struct gw_error err = { 0 };
    const uint32_t refusal = gw_viewer_refusal(session->viewer);
    if (state == GW_VIEWER_REFUSED)
        gw_error_add(&err, "%s",
                     refusal == GW_ATTACH_UNKNOWN    ? "it was destroyed"
                     : refusal == GW_ATTACH_NOT_LIVE ? "it is not live"
                                                     : "the relay refused");
    finish(session,
           state == GW_VIEWER_ENDED       ? GW_SESSION_DESTROYED
           : refusal == GW_ATTACH_ALREADY ? GW_SESSION_HELD
                                          : GW_SESSION_REFUSED,
           &err);
}

static void on_received(void *ctx)
{
    uv_idle_start(&((struct gw_session *)ctx)->work, on_work);
}

static void on_fault(void *ctx, enum gw_link_fault fault, const struct gw_error *err)
{
    (void)fault;
    struct gw_session *session = ctx;
    session->link = NULL;
    finish(session, GW_SESSION_CUT_OFF, err);
}

static void on_poll(uv_timer_t *poll)
{
    struct gw_session *session = poll->data;
    gw_viewer_poll(session->viewer, uv_now(poll->loop));
    gw_link_flush(session->link);
}

struct gw_session *gw_session_start(const struct gw_session_opts *opts)
{
    struct gw_session *session = GW_NEW(struct gw_session);
    const uint64_t timer_ms = opts->live_timer_us / 1000;
    const uint64_t poll_ms = GW_CLAMP(timer_ms / POLLS_PER_TIMER, POLL_MS_MIN, POLL_MS_MAX);
    session->opts = *opts;
    session->opts.viewer.patience_ms = GW_MAX(3 * timer_ms, PATIENCE_MS_MIN);
    session->viewer = gw_viewer_new(&session->opts.viewer);
    session->link = gw_link_open(&(struct gw_link_opts){ opts->loop, opts->url, gw_viewer_wire(session->viewer),
                                                         TIMEOUT_MS, session, on_received, on_fault });
    session->poll.data = session->work.data = session;
    session->open_handles = 2;
    uv_idle_init(opts->loop, &session->work);
    uv_timer_init(opts->loop, &session->poll);
    uv_timer_start(&session->poll, on_poll, poll_ms, poll_ms);
    return session;
}
