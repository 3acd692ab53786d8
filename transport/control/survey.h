/* What the local session daemon says about its sessions. These calls block: they belong on the worker. */
#pragma once

#include "core/alloc.h"
#include "core/error.h"

#define GW_LTTNG_NAME_BYTES 256

struct gw_event_rule {
    char pattern[GW_LTTNG_NAME_BYTES];
    bool is_syscall, is_enabled, has_filter;
    GW_VECTOR(char *) exclusions;
};

struct gw_local_channel {
    char name[GW_LTTNG_NAME_BYTES];
    bool is_kernel, is_overwrite, is_disabled, is_per_process;
    bool has_trackers; /* Its domain follows only some processes, users or groups. */
    uint64_t subbuf_bytes, subbuf_count, read_timer_us, switch_timer_us, tracefile_count;
    uint64_t events_discarded, packets_lost; /* 0 unless asked for. The first can dip for a moment. */
    GW_VECTOR(struct gw_event_rule) rules;
};

struct gw_local_session {
    char name[GW_LTTNG_NAME_BYTES];
    int64_t created_s;
    uint64_t live_timer_us;
    bool is_active, is_snapshot;
    bool is_destroyed; /* No survey sets it. It is for one that keeps a session from an earlier survey. */
    bool is_described; /* Its channels were asked for, and all of them were read. */
    GW_VECTOR(struct gw_local_channel) channels;
    struct gw_error without_rules; /* Why its settings could not be read. */
};

struct gw_local_survey {
    bool has_daemon;
    bool has_new_helper;   /* It has no triggers yet. */
    bool has_daemon_ended; /* The one that answered the last survey has, and another may have taken its place. */
    struct gw_error err;   /* Why it has none. */
    GW_VECTOR(struct gw_local_session) sessions;
};

typedef bool gw_session_test(void *ctx, const struct gw_local_session *session);

struct gw_local_survey_opts {
    void *ctx;
    gw_session_test *wants; /* Whether to describe it. NULL means all. */
    bool with_settings;     /* Channels, with their rules and trackers. */
    /* Channels, with their counters. The daemon asks the consumer for those, and lets no program in until it has them.
     */
    bool with_counters;
};

void gw_local_survey_take(struct gw_local_survey *survey, const struct gw_local_survey_opts *opts);
void gw_local_survey_fini(struct gw_local_survey *survey);
void gw_local_session_fini(struct gw_local_session *session);

/* These five do not block. */
uint64_t gw_local_channel_bytes(const struct gw_local_channel *channel); /* On all CPUs, for one user or process. */
bool gw_local_survey_lists(const struct gw_local_survey *survey, const char *name);
bool gw_event_rule_matches(const struct gw_event_rule *rule, const char *event);
/* NULL if there is none. */
const struct gw_local_session *gw_local_survey_find(const struct gw_local_survey *survey, const char *name,
                                                    int64_t created_s);
const struct gw_local_channel *gw_local_channel_find(const struct gw_local_session *session, bool is_kernel,
                                                     const char *name);

/* Leaves alone a session that has since been created anew. */
int gw_regenerate_statedump(const char *name, int64_t created_s, struct gw_error *err);
