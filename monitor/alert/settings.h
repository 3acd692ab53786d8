#pragma once

#include "core/base.h"

struct gw_alert_settings {
    bool is_wanted;
};
