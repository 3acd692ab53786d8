#pragma once

#include "monitor/settings/declaration.h"

struct gw_why_settings {
    bool wants_worst, wants_events;
    const char *of, *name;
    const char *events_path;
};

extern const struct gw_declaration gw_why_declaration;
