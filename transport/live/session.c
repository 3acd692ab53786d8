#include "transport/live/session.h"

#include "core/clock.h"

#include <stdlib.h>

#define TIMEOUT_MS 8000 /* Longer than it takes to find the whole relay away. */
#define RETRY_MS_MAX 2000
#define UNATTACHED_MS 1000 /* A first attach that fails for this long is no passing fault. */
/* A session does not outlive its relay, so a port that refuses is given less time than a network that is silent. */
#define GIVE_UP_REFUSED_MS 4000
#define GIVE_UP_MS 60000

struct feed {
    struct gw_session *session;
    uint64_t id;
    char *source;
    struct gw_viewer *viewer;
    struct gw_link *link;
    uv_timer_t poll, retry;
    uv_idle_t work;
    unsigned open_handles;
    bool has_attached, is_broken, is_silent;
    uint64_t attached_ms, answered_ms, retry_ms;
    uint64_t broken_ms; /* Since when no connection has brought news or lasted, and the last news. */
    int64_t heard_ns;
};

struct gw_session {
    struct gw_session_opts opts;
    struct gw_live_status status;
    bool is_open;
    GW_VECTOR(struct feed *) feeds;
};

static void set_state(struct gw_session *session, enum gw_live_state state, const struct gw_error *fault)
{
    if (session->status.state == state || session->status.state == GW_LIVE_GONE)
        return;
    session->status.state = state;
    session->status.fault = fault ? *fault : (struct gw_error){ 0 };
}

static void update_status(struct gw_session *session)
{
    struct gw_live_status *status = &session->status;
    bool is_caught_up = session->is_open, is_broken = false;
    status->lag_ms = 0;
    for (size_t i = 0; i < session->feeds.len; i++) {
        const struct gw_viewer_status *of_viewer = gw_viewer_status(session->feeds.at[i]->viewer);
        status->lag_ms = GW_MAX(status->lag_ms, of_viewer->lag_ms);
        status->withholds_processes |= of_viewer->withholds_processes;
        is_caught_up &= of_viewer->is_caught_up;
        is_broken |= session->feeds.at[i]->is_broken || session->feeds.at[i]->is_silent;
    }
    if (!is_broken)
        set_state(session, GW_LIVE_FOLLOWING, NULL);
    if (is_caught_up && !status->is_caught_up) {
        status->is_caught_up = true;
        session->opts.on_caught_up(session->opts.ctx);
    }
}

static void on_closed(uv_handle_t *handle)
{
    struct feed *feed = handle->data;
    if (--feed->open_handles == 0)
        free(feed);
}

static void stop_feed(struct feed *feed)
{
    struct gw_session *session = feed->session;
    gw_link_close(feed->link);
    gw_viewer_free(feed->viewer);
    free(feed->source);
    uv_close((uv_handle_t *)&feed->poll, on_closed);
    uv_close((uv_handle_t *)&feed->retry, on_closed);
    uv_close((uv_handle_t *)&feed->work, on_closed);
    size_t at = 0;
    while (session->feeds.at[at] != feed)
        at++;
    session->feeds.at[at] = session->feeds.at[--session->feeds.len];
}

void gw_session_stop(struct gw_session *session)
{
    while (session->feeds.len)
        stop_feed(session->feeds.at[0]);
    session->opts.on_close(session->opts.ctx);
    free(session->feeds.at);
    free(session);
}

static void finish(struct feed *feed, enum gw_session_end end, const struct gw_error *err)
{
    struct gw_session *session = feed->session;
    if (feed->has_attached && end != GW_SESSION_DESTROYED)
        set_state(session, GW_LIVE_GONE, err);
    if (feed->has_attached && (end == GW_SESSION_VANISHED || end == GW_SESSION_UNREACHABLE))
        gw_viewer_give_up(feed->viewer);
    stop_feed(feed);
    session->opts.on_end(session->opts.ctx, feed->id, end, err);
    if (session->feeds.len)
        return;
    set_state(session, GW_LIVE_ENDED, NULL);
    gw_session_stop(session);
}

static void on_work(uv_idle_t *work)
{
    struct feed *feed = work->data;
    if (!gw_viewer_work(feed->viewer, GW_EVENTS_PER_TURN))
        uv_idle_stop(work);
    if (gw_viewer_state(feed->viewer) == GW_VIEWER_ENDED) {
        const bool is_cut_short = gw_viewer_status(feed->viewer)->is_cut_short;
        finish(feed, is_cut_short ? GW_SESSION_CUT_SHORT : GW_SESSION_DESTROYED,
               &(struct gw_error){ "it ended without being stopped, as when its consumer or session daemon dies" });
    } else if (feed->link) {
        gw_link_flush(feed->link);
    }
}

