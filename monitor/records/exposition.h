/* Prometheus's text format. */
#pragma once

#include "core/text.h"

/* Begins a family. One whose name ends in _total is a counter, and any other a gauge. */
void gw_metric_family(struct gw_text *out, const char *name, const char *help);
void gw_metric_histogram(struct gw_text *out, const char *name, const char *help); /* The same, for a histogram. */

/* labels holds names and values in turn, and ends with a NULL name. It may be NULL. A NULL value leaves its label out.
 */
void gw_metric_count(struct gw_text *out, const char *name, const char *const *labels, uint64_t count);
void gw_metric_real(struct gw_text *out, const char *name, const char *const *labels, double value);

#define GW_LABELS(...) ((const char *const[]){ __VA_ARGS__, NULL })
