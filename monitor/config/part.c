#include "monitor/part.h"

const struct gw_part gw_config_part = { 0 };
