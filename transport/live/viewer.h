/* Follows one of a relay's sessions, over one connection after another: decides what to ask, and feeds the answers to
 * the session's traces. No I/O and no clock: its owner moves the wire's bytes and says what time it is.
 *
 * The protocol has no seek, so after a reconnection the relay starts from its earliest packet. The viewer skips
 * through the index without fetching, at one round trip for each packet of the longest stream. A session that it
 * joins after `lttng stop` and `lttng clear`, and that is never started again, looks like one whose data is out of
 * reach, and ends with a `detached` gap. */
#pragma once

#include "transport/live/wire.h"
#include "transport/trace.h"

#define GW_FETCH_BYTES_MAX (24u << 20)

struct gw_viewer;

/* What the viewers that share it have fetched and not yet analysed. Beyond its limit, the relay's files are the buffer.
 */
struct gw_fetch_buffer {
    size_t used_bytes;
    size_t idle_sessions; /* They share their polls too. */
};

enum gw_viewer_state {
    GW_VIEWER_ATTACHING,
    GW_VIEWER_FOLLOWING,
    GW_VIEWER_REFUSED, /* See gw_viewer_refusal. A session that is no longer there, or no longer the same, is unknown.
                        */
    GW_VIEWER_ENDED,   /* Every trace has been closed. */
};

struct gw_viewer_opts {
    uint64_t session_id;
    const char *source; /* The name that the session must still have after a reconnection. */
    int64_t timer_ns;
    bool from_now;
    struct gw_fetch_buffer *buffer; /* This and source outlive the viewer. */
    void *ctx;
    void (*on_attached)(void *ctx); /* On each connection. */
    struct gw_trace *(*open_trace)(void *ctx);
    void (*close_trace)(void *ctx, struct gw_trace *trace); /* It has run to its end, and is the caller's again. */
    void (*on_missed)(void *ctx, const struct gw_gap *gap); /* Streams that it has never read may have had events. */
    /* A process has buffers of its own, on a relay that will withhold their unread rest once it exits. Returns whether
     * the caller reads that trace from the relay's folder instead. May be NULL. */
    bool (*on_process)(void *ctx, const char *path);
    uint64_t
        lag_ms_max; /* A trace that is further behind, and still losing ground, skips to the present. 0 for never. */
};

struct gw_viewer_status {
    bool is_caught_up;        /* Everything that the relay had at the first attach has been fetched. */
    bool is_cut_short;        /* One of its traces has ended without being stopped. */
    bool withholds_processes; /* Known once it has attached. See on_process. */
    uint64_t lag_ms;
    int64_t heard_ns; /* Of its latest packet or beacon. */
};

struct gw_viewer *gw_viewer_new(const struct gw_viewer_opts *opts);
void gw_viewer_free(struct gw_viewer *viewer); /* Analyses what has been fetched, and closes every trace. */

struct gw_wire *gw_viewer_wire(struct gw_viewer *viewer);
enum gw_viewer_state gw_viewer_state(const struct gw_viewer *viewer);
uint32_t gw_viewer_refusal(const struct gw_viewer *viewer); /* The relay's status. */
const struct gw_viewer_status *gw_viewer_status(const struct gw_viewer *viewer);

/* The usual period of polls. Once all of a poll has been answered, the second says when the next is due, which is later
 * for one of many idle sessions. */
uint64_t gw_viewer_poll_ms(const struct gw_viewer *viewer);
uint64_t gw_viewer_next_poll_ms(struct gw_viewer *viewer);

/* Asks for news of every stream. The relay never pushes any. */
void gw_viewer_poll(struct gw_viewer *viewer, uint64_t now_ms, int64_t wall_ns);

void gw_viewer_expect_heirs(struct gw_viewer *viewer); /* The session is being resized. */

/* Analyses about `budget` events of each trace. Returns whether more are ready. */
bool gw_viewer_work(struct gw_viewer *viewer, size_t budget);

/* The connection is over, and the wire starts a new one. Nothing is counted twice. */
void gw_viewer_disconnect(struct gw_viewer *viewer);

/* There will be no new connection: the rest of the session is a `detached` gap. */
void gw_viewer_give_up(struct gw_viewer *viewer);
