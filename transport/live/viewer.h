/* Follows one live session: decides what to ask the relay, and feeds the answers to the session's traces. No I/O and no
 * clock: its owner moves the wire's bytes and says what time it is. */
#pragma once

#include "transport/live/wire.h"
#include "transport/trace.h"

struct gw_viewer;

enum gw_viewer_state {
    GW_VIEWER_ATTACHING,
    GW_VIEWER_FOLLOWING,
    GW_VIEWER_REFUSED, /* See gw_viewer_refusal. */
    GW_VIEWER_ENDED,   /* Every trace has been closed. */
};

struct gw_viewer_opts {
    uint64_t session_id;
    bool from_now;
    uint64_t patience_ms; /* For a silent stream; see gw_trace_tick. */
    void *ctx;
    void (*on_attached)(void *ctx);
    void (*on_caught_up)(void *ctx); /* Everything that the relay had at the attach has been fetched. */
    struct gw_trace *(*open_trace)(void *ctx);
    void (*close_trace)(void *ctx, struct gw_trace *trace); /* It has run to its end, and is the caller's again. */
};

struct gw_viewer *gw_viewer_new(const struct gw_viewer_opts *opts);
void gw_viewer_free(struct gw_viewer *viewer); /* Analyses what has been fetched, and closes every trace. */

struct gw_wire *gw_viewer_wire(struct gw_viewer *viewer);
enum gw_viewer_state gw_viewer_state(const struct gw_viewer *viewer);
uint32_t gw_viewer_refusal(const struct gw_viewer *viewer); /* The relay's status. */

/* Asks for news of every stream. The relay never pushes any. */
void gw_viewer_poll(struct gw_viewer *viewer, uint64_t now_ms);

/* Analyses about `budget` events of each trace. Returns whether more are ready. */
bool gw_viewer_work(struct gw_viewer *viewer, size_t budget);
