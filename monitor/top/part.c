#include "monitor/part.h"

const struct gw_part gw_top_part = { 0 };
