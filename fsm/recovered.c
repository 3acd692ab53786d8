#include "fsm/recovered.h"

#include <stdlib.h>
#include <string.h>

#define SPANS_MAX 16384 /* Past this many, the older half become one. That only says `recovered` of more time. */

static size_t first_ending_after(const struct gw_recovered_spans *spans, int64_t time_ns)
{
    size_t low = 0;
    for (size_t high = spans->list.len; low < high;) {
        const size_t middle = low + (high - low) / 2;
        if (spans->list.at[middle].end_ns > time_ns)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

/* Puts one span in the place of those from `first` up to `end`, which may be none. */
static void replace(struct gw_recovered_spans *spans, size_t first, size_t end, struct gw_recovered_span span)
{
    GW_RESERVE(spans->list, spans->list.len + 1);
    memmove(spans->list.at + first + 1, spans->list.at + end, (spans->list.len - end) * sizeof span);
    spans->list.at[first] = span;
    spans->list.len = spans->list.len + 1 - (end - first);
}

static void add(struct gw_recovered_spans *spans, struct gw_recovered_span span)
{
    const size_t first = first_ending_after(spans, span.begin_ns - 1);
    size_t end = first;
    for (; end < spans->list.len && spans->list.at[end].begin_ns <= span.end_ns; end++) {
        span.begin_ns = GW_MIN(span.begin_ns, spans->list.at[end].begin_ns);
        span.end_ns = GW_MAX(span.end_ns, spans->list.at[end].end_ns);
    }
    replace(spans, first, end, span);
    if (spans->list.len > SPANS_MAX)
        replace(spans, 0, SPANS_MAX / 2,
                (struct gw_recovered_span){ spans->list.at[0].begin_ns, spans->list.at[SPANS_MAX / 2 - 1].end_ns });
}

void gw_recovered_add(struct gw_recovered *recovered, const struct gw_hole *hole)
{
    const struct gw_recovered_span span = { hole->begin_ns, hole->end_ns };
    if (span.begin_ns >= span.end_ns)
        return;
    add(&recovered->anywhere, span);
    if (hole->cpu == GW_NONE)
        return;
    while (recovered->on_cpu.len <= hole->cpu)
        *GW_PUSH(recovered->on_cpu) = (struct gw_recovered_spans){ 0 };
    add(&recovered->on_cpu.at[hole->cpu], span);
}

void gw_recovered_fini(struct gw_recovered *recovered)
{
    for (size_t i = 0; i < recovered->on_cpu.len; i++)
        free(recovered->on_cpu.at[i].list.at);
    free(recovered->on_cpu.at);
    free(recovered->anywhere.list.at);
}

struct gw_recovered_span gw_recovered_within(const struct gw_recovered *recovered, uint32_t cpu, int64_t begin_ns,
                                             int64_t end_ns)
{
    const struct gw_recovered_span none = { end_ns, end_ns };
    if (cpu != GW_NONE && cpu >= recovered->on_cpu.len)
        return none;
    const struct gw_recovered_spans *spans = cpu == GW_NONE ? &recovered->anywhere : &recovered->on_cpu.at[cpu];
    const size_t first = first_ending_after(spans, begin_ns);
    if (first == spans->list.len || spans->list.at[first].begin_ns >= end_ns)
        return none;
    size_t last = first_ending_after(spans, end_ns);
    last -= last == spans->list.len || spans->list.at[last].begin_ns >= end_ns;
    return (struct gw_recovered_span){ GW_MAX(begin_ns, spans->list.at[first].begin_ns),
                                       GW_MIN(end_ns, spans->list.at[last].end_ns) };
}
