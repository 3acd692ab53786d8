/* Judges every output by one rule, for /healthz, the metrics and an alert. An output is failing while it reports a
 * fault, while it makes no progress with what waits for it, and for a moment after it has dropped something. */
#pragma once

#include "core/text.h"

struct gw_app;

enum gw_output_kind {
    GW_OUTPUT_STDOUT,
    GW_OUTPUT_STDERR,
    GW_OUTPUT_LOG,
    GW_OUTPUT_STORE,
    GW_OUTPUT_DESTINATION,
    GW_OUTPUT_BUS,
    GW_OUTPUT_PAGE,
};

/* The texts are borrowed for the call. */
struct gw_output_report {
    enum gw_output_kind kind;
    const char *name;
    const char *fault; /* NULL or empty while it has none. */
    uint64_t dropped;  /* Records or notifications, so far. */

    bool has_backlog;
    uint64_t progress;    /* Any count that rises as it works. */
    uint64_t patience_ms; /* How long a backlog may go without progress. 0 means for ever. */
};

/* For a part, at each tick. An output that is no longer reported is forgotten, and its alert resolves. */
void gw_outputs_report(struct gw_app *app, const struct gw_output_report *report);

bool gw_outputs_is_failing(struct gw_app *app, enum gw_output_kind kind); /* Any of that kind, as last reported. */

/* The rest is for the alert service. A zeroed table is empty. */
struct gw_outputs {
    GW_VECTOR(struct gw_output_state) all;
    uint64_t ticks;
};

void gw_outputs_tick(struct gw_app *app); /* Reports the outputs that belong to no later part. */
void gw_outputs_write_metrics(const struct gw_outputs *outputs, struct gw_text *out);
void gw_outputs_list_faults(struct gw_app *app,
                            void (*add)(void *ctx, const char *kind, const char *name, const char *cause), void *ctx);
void gw_outputs_fini(struct gw_outputs *outputs);
