/* A stretch of time. */
#pragma once

#include "core/base.h"

struct gw_span {
    int64_t begin_ns, end_ns;
};

#define GW_NO_SPAN ((struct gw_span){ GW_TIME_MAX, GW_TIME_MIN })

static inline bool gw_span_is_set(struct gw_span span)
{
    return span.begin_ns <= span.end_ns;
}

static inline struct gw_span gw_span_within(struct gw_span span, struct gw_span bounds)
{
    return (struct gw_span){ GW_MAX(span.begin_ns, bounds.begin_ns), GW_MIN(span.end_ns, bounds.end_ns) };
}

/* Either may be empty, with begin_ns > end_ns. */
static inline void gw_span_widen(struct gw_span *span, struct gw_span other)
{
    if (gw_span_is_set(other))
        *span = (struct gw_span){ GW_MIN(span->begin_ns, other.begin_ns), GW_MAX(span->end_ns, other.end_ns) };
}

static inline int64_t gw_span_ns(struct gw_span span)
{
    return GW_MAX(span.end_ns - span.begin_ns, 0);
}
