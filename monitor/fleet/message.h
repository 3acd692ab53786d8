/* What travels on the bus, and under which subject. docs/fleet.md describes both. No I/O. */
#pragma once

#include "core/error.h"
#include "core/text.h"

#define GW_STREAM_NAME "GAPWATCH"
#define GW_SUBJECT_ROOT "gapwatch"
#define GW_HOST_BYTES_MAX 255
#define GW_SHARES_MAX 240 /* The hosts can be split in any number that divides this. */
#define GW_HEARTBEAT_MS_MIN 100
#define GW_HEARTBEAT_MS_MAX 3600000

#define GW_MESSAGE_HEAD_BYTES 40

enum gw_message_kind {
    GW_MESSAGE_BATCH,     /* All of one, or its last piece. */
    GW_MESSAGE_PIECE,     /* Of a batch that is too large for one message. */
    GW_MESSAGE_HEARTBEAT, /* Its bytes, if any, are an alert's record that could not wait for a batch. */
    GW_MESSAGE_GOODBYE,
    GW_MESSAGE_KIND_COUNT
};

struct gw_message {
    enum gw_message_kind kind;
    const char *host;
    uint32_t heartbeat_ms; /* The longest that the host means to stay silent. */
    uint64_t origin;       /* The id of the host's store. */
    uint64_t number;       /* Of the batch. 0 in a message that has none. */
    uint64_t offset;       /* Of these bytes in the batch. */
    uint64_t previous;     /* Where the stream has the piece before them, if offset is not 0. */
    const char *bytes;
    size_t len;
};

struct gw_subject_text {
    char text[GW_HOST_BYTES_MAX + 32];
};

bool gw_host_is_valid(const char *host);
struct gw_subject_text gw_subject_of_host(const char *host);
struct gw_subject_text gw_subject_of_share(unsigned share, unsigned shares); /* A filter. share counts from 0. */

void gw_message_encode(const struct gw_message *message, struct gw_text *body); /* Replaces what body held. */
/* The result borrows from subject and body. */
int gw_message_decode(const char *subject, const char *body, size_t len, struct gw_message *message,
                      struct gw_error *err);
