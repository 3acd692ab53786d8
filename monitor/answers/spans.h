/* Sets of stretches of time. */
#pragma once

#include "core/alloc.h"
#include "monitor/records/span.h"

/* A zeroed one is empty; free(spans.at) releases it. */
struct gw_spans {
    struct gw_span *at;
    size_t len, cap;
};

/* In any order. An instant takes a nanosecond. */
void gw_spans_add(struct gw_spans *spans, struct gw_span span);

/* Sorts them, and joins those that touch. */
void gw_spans_settle(struct gw_spans *spans);

/* Replaces them by the rest of `whole`, settled. */
void gw_spans_invert(struct gw_spans *spans, struct gw_span whole);

/* Of settled spans, the first that ends after this time, or NULL. */
const struct gw_span *gw_spans_after(const struct gw_spans *spans, int64_t time_ns);
