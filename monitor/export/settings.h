#pragma once

#include "core/base.h"

enum gw_export_format { GW_EXPORT_UNSET, GW_EXPORT_CSV, GW_EXPORT_PERFETTO };

struct gw_export_settings {
    const char *output;
    enum gw_export_format format;
    double confidence_min;
    bool uses_babeltrace; /* To read traces. */
};
