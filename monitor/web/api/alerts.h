/* The latest record of each alert in a store. */
#pragma once

#include "core/map.h"
#include "monitor/web/api/api.h"

struct gw_stored_alert {
    char *source, *json;
    size_t serial;
    bool is_firing, is_critical, is_silence;
    bool is_general; /* It is about a relay, a store or the bus, and its source is an address or a path. */
};

struct gw_stored_alerts {
    GW_VECTOR(struct gw_stored_alert) latest;
    struct gw_map index_of_id;
};

int gw_stored_alerts_read(struct gw_call *call, struct gw_stored_alerts *alerts);
void gw_stored_alerts_fini(struct gw_stored_alerts *alerts);

/* Whether it is about this source, its host or everything. NULL is any source. */
bool gw_stored_alert_concerns(const struct gw_stored_alert *alert, const char *source);
