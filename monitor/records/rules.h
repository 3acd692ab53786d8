/* What can raise an alert, and when. docs/alerts.md describes each rule, and docs/runbook.md what to do about it. */
#pragma once

#include "core/alloc.h"
#include "core/error.h"

/* Name, severity, seconds that it must hold before it fires, and seconds without its cause before it resolves. */
#define GW_RULES(X)                                               \
    X(EVENTS_LOST, "events_lost", WARNING, 0, 30)                 \
    X(EVENTS_UNREAD, "events_unread", WARNING, 0, 30)             \
    X(LOSS_SUSTAINED, "loss_sustained", CRITICAL, 60, 30)         \
    X(LOSS_UNRECOVERED, "loss_unrecovered", WARNING, 0, 30)       \
    X(STATE_CORRUPTED, "state_corrupted", WARNING, 0, 30)         \
    X(INCOHERENCE, "incoherence", WARNING, 0, 30)                 \
    X(STREAM_STALLED, "stream_stalled", CRITICAL, 10, 2)          \
    X(RELAY_GONE, "relay_gone", WARNING, 2, 0)                    \
    X(SESSION_GONE, "session_gone", WARNING, 0, 900)              \
    X(RELAY_DISK_FILLING, "relay_disk_filling", WARNING, 0, 30)   \
    X(MONITOR_BEHIND, "monitor_behind", WARNING, 10, 10)          \
    X(BUFFERS_FILLING, "buffers_filling", WARNING, 5, 60)         \
    X(STATEDUMP_REGENERATED, "statedump_regenerated", INFO, 0, 0) \
    X(STORE_FULL, "store_full", WARNING, 0, 0)                    \
    X(HOST_SILENT, "host_silent", CRITICAL, 0, 0)                 \
    X(BUS_UNREACHABLE, "bus_unreachable", WARNING, 30, 0)         \
    X(BATCHES_MISSING, "batches_missing", WARNING, 0, 60)         \
    X(SESSION_HELD, "session_held", WARNING, 2, 0)                \
    X(OUTPUT_FAILING, "output_failing", WARNING, 0, 5)            \
    X(STREAM_STOPPED, "stream_stopped", WARNING, 10, 2)           \
    X(LATE, "late", CRITICAL, 0, 60)                              \
    X(MAYBE_LATE, "maybe_late", WARNING, 0, 60)                   \
    X(TEST, "test", WARNING, 0, 0)

enum gw_rule {
#define X(id, name, severity, hold, quiet) GW_RULE_##id,
    GW_RULES(X)
#undef X
        GW_RULE_COUNT
};

/* These are worked out from gaps and incoherences. The rest are conditions, which someone raises and clears. */
static inline bool gw_rule_counts_findings(enum gw_rule rule)
{
    return rule <= GW_RULE_INCOHERENCE;
}

/* These are about a limit. Each of their records tells of one stay. */
static inline bool gw_rule_is_of_limit(enum gw_rule rule)
{
    return rule == GW_RULE_LATE || rule == GW_RULE_MAYBE_LATE;
}

/* These are only ever seen for an instant, so their hold time is a wait rather than a test. */
static inline bool gw_rule_is_momentary(enum gw_rule rule)
{
    return rule == GW_RULE_SESSION_GONE || rule == GW_RULE_BUFFERS_FILLING || rule == GW_RULE_STATEDUMP_REGENERATED ||
           rule == GW_RULE_BATCHES_MISSING;
}

enum gw_severity { GW_SEVERITY_INFO, GW_SEVERITY_WARNING, GW_SEVERITY_CRITICAL, GW_SEVERITY_COUNT };

struct gw_rule_settings {
    bool is_enabled;
    bool is_configured; /* The configuration names it. */
    enum gw_severity severity;
    uint64_t hold_ms, quiet_ms;
    double threshold; /* In the rule's own unit. */
};

/* A cause that keeps coming back, such as a periodic job's loss, would fire and resolve all night. So its alert waits
 * out the pauses that it has seen. */
struct gw_relapses {
    unsigned count;    /* Alerts in a row that came soon after the one before. */
    uint64_t pause_ms; /* The longest pause between them. */
};

#define GW_RELAPSE_PAUSE_MS_MAX 600000

void gw_relapses_note(struct gw_relapses *relapses, uint64_t pause_ms); /* UINT64_MAX if none came before. */
uint64_t gw_relapses_quiet_ms(const struct gw_relapses *relapses, const struct gw_rule_settings *rule);

struct gw_rules {
    struct gw_rule_settings of[GW_RULE_COUNT];
    GW_VECTOR(char *) programs; /* Shell patterns for state_corrupted. None means every instance. */
};

const struct gw_rules *gw_rules_default(void);
void gw_rules_copy(struct gw_rules *to, const struct gw_rules *from); /* Releases what `to` held. */
void gw_rules_fini(struct gw_rules *rules);

const char *gw_rule_name(enum gw_rule rule);
const char *gw_severity_name(enum gw_severity severity);

/* Each returns its enum's _COUNT for a name that it does not know. */
enum gw_rule gw_rule_find(const char *name);
enum gw_severity gw_severity_find(const char *name);

int gw_parse_severity(const char *text, enum gw_severity *severity, struct gw_error *err);
