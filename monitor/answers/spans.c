#include "monitor/answers/spans.h"

#include <stdlib.h>

void gw_spans_add(struct gw_spans *spans, struct gw_span span)
{
    span.end_ns = GW_MAX(span.end_ns, span.begin_ns + 1);
    struct gw_span *last = spans->len ? &spans->at[spans->len - 1] : NULL;
    if (last && span.begin_ns <= last->end_ns && span.end_ns >= last->begin_ns)
        gw_span_widen(last, span);
    else
        *GW_PUSH(*spans) = span;
}

static int compare_spans(const void *left, const void *right)
{
    const struct gw_span *a = left, *b = right;
    return GW_ORDER(a->begin_ns, b->begin_ns);
}

void gw_spans_settle(struct gw_spans *spans)
{
    const size_t count = spans->len;
    if (count)
        qsort(spans->at, count, sizeof *spans->at, compare_spans);
    spans->len = 0;
    for (size_t i = 0; i < count; i++)
        gw_spans_add(spans, spans->at[i]);
}

void gw_spans_invert(struct gw_spans *spans, struct gw_span whole)
{
    struct gw_spans rest = { 0 };
    gw_spans_settle(spans);
    for (size_t i = 0; i <= spans->len; i++) {
        const struct gw_span between = { i ? spans->at[i - 1].end_ns : GW_TIME_MIN,
                                         i < spans->len ? spans->at[i].begin_ns : GW_TIME_MAX };
        if (gw_span_ns(gw_span_within(between, whole)))
            *GW_PUSH(rest) = gw_span_within(between, whole);
    }
    free(spans->at);
    *spans = rest;
}

const struct gw_span *gw_spans_after(const struct gw_spans *spans, int64_t time_ns)
{
    size_t low = 0;
    for (size_t high = spans->len; low < high;) {
        const size_t middle = low + (high - low) / 2;
        if (spans->at[middle].end_ns > time_ns)
            high = middle;
        else
            low = middle + 1;
    }
    return low < spans->len ? &spans->at[low] : NULL;
}
