#include "monitor/part.h"

const struct gw_part gw_alert_part = { 0 };
