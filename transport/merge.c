/* Merges the streams of a trace in time order. Memory is one cursor per stream. */
#include "transport/stream.h"

#define CLOCK_JITTER_NS 100000 /* An event that is no further out of order is only held at the merge's time. */

static int64_t key_of(const struct gw_stream *stream)
{
    return stream->has_event ? 2 * stream->cursor.time_ns : 2 * stream->bound_ns + 1;
}

void gw_merge_join(struct gw_trace *trace, struct gw_stream *stream)
{
    const struct gw_merge_entry entry = { key_of(stream), stream };
    size_t at = trace->heap.len;
    *GW_PUSH(trace->heap) = entry;
    for (; at && trace->heap.at[(at - 1) / 2].key > entry.key; at = (at - 1) / 2)
        trace->heap.at[at] = trace->heap.at[(at - 1) / 2];
    trace->heap.at[at] = entry;
    stream->is_merged = true;
}

GW_INLINE void replace_top(struct gw_trace *trace, struct gw_merge_entry entry)
{
    struct gw_merge_entry *heap = trace->heap.at;
    const size_t len = trace->heap.len;
    size_t at = 0;
    for (size_t child = 1; child < len; child = 2 * at + 1) {
        child += child + 1 < len && heap[child + 1].key < heap[child].key;
        if (heap[child].key > entry.key)
            break;
        heap[at] = heap[child];
        at = child;
    }
    heap[at] = entry;
}

static void remove_top(struct gw_trace *trace)
{
    trace->heap.at[0].stream->is_merged = false;
    trace->heap.len--;
    replace_top(trace, trace->heap.at[trace->heap.len]);
}

/* After a jump back, nothing tells where a stream's events belong. It is unobserved until its clock has caught up. */
static void note_disorder(struct gw_trace *trace, struct gw_stream *stream, int64_t behind_ns)
{
    struct gw_doubts *doubts = &trace->stats.doubts;
    if (!stream->is_blind && behind_ns > CLOCK_JITTER_NS) {
        gw_stream_blind(stream, trace->now_ns);
        stream->has_jumped_back = true;
    }
    const bool is_late = stream->is_blind && !stream->has_jumped_back;
    trace->stats.counters.of[is_late ? GW_COUNTER_EVENTS_LATE : GW_COUNTER_TIME_BACKWARDS]++;
    if (stream->has_jumped_back) {
        gw_doubts_note(doubts, GW_DOUBT_TIME_BACKWARDS);
        doubts->backwards_ns = GW_MAX(doubts->backwards_ns, behind_ns);
        doubts->backwards_events++;
    }
}

/* For an event that is stamped before the merge's time, ends a silence, or is the first of a stream that was not being
 * followed. Returns whether the sink is to see it. */
static bool admit(struct gw_trace *trace, struct gw_stream *stream, int64_t time_ns)
{
    const bool in_order = time_ns >= trace->now_ns;
    if (time_ns - trace->now_ns >= GW_SILENCE_NS_MIN)
        gw_closings_silence(trace, time_ns);
    if (stream->is_blind && in_order)
        gw_stream_unblind(stream, time_ns);
    if (!in_order)
        note_disorder(trace, stream, trace->now_ns - time_ns);
    return !stream->is_blind;
}

