/* The latest gap and alert records, for the clients of /api/events. A client that falls behind misses some, and is
 * told how many. */
#pragma once

#include "monitor/output/record.h"

#include <pthread.h>
#include <stdatomic.h>

#define GW_FEED_RECORDS 256
#define GW_FEED_CLIENTS_MAX 24

struct gw_feed {
    pthread_mutex_t lock;
    atomic_int clients;
    uint64_t count; /* Of all records so far. */
    struct gw_text events[GW_FEED_RECORDS];
};

void gw_feed_init(struct gw_feed *feed);
void gw_feed_fini(struct gw_feed *feed);

/* A gw_tap's callback. */
void gw_feed_on_record(void *ctx, enum gw_record_type type, const struct gw_origin *origin, const void *record);

bool gw_feed_join(struct gw_feed *feed, uint64_t *position); /* False if there are too many clients. */
void gw_feed_leave(struct gw_feed *feed);
void gw_feed_read(struct gw_feed *feed, uint64_t *position, struct gw_text *out); /* As server-sent events. */
