/* What the tracker shares with its models. */
#pragma once

#include "fsm/tracker.h"
#include "fsm/window.h"

#define GW_SILENT_PERIODS_MAX 10 /* An instance that may have ended in a gap is forgotten after this long unseen. */

struct gw_context {
    struct gw_window window;
    int64_t now_ns;   /* Of the record or edge that last left the window. */
    int64_t begin_ns; /* Of the first record. */
    struct gw_tracker_opts opts;
    struct gw_counters counters;
};
