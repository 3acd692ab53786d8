#include "monitor/web/feed.h"

#include "core/clock.h"
#include "core/invariant.h"
#include "monitor/format/format.h"

#include <inttypes.h>
#include <stdlib.h>

void gw_feed_init(struct gw_feed *feed)
{
    *feed = (struct gw_feed){ .lock = PTHREAD_MUTEX_INITIALIZER };
}

void gw_feed_fini(struct gw_feed *feed)
{
    GW_ASSERT(!feed->client_count);
    pthread_mutex_destroy(&feed->lock);
}

void gw_feed_on_record(void *ctx, enum gw_record_type type, const struct gw_origin *origin, const void *record)
{
    struct gw_feed *feed = ctx;
    struct gw_text event = { 0 };
    pthread_mutex_lock(&feed->lock);
    if (feed->client_count && !feed->is_closed) {
        gw_text_put(&event, type == GW_OUT_GAP ? "event: gap\ndata: " : "event: alert\ndata: ");
        gw_format_json(&event, type, origin, record);
        gw_text_put(&event, "\n");
        for (size_t i = 0; i < feed->client_count; i++)
            gw_queue_push(&feed->clients[i]->events, gw_strndup(event.at, event.len), 1);
    }
    pthread_mutex_unlock(&feed->lock);
    free(event.at);
}

uint64_t gw_feed_dropped(struct gw_feed *feed)
{
    pthread_mutex_lock(&feed->lock);
    uint64_t dropped = feed->dropped;
    for (size_t i = 0; i < feed->client_count; i++)
        dropped += gw_queue_status(&feed->clients[i]->events).dropped;
    pthread_mutex_unlock(&feed->lock);
    return dropped;
}

void gw_feed_close(struct gw_feed *feed)
{
    pthread_mutex_lock(&feed->lock);
    feed->is_closed = true;
    for (size_t i = 0; i < feed->client_count; i++)
        gw_queue_close(&feed->clients[i]->events);
    pthread_mutex_unlock(&feed->lock);
}

struct gw_feed_client *gw_feed_join(struct gw_feed *feed)
{
    struct gw_feed_client *client = NULL;
    pthread_mutex_lock(&feed->lock);
    if (feed->client_count < GW_FEED_CLIENTS_MAX && !feed->is_closed) {
        client = feed->clients[feed->client_count++] = GW_NEW(struct gw_feed_client);
        gw_queue_init(&client->events, &(struct gw_queue_opts){ GW_FEED_RECORDS, GW_FULL_DROPS_OLDEST, free });
    }
    pthread_mutex_unlock(&feed->lock);
    return client;
}

void gw_feed_leave(struct gw_feed *feed, struct gw_feed_client *client)
{
    pthread_mutex_lock(&feed->lock);
    size_t at = 0;
    while (at < feed->client_count && feed->clients[at] != client)
        at++;
    GW_ASSERT(at < feed->client_count);
    feed->clients[at] = feed->clients[--feed->client_count];
    feed->dropped += gw_queue_status(&client->events).dropped;
    pthread_mutex_unlock(&feed->lock);
    gw_queue_fini(&client->events);
    free(client);
}

bool gw_feed_read(struct gw_feed_client *client, uint64_t wait_ms, struct gw_text *out)
{
    gw_queue_await_item(&client->events, gw_monotonic_ms() + wait_ms);
    const struct gw_queue_status status = gw_queue_status(&client->events);
    if (status.dropped > client->told)
        gw_text_printf(out, "event: dropped\ndata: {\"records\":%" PRIu64 "}\n\n", status.dropped - client->told);
    client->told = status.dropped;
    for (size_t i = 0; i < status.len; i++) {
        char *event = gw_queue_pop(&client->events);
        gw_text_put(out, event);
        free(event);
    }
    return status.len || !status.is_closed;
}
