#include "monitor/part.h"

const struct gw_part gw_web_part = { 0 };
