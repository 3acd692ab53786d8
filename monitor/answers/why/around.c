#include "monitor/answers/why/around.h"

#include "monitor/answers/why/lanes.h"

#define PIECES_MAX 16384 /* In each direction. */

int gw_around_find(const struct gw_why_input *input, struct gw_why_span *span, bool *is_wakeup, struct gw_error *err)
{
    struct gw_arena arena = { 0 };
    struct gw_lanes lanes = { input, span->source, span->trace, span->begin_ns, err, &arena };
    struct gw_piece first = gw_lanes_at(&lanes, GW_MODEL_THREAD, span->tid, span->begin_ns), last = first;
    for (size_t left = PIECES_MAX; left && !first.is_absent; left--) {
        const struct gw_piece before = gw_lanes_at(&lanes, GW_MODEL_THREAD, span->tid, first.begin_ns - 1);
        if (before.is_absent || !gw_piece_continues(&before, &first))
            break;
        first = before;
    }
    for (size_t left = PIECES_MAX; left && !last.is_absent; left--) {
        const struct gw_piece next = gw_lanes_at(&lanes, GW_MODEL_THREAD, span->tid, last.end_ns);
        if (!gw_piece_continues(&last, &next) && !(last.state == GW_BLOCKED && next.state == GW_RUNNABLE))
            break;
        last = next;
    }
    span->begin_ns = first.begin_ns;
    span->end_ns = last.is_absent ? first.begin_ns : last.end_ns;
    *is_wakeup = first.wait == GW_WAIT_WAKEUP || first.wait == GW_WAIT_DOUBTED_WAKEUP;
    gw_lanes_fini(&lanes);
    gw_arena_fini(&arena);
    return lanes.has_failed ? -1 : 0;
}
