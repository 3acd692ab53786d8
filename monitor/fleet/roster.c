#include "monitor/fleet/roster.h"

#include <stdlib.h>
#include <string.h>

static void set_silent(struct gw_roster *roster, struct gw_host *host, bool is_silent)
{
    if (host->is_silent == is_silent)
        return;
    host->is_silent = is_silent;
    roster->silent_count = is_silent ? roster->silent_count + 1 : roster->silent_count - 1;
    roster->on_change(roster->ctx, host, roster->listened_ms - host->heard_ms);
}

void gw_roster_fini(struct gw_roster *roster)
{
    for (size_t i = 0; i < roster->hosts.len; i++)
        free(roster->hosts.at[i].name);
    free(roster->hosts.at);
    gw_map_fini(&roster->host_of_hash);
}

bool gw_roster_hear(struct gw_roster *roster, const char *name, uint32_t heartbeat_ms)
{
    uint32_t index = gw_map_get(&roster->host_of_hash, gw_hash_text(1, name));
    if (index == GW_NONE) {
        if (roster->hosts.len == GW_HOSTS_MAX)
            return false;
        index = (uint32_t)roster->hosts.len;
        *GW_PUSH(roster->hosts) = (struct gw_host){ .name = gw_strdup(name) };
        gw_map_put(&roster->host_of_hash, gw_hash_text(1, name), index);
    }
    struct gw_host *host = &roster->hosts.at[index];
    set_silent(roster, host, false);
    host->heard_ms = roster->listened_ms;
    host->heartbeat_ms = heartbeat_ms;
    return true;
}

void gw_roster_remove(struct gw_roster *roster, const char *name)
{
    const uint32_t index = gw_map_get(&roster->host_of_hash, gw_hash_text(1, name));
    if (index == GW_NONE)
        return;
    struct gw_host *host = &roster->hosts.at[index];
    set_silent(roster, host, false);
    gw_map_remove(&roster->host_of_hash, gw_hash_text(1, name));
    free(host->name);
    *host = roster->hosts.at[--roster->hosts.len];
    if (index < roster->hosts.len)
        gw_map_put(&roster->host_of_hash, gw_hash_text(1, host->name), index);
}

void gw_roster_resume(struct gw_roster *roster, uint64_t grace_ms)
{
    roster->resumed_ms = roster->listened_ms + grace_ms;
}

void gw_roster_listen(struct gw_roster *roster, uint64_t elapsed_ms)
{
    roster->listened_ms += elapsed_ms;
    for (size_t i = roster->hosts.len; i--;) {
        struct gw_host *host = &roster->hosts.at[i];
        const uint64_t allowed_ms = GW_MAX((uint64_t)host->heartbeat_ms * GW_HEARTBEATS_MISSED_MAX, GW_SILENCE_MS_MIN);
        if (roster->listened_ms > host->heard_ms + GW_FORGET_MS)
            gw_roster_remove(roster, host->name);
        else if (roster->listened_ms > GW_MAX(host->heard_ms, roster->resumed_ms) + allowed_ms)
            set_silent(roster, host, true);
    }
}
