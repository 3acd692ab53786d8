/* The settings of every part. */
#pragma once

#include "monitor/alert/settings.h"
#include "monitor/analysis/settings.h"
#include "monitor/answers/settings.h"
#include "monitor/answers/stats/settings.h"
#include "monitor/answers/why/settings.h"
#include "monitor/export/settings.h"
#include "monitor/fleet/settings.h"
#include "monitor/incidents/settings.h"
#include "monitor/notify/settings.h"
#include "monitor/output/settings.h"
#include "monitor/session/settings.h"
#include "monitor/settings/arguments.h"
#include "monitor/store/settings.h"
#include "monitor/top/settings.h"
#include "monitor/web/settings.h"

#include <uv.h>

struct gw_options {
    struct gw_arguments args;
    gw_texts includes, excludes;
    bool until_end, from_now, uses_babeltrace, wants_help;
    uint64_t lag_ms_max; /* 0 for the default. */
    const char *host;    /* What alerts call this machine. */
    char hostname[UV_MAXHOSTNAMESIZE];

    struct gw_selection selection;
    struct gw_output_opts output;
    struct gw_analysis_settings analysis;
    struct gw_alert_settings alerts;
    struct gw_notify_settings notify;
    struct gw_store_settings store;
    struct gw_control_settings control;
    struct gw_incident_settings incidents;
    struct gw_query_settings query;
    struct gw_stats_settings stats;
    struct gw_export_settings exports;
    struct gw_why_settings why;
    struct gw_web_settings web;
    struct gw_top_settings top;
    struct gw_fleet_settings fleet;
};

extern const struct gw_owner gw_owners[]; /* In the order of the help. */

/* argv starts after the command's name. Call gw_options_fini whether or not this fails. */
int gw_options_parse(struct gw_options *options, enum gw_command_bit command, int argc, char **argv,
                     struct gw_error *err);
void gw_options_fini(struct gw_options *options);

/* Whether --include and --exclude let a `hostname/session` through. */
bool gw_source_is_selected(const struct gw_options *options, const char *source);
