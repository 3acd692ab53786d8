#pragma once

#include "core/base.h"

struct gw_top_settings {
    const char *source, *token_path;
    int64_t last_ns, refresh_ns;
};
