#pragma once

#include "monitor/model/model.h"
#include "monitor/settings/declaration.h"

struct gw_analysis_settings {
    struct gw_tracker_opts tracker; /* Without info and listener. */
    struct gw_models models;
    int64_t from_ns, to_ns; /* Only what touches this half-open window is reported. */
    double loss_max;
    const char *recorder; /* A folder of snapshots, or NULL. */
};

extern const struct gw_declaration gw_analysis_declaration;
