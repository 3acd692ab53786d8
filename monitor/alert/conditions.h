/* Turns conditions that come and go into alerts that fire and resolve. Reads no clock but for an alert's `time`. */
#pragma once

#include "core/map.h"
#include "monitor/format/format.h"
#include "monitor/records/subscribers.h"

#define GW_CONDITIONS_MAX 262144
#define GW_UNWATCHED_MS 600000 /* How long an earlier run's alert waits for this run to look at its cause. */

/* The stay that the alert of a limit tells of. */
struct gw_late_stay {
    int64_t begin_ns, end_ns, tid;
    char *explanation; /* One JSON object, or NULL. */
};

struct gw_condition {
    uint64_t key, id;
    enum gw_rule rule;
    enum gw_severity severity;
    char *source, *subject, *message;
    struct gw_late_stay stay;
    const char *host;
    unsigned updates;
    bool holds, is_firing;
    bool is_inherited; /* It fired in an earlier run, and this one has not raised it. */
    bool is_unseen;    /* Nor cleared it. */
    bool is_owed;      /* It was momentary, and its hold time is running. */
    uint64_t began_ms, cleared_ms;
    uint64_t over_ms; /* When the cause of its last alert went, or 0. */
    struct gw_relapses relapses;
    int64_t raised_ns;
};

/* Zeroed but for the first two members, it is empty. */
struct gw_conditions {
    const struct gw_subscribers *subscribers;
    const struct gw_rules *rules;
    /* May be NULL. A condition does not fire while another alert tells the same thing. */
    bool (*is_covered)(void *ctx, const struct gw_condition *condition);
    void *ctx;
    const char *host;
    GW_VECTOR(struct gw_condition *) all;
    struct gw_map index;
    uint64_t dropped; /* Raised past the limit. */
};

/* What tells one alert's series of records from another's, whatever their ids. */
struct gw_alert_name {
    enum gw_rule rule;
    const char *source, *subject;
};

uint64_t gw_alert_name_hash(const struct gw_alert_name *name);

void gw_conditions_raise(struct gw_conditions *conditions, const struct gw_alert_name *name, const char *message,
                         uint64_t now_ms);
/* The same, and copies the stay. With is_news, an alert that is already firing gives an update. */
void gw_conditions_raise_late(struct gw_conditions *conditions, const struct gw_alert_name *name, const char *message,
                              const struct gw_late_stay *stay, bool is_news, uint64_t now_ms);
void gw_conditions_clear(struct gw_conditions *conditions, const struct gw_alert_name *name, uint64_t now_ms);
void gw_conditions_tick(struct gw_conditions *conditions, uint64_t now_ms);

bool gw_conditions_is_firing(const struct gw_conditions *conditions, const struct gw_alert_name *name);

/* Resolves it at once, with this message. */
void gw_conditions_end(struct gw_conditions *conditions, const struct gw_alert_name *name, const char *message);
/* Resolves at once those that only an open source can have. */
void gw_conditions_end_source(struct gw_conditions *conditions, const char *source, uint64_t now_ms);

/* Resolves nothing: each that is firing gives a last record, which says so. */
void gw_conditions_stop(struct gw_conditions *conditions);
/* Goes on with an earlier run's alert, whose host must last. It fires until it is cleared. */
void gw_conditions_inherit(struct gw_conditions *conditions, const char *source, const struct gw_alert *alert,
                           uint64_t now_ms);

void gw_conditions_fini(struct gw_conditions *conditions);