/* Gives out the top stream's events for as long as no other stream has an earlier one. */
GW_INLINE size_t drain(struct gw_trace *trace, struct gw_stream *stream, size_t budget)
{
    const struct gw_merge_entry *heap = trace->heap.at;
    const size_t len = trace->heap.len;
    const int64_t next = len > 2 ? GW_MIN(heap[1].key, heap[2].key) : len > 1 ? heap[1].key : INT64_MAX;
    const int64_t limit = GW_MIN(next, trace->gate_key - 1);
    struct gw_cursor *cursor = &stream->cursor;
    struct gw_event event = { .cpu = stream->opts.cpu, .slots = trace->registers };
    const size_t allowed = budget;
    enum gw_step step;
    do {
        const struct gw_event_code *code = gw_cursor_body(cursor, trace->registers);
        if (GW_UNLIKELY(!code)) {
            step = GW_STEP_ERROR;
            break;
        }
        const int64_t time_ns = stream->bound_ns = cursor->time_ns;
        trace->stats.events += (uint64_t)(time_ns - trace->opts.count_from_ns) < trace->count_span_ns;
        stream->status.events++;
        bool wanted = code->wanted;
        if (GW_UNLIKELY((uint64_t)(time_ns - trace->now_ns) >= GW_SILENCE_NS_MIN || stream->is_blind))
            wanted &= admit(trace, stream, time_ns);
        event.time_ns = trace->now_ns = trace->stats.last_ns = GW_MAX(time_ns, trace->now_ns);
        if (wanted) {
            event.handler = code->handler;
            trace->sink.on_event(trace->sink.ctx, &event);
        }
        step = gw_cursor_header(cursor);
    } while (--budget && step == GW_STEP_EVENT && 2 * cursor->time_ns <= limit);
    if (GW_UNLIKELY(stream->repeats))
        gw_stream_uncount(stream, allowed - budget);
    if (GW_UNLIKELY(step != GW_STEP_EVENT))
        gw_stream_advance(stream, step);
    return budget;
}

/* A stream whose last bytes were unreadable has no next packet to close that gap. */
static void close_damaged_ends(struct gw_trace *trace)
{
    for (size_t i = 0; i < trace->streams.len; i++) {
        struct gw_stream *stream = trace->streams.at[i];
        if (stream->is_done && stream->loss.damaged && stream->loss.started)
            gw_loss_unread(&stream->loss, GW_GAP_UNDECODABLE, stream->bound_ns, trace->now_ns, 0);
        stream->loss.damaged = false;
    }
}

static void find_full_ends(struct gw_trace *trace)
{
    int64_t end_ns = GW_TIME_MIN;
    for (size_t i = 0; i < trace->streams.len; i++)
        end_ns = GW_MAX(end_ns, trace->streams.at[i]->status.heard_ns);
    for (size_t i = 0; !trace->is_abandoned && i < trace->streams.len; i++) {
        struct gw_stream *stream = trace->streams.at[i];
        /* Beacons after the last packet show that the consumer had emptied the buffer. */
        if (stream->is_done && stream->status.heard_ns <= stream->status.packet_ns &&
            gw_stream_check_end(stream, end_ns))
            trace->stats.unread_until_ns = end_ns;
    }
}

static enum gw_trace_status finish(struct gw_trace *trace)
{
    close_damaged_ends(trace);
    find_full_ends(trace);
    trace->stats.unread_until_ns = trace->heap.len ? GW_TIME_MIN : trace->stats.unread_until_ns;
    return GW_TRACE_DONE;
}

/* For when no stream is in the merge. */
static enum gw_trace_status run_out(struct gw_trace *trace, size_t budget)
{
    for (size_t i = 0; i < trace->streams.len; i++)
        if (!trace->streams.at[i]->is_done)
            return GW_TRACE_WAITING;
    while (trace->gate_key != INT64_MAX) {
        if (!budget)
            return GW_TRACE_BUSY;
        if (!trace->gate.run(trace->gate.ctx, INT64_MAX, &budget))
            return GW_TRACE_WAITING;
    }
    if (trace->holder && !trace->holder->finish(trace))
        return GW_TRACE_WAITING;
    return trace->has_given_way ? GW_TRACE_DONE : finish(trace);
}

