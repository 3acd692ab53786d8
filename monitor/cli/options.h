/* The command line. The parts' tables give the parser and the help. */
#pragma once

#include "monitor/alert/settings.h"
#include "monitor/analysis/source.h"
#include "monitor/answers/settings.h"
#include "monitor/config/settings.h"
#include "monitor/export/settings.h"
#include "monitor/fleet/settings.h"
#include "monitor/model/model.h"
#include "monitor/part.h"
#include "monitor/session/settings.h"
#include "monitor/settings/values.h"
#include "monitor/store/settings.h"
#include "monitor/top/settings.h"
#include "monitor/web/settings.h"

struct gw_options {
    enum gw_command_bit command;
    int argc;
    char **argv;
    struct gw_config_settings config;
    GW_VECTOR(const char *) operands, includes, excludes, comms;
    GW_VECTOR(int64_t) tids;
    struct gw_output_opts output;
    struct gw_analysis analysis; /* Without its output and its window. */
    struct gw_models models;
    struct gw_moment from, to;
    bool until_end, from_now, wants_help;
    struct gw_store_settings store;
    struct gw_query_settings query;
    struct gw_export_settings exports;
    struct gw_alert_settings alerts;
    struct gw_control_settings control;
    struct gw_web_settings web;
    struct gw_top_settings top;
    struct gw_fleet_settings fleet;
};

/* argv starts after the command's name. Call gw_options_fini whether or not this fails. */
int gw_options_parse(struct gw_options *options, enum gw_command_bit command, int argc, char **argv,
                     struct gw_error *err);
void gw_options_fini(struct gw_options *options);
