/* What an output says of itself at each tick. */
#pragma once

#include "core/base.h"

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
