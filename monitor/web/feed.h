/* Gap and alert records for the clients of /api/events. Each has a queue, from which one that falls behind misses the
 * oldest, and is told how many. */
#pragma once

#include "core/queue.h"
#include "monitor/records/record.h"

#define GW_FEED_RECORDS 256
#define GW_FEED_CLIENTS_MAX 24

struct gw_feed_client {
    struct gw_queue events;
    uint64_t told; /* How many drops it has been told of. */
};

struct gw_feed {
    pthread_mutex_t lock; /* For all that follows. */
    struct gw_feed_client *clients[GW_FEED_CLIENTS_MAX];
    size_t client_count;
    uint64_t dropped; /* For the clients that have left. */
    bool is_closed;
};

/* On the loop. */
void gw_feed_init(struct gw_feed *feed);
void gw_feed_on_record(void *ctx, enum gw_record_type type, const struct gw_origin *origin, const void *record);
uint64_t gw_feed_dropped(struct gw_feed *feed);
void gw_feed_close(struct gw_feed *feed);
void gw_feed_fini(struct gw_feed *feed); /* Once every client has left. */

/* On a client's thread. */
struct gw_feed_client *gw_feed_join(struct gw_feed *feed); /* NULL if there are too many, or it is closed. */
void gw_feed_leave(struct gw_feed *feed, struct gw_feed_client *client);
/* Adds what has come or comes within the time, as server-sent events. Returns false once nothing more can. */
bool gw_feed_read(struct gw_feed_client *client, uint64_t wait_ms, struct gw_text *out);
