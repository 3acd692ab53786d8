#include "monitor/part.h"

const struct gw_part gw_export_part = { 0 };
