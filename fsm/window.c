#include "fsm/window.h"

#include <stdlib.h>

void gw_window_fini(struct gw_window *window)
{
    free(window->ring);
    free(window->values);
    free(window->edges.at);
}

void gw_window_reserve(struct gw_window *window, uint64_t count)
{
    uint64_t size = window->ring ? window->mask + 1 : 256;
    while (size < window->tail - window->head + count)
        size *= 2;
    if (window->ring && size == window->mask + 1)
        return;
    struct gw_record *ring = gw_resize(NULL, (size_t)size + GW_RECORDS_AHEAD, sizeof *ring);
    int64_t *values = window->has_values ? gw_alloc((size_t)size, sizeof *values) : NULL;
    for (uint64_t number = window->head; window->ring && number < window->tail; number++) {
        ring[number & (size - 1)] = *gw_window_at(window, number);
        if (values)
            values[number & (size - 1)] = window->values[number & window->mask];
    }
    free(window->ring);
    free(window->values);
    window->ring = ring;
    window->values = values;
    window->mask = size - 1;
}

/* At one time, beginnings go first, so holes that touch leave no instant of certainty between them. */
static bool precedes(const struct gw_edge *a, const struct gw_edge *b)
{
    if (a->time_ns != b->time_ns)
        return a->time_ns < b->time_ns;
    return a->is_end != b->is_end ? b->is_end : a->order < b->order;
}

void gw_window_add_edge(struct gw_window *window, const struct gw_hole *hole, bool is_end)
{
    const struct gw_edge edge = { is_end ? hole->end_ns : hole->begin_ns, window->edges_added++, is_end, *hole };
    size_t at = window->edges.len;
    *GW_PUSH(window->edges) = edge;
    for (; at && precedes(&edge, &window->edges.at[(at - 1) / 2]); at = (at - 1) / 2)
        window->edges.at[at] = window->edges.at[(at - 1) / 2];
    window->edges.at[at] = edge;
}

struct gw_edge gw_window_take_edge(struct gw_window *window)
{
    struct gw_edge *heap = window->edges.at;
    const size_t len = --window->edges.len;
    const struct gw_edge first = heap[0], last = heap[len];
    size_t at = 0;
    for (size_t child = 1; child < len; child = 2 * at + 1) {
        child += child + 1 < len && precedes(&heap[child + 1], &heap[child]);
        if (!precedes(&heap[child], &last))
            break;
        heap[at] = heap[child];
        at = child;
    }
    heap[at] = last;
    return first;
}
