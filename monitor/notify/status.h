/* What the destinations tell of themselves. */
#pragma once

#include "monitor/notify/dispatch.h"
#include "monitor/records/health.h"

void gw_dispatch_write_metrics(void *ctx, struct gw_text *out); /* ctx is the dispatch. */
struct gw_output_report gw_destination_health(struct gw_destination *to);
