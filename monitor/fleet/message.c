#include "monitor/fleet/message.h"

#include <endian.h>
#include <stdio.h>

#define FORMAT 1
#define HOST_CHARACTERS "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789-_."

/* Big-endian. */
struct head {
    char magic[2];
    uint8_t format, kind;
    uint32_t heartbeat_ms;
    uint64_t origin, number, offset, previous;
};

_Static_assert(sizeof(struct head) == GW_MESSAGE_HEAD_BYTES, "the head has no padding");

/* A consumer of NATS 2.9 has one filter. So a subject spells the hash of its host in digits of these bases, and a
 * share is the hosts that agree in the digits whose bases multiply to the number of shares. */
static const unsigned bases[] = { 2, 2, 2, 2, 3, 5 };

#define HOST_AT (sizeof GW_SUBJECT_ROOT + 2 * GW_COUNT(bases))

bool gw_host_is_valid(const char *host)
{
    const size_t len = strlen(host);
    return len && len <= GW_HOST_BYTES_MAX && strspn(host, HOST_CHARACTERS) == len && host[0] != '.' &&
           host[len - 1] != '.' && !strstr(host, "..");
}

static struct gw_subject_text spell(unsigned share, unsigned shares, const char *host)
{
    struct gw_subject_text subject = { GW_SUBJECT_ROOT "." };
    char *at = subject.text + sizeof GW_SUBJECT_ROOT;
    for (const unsigned *base = bases; base < bases + GW_COUNT(bases); base++) {
        if (shares % *base) {
            *at++ = '*';
        } else {
            *at++ = (char)('0' + share % *base);
            share /= *base;
            shares /= *base;
        }
        *at++ = '.';
    }
    snprintf(at, sizeof subject.text - HOST_AT, "%s", host);
    return subject;
}

struct gw_subject_text gw_subject_of_host(const char *host)
{
    return spell((unsigned)(gw_hash_bytes(host, strlen(host)) % GW_SHARES_MAX), GW_SHARES_MAX, host);
}

struct gw_subject_text gw_subject_of_share(unsigned share, unsigned shares)
{
    return spell(share, shares, ">");
}

void gw_message_encode(const struct gw_message *message, struct gw_text *body)
{
    const struct head head = { .magic = { 'G', 'W' },
                               .format = FORMAT,
                               .kind = (uint8_t)message->kind,
                               .heartbeat_ms = htobe32(message->heartbeat_ms),
                               .origin = htobe64(message->origin),
                               .number = htobe64(message->number),
                               .offset = htobe64(message->offset),
                               .previous = htobe64(message->previous) };
    body->len = 0;
    gw_text_add(body, (const char *)&head, sizeof head);
    if (message->len)
        gw_text_add(body, message->bytes, message->len);
}

int gw_message_decode(const char *subject, const char *body, size_t len, struct gw_message *message,
                      struct gw_error *err)
{
    const char *host = strlen(subject) > HOST_AT ? subject + HOST_AT : "";
    if (!gw_host_is_valid(host) || strcmp(gw_subject_of_host(host).text, subject) != 0)
        return GW_FAIL(err, "its subject is not that of a host");
    struct head head;
    if (len < sizeof head || memcmp(body, "GW", 2) != 0)
        return GW_FAIL(err, "it is not from gapwatch");
    memcpy(&head, body, sizeof head);
    if (head.format != FORMAT)
        return GW_FAIL(err, "it is in format %u, and this gapwatch reads format %d", head.format, FORMAT);
    *message = (struct gw_message){ .kind = head.kind,
                                    .host = host,
                                    .heartbeat_ms = be32toh(head.heartbeat_ms),
                                    .origin = be64toh(head.origin),
                                    .number = be64toh(head.number),
                                    .offset = be64toh(head.offset),
                                    .previous = be64toh(head.previous),
                                    .bytes = body + sizeof head,
                                    .len = len - sizeof head };
    if (head.kind >= GW_MESSAGE_KIND_COUNT || message->number > INT64_MAX ||
        message->heartbeat_ms < GW_HEARTBEAT_MS_MIN || message->heartbeat_ms > GW_HEARTBEAT_MS_MAX ||
        (message->kind <= GW_MESSAGE_PIECE && (!message->origin || !message->number || !message->len)))
        return GW_FAIL(err, "its head is damaged");
    return 0;
}
