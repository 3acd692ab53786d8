/* Merges the streams of a trace in time order. Memory is one batch of events per stream. */
#include "transport/stream.h"

#define MERGED_EVENTS 256
#define CLOCK_JITTER_NS 100000 /* An event that is no further out of order is only held at the merge's time. */

static struct gw_contender contender_of(struct gw_stream *stream)
{
    return (struct gw_contender){ stream->has_event ? 2 * stream->decoded.next->time_ns
                                                    : 2 * GW_MIN(stream->bound_ns, GW_TIME_MAX - 1) + 1,
                                  stream };
}

void gw_merge_join(struct gw_trace *trace, struct gw_stream *stream)
{
    gw_tournament_reserve(&trace->merge, trace->streams.len);
    gw_tournament_enter(&trace->merge, stream->status.index, contender_of(stream));
    stream->is_merged = true;
    const bool is_ordinary = stream->has_event && !stream->is_blind && !stream->repeats;
    stream->ordinary_end = is_ordinary ? stream->decoded.end - 1 : stream->decoded.next;
}

static void leave(struct gw_trace *trace, struct gw_stream *stream)
{
    gw_tournament_enter(&trace->merge, stream->status.index, GW_NO_CONTENDER);
    stream->is_merged = false;
}

static void move_on(struct gw_trace *trace, struct gw_stream *stream)
{
    gw_stream_advance(stream);
    if (stream->is_done)
        leave(trace, stream);
    else
        gw_merge_join(trace, stream);
}

