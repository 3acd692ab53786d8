/* Judges every output by one rule, for /healthz, the metrics and an alert. An output is failing while it reports a
 * fault, while it makes no progress with what waits for it, and for a moment after it has dropped something. */
#pragma once

#include "core/text.h"
#include "monitor/records/health.h"

struct gw_alert_service;

/* For a part, at each tick. An output that is no longer reported is forgotten, and its alert resolves. */
void gw_outputs_report(struct gw_alert_service *service, const struct gw_output_report *report);

bool gw_outputs_is_failing(struct gw_alert_service *service,
                           enum gw_output_kind kind); /* Any of that kind, as last reported. */

/* The rest is for the alert service. A zeroed table is empty. */
struct gw_outputs {
    GW_VECTOR(struct gw_output_state) all;
    uint64_t ticks;
};

void gw_outputs_tick(struct gw_alert_service *service); /* Forgets those that were not reported since the last. */
void gw_outputs_write_metrics(const struct gw_outputs *outputs, struct gw_text *out);
void gw_outputs_list_faults(struct gw_alert_service *service,
                            void (*add)(void *ctx, const char *kind, const char *name, const char *cause), void *ctx);
void gw_outputs_fini(struct gw_outputs *outputs);
