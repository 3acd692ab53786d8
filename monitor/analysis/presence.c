#include "monitor/analysis/presence.h"

#include "core/clock.h"
#include "core/map.h"
#include "monitor/analysis/source.h"
#include "transport/status.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#define STALE_MS 5000
#define NAMES_MAX (1 << 20) /* Past it, new hosts and sources stay unknown. */

struct gw_presence {
    pthread_mutex_t lock;
    bool is_collector;
    uint64_t updated_ms;
    /* Each has the hash of a name as its key. The values of the first two are places in `states`. */
    struct gw_map hosts, publishers, watched;
    GW_VECTOR(enum gw_watched) states;
};

static uint64_t key_of(const char *name)
{
    return gw_hash_bytes(name, strlen(name));
}

struct gw_presence *gw_presence_new(bool is_collector)
{
    struct gw_presence *presence = GW_NEW(struct gw_presence);
    pthread_mutex_init(&presence->lock, NULL);
    presence->is_collector = is_collector;
    return presence;
}

void gw_presence_free(struct gw_presence *presence)
{
    if (!presence)
        return;
    pthread_mutex_destroy(&presence->lock);
    gw_map_fini(&presence->hosts);
    gw_map_fini(&presence->publishers);
    gw_map_fini(&presence->watched);
    free(presence->states.at);
    free(presence);
}

void gw_presence_update(struct gw_presence *presence, const struct gw_analysis *analysis)
{
    struct gw_map fresh = { 0 };
    for (size_t i = 0; i < analysis->sources.len; i++) {
        const struct gw_source *source = analysis->sources.at[i];
        if (!source->live || source->live->state == GW_LIVE_FOLLOWING)
            gw_map_put(&fresh, key_of(source->name), 0);
    }
    pthread_mutex_lock(&presence->lock);
    gw_map_fini(&presence->watched);
    presence->watched = fresh;
    presence->updated_ms = gw_monotonic_ms();
    pthread_mutex_unlock(&presence->lock);
}

static uint32_t place_of_host(struct gw_presence *presence, const char *host)
{
    if (gw_map_get(&presence->hosts, key_of(host)) == GW_NONE && presence->states.len < NAMES_MAX) {
        gw_map_put(&presence->hosts, key_of(host), (uint32_t)presence->states.len);
        *GW_PUSH(presence->states) = GW_WATCHED_UNKNOWN;
    }
    return gw_map_get(&presence->hosts, key_of(host));
}

void gw_presence_set_host(struct gw_presence *presence, const char *host, bool is_heard)
{
    if (!presence)
        return;
    pthread_mutex_lock(&presence->lock);
    const uint32_t place = place_of_host(presence, host);
    if (place != GW_NONE)
        presence->states.at[place] = is_heard ? GW_WATCHED_YES : GW_WATCHED_NO;
    pthread_mutex_unlock(&presence->lock);
}

void gw_presence_set_publisher(struct gw_presence *presence, const char *source, const char *host)
{
    if (!presence)
        return;
    pthread_mutex_lock(&presence->lock);
    const uint32_t place = place_of_host(presence, host);
    if (place != GW_NONE && presence->publishers.len < NAMES_MAX)
        gw_map_put(&presence->publishers, key_of(source), place);
    pthread_mutex_unlock(&presence->lock);
}

static enum gw_watched find(const struct gw_presence *presence, const char *source)
{
    if (gw_monotonic_ms() - presence->updated_ms > STALE_MS)
        return GW_WATCHED_UNKNOWN;
    if (!presence->is_collector)
        return gw_map_get(&presence->watched, key_of(source)) == GW_NONE ? GW_WATCHED_NO : GW_WATCHED_YES;
    uint32_t place = gw_map_get(&presence->publishers, key_of(source));
    if (place == GW_NONE)
        place = gw_map_get(&presence->hosts, gw_hash_bytes(source, strcspn(source, "/")));
    return place == GW_NONE ? GW_WATCHED_UNKNOWN : presence->states.at[place];
}

enum gw_watched gw_presence_of(struct gw_presence *presence, const char *source)
{
    pthread_mutex_lock(&presence->lock);
    const enum gw_watched watched = find(presence, source);
    pthread_mutex_unlock(&presence->lock);
    return watched;
}
