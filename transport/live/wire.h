/* The bytes of lttng-relayd's live protocol. Requests are appended to a buffer; replies are recognised in the order of
 * the requests, however the bytes are cut. No I/O. */
#pragma once

#include "core/alloc.h"
#include "core/error.h"

enum gw_request_kind {
    GW_CMD_CONNECT = 1,
    GW_CMD_LIST_SESSIONS,
    GW_CMD_ATTACH,
    GW_CMD_NEXT_INDEX,
    GW_CMD_GET_PACKET,
    GW_CMD_GET_METADATA,
    GW_CMD_NEW_STREAMS,
    GW_CMD_CREATE_VIEWER,
};

#define GW_STATUS_OK 1 /* For every command. */
enum { GW_ATTACH_ALREADY = 2, GW_ATTACH_UNKNOWN, GW_ATTACH_NOT_LIVE };
enum { GW_INDEX_RETRY = 2, GW_INDEX_HUP, GW_INDEX_ERROR, GW_INDEX_INACTIVE, GW_INDEX_EOF };
enum { GW_PACKET_RETRY = 2 };
enum { GW_NEW_STREAMS_NONE = 2, GW_NEW_STREAMS_ERROR, GW_NEW_STREAMS_HUP };
enum { GW_FLAG_NEW_METADATA = 1, GW_FLAG_NEW_STREAMS = 2 };

struct gw_request {
    enum gw_request_kind command;
    uint64_t id; /* Of the session or stream. */
    uint64_t offset;
    uint32_t len;
    bool from_now;
    void *owner; /* Comes back with the reply. */
};

struct gw_listed_session {
    uint64_t id;
    uint32_t live_timer_us; /* 0 for a session that is not live. */
    uint32_t viewers, streams;
    char hostname[65], name[256];
    char source[324]; /* `hostname/name` */
};

struct gw_listed_stream {
    uint64_t id, trace_id;
    uint64_t path_hash;
    bool is_metadata, is_per_process;
    char name[256];
    const char *path; /* Of its folder, under the session's. Borrowed for the call to on_stream only. */
};

struct gw_reply {
    struct gw_request request;
    uint32_t status, flags;
    uint64_t len; /* Bytes of a packet or of metadata, or the number of sessions or streams. */
    uint64_t offset, content_bits, end_cycles, channel_id; /* Of an index. */
};

/* Each callback may send more requests, and returns -1 to stop reading, with the cause in the wire's error. */
struct gw_wire_handler {
    void *ctx;
    int (*on_session)(void *ctx, const struct gw_listed_session *session);
    int (*on_stream)(void *ctx, const struct gw_listed_stream *stream);
    int (*on_payload)(void *ctx, const struct gw_reply *reply, uint64_t at, const uint8_t *bytes, size_t len);
    int (*on_reply)(void *ctx, const struct gw_reply *reply); /* After the reply's items or payload. */
};

struct gw_wire {
    struct gw_wire_handler handler;
    GW_VECTOR(uint8_t) out; /* The owner sends these bytes and empties it. */
    GW_VECTOR(struct gw_request) sent;
    size_t answered;
    uint32_t minor; /* Of the protocol's version, once it is agreed. */
    struct gw_reply reply;
    bool in_body;
    uint64_t body_done;
    GW_VECTOR(uint8_t) partial;
    struct gw_error err;
};

void gw_wire_init(struct gw_wire *wire, const struct gw_wire_handler *handler); /* Sends GW_CMD_CONNECT. */
void gw_wire_fini(struct gw_wire *wire);
void gw_wire_send(struct gw_wire *wire, struct gw_request request);
int gw_wire_receive(struct gw_wire *wire, const uint8_t *bytes, size_t len);

static inline bool gw_wire_is_idle(const struct gw_wire *wire)
{
    return wire->answered == wire->sent.len;
}
