/* Runs a viewer on a libuv loop, over a connection of its own, so that one session's fault never disturbs another. */
#pragma once

#include "transport/live/link.h"
#include "transport/live/viewer.h"

struct gw_session;

enum gw_session_end {
    GW_SESSION_DESTROYED, /* It was read to its end. */
    GW_SESSION_HELD,      /* Another viewer is attached. */
    GW_SESSION_REFUSED,
    GW_SESSION_CUT_OFF,
};

struct gw_session_opts {
    uv_loop_t *loop;
    const struct gw_url *url; /* Outlives the session. */
    uint32_t live_timer_us;
    struct gw_viewer_opts viewer; /* Its ctx also goes to on_end. */
    /* The last callback: the traces have been closed, and the session is gone. */
    void (*on_end)(void *ctx, enum gw_session_end end, const struct gw_error *err);
};

struct gw_session *gw_session_start(const struct gw_session_opts *opts);

/* Detaches, analyses what has been fetched, and closes the traces. on_end is not called. Accepts NULL. */
void gw_session_stop(struct gw_session *session);
