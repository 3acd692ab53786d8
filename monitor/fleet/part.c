#include "monitor/part.h"

const struct gw_part gw_fleet_part = { 0 };
