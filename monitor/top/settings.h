#pragma once

#include "monitor/settings/declaration.h"

struct gw_top_settings {
    const char *source, *token_path;
    int64_t last_ns, refresh_ns;
};

extern const struct gw_declaration gw_top_declaration;
