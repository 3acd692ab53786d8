#include "monitor/answers/why/around.h"

#include "monitor/answers/why/lanes.h"

#define PIECES_MAX 16384 /* In each direction. */

static bool is_woken(const struct gw_piece *piece, const struct gw_why_span *span)
{
    return piece->begin_ns >= span->begin_ns && piece->causes.waker.kind;
}

/* Of the stays that begin in the span, a wait after a wake-up, or else the first. Failing those, the one under way. */
static struct gw_piece choose(struct gw_lanes *lanes, const struct gw_why_span *span)
{
    struct gw_piece piece = gw_lanes_at(lanes, GW_MODEL_THREAD, span->tid, span->begin_ns), chosen = piece;
    while (!is_woken(&chosen, span) && piece.end_ns < span->end_ns) {
        piece = gw_lanes_at(lanes, GW_MODEL_THREAD, span->tid, piece.end_ns);
        if (!piece.is_absent && (chosen.is_absent || chosen.begin_ns < span->begin_ns || is_woken(&piece, span)))
            chosen = piece;
    }
    return chosen;
}

static const char *describe(const struct gw_piece *first, const struct gw_piece *last)
{
    if (first->state == GW_BLOCKED)
        return last->state == GW_RUNNABLE ? "a sleep and its wake-up" : "a sleep";
    if (first->state == GW_RUNNABLE)
        return first->wait == GW_WAIT_FIRST_RUN   ? "a wait for its first run"
               : first->wait == GW_WAIT_PREEMPTED ? "a preemption"
                                                  : "a wait for a CPU";
    return first->state == GW_RUNNING ? "a run" : NULL;
}

int gw_around_find(const struct gw_why_input *input, struct gw_why_span *span, const char **what, bool *is_wakeup,
                   struct gw_error *err)
{
    struct gw_arena arena = { 0 };
    struct gw_lanes lanes = { .input = input,
                              .source = span->source,
                              .trace = span->trace,
                              .until_ns = span->end_ns,
                              .err = err,
                              .arena = &arena };
    struct gw_piece first = choose(&lanes, span), last = first;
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
    *what = *is_wakeup ? NULL : describe(&first, &last);
    gw_lanes_fini(&lanes);
    gw_arena_fini(&arena);
    return lanes.has_failed ? -1 : 0;
}
