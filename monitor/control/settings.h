#pragma once

#include "core/base.h"

struct gw_control_settings {
    bool is_wanted;
};
