/* The live client, against a relay whose replies are the input.
 *
 * An input is a series of replies: a command byte, a length of two bytes, and the reply, in which 0xfe stands for 64
 * zeros. Each request takes the next reply for its command, so that one change does not put all the rest out of step.
 */
#include "tests/fuzz/fuzz.h"
#include "transport/live/viewer.h"

#include <stdlib.h>

#define COMMANDS 16
#define ZEROS 0xfe
#define ZERO_RUN 64
#define IDLE_POLLS_MAX 3

struct relay {
    const uint8_t *next[COMMANDS], *end;
    GW_VECTOR(uint8_t) reply;
};

static bool find_reply(struct relay *relay, unsigned command)
{
    const uint8_t **at = &relay->next[command % COMMANDS];
    while (relay->end - *at >= 3) {
        const uint8_t *head = *at, *body = head + 3;
        *at = body + GW_MIN(head[1] | head[2] << 8, relay->end - body);
        if (head[0] % COMMANDS != command)
            continue;
        for (relay->reply.len = 0; body < *at; body++)
            for (int i = 0; i < (*body == ZEROS ? ZERO_RUN : 1); i++)
                *GW_PUSH(relay->reply) = *body == ZEROS ? 0 : *body;
        return true;
    }
    return false;
}

static void on_missed(void *ctx, const struct gw_gap *gap)
{
    (void)ctx, (void)gap;
}

/* An empty reply, or one that is refused, breaks the connection. Returns false once there is no reply left. */
static bool answer(struct relay *relay, struct gw_viewer *viewer)
{
    struct gw_wire *wire = gw_viewer_wire(viewer);
    if (!find_reply(relay, wire->sent.at[wire->answered].command))
        return false;
    const size_t len = relay->reply.len, first = len * len % 97 % (len + 1);
    wire->out.len = 0;
    if (!len || gw_wire_receive(wire, relay->reply.at, first) < 0 ||
        gw_wire_receive(wire, relay->reply.at + first, len - first) < 0)
        gw_viewer_disconnect(viewer);
    return true;
}

void fuzz_live(const uint8_t *data, size_t size)
{
    struct relay relay = { .end = data + size };
    struct gw_fetch_buffer buffer = { 0 };
    for (size_t i = 0; i < COMMANDS; i++)
        relay.next[i] = data;
    struct gw_viewer *viewer = gw_viewer_new(&(struct gw_viewer_opts){ .session_id = 1,
                                                                       .source = "host/session",
                                                                       .timer_ns = 100 * GW_NS_PER_MS,
                                                                       .from_now = size % 4 == 3,
                                                                       .buffer = &buffer,
                                                                       .on_attached = fuzz_ignore,
                                                                       .open_trace = fuzz_open_trace,
                                                                       .close_trace = fuzz_close_trace,
                                                                       .on_missed = on_missed });
    uint64_t now_ms = 1;
    for (unsigned idle = 0; idle < IDLE_POLLS_MAX && gw_viewer_state(viewer) <= GW_VIEWER_FOLLOWING;) {
        idle = gw_wire_is_idle(gw_viewer_wire(viewer)) ? idle + 1 : 0;
        now_ms += idle ? 700 : 0;
        if (idle)
            gw_viewer_poll(viewer, now_ms, (int64_t)now_ms * GW_NS_PER_MS);
        else if (!answer(&relay, viewer))
            break;
        gw_viewer_work(viewer, 100);
    }
    if (size % 2) {
        gw_viewer_disconnect(viewer);
        gw_viewer_give_up(viewer);
    }
    gw_viewer_free(viewer);
    if (buffer.used_bytes)
        abort();
    free(relay.reply.at);
}
