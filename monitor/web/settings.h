#pragma once

#include "core/base.h"

struct gw_web_settings {
    bool is_wanted;
};