static struct gw_stream *first_stream(const struct gw_trace *trace)
{
    return gw_tournament_winner(&trace->merge).who;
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
 * followed. */
static void admit(struct gw_trace *trace, struct gw_stream *stream, int64_t time_ns)
{
    const bool in_order = time_ns >= trace->now_ns;
    if (time_ns - trace->now_ns >= GW_SILENCE_NS_MIN)
        gw_closings_silence(trace, time_ns);
    if (stream->is_blind && in_order)
        gw_stream_unblind(stream, time_ns);
    if (!in_order)
        note_disorder(trace, stream, trace->now_ns - time_ns);
}

static bool is_counted(const struct gw_trace *trace, int64_t time_ns)
{
    return time_ns >= trace->opts.count_from_ns && time_ns < trace->opts.count_to_ns;
}

/* Takes a stream's next event, whatever is odd about it. Returns where the next one goes. */
static struct gw_event *take_any(struct gw_trace *trace, struct gw_stream *stream, struct gw_event *out)
{
    *out = *stream->decoded.next++;
    const int64_t time_ns = stream->bound_ns = out->time_ns;
    trace->stats.first_ns = trace->stats.first_ns == GW_TIME_MAX ? time_ns : trace->stats.first_ns;
    trace->stats.events += !stream->repeats && is_counted(trace, time_ns);
    stream->status.events += !stream->repeats;
    stream->repeats -= stream->repeats && stream->repeats != GW_EVENTS_ALL;
    admit(trace, stream, time_ns);
    out->time_ns = trace->now_ns = trace->stats.last_ns = GW_MAX(time_ns, trace->now_ns);
    return out + (out->handler != GW_NONE && !stream->is_blind);
}

/* Up to this time, nothing about the trace makes an event odd. */
static int64_t ordinary_until_ns(const struct gw_trace *trace)
{
    const int64_t now_ns = trace->now_ns, from_ns = trace->opts.count_from_ns, to_ns = trace->opts.count_to_ns;
    const int64_t counted_alike_ns = now_ns < from_ns ? from_ns - 1 : now_ns < to_ns ? to_ns - 1 : GW_TIME_MAX;
    const int64_t ungated_ns = (trace->gate_key - 1) >> 1;
    return GW_MIN(GW_MIN(now_ns + GW_SILENCE_NS_MIN - 1, counted_alike_ns),
                  GW_MIN(ungated_ns, trace->stats.read_until_ns));
}

/* Takes at most `*budget` events, up to one that is odd or the last of its stream's batch. */
GW_APART struct gw_event *take_ordinary(struct gw_trace *trace, struct gw_event *out, size_t *budget, int64_t until_ns)
{
    const struct gw_tournament tournament = trace->merge;
    struct gw_stream *stream = first_stream(trace);
    int64_t now_ns = trace->now_ns;
    size_t left = *budget;
    for (; left && stream->decoded.next < stream->ordinary_end; left--) {
        const struct gw_event *event = stream->decoded.next;
        if (GW_UNLIKELY(event->time_ns < now_ns || event->time_ns > until_ns))
            break;
        stream->decoded.next++;
        stream->bound_ns = now_ns = event->time_ns;
        stream->status.events++;
        *out = *event;
        out += event->handler != GW_NONE;
        stream = gw_tournament_enter(&tournament, stream->status.index,
                                     (struct gw_contender){ 2 * event[1].time_ns, stream })
                     .who;
    }
    trace->stats.events += is_counted(trace, now_ns) ? *budget - left : 0;
    trace->now_ns = trace->stats.last_ns = now_ns;
    *budget = left;
    return out;
}

/* Gives the sink one batch. It ends before any stream's own does, since the next one overwrites the events' fields. */
static size_t give_batch(struct gw_trace *trace, struct gw_stream *first, size_t budget, int64_t until_ns)
{
    struct gw_event merged[MERGED_EVENTS];
    const size_t allowed = GW_MIN(budget, MERGED_EVENTS);
    size_t left = allowed - 1;
    struct gw_event *end = take_any(trace, first, merged);
    const bool has_more = first->decoded.next < first->decoded.end;
    if (has_more) {
        gw_merge_join(trace, first);
        end = take_ordinary(trace, end, &left, GW_MIN(ordinary_until_ns(trace), until_ns));
    }
    if (end > merged)
        trace->sink.on_events(trace->sink.ctx, merged, (size_t)(end - merged));
    if (!has_more)
        move_on(trace, first);
    return budget - (allowed - left);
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
    trace->stats.unread_until_ns = first_stream(trace) ? GW_TIME_MIN : trace->stats.unread_until_ns;
    return GW_TRACE_DONE;
}

/* At the end of the part that is read. The packets that are open there are done as far as they have been given. */
GW_APART enum gw_trace_status finish_early(struct gw_trace *trace)
{
    for (size_t i = 0; i < trace->streams.len; i++) {
        struct gw_stream *stream = trace->streams.at[i];
        if (stream->current && stream->status.events > stream->events_before_packet)
            gw_stream_tell_packet_done(stream, stream->current);
        stream->events_before_packet = stream->status.events;
    }
    return finish(trace);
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

static void tell_progress(const struct gw_trace *trace, int64_t time_ns)
{
    if (trace->sink.on_progress)
        trace->sink.on_progress(trace->sink.ctx, time_ns);
}

int64_t gw_trace_next_ns(const struct gw_trace *trace)
{
    return GW_MIN(gw_tournament_winner(&trace->merge).key, trace->gate_key) >> 1;
}

enum gw_trace_status gw_trace_run(struct gw_trace *trace, size_t budget)
{
    return gw_trace_run_until(trace, budget, GW_TIME_MAX);
}

enum gw_trace_status gw_trace_run_until(struct gw_trace *trace, size_t budget, int64_t until_ns)
{
    if (trace->holder && !trace->holder->run(trace))
        return GW_TRACE_WAITING;
    for (struct gw_stream *stream; (stream = first_stream(trace));) {
        const int64_t key = gw_tournament_winner(&trace->merge).key;
        if (GW_UNLIKELY(trace->now_ns > trace->stats.read_until_ns))
            return finish_early(trace);
        if (!budget)
            return GW_TRACE_BUSY;
        if (gw_trace_next_ns(trace) > until_ns) {
            tell_progress(trace, until_ns);
            return GW_TRACE_BUSY;
        }
        if (GW_UNLIKELY(key >= trace->gate_key) && trace->gate_key != INT64_MAX) {
            if (!trace->gate.run(trace->gate.ctx, key, &budget))
                return GW_TRACE_WAITING;
        } else if (stream->has_event) {
            budget = give_batch(trace, stream, budget, until_ns);
        } else {
            move_on(trace, stream);
            if (!stream->has_event && !stream->is_done && contender_of(stream).key == key) {
                tell_progress(trace, stream->bound_ns);
                return GW_TRACE_WAITING;
            }
        }
    }
    return run_out(trace, budget);
}

void *gw_trace_awaited(const struct gw_trace *trace)
{
    const struct gw_stream *stream = first_stream(trace);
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
    for (struct gw_stream *stream; (stream = first_stream(trace));) {
        if (stream->is_ended || now_ms - stream->silent_since_ms < patience_ms)
            break;
        trace->stats.counters.of[GW_COUNTER_STREAM_STALLS]++;
        gw_stream_blind(stream, stream->bound_ns);
        leave(trace, stream);
    }
}
