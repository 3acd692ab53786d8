#pragma once

#include "monitor/records/rules.h"
#include "monitor/settings/declaration.h"

#define GW_DESTINATION_TYPES(X)     \
    X(TERMINAL, "terminal")         \
    X(JOURNAL, "journal")           \
    X(SYSLOG, "syslog")             \
    X(WEBHOOK, "webhook")           \
    X(ALERTMANAGER, "alertmanager") \
    X(COMMAND, "command")           \
    X(SLACK, "slack")               \
    X(TEAMS, "teams")               \
    X(DISCORD, "discord")           \
    X(PAGERDUTY, "pagerduty")

enum gw_destination_type {
#define X(id, name) GW_TO_##id,
    GW_DESTINATION_TYPES(X)
#undef X
        GW_TO_COUNT
};

#define GW_COMMAND_WORDS_MAX 64

struct gw_destination_settings {
    enum gw_destination_type type;
    const char *name;
    const char *target;                          /* The URL, the socket or the program. */
    const char *arguments[GW_COMMAND_WORDS_MAX]; /* Those after the program, then NULL. */
    const char *token_file, *ca_file, *cert_file, *key_file;
    enum gw_severity min_severity;
    uint64_t rules; /* A bit for each that it takes, or 0 for all. */
    bool wants_updates, is_from_flag;
    uint64_t timeout_ms, resend_ms; /* With a resend_ms of 0, nothing is sent again. */
    uint64_t min_firing_ms;         /* How long an alert must have stood there before it is told of its end. */
    size_t backlog_max;
};

struct gw_alert_label {
    const char *name, *value;
};

struct gw_notify_settings {
    bool will_notify; /* Or else the files and programs that they name are not checked. */
    GW_VECTOR(struct gw_destination_settings) destinations;
    GW_VECTOR(struct gw_alert_label) labels;
    struct gw_arena texts;
};

static inline const char *gw_destination_type_name(enum gw_destination_type type)
{
    static const char *const names[] = {
#define X(id, name) name,
        GW_DESTINATION_TYPES(X)
#undef X
    };
    return names[type];
}

extern const struct gw_declaration gw_notify_declaration;

void gw_name_destinations(struct gw_notify_settings *settings); /* Those that have no name, once all are known. */
