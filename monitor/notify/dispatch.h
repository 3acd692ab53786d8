/* Hands each alert to every destination, and remembers which alerts are firing. */
#pragma once

#include "core/map.h"
#include "monitor/notify/destination.h"

/* Zeroed but for its loop, it has no destinations. */
struct gw_dispatch {
    uv_loop_t *loop;
    GW_VECTOR(struct gw_destination *) destinations;
    struct gw_text labels;
    struct gw_dispatch_state shared;
    uint64_t serial; /* Of the last notice. */
    struct gw_map firing_index;
    uint64_t raised[GW_RULE_COUNT];
};

/* A destination that stays keeps its backlog and its counts. A new one is told what is firing. */
void gw_dispatch_configure(struct gw_dispatch *dispatch, const struct gw_notify_settings *settings);

/* One that `is_remote` may never be resolved, should its host die, so it lapses after a long silence. */
void gw_dispatch_alert(struct gw_dispatch *dispatch, const struct gw_origin *origin, const struct gw_alert *alert,
                       bool is_remote);
/* Takes an alert for firing, and tells nobody. Takes the reference. */
void gw_dispatch_remember(struct gw_dispatch *dispatch, struct gw_notice *notice, bool is_remote);
bool gw_dispatch_is_firing(const struct gw_dispatch *dispatch, enum gw_rule rule, const char *host, const char *source);
void gw_dispatch_committed(struct gw_dispatch *dispatch, uint64_t commit);
void gw_dispatch_tick(struct gw_dispatch *dispatch, uint64_t now_ms);

void gw_dispatch_stop(struct gw_dispatch *dispatch);
void gw_dispatch_fini(struct gw_dispatch *dispatch); /* Once the loop has run out. */
