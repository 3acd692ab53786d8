/* Lists a relay's sessions again and again, and reconnects for as long as it takes. */
#pragma once

#include "transport/live/link.h"

struct gw_lister;

struct gw_lister_opts {
    uv_loop_t *loop;
    const struct gw_url *url; /* Outlives the lister. */
    uint64_t period_ms;
    void *ctx;
    /* Both may stop the lister, and the first may reorder the list. */
    void (*on_sessions)(void *ctx, struct gw_listed_session *sessions, size_t count);
    void (*on_fault)(void *ctx, enum gw_link_fault fault, const struct gw_error *err);
};

struct gw_lister *gw_lister_start(const struct gw_lister_opts *opts);
void gw_lister_set_period(struct gw_lister *lister, uint64_t period_ms);
void gw_lister_stop(struct gw_lister *lister); /* Accepts NULL. */
