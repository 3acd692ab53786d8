/* Gives the records of a collected batch to the collector's own outputs and alert rules. */
#pragma once

#include "core/error.h"
#include "monitor/output/output.h"

/* Sources and summaries stay in the store. */
int gw_forward_batch(struct gw_output *output, const char *host, const struct gw_text *batch, struct gw_error *err);

/* Reads an alert record back from its line of JSON, and gives it to the output. Returns false if it is not one. */
bool gw_forward_alert(struct gw_output *output, const char *host, const struct gw_origin *origin, const char *line);
