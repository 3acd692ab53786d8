#include "monitor/part.h"

const struct gw_part gw_query_part = { 0 };
