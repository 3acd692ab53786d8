#pragma once

#include "core/base.h"

struct gw_fleet_settings {
    bool is_wanted;
};