static void on_poll(uv_timer_t *poll);

static void put_off_poll(struct feed *feed)
{
    const uint64_t now_ms = uv_now(feed->poll.loop), next_ms = gw_viewer_next_poll_ms(feed->viewer);
    if (next_ms > now_ms + uv_timer_get_due_in(&feed->poll))
        uv_timer_start(&feed->poll, on_poll, next_ms - now_ms, uv_timer_get_repeat(&feed->poll));
}

static void on_received(void *ctx)
{
    struct feed *feed = ctx;
    struct gw_session *session = feed->session;
    feed->answered_ms = uv_now(session->opts.loop);
    if (feed->is_silent)
        session->opts.on_connection(session->opts.ctx, NULL);
    feed->is_silent = false;
    update_status(session);
    if (gw_wire_is_idle(gw_viewer_wire(feed->viewer)))
        put_off_poll(feed);
    uv_idle_start(&feed->work, on_work);
}

static bool has_waited_out(const struct feed *feed)
{
    const struct gw_session_opts *opts = &feed->session->opts;
    return feed->is_silent && opts->gives_up && uv_now(opts->loop) - feed->answered_ms >= GIVE_UP_MS;
}

/* While the whole relay is away, a new connection would fare no better, and this one keeps its place in every stream,
 * even if the session is destroyed meanwhile. */
static bool on_silence(void *ctx, const struct gw_error *err)
{
    struct feed *feed = ctx;
    struct gw_session *session = feed->session;
    if (!feed->has_attached || feed->is_broken || !session->opts.relay->is_away || has_waited_out(feed))
        return false;
    set_state(session, GW_LIVE_RECONNECTING, err);
    if (!feed->is_silent)
        session->opts.on_connection(session->opts.ctx, err);
    feed->is_silent = true;
    return true;
}

static void tell_time(struct feed *feed)
{
    gw_viewer_poll(feed->viewer, uv_now(feed->session->opts.loop), gw_wall_clock_ns());
}

static void on_retry(uv_timer_t *retry);

static void reconnect(struct feed *feed, enum gw_link_fault fault, const struct gw_error *err)
{
    struct gw_session *session = feed->session;
    const uint64_t now_ms = uv_now(session->opts.loop);
    if (!feed->is_broken) {
        const int64_t heard_ns = gw_viewer_status(feed->viewer)->heard_ns;
        if (heard_ns != feed->heard_ns || now_ms - feed->attached_ms > RETRY_MS_MAX) {
            feed->broken_ms = now_ms;
            feed->retry_ms = 0;
        }
        feed->heard_ns = heard_ns;
        feed->is_broken = true;
        set_state(session, GW_LIVE_RECONNECTING, err);
        if (feed->has_attached)
            session->opts.on_connection(session->opts.ctx, err);
    }
    if (!feed->has_attached && now_ms - feed->broken_ms >= UNATTACHED_MS)
        session->opts.on_unattached(session->opts.ctx, err);
    const bool is_refused = fault == GW_LINK_REFUSED;
    const bool is_hopeless = now_ms - feed->broken_ms >= (is_refused ? GIVE_UP_REFUSED_MS : GIVE_UP_MS) ||
                             (has_waited_out(feed) && session->opts.relay->is_away);
    feed->is_silent = false;
    if (is_hopeless && (session->opts.gives_up || !feed->has_attached)) {
        finish(feed, GW_SESSION_UNREACHABLE, err);
        return;
    }
    gw_viewer_disconnect(feed->viewer);
    feed->retry_ms = gw_link_back_off(feed->retry_ms, is_refused ? RETRY_MS_MAX / 4 : RETRY_MS_MAX);
    uv_timer_start(&feed->retry, on_retry, feed->retry_ms, 0);
    uv_idle_start(&feed->work, on_work);
}

static void on_fault(void *ctx, enum gw_link_fault fault, const struct gw_error *err)
{
    struct feed *feed = ctx;
    feed->link = NULL;
    tell_time(feed);
    const uint32_t refusal = gw_viewer_refusal(feed->viewer);
    /* After a broken connection, the viewer that holds the session may be our own. */
    if (gw_viewer_state(feed->viewer) != GW_VIEWER_REFUSED || (refusal == GW_ATTACH_ALREADY && feed->is_broken))
        reconnect(feed, fault, err);
    else if (feed->has_attached)
        finish(feed, GW_SESSION_VANISHED, &(struct gw_error){ "the relay no longer has it after a broken connection" });
    else
        finish(feed, refusal == GW_ATTACH_ALREADY ? GW_SESSION_HELD : GW_SESSION_REFUSED, err);
}

