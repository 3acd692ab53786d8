/* Turns one source's gaps and incoherences into few alerts: an incident is one alert, updated ever less often. */
#pragma once

#include "monitor/alert/service.h"
#include "monitor/format/format.h"
#include "monitor/records/subscribers.h"

#define GW_RECENT_INFERRED 256

struct gw_incident {
    struct gw_alert alert;
    bool is_open, has_news;
    uint64_t last_cause_ms, due_ms;
    struct gw_relapses relapses;
    uint64_t kept_id, kept_changes; /* What the store has of it. */
};

enum gw_incident_kind {
    GW_INCIDENT_BACKLOG,
    GW_INCIDENT_LOSS,
    GW_INCIDENT_UNREAD,
    GW_INCIDENT_SUSTAINED,
    GW_INCIDENT_UNRECOVERED,
    GW_INCIDENT_CORRUPTED,
    GW_INCIDENT_UNEXPLAINED,
    GW_INCIDENT_COUNT
};

struct gw_alerts {
    const struct gw_subscribers *subscribers;
    const struct gw_origin *origin;
    const char *host;
    const struct gw_rules *rules;     /* NULL means the defaults. */
    const struct gw_adviser *adviser; /* May be NULL. It is asked about `source`. */
    struct gw_source *source;         /* NULL for one that is collected from another host. */
    uint64_t key;                     /* In the service's table. */

    bool is_live;        /* It has had a tick. */
    bool is_blind;       /* Loss would not show just now, so no news is not good news. */
    bool is_resuming;    /* The same, until it has read what happened while gapwatch was away. */
    bool is_stopped;     /* It is gapwatch that is ending, and not the source. */
    bool is_count_short; /* More was lost than the tracer could count. */
    bool is_recoverable; /* A recorder of all events runs, so only what it does not give back is cause for alarm. */
    bool has_daemon;     /* Its session daemon can be asked whether the session hides events from the models. */
    int64_t news_ns;     /* On the wall clock. Loss from then on is no history, even in a backlog. 0 if all of it is. */
    uint64_t now_ms;
    struct gw_incident incidents[GW_INCIDENT_COUNT];
    /* The stretch of the trace whose rate of loss is being measured. */
    struct gw_loss_run {
        int64_t first_ns, last_ns;
        uint64_t events_lost;
        bool has_uncounted, is_sustained;
    } run;
    /* A repair can come before the event that shows it was needed. */
    struct gw_recent_inferred {
        uint64_t subject, gap;
        int64_t switched_out; /* A switch repairs this thread too. */
        const char *name;
    } recent[GW_RECENT_INFERRED];
    uint64_t recent_count;
};

/* The tracer's first loss of an incident is reported before this returns, unless it is from the backlog. */
void gw_alerts_gaps(struct gw_alerts *alerts, const struct gw_gap *gaps, size_t count);
void gw_alerts_recovery(struct gw_alerts *alerts, const struct gw_gap *gaps, size_t count,
                        enum gw_recovery_result result, uint64_t events_recovered);
void gw_alerts_incoherence(struct gw_alerts *alerts, const struct gw_incoherence *incoherence);
void gw_alerts_inferred(struct gw_alerts *alerts, const struct gw_inferred *inferred);

void gw_alerts_forget_names(struct gw_alerts *alerts); /* A trace has closed, and its events' names with it. */
void gw_alerts_caught_up(struct gw_alerts *alerts);
void gw_alerts_session_gone(struct gw_alerts *alerts); /* That has an alert of its own, which covers its unread end. */

/* An event that was just disabled or filtered looks like an incoherence, so that alert waits for the daemon's word. */
bool gw_alerts_await_daemon(const struct gw_alerts *alerts);
void gw_alerts_daemon_answered(struct gw_alerts *alerts);
void gw_alerts_events_hidden(struct gw_alerts *alerts); /* That explains the incoherences not yet told. */

/* Sends the updates that are due, and resolves what has been quiet. With no ticks, only the end does. */
void gw_alerts_tick(struct gw_alerts *alerts, uint64_t now_ms);
void gw_alerts_finish(struct gw_alerts *alerts); /* With is_stopped, the incidents stay open, and say so. */

/* Goes on with an earlier run's incident, whose texts must last. Returns false if one of its kind is open. */
bool gw_alerts_inherit(struct gw_alerts *alerts, const struct gw_alert *alert);

bool gw_alerts_are_idle(const struct gw_alerts *alerts); /* No incident is open, or might come back. */
