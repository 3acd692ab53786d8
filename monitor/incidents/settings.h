#pragma once

#include "monitor/settings/declaration.h"

struct gw_incident_settings {
    const char *folder; /* NULL if none are kept. */
    int64_t around_ns;
    uint64_t size_max_bytes;
};

extern const struct gw_declaration gw_incident_declaration;
