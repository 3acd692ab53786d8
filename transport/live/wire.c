#include "transport/live/wire.h"

#include "transport/ctf/schema.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Each side uses the lower of the two minor versions. A relay shows its CTF 2 sessions only to a viewer of 2.15, and
 * lists sessions to it with names of variable length. */
#define PROTOCOL_MAJOR 2
#define PROTOCOL_MINOR 15
#define HOSTNAME_BYTES 64
#define NAME_BYTES 255
#define PATH_BYTES 4096
#define SESSION_BYTES (20 + HOSTNAME_BYTES + NAME_BYTES)
#define SESSION_HEAD_BYTES 32 /* Of 2.15, before the names. */
#define NAME_BYTES_MAX 2048
#define STREAM_BYTES (20 + PATH_BYTES + NAME_BYTES)
#define ITEMS_MAX (1u << 20)

enum { SEEK_BEGINNING = 1, SEEK_LAST = 2 };

static const struct {
    uint8_t request_bytes, reply_bytes;
} sizes[] = {
    [GW_CMD_CONNECT] = { 20, 20 },   [GW_CMD_LIST_SESSIONS] = { 0, 4 }, [GW_CMD_ATTACH] = { 20, 8 },
    [GW_CMD_NEXT_INDEX] = { 8, 64 }, [GW_CMD_GET_PACKET] = { 20, 12 },  [GW_CMD_GET_METADATA] = { 8, 12 },
    [GW_CMD_NEW_STREAMS] = { 8, 8 }, [GW_CMD_CREATE_VIEWER] = { 0, 4 },
};

static void put(struct gw_wire *wire, uint64_t value, unsigned bytes)
{
    GW_RESERVE(wire->out, wire->out.len + bytes);
    while (bytes--)
        wire->out.at[wire->out.len++] = (uint8_t)(value >> 8 * bytes);
}

static uint32_t get32(const uint8_t *at)
{
    return (uint32_t)at[0] << 24 | (uint32_t)at[1] << 16 | (uint32_t)at[2] << 8 | at[3];
}

static uint64_t get64(const uint8_t *at)
{
    return (uint64_t)get32(at) << 32 | get32(at + 4);
}

void gw_wire_send(struct gw_wire *wire, struct gw_request request)
{
    put(wire, sizes[request.command].request_bytes, 8);
    put(wire, request.command, 4);
    put(wire, 0, 4);
    if (sizes[request.command].request_bytes)
        put(wire, request.id, 8);
    if (request.command == GW_CMD_CONNECT) {
        put(wire, PROTOCOL_MAJOR, 4);
        put(wire, PROTOCOL_MINOR, 4);
        put(wire, 1, 4); /* A command connection. */
    } else if (request.command == GW_CMD_ATTACH || request.command == GW_CMD_GET_PACKET) {
        put(wire, request.offset, 8);
        const uint32_t seek = request.from_now ? SEEK_LAST : SEEK_BEGINNING;
        put(wire, request.command == GW_CMD_GET_PACKET ? request.len : seek, 4);
    }
    if (wire->answered > wire->sent.len / 2) {
        wire->sent.len -= wire->answered;
        memmove(wire->sent.at, wire->sent.at + wire->answered, wire->sent.len * sizeof *wire->sent.at);
        wire->answered = 0;
    }
    *GW_PUSH(wire->sent) = request;
}

void gw_wire_init(struct gw_wire *wire, const struct gw_wire_handler *handler)
{
    *wire = (struct gw_wire){ .handler = *handler };
    GW_RESERVE(wire->partial, STREAM_BYTES);
    gw_wire_send(wire, (struct gw_request){ .command = GW_CMD_CONNECT, .id = UINT64_MAX });
}

void gw_wire_fini(struct gw_wire *wire)
{
    free(wire->out.at);
    free(wire->sent.at);
    free(wire->partial.at);
    *wire = (struct gw_wire){ 0 };
}

struct input {
    const uint8_t *at;
    size_t len;
};

/* Moves input into the partial message until that has `want` bytes. */
static bool gather(struct gw_wire *wire, struct input *in, size_t want)
{
    const size_t len = want > wire->partial.len ? GW_MIN(in->len, want - wire->partial.len) : 0;
    memcpy(wire->partial.at + wire->partial.len, in->at, len);
    wire->partial.len += len;
    in->at += len;
    in->len -= len;
    return wire->partial.len >= want;
}

static int decode_head(struct gw_wire *wire, const uint8_t *at)
{
    struct gw_reply *reply = &wire->reply;
    *reply = (struct gw_reply){ .request = wire->sent.at[wire->answered], .status = get32(at) };
    uint64_t len_max = ITEMS_MAX;
    switch (reply->request.command) {
    case GW_CMD_CONNECT:
        reply->status = GW_STATUS_OK;
        if (get32(at + 8) != PROTOCOL_MAJOR)
            return GW_FAIL(&wire->err, "it does not answer in version %d of the live protocol", PROTOCOL_MAJOR);
        wire->minor = GW_MIN(get32(at + 12), PROTOCOL_MINOR);
        break;
    case GW_CMD_LIST_SESSIONS:
        reply->status = GW_STATUS_OK;
        reply->len = get32(at);
        break;
    case GW_CMD_ATTACH:
    case GW_CMD_NEW_STREAMS:
        reply->len = get32(at + 4);
        break;
    case GW_CMD_NEXT_INDEX:
        reply->offset = get64(at);
        reply->content_bits = get64(at + 16);
        reply->end_cycles = get64(at + 32);
        reply->channel_id = get64(at + 48);
        reply->status = get32(at + 56);
        reply->flags = get32(at + 60);
        break;
    case GW_CMD_GET_PACKET:
        reply->len = get32(at + 4);
        reply->flags = get32(at + 8);
        len_max = reply->request.len;
        break;
    case GW_CMD_GET_METADATA:
        reply->len = get64(at);
        reply->status = get32(at + 8);
        len_max = GW_METADATA_BYTES_MAX;
        break;
    case GW_CMD_CREATE_VIEWER:
        break;
    }
    if (reply->status != GW_STATUS_OK)
        reply->len = 0;
    if (reply->len > len_max)
        return GW_FAIL(&wire->err, "it announced a reply of size %" PRIu64 ", more than the %" PRIu64 " expected",
                       reply->len, len_max);
    return 0;
}

