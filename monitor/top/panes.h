/* The lists on the screen. Each draws its heading with one pen and its rows with another, so the rows can scroll. */
#pragma once

#include "monitor/format/words.h"
#include "monitor/top/pen.h"
#include "monitor/top/report.h"

struct gw_pane {
    const struct gw_report *report;
    struct gw_pen head, rows;
    bool is_alone; /* It has the screen to itself. */
};

void gw_pane_cpus(struct gw_pane *pane);
void gw_pane_threads(struct gw_pane *pane);
void gw_pane_alerts(struct gw_pane *pane);
void gw_pane_help(struct gw_pane *pane);

int gw_sparkline_columns(int screen_width);

/* What was read and what was lost. */
struct gw_counts {
    uint64_t events, events_lost, packets_lost, gaps;
};

void gw_counts_add(struct gw_counts *totals, const json_t *counts);
struct gw_words gw_counts_lost_share(const struct gw_counts *totals); /* Empty if not every lost event is counted. */

/* To the second, in local time. With the date unless it is within half a day of now. */
struct gw_words gw_words_when(int64_t time_ns);
struct gw_words gw_words_stretch(int64_t ns);            /* 1.50 s, 13 s, 2 h 5 min */
struct gw_words gw_words_tight(struct gw_words percent); /* With < and > for "under" and "over". */

/* NULL if the server has none. */
const json_t *gw_report_advice(const struct gw_report *report);
bool gw_advice_has_commands(const json_t *advice);
