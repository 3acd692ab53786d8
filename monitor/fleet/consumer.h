/* A durable consumer that gives the stream's messages in order. It may give one again, but never skips one that the
 * stream still holds. Calls block, as those of bus.h do. */
#pragma once

#include "monitor/fleet/bus.h"

#define GW_CONSUMER_MESSAGES_MAX 1024 /* At a time. */

struct gw_consumer {
    struct gw_bus *bus;
    char name[64];
    struct gw_subject_text filter;
    natsSubscription *subscription;
    uint64_t delivery;      /* The consumer's number for the last message that it gave. */
    uint64_t fetched, done; /* Places in the stream. */
    int64_t stream_created_ns;

    natsMsgList messages; /* Those of the last fetch. */
    uint64_t waiting;     /* Behind them, on the bus. */
};

/* Each store has a consumer of its own, so that a new store gets all that the bus still holds. */
void gw_consumer_init(struct gw_consumer *consumer, struct gw_bus *bus, uint64_t store_id, unsigned share,
                      unsigned shares);
void gw_consumer_fini(struct gw_consumer *consumer);

/* Waits a moment for messages. Success with none means that the bus has confirmed how many are waiting. */
int gw_consumer_fetch(struct gw_consumer *consumer, struct gw_error *err);

/* Puts together the batch that `last` ends, from the pieces that the stream holds. Returns 1, or 0 with the cause if it
 * never can be, or -1 if the bus failed. */
int gw_consumer_assemble(struct gw_consumer *consumer, const struct gw_message *last, struct gw_text *batch,
                         struct gw_error *err);

/* Gives the last message of each host that the stream still knows of, until on_host returns false. */
int gw_consumer_list_hosts(struct gw_consumer *consumer, bool (*on_host)(void *ctx, const struct gw_message *last),
                           void *ctx, struct gw_error *err);

/* One of these follows each fetch that succeeded: its messages are stored for good, or they must come again. */
void gw_consumer_acknowledge(struct gw_consumer *consumer);
void gw_consumer_rewind(struct gw_consumer *consumer);
