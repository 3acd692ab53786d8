#include "monitor/web/feed.h"

#include "monitor/output/format.h"

#include <inttypes.h>
#include <stdlib.h>

void gw_feed_init(struct gw_feed *feed)
{
    *feed = (struct gw_feed){ .lock = PTHREAD_MUTEX_INITIALIZER };
}

void gw_feed_fini(struct gw_feed *feed)
{
    for (size_t i = 0; i < GW_FEED_RECORDS; i++)
        free(feed->events[i].at);
}

void gw_feed_on_record(void *ctx, enum gw_record_type type, const struct gw_origin *origin, const void *record)
{
    struct gw_feed *feed = ctx;
    if (!feed->clients)
        return;
    pthread_mutex_lock(&feed->lock);
    struct gw_text *event = &feed->events[feed->count++ % GW_FEED_RECORDS];
    event->len = 0;
    gw_text_put(event, type == GW_OUT_GAP ? "event: gap\ndata: " : "event: alert\ndata: ");
    gw_format_json(event, type, origin, record);
    gw_text_put(event, "\n");
    pthread_mutex_unlock(&feed->lock);
}

bool gw_feed_join(struct gw_feed *feed, uint64_t *position)
{
    pthread_mutex_lock(&feed->lock);
    const bool has_room = feed->clients < GW_FEED_CLIENTS_MAX;
    feed->clients += has_room;
    *position = feed->count;
    pthread_mutex_unlock(&feed->lock);
    return has_room;
}

void gw_feed_leave(struct gw_feed *feed)
{
    feed->clients--;
}

void gw_feed_read(struct gw_feed *feed, uint64_t *position, struct gw_text *out)
{
    pthread_mutex_lock(&feed->lock);
    if (feed->count - *position > GW_FEED_RECORDS) {
        const uint64_t oldest = feed->count - GW_FEED_RECORDS;
        gw_text_printf(out, "event: dropped\ndata: {\"records\":%" PRIu64 "}\n\n", oldest - *position);
        *position = oldest;
    }
    for (; *position < feed->count; ++*position) {
        const struct gw_text *event = &feed->events[*position % GW_FEED_RECORDS];
        gw_text_add(out, event->at, event->len);
    }
    pthread_mutex_unlock(&feed->lock);
}
