#pragma once

#include "monitor/answers/selection.h"

enum gw_question { GW_ASK_RECORDS, GW_ASK_TOP_CPU, GW_ASK_LATENCY, GW_ASK_LOSS_FREE, GW_ASK_TOTALS };

struct gw_query_settings {
    enum gw_question question;
    uint64_t limit; /* 0 for the question's default. */
    int64_t length_min_ns;
};

extern const struct gw_declaration gw_query_declaration;

int gw_query_check(const struct gw_query_settings *settings, const struct gw_selection *selection, unsigned records,
                   struct gw_error *err);
