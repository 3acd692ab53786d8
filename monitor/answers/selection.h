/* The options that choose among records. */
#pragma once

#include "monitor/settings/declaration.h"

struct gw_selection {
    struct gw_moment from, to;
    const char *source, *trace;
    gw_texts models, comms;
    GW_VECTOR(int64_t) tids;
    GW_VECTOR(uint32_t) cpus;
    unsigned certainties;
};

extern const struct gw_declaration gw_selection_declaration;
