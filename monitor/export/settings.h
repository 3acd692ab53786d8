#pragma once

#include "core/base.h"

struct gw_export_settings {
    bool is_wanted;
};
