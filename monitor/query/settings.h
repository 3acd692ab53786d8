#pragma once

#include "core/base.h"

struct gw_query_settings {
    bool is_wanted;
};
