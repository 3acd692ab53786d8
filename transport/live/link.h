/* One TCP connection to a relay's live port, on a libuv loop. It carries a wire's bytes both ways. */
#pragma once

#include "transport/live/url.h"
#include "transport/live/wire.h"

#include <uv.h>

struct gw_link;

enum gw_link_fault {
    GW_LINK_NO_SUCH_HOST,
    GW_LINK_REFUSED, /* Nothing listens there. */
    GW_LINK_UNREACHABLE,
    GW_LINK_BROKEN, /* It was connected. */
};

struct gw_link_opts {
    uv_loop_t *loop;
    const struct gw_url *url;
    struct gw_wire *wire; /* Both outlive the link. */
    uint64_t timeout_ms;  /* To connect, and for a reply to make progress. */
    void *ctx;
    void (*on_received)(void *ctx); /* After each batch of replies. May be NULL. */
    void (*on_fault)(void *ctx, enum gw_link_fault fault, const struct gw_error *err); /* The link is closed. */
    /* May be NULL. A reply is overdue: returns true to wait for another timeout, rather than fail. */
    bool (*on_silence)(void *ctx, const struct gw_error *err);
};

struct gw_link *gw_link_open(const struct gw_link_opts *opts);

/* How long to wait before the next attempt, given the last wait or 0. It has jitter. */
uint64_t gw_link_back_off(uint64_t last_ms, uint64_t max_ms);

/* Sends what the wire has queued. The link does so itself after each batch of replies. */
void gw_link_flush(struct gw_link *link);

/* No callback follows, and the link frees itself once libuv has let go. Accepts NULL. Not from within the wire's
 * handler. */
void gw_link_close(struct gw_link *link);
