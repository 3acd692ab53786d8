/* Gives the records of a collected batch to the collector's own outputs and alert rules. */
#pragma once

#include "core/error.h"
#include "core/map.h"
#include "monitor/analysis/presence.h"
#include "monitor/format/format.h"
#include "monitor/records/subscribers.h"

/* Zeroed but for its output, it is ready. */
struct gw_forwarder {
    const struct gw_subscribers *subscribers;
    unsigned printed; /* What the terminal and the log want. The store subscribes to everything, but has it already. */
    struct gw_presence *presence; /* May be NULL. */
    struct gw_map passed[2];      /* The latest alert records and those before, each with whether it came early. */
};

/* Sources and summaries stay in the store. */
int gw_forward_batch(struct gw_forwarder *forwarder, const char *host, const struct gw_text *batch,
                     struct gw_error *err);

/* Passes on an alert that has gone round its host's store, unless a batch has had it. If one has it later, it is
 * skipped there. Returns false if the line is no alert's record. */
bool gw_forward_early_alert(struct gw_forwarder *forwarder, const char *host, const char *line);

void gw_forwarder_fini(struct gw_forwarder *forwarder);
