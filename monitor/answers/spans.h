/* Sets of stretches of time. */
#pragma once

#include "core/alloc.h"

struct gw_span {
    int64_t begin_ns, end_ns;
};

/* A zeroed one is empty; free(spans.at) releases it. */
struct gw_spans {
    struct gw_span *at;
    size_t len, cap;
};

static inline struct gw_span gw_span_within(struct gw_span span, struct gw_span bounds)
{
    return (struct gw_span){ GW_MAX(span.begin_ns, bounds.begin_ns), GW_MIN(span.end_ns, bounds.end_ns) };
}

/* Either may be empty, with begin_ns > end_ns. */
static inline void gw_span_widen(struct gw_span *span, struct gw_span other)
{
    if (other.begin_ns <= other.end_ns)
        *span = (struct gw_span){ GW_MIN(span->begin_ns, other.begin_ns), GW_MAX(span->end_ns, other.end_ns) };
}

static inline int64_t gw_span_ns(struct gw_span span)
{
    return GW_MAX(span.end_ns - span.begin_ns, 0);
}

/* In any order. An instant takes a nanosecond. */
void gw_spans_add(struct gw_spans *spans, struct gw_span span);

/* Sorts them, and joins those that touch. */
void gw_spans_settle(struct gw_spans *spans);

/* Replaces them by the rest of `whole`, settled. */
void gw_spans_invert(struct gw_spans *spans, struct gw_span whole);

/* Of settled spans, the first that ends after this time, or NULL. */
const struct gw_span *gw_spans_after(const struct gw_spans *spans, int64_t time_ns);
