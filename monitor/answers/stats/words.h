/* Figures and groups, for a person. */
#pragma once

#include "monitor/answers/stats/stats.h"
#include "monitor/format/words.h"

/* Bounds that are no further apart than the buckets make them are one figure. */
bool gw_range_is_narrow(struct gw_range ns);

struct gw_words gw_words_figure(struct gw_range ns); /* 1.20 ms; 1.20 ms to 3.85 ms; 1.20 ms or more */
struct gw_words gw_words_whose(const struct gw_measure *measure, const struct gw_stats_label *label);
struct gw_words gw_words_tally(struct gw_range count);
struct gw_words gw_words_label(const struct gw_measure *measure, const struct gw_stats_label *label); /* Its name. */

void gw_stats_words(struct gw_text *out, const struct gw_stats *stats, bool has_histograms); /* Its tables. */
