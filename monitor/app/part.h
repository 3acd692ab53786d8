/* A part is what runs beside an analysis, such as the store. Its file in this folder wires it to the others. */
#pragma once

#include "core/error.h"

struct gw_app;
struct gw_options;

/* Any member may be left out. */
struct gw_part {
    int (*check_settings)(struct gw_options *options, struct gw_error *err); /* Once all are known. */

    /* Before any source is read. Does nothing unless the options ask for the part. */
    int (*start)(struct gw_app *app, struct gw_error *err);
    void (*tick)(struct gw_app *app, uint64_t now_ms); /* Five times a second, if there is a loop. */
    /* After SIGHUP, with a configuration that has passed its checks. It lives until the next reload has returned. */
    void (*reload)(struct gw_app *app, const struct gw_options *fresh);
    bool (*needs_a_moment)(struct gw_app *app); /* Before a signal stops the work. It gets a bounded time. */
    /* These two follow even a failed start, or none. stop comes after the last record: the part closes its handles,
     * at once or within a bounded time. finish comes once the loop has run out, and returns false if output was lost.
     */
    void (*stop)(struct gw_app *app);
    bool (*finish)(struct gw_app *app);
};

/* In the order in which they start, and ended by NULL. They stop in the same order, and finish in the reverse. */
extern const struct gw_part *const gw_parts[];

/* meson.build lists the parts. NAME.c defines gw_NAME_part. */
#define GW_PART(name) extern const struct gw_part gw_##name##_part;
#include "monitor/app/parts.h"
#undef GW_PART
