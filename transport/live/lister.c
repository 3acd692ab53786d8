#include "transport/live/lister.h"

#include "core/clock.h"

#include <stdlib.h>

#define TIMEOUT_MS 5000
#define RETRY_MS_MAX 1000
#define SESSIONS_MAX 65536

struct gw_lister {
    struct gw_lister_opts opts;
    struct gw_wire wire;
    struct gw_link *link;
    uv_timer_t timer;
    uint64_t retry_ms;
    bool has_list;
    GW_VECTOR(struct gw_listed_session) sessions;
};

static void on_timer(uv_timer_t *timer);

static int on_session(void *ctx, const struct gw_listed_session *session)
{
    struct gw_lister *lister = ctx;
    if (lister->sessions.len == SESSIONS_MAX)
        return GW_FAIL(&lister->wire.err, "it lists more than %d sessions", SESSIONS_MAX);
    *GW_PUSH(lister->sessions) = *session;
    return 0;
}

static void ask(struct gw_lister *lister)
{
    lister->sessions.len = 0;
    gw_wire_send(&lister->wire, (struct gw_request){ .command = GW_CMD_LIST_SESSIONS });
}

static int on_reply(void *ctx, const struct gw_reply *reply)
{
    struct gw_lister *lister = ctx;
    lister->has_list = reply->request.command == GW_CMD_LIST_SESSIONS;
    if (!lister->has_list)
        ask(lister);
    return 0;
}

static void on_received(void *ctx)
{
    struct gw_lister *lister = ctx;
    if (!lister->has_list)
        return;
    lister->has_list = false;
    lister->retry_ms = 0;
    uv_timer_start(&lister->timer, on_timer, gw_ms_to_beat(uv_now(lister->opts.loop), lister->opts.period_ms), 0);
    lister->opts.on_sessions(lister->opts.ctx, lister->sessions.at, lister->sessions.len);
}

static void on_fault(void *ctx, enum gw_link_fault fault, const struct gw_error *err)
{
    struct gw_lister *lister = ctx;
    lister->link = NULL;
    lister->has_list = false;
    lister->retry_ms = gw_link_back_off(lister->retry_ms, RETRY_MS_MAX);
    uv_timer_start(&lister->timer, on_timer, lister->retry_ms, 0);
    lister->opts.on_fault(lister->opts.ctx, fault, err);
}

static void on_timer(uv_timer_t *timer)
{
    struct gw_lister *lister = timer->data;
    if (lister->link) {
        ask(lister);
        gw_link_flush(lister->link);
        return;
    }
    gw_wire_fini(&lister->wire);
    gw_wire_init(&lister->wire,
                 &(struct gw_wire_handler){ .ctx = lister, .on_session = on_session, .on_reply = on_reply });
    lister->link = gw_link_open(&(struct gw_link_opts){ lister->opts.loop, lister->opts.url, &lister->wire, TIMEOUT_MS,
                                                        lister, on_received, on_fault });
}

struct gw_lister *gw_lister_start(const struct gw_lister_opts *opts)
{
    struct gw_lister *lister = GW_NEW(struct gw_lister);
    lister->opts = *opts;
    lister->timer.data = lister;
    uv_timer_init(opts->loop, &lister->timer);
    uv_timer_start(&lister->timer, on_timer, 0, 0);
    return lister;
}

void gw_lister_set_period(struct gw_lister *lister, uint64_t period_ms)
{
    lister->opts.period_ms = period_ms;
}

static void on_closed(uv_handle_t *handle)
{
    struct gw_lister *lister = handle->data;
    gw_wire_fini(&lister->wire);
    free(lister->sessions.at);
    free(lister);
}

void gw_lister_stop(struct gw_lister *lister)
{
    if (!lister)
        return;
    gw_link_close(lister->link);
    uv_close((uv_handle_t *)&lister->timer, on_closed);
}
