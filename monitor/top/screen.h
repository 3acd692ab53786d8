/* Lays the panes out on a terminal of any size, under a verdict and over the keys. */
#pragma once

#include "monitor/top/report.h"

enum gw_page { GW_PAGE_ALL, GW_PAGE_CPUS, GW_PAGE_THREADS, GW_PAGE_ALERTS, GW_PAGE_HELP };

struct gw_screen {
    struct gw_report report;
    const char *server;
    const char *wanted;    /* The source to show, or NULL for any. */
    int64_t last_ns;       /* The stretch that is asked for. */
    int64_t updated_ns;    /* When the report came, on the wall clock. 0 before the first. */
    struct gw_error fault; /* Why the report is stale. Empty if it is not. */
    bool is_paused;
    enum gw_page page;
    int skipped; /* Rows scrolled off the top. Drawing brings it within range. */
};

void gw_screen_draw(struct gw_screen *screen);
