#include "monitor/part.h"

const struct gw_part gw_control_part = { 0 };
