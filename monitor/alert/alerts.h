/* Turns one source's gaps and incoherences into few alerts: an incident is one alert, updated ever less often. */
#pragma once

#include "monitor/output/output.h"

#define GW_RECENT_INFERRED 256

struct gw_incident {
    struct gw_alert alert;
    bool is_open, has_news;
    uint64_t last_cause_ms, due_ms;
};

struct gw_alerts {
    struct gw_output *output;
    const struct gw_origin *origin;
    uint64_t now_ms;
    struct gw_incident backlog, loss, unexplained;
    /* A repair can come before the event that shows it was needed. */
    struct gw_recent_inferred {
        uint64_t subject, gap;
        int64_t switched_out; /* A switch repairs this thread too. */
        const char *name;
    } recent[GW_RECENT_INFERRED];
    uint64_t recent_count;
};

/* The first gap of an incident is reported before this returns, unless it is from the backlog. */
void gw_alerts_gaps(struct gw_alerts *alerts, const struct gw_gap *gaps, size_t count);
void gw_alerts_incoherence(struct gw_alerts *alerts, const struct gw_incoherence *incoherence);
void gw_alerts_inferred(struct gw_alerts *alerts, const struct gw_inferred *inferred);

void gw_alerts_forget_names(struct gw_alerts *alerts); /* A trace has closed, and its events' names with it. */
void gw_alerts_caught_up(struct gw_alerts *alerts);

/* Sends the updates that are due, and resolves what has been quiet. With no ticks, only the end does. */
void gw_alerts_tick(struct gw_alerts *alerts, uint64_t now_ms);
void gw_alerts_finish(struct gw_alerts *alerts);
