#include "monitor/part.h"

const struct gw_part gw_store_part = { 0 };
