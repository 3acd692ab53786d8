#pragma once

#include "core/base.h"

struct gw_store_settings {
    bool is_wanted;
};
