/* What travels on the bus, and under which subject. No I/O.
 *
 * A host publishes to gapwatch.D.D.D.D.D.D.NAME, where the digits spell a hash of its name. A body holds these,
 * big-endian:
 *
 *   Bytes 0 to 2    "GW", and the format: 1
 *   3               The kind
 *   4 to 7          The host's heartbeat, in milliseconds
 *   8 to 23         The id of the host's store, and the batch's number. With the piece's place and size they make
 *                   the Nats-Msg-Id
 *   24 to 39        Where these bytes go in the batch, and the stream's sequence number of the piece before
 *   40 on           One commit of the host's store, compressed with zstd. One that passes the server's max_payload
 *                   goes in pieces. After a heartbeat: nothing, or one alert as JSON if the store is failing */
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
