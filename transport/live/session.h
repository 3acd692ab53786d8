/* Follows one tracing session on a libuv loop. A relay lists it once for each consumer daemon (the kernel's, and those
 * of user space), and each of these has a viewer and a connection of its own, so that one's fault never disturbs
 * another. A connection that breaks is made again, with back-off. */
#pragma once

#include "transport/live/link.h"
#include "transport/live/viewer.h"
#include "transport/status.h"

struct gw_session;

enum gw_session_end {
    GW_SESSION_DESTROYED, /* It was read to its end. */
    GW_SESSION_CUT_SHORT, /* So was this, but its tracer's daemons died. */
    GW_SESSION_HELD,      /* Another viewer is attached. */
    GW_SESSION_REFUSED,
    GW_SESSION_VANISHED,    /* After a reconnection, the relay no longer had it. */
    GW_SESSION_UNREACHABLE, /* Given up, or never attached. */
};

struct gw_session_opts {
    uv_loop_t *loop;
    const struct gw_url *url;
    const struct gw_relay_status *relay; /* As another connection finds it. */
    struct gw_fetch_buffer *buffer;      /* All three outlive the session. */
    bool from_now;
    bool gives_up; /* On a relay that stays away. */
    void *ctx;
    /* At the first attach. The status lives until on_close has returned. */
    void (*on_open)(void *ctx, const struct gw_live_status *status);
    void (*on_unattached)(void *ctx, const struct gw_error *fault); /* A viewer's first attach keeps failing. */
    void (*on_caught_up)(void *ctx);
    void (*on_connection)(void *ctx,
                          const struct gw_error *fault); /* It has broken or gone silent, or with NULL, is back. */
    struct gw_trace *(*open_trace)(void *ctx);           /* See gw_viewer_opts for these four. */
    void (*close_trace)(void *ctx, struct gw_trace *trace);
    void (*on_missed)(void *ctx, const struct gw_gap *gap);
    bool (*on_process)(void *ctx, const char *path);
    /* One of its viewers has closed its traces and is gone. */
    void (*on_end)(void *ctx, uint64_t id, enum gw_session_end end, const struct gw_error *err);
    void (*on_close)(void *ctx); /* The last callback, whether or not it was ever open. The session is gone. */
    uint64_t lag_ms_max;
};

struct gw_session *gw_session_start(const struct gw_session_opts *opts, const struct gw_listed_session *listed);

/* Follows another entry of the relay's list as part of the same session. One of another name is of a resize. */
void gw_session_add(struct gw_session *session, const struct gw_listed_session *listed);

/* Detaches, analyses what has been fetched, and closes the traces. on_end is not called. */
void gw_session_stop(struct gw_session *session);