/* In the older form a host's name stands here, whose first letters are no small number. */
static bool has_name_lengths(const struct gw_wire *wire, const uint8_t *at)
{
    return wire->minor >= PROTOCOL_MINOR && get32(at + 20) <= NAME_BYTES_MAX && get32(at + 24) &&
           get32(at + 24) <= NAME_BYTES_MAX;
}

static bool gather_session(struct gw_wire *wire, struct input *in)
{
    const uint8_t *at = wire->partial.at;
    return gather(wire, in, SESSION_HEAD_BYTES) &&
           gather(wire, in,
                  has_name_lengths(wire, at) ? SESSION_HEAD_BYTES + get32(at + 20) + get32(at + 24) : SESSION_BYTES);
}

static int give_session(struct gw_wire *wire, const uint8_t *at)
{
    struct gw_listed_session session = {
        .id = get64(at), .live_timer_us = get32(at + 8), .viewers = get32(at + 12), .streams = get32(at + 16)
    };
    const bool has_lengths = has_name_lengths(wire, at);
    const size_t hostname_len = has_lengths ? get32(at + 20) : HOSTNAME_BYTES;
    const size_t name_len = has_lengths ? get32(at + 24) : NAME_BYTES;
    const uint8_t *names = at + (has_lengths ? SESSION_HEAD_BYTES : 20);
    memcpy(session.hostname, names, GW_MIN(hostname_len, HOSTNAME_BYTES));
    memcpy(session.name, names + hostname_len, GW_MIN(name_len, NAME_BYTES));
    snprintf(session.source, sizeof session.source, "%s/%s", session.hostname, session.name);
    return wire->handler.on_session(wire->handler.ctx, &session);
}

static int give_stream(struct gw_wire *wire, const uint8_t *at)
{
    struct gw_listed_stream stream = { .id = get64(at), .trace_id = get64(at + 8), .is_metadata = get32(at + 16) };
    char path[PATH_BYTES + 1] = { 0 };
    memcpy(path, at + 20, PATH_BYTES);
    stream.path = path;
    stream.path_hash = gw_hash_bytes(path, strlen(path));
    stream.is_per_process = strstr(path, "ust/pid/") != NULL;
    memcpy(stream.name, at + 20 + PATH_BYTES, NAME_BYTES);
    return wire->handler.on_stream(wire->handler.ctx, &stream);
}

static int take_body(struct gw_wire *wire, struct input *in)
{
    const enum gw_request_kind command = wire->reply.request.command;
    if (command == GW_CMD_GET_PACKET || command == GW_CMD_GET_METADATA) {
        const size_t len = (size_t)GW_MIN(in->len, wire->reply.len - wire->body_done);
        wire->body_done += len;
        in->at += len;
        in->len -= len;
        return wire->handler.on_payload(wire->handler.ctx, &wire->reply, wire->body_done - len, in->at - len, len);
    }
    if (command == GW_CMD_LIST_SESSIONS ? !gather_session(wire, in) : !gather(wire, in, STREAM_BYTES))
        return 0;
    wire->partial.len = 0;
    wire->body_done++;
    return (command == GW_CMD_LIST_SESSIONS ? give_session : give_stream)(wire, wire->partial.at);
}

static int take_head(struct gw_wire *wire, struct input *in)
{
    if (gw_wire_is_idle(wire))
        return GW_FAIL(&wire->err, "it sent bytes that answer no request");
    const enum gw_request_kind command = wire->sent.at[wire->answered].command;
    if (!gather(wire, in, sizes[command].reply_bytes))
        return 0;
    /* A relay can send more streams than it has counted: after an attach, the closed ones. A request for new streams
     * follows wherever that can happen. Its status is never 0, and a stream id's high half is. */
    if (command == GW_CMD_NEW_STREAMS && get32(wire->partial.at) == 0) {
        if (!gather(wire, in, STREAM_BYTES))
            return 0;
        wire->partial.len = 0;
        return give_stream(wire, wire->partial.at);
    }
    wire->partial.len = 0;
    wire->in_body = true;
    wire->body_done = 0;
    return decode_head(wire, wire->partial.at);
}

int gw_wire_receive(struct gw_wire *wire, const uint8_t *bytes, size_t len)
{
    struct input in = { bytes, len };
    while (in.len) {
        if ((wire->in_body ? take_body : take_head)(wire, &in) < 0)
            return -1;
        if (wire->in_body && wire->body_done == wire->reply.len) {
            wire->in_body = false;
            wire->answered++;
            if (wire->handler.on_reply(wire->handler.ctx, &wire->reply) < 0)
                return -1;
        }
    }
    return 0;
}
