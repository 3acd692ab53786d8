#pragma once

#include "monitor/settings/declaration.h"

enum gw_export_format { GW_EXPORT_UNSET, GW_EXPORT_CSV, GW_EXPORT_PERFETTO };

struct gw_export_settings {
    const char *output;
    enum gw_export_format format;
    double confidence_min;
};

extern const struct gw_declaration gw_export_declaration;
