/* The options of `stats` and `check`, and the limits. */
#pragma once

#include "monitor/answers/stats/stats.h"
#include "monitor/settings/declaration.h"

struct gw_stats_settings {
    const char *of, *name; /* NULL if not given. */
    enum gw_stats_by by;
    uint64_t top, slowest;
    bool has_histograms;

    struct gw_limits limits;
    uint64_t events_min;
    gw_texts baselines;
    double tolerance;
};

extern const struct gw_declaration gw_stats_declaration;
