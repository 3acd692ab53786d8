#pragma once

#include "core/base.h"

struct gw_top_settings {
    bool is_wanted;
};