static void on_retry(uv_timer_t *retry)
{
    struct feed *feed = retry->data;
    const struct gw_session_opts *opts = &feed->session->opts;
    tell_time(feed);
    feed->link = gw_link_open(&(struct gw_link_opts){ opts->loop, opts->url, gw_viewer_wire(feed->viewer), TIMEOUT_MS,
                                                      feed, on_received, on_fault, on_silence });
}

static void on_poll(uv_timer_t *poll)
{
    struct feed *feed = poll->data;
    const uint64_t poll_ms = uv_timer_get_repeat(poll);
    uv_timer_start(poll, on_poll, gw_ms_to_beat(uv_now(poll->loop), poll_ms), poll_ms);
    tell_time(feed);
    update_status(feed->session);
    /* With nothing left to ask the relay, no answer will start the merge, which may have been waiting for a snapshot.
     */
    if (gw_wire_is_idle(gw_viewer_wire(feed->viewer)))
        uv_idle_start(&feed->work, on_work);
    if (feed->link)
        gw_link_flush(feed->link);
}

static void on_attached(void *ctx)
{
    struct feed *feed = ctx;
    struct gw_session *session = feed->session;
    const bool is_back = feed->has_attached;
    feed->has_attached = true;
    feed->is_broken = false;
    feed->attached_ms = uv_now(session->opts.loop);
    update_status(session);
    if (!session->is_open)
        session->opts.on_open(session->opts.ctx, &session->status);
    else if (is_back)
        session->opts.on_connection(session->opts.ctx, NULL);
    session->is_open = true;
}

static struct gw_trace *open_trace(void *ctx)
{
    const struct gw_session_opts *opts = &((struct feed *)ctx)->session->opts;
    return opts->open_trace(opts->ctx);
}

static void close_trace(void *ctx, struct gw_trace *trace)
{
    const struct gw_session_opts *opts = &((struct feed *)ctx)->session->opts;
    opts->close_trace(opts->ctx, trace);
}

static void on_missed(void *ctx, const struct gw_gap *gap)
{
    const struct gw_session_opts *opts = &((struct feed *)ctx)->session->opts;
    opts->on_missed(opts->ctx, gap);
}

static bool on_process(void *ctx, const char *path)
{
    const struct gw_session_opts *opts = &((struct feed *)ctx)->session->opts;
    return opts->on_process(opts->ctx, path);
}

static void add_feed(struct gw_session *session, const struct gw_listed_session *listed, bool from_now)
{
    struct feed *feed = *GW_PUSH(session->feeds) = GW_NEW(struct feed);
    uv_loop_t *loop = session->opts.loop;
    feed->session = session;
    feed->id = listed->id;
    feed->source = gw_strdup(listed->source);
    feed->viewer = gw_viewer_new(&(struct gw_viewer_opts){
        listed->id, feed->source, (int64_t)listed->live_timer_us * 1000, from_now, session->opts.buffer, feed,
        on_attached, open_trace, close_trace, on_missed, on_process, session->opts.lag_ms_max });
    feed->poll.data = feed->retry.data = feed->work.data = feed;
    feed->open_handles = 3;
    uv_idle_init(loop, &feed->work);
    uv_timer_init(loop, &feed->retry);
    uv_timer_init(loop, &feed->poll);
    const uint64_t poll_ms = gw_viewer_poll_ms(feed->viewer);
    uv_timer_start(&feed->poll, on_poll, gw_ms_to_beat(uv_now(loop), poll_ms), poll_ms);
    on_retry(&feed->retry);
}

void gw_session_add(struct gw_session *session, const struct gw_listed_session *listed)
{
    for (size_t i = 0; i < session->feeds.len; i++)
        if (strcmp(session->feeds.at[i]->source, listed->source) != 0)
            gw_viewer_expect_heirs(session->feeds.at[i]->viewer);
    session->status.timer_us = GW_MAX(session->status.timer_us, listed->live_timer_us);
    add_feed(session, listed, session->opts.from_now && !session->is_open);
}

struct gw_session *gw_session_start(const struct gw_session_opts *opts, const struct gw_listed_session *listed)
{
    struct gw_session *session = GW_NEW(struct gw_session);
    session->opts = *opts;
    session->status = (struct gw_live_status){ .relay = opts->url->relay,

                                               .timer_us = listed->live_timer_us };
    gw_session_add(session, listed);
    return session;
}
