/* The short account of a source for a person. It remembers what it has said, so as not to say it again. */
#pragma once

#include "core/map.h"
#include "monitor/format/format.h"

/* A zeroed one has said nothing. */
struct gw_brief {
    GW_VECTOR(struct gw_brief_source) sources;
    struct gw_map index_of_source;
};

/* As gw_format_human, for any detail but the full one. It may add nothing. */
void gw_format_brief(struct gw_text *out, const struct gw_style *style, struct gw_brief *brief,
                     enum gw_record_type type, const struct gw_origin *origin, const void *record);
void gw_brief_fini(struct gw_brief *brief);
