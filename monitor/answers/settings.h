#pragma once

#include "core/alloc.h"

enum gw_question { GW_ASK_RECORDS, GW_ASK_TOP_CPU, GW_ASK_LATENCY, GW_ASK_LOSS_FREE, GW_ASK_TOTALS };

struct gw_query_settings {
    enum gw_question question;
    const char *source, *trace, *model;
    GW_VECTOR(uint32_t) cpus;
    unsigned certainties;
    uint64_t limit; /* 0 for the question's default. */
    int64_t length_min_ns;
};
