/* Format 1 did not keep which inferred events repair an incoherence. This works it out from the timeline. */
#pragma once

#include "fsm/links.h"
#include "monitor/store/reader.h"

struct gw_derived_repair {
    struct gw_standing believed; /* Its instance is hashed with its origin. */
    uint64_t detail, key;
    int64_t time_ns, agreed_ns;
    struct gw_links links;
};

/* A zeroed one is empty. */
struct gw_derived_repairs {
    GW_VECTOR(struct gw_derived_repair) list; /* By instance, then time. */
    struct gw_map index_of_key;
};

/* For the incoherences that the filter takes, from the intervals and inferred events that it takes. */
int gw_repairs_derive(struct gw_derived_repairs *repairs, struct gw_store_reader *reader, struct gw_filter filter,
                      struct gw_error *err);

/* NULL if it was not among them. */
const struct gw_links *gw_repairs_find(const struct gw_derived_repairs *repairs, const struct gw_origin *origin,
                                       const struct gw_incoherence *incoherence);
void gw_repairs_fini(struct gw_derived_repairs *repairs);