enum gw_trace_status gw_trace_run(struct gw_trace *trace, size_t budget)
{
    if (trace->holder && !trace->holder->run(trace))
        return GW_TRACE_WAITING;
    while (trace->heap.len) {
        struct gw_stream *stream = trace->heap.at[0].stream;
        if (GW_UNLIKELY(trace->now_ns > trace->stats.read_until_ns))
            return finish(trace);
        if (!budget)
            return GW_TRACE_BUSY;
        if (GW_UNLIKELY(trace->heap.at[0].key >= trace->gate_key) && trace->gate_key != INT64_MAX) {
            if (!trace->gate.run(trace->gate.ctx, trace->heap.at[0].key, &budget))
                return GW_TRACE_WAITING;
            continue;
        }
        if (GW_LIKELY(stream->has_event)) {
            if (GW_UNLIKELY(trace->stats.first_ns == GW_TIME_MAX))
                trace->stats.first_ns = stream->cursor.time_ns;
            budget = drain(trace, stream, budget);
        } else {
            gw_stream_advance(stream, GW_STEP_END);
            if (!stream->has_event && !stream->is_done && key_of(stream) == trace->heap.at[0].key) {
                if (trace->sink.on_progress)
                    trace->sink.on_progress(trace->sink.ctx, stream->bound_ns);
                return GW_TRACE_WAITING;
            }
        }
        if (GW_UNLIKELY(stream->is_done))
            remove_top(trace);
        else
            replace_top(trace, (struct gw_merge_entry){ key_of(stream), stream });
    }
    return run_out(trace, budget);
}

void *gw_trace_awaited(const struct gw_trace *trace)
{
    const struct gw_stream *stream = trace->heap.len ? trace->heap.at[0].stream : NULL;
    return stream && !stream->has_event && !stream->queue ? stream->opts.ctx : NULL;
}

bool gw_trace_skip(struct gw_trace *trace, int64_t until_ns)
{
    if (trace->now_ns < trace->skip_until_ns)
        return false;
    trace->skip_until_ns = until_ns;
    gw_doubts_note(&trace->stats.doubts, GW_DOUBT_EVENTS_SKIPPED);
    for (size_t i = 0; i < trace->streams.len; i++) {
        struct gw_stream *stream = trace->streams.at[i];
        if (!stream->loss.started || stream->is_done)
            continue;
        stream->skip_until_ns = until_ns;
        gw_loss_unread(&stream->loss, GW_GAP_SKIPPED, trace->now_ns, until_ns, stream->opts.decl->models);
    }
    return true;
}

void gw_trace_abandon(struct gw_trace *trace)
{
    if (trace->holder)
        trace->holder->abandon(trace);
    for (size_t i = 0; i < trace->streams.len; i++) {
        trace->is_abandoned |= !trace->streams.at[i]->is_ended;
        gw_stream_end(trace->streams.at[i]);
    }
    trace->is_stopping = true;
    gw_trace_run(trace, SIZE_MAX);
}

bool gw_trace_has_ended(const struct gw_trace *trace)
{
    for (size_t i = 0; i < trace->streams.len; i++)
        if (!trace->streams.at[i]->is_done)
            return false;
    return !trace->is_abandoned;
}

void gw_trace_tick(struct gw_trace *trace, uint64_t now_ms, uint64_t patience_ms)
{
    bool is_holding_back = false;
    trace->now_ms = now_ms;
    patience_ms = trace->holder ? UINT64_MAX : patience_ms;
    for (size_t i = 0; i < trace->streams.len; i++) {
        struct gw_stream *stream = trace->streams.at[i];
        stream->status.heard_ms = stream->status.heard_ms ? stream->status.heard_ms : now_ms;
        is_holding_back |= stream->has_event || stream->queue;
    }
    for (size_t i = 0; i < trace->streams.len; i++) {
        struct gw_stream *stream = trace->streams.at[i];
        if (!is_holding_back || patience_ms == UINT64_MAX || stream->heard != stream->heard_at_tick ||
            !stream->silent_since_ms || stream->has_event || stream->queue)
            stream->silent_since_ms = now_ms;
        stream->heard_at_tick = stream->heard;
    }
    while (trace->heap.len) {
        struct gw_stream *stream = trace->heap.at[0].stream;
        if (stream->is_ended || now_ms - stream->silent_since_ms < patience_ms)
            break;
        trace->stats.counters.of[GW_COUNTER_STREAM_STALLS]++;
        gw_stream_blind(stream, stream->bound_ns);
        remove_top(trace);
    }
}
