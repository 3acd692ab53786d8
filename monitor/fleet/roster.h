/* Which hosts have gone silent. No I/O and no clock.
 *
 * Silence is measured in the time for which the collector has been listening: connected, and up to date with the bus.
 * So neither an outage, a backlog nor a host's wrong clock makes a host look silent. */
#pragma once

#include "core/alloc.h"
#include "core/map.h"

#define GW_HOSTS_MAX (1 << 17)
#define GW_HEARTBEATS_MISSED_MAX 4
#define GW_SILENCE_MS_MIN 3000 /* A fetch may hold a message for a moment. */
#define GW_FORGET_MS (UINT64_C(24) * 3600 * 1000)

struct gw_host {
    char *name;
    uint64_t heard_ms;
    uint32_t heartbeat_ms;
    bool is_silent;
};

/* A zeroed one with on_change is empty. */
struct gw_roster {
    /* A host has gone silent, or is so no longer: it spoke, left or was forgotten. */
    void (*on_change)(void *ctx, const struct gw_host *host, uint64_t silent_ms);
    void *ctx;
    GW_VECTOR(struct gw_host) hosts;
    struct gw_map host_of_hash;
    uint64_t listened_ms, resumed_ms;
    size_t silent_count;
};

void gw_roster_fini(struct gw_roster *roster);

/* Returns false for a new host if the roster is full. */
bool gw_roster_hear(struct gw_roster *roster, const char *name, uint32_t heartbeat_ms);
void gw_roster_remove(struct gw_roster *roster, const char *name);

/* After an outage, each host gets its full time to find the bus again, and grace_ms more. */
void gw_roster_resume(struct gw_roster *roster, uint64_t grace_ms);
void gw_roster_listen(struct gw_roster *roster, uint64_t elapsed_ms);
