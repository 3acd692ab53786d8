#include "transport/handover/held.h"

#include <stdlib.h>

#define HELD_NS (4 * GW_NS_PER_S) /* Of an old trace. Sessions overlap for less, unless their timers are slow. */
#define HELD_BYTES_MAX (64u << 20)
#define AHEAD_NS (250 * GW_NS_PER_MS) /* How far an heir is read past the old trace, for twins that came late. */
#define OUTLIVED_NS GW_NS_PER_S
#define STOPPED_NS (500 * GW_NS_PER_MS) /* Longer than a thread is held up between an event's two records. */
#define SILENT_MS 15000
#define EXPECTED_MS 10000
#define READY_MS 5000 /* For an heir's packets, once the old trace has ended. */

static const struct gw_holder holder;

static struct gw_handover *handover_of(struct gw_trace *trace)
{
    if (!trace->handover) {
        trace->holder = &holder;
        trace->handover = GW_NEW(struct gw_handover);
        for (size_t i = 0; i < trace->streams.len; i++) {
            struct gw_stream *stream = trace->streams.at[i];
            stream->last_held = stream->last_pushed;
            stream->is_end_told |= stream->is_ended;
            trace->held_ns = GW_MAX(trace->held_ns, stream->status.told_ns);
        }
    }
    return trace->handover;
}

static bool is_end_held(const struct gw_stream *stream)
{
    return stream->held.len && stream->held.at[stream->held.len - 1].kind == GW_HELD_END;
}

static size_t count_ends(const struct gw_trace *trace)
{
    size_t count = 0;
    for (size_t i = 0; i < trace->streams.len; i++)
        count += trace->streams.at[i]->is_end_told;
    return count;
}

static bool has_ended(const struct gw_trace *trace)
{
    return (trace->streams.len || trace->is_stopping) && count_ends(trace) == trace->streams.len;
}

static size_t bytes_of(const struct gw_held_item *item)
{
    return sizeof *item + (item->packet && !item->packet->path ? item->packet->len : 0);
}

static void take_off(struct gw_stream *stream, size_t count)
{
    stream->held.len -= count;
    if (count)
        memmove(stream->held.at, stream->held.at + count, stream->held.len * sizeof *stream->held.at);
}

static void pass_on(struct gw_stream *stream, const struct gw_held_item *item)
{
    stream->trace->handover->is_passing = true;
    if (item->kind == GW_HELD_PACKET)
        gw_stream_push(stream, item->packet);
    else if (item->kind == GW_HELD_BEACON)
        gw_stream_beacon(stream, item->time_ns);
    else if (item->kind == GW_HELD_DAMAGE)
        gw_stream_damaged(stream);
    else
        gw_stream_end(stream);
    stream->trace->handover->is_passing = false;
}

/* Gives the stream what is too old to hold, and lets the merge go as far as is safe. */
static void release_old(struct gw_stream *stream)
{
    const int64_t until_ns = gw_add_ns(stream->status.told_ns, -HELD_NS);
    const size_t bytes_max = HELD_BYTES_MAX / stream->trace->streams.len;
    size_t count = 0;
    for (;
         count + 1 < stream->held.len && (stream->held.at[count].time_ns < until_ns || stream->held_bytes > bytes_max);
         count++) {
        stream->held_bytes -= bytes_of(&stream->held.at[count]);
        pass_on(stream, &stream->held.at[count]);
    }
    take_off(stream, count);
    if (stream->held.len && stream->held.at[0].kind != GW_HELD_DAMAGE)
        gw_stream_bound(
            stream, GW_MIN(until_ns, stream->held.at[0].packet ? stream->held.at[0].packet->info.begin_ns : until_ns));
}

static void release_all(struct gw_trace *trace)
{
    for (size_t i = 0; i < trace->streams.len; i++) {
        struct gw_stream *stream = trace->streams.at[i];
        for (size_t k = 0; k < stream->held.len; k++)
            pass_on(stream, &stream->held.at[k]);
        stream->held.len = stream->held_bytes = 0;
    }
}

/* For an heir: no cut can be that early. */
static void drop_before(struct gw_stream *stream, int64_t time_ns)
{
    size_t count = 0;
    for (; count < stream->held.len && stream->held.at[count].kind != GW_HELD_END &&
           stream->held.at[count].time_ns < time_ns;
         count++) {
        struct gw_packet *packet = stream->held.at[count].packet;
        stream->held_bytes -= bytes_of(&stream->held.at[count]);
        stream->discarded_before = packet && packet->info.discarded ? packet->info.discarded : stream->discarded_before;
        gw_packet_unref(packet);
    }
    take_off(stream, count);
}

static bool hold(struct gw_stream *stream, struct gw_held_item item)
{
    struct gw_trace *trace = stream->trace;
    struct gw_handover *handover = trace->handover;
    if (handover->is_passing)
        return false;
    /* A new connection brings packets again, and a relay repeats its last beacon. */
    const bool is_stale = item.packet
                              ? stream->last_held.end_ns && gw_mark_compare(&item.packet->info, &stream->last_held) <= 0
                              : item.kind == GW_HELD_BEACON && item.time_ns <= stream->status.told_ns;
    stream->is_end_told |= item.kind == GW_HELD_END;
    if (is_stale || stream->is_ended || is_end_held(stream)) {
        gw_packet_unref(item.packet);
        return true;
    }
    if (item.packet) {
        stream->status.told_packet_ns = item.time_ns;
        stream->last_held = gw_mark_of(&item.packet->info, 0);
        stream->first_held_ns = GW_MIN(stream->first_held_ns, item.packet->info.begin_ns);
    }
    stream->status.told_ns = item.time_ns = GW_MAX(stream->status.told_ns, item.time_ns);
    trace->held_ns = GW_MAX(trace->held_ns, item.time_ns);
    stream->status.heard_ms = trace->now_ms;
    stream->status.packet_ms = item.packet ? trace->now_ms : stream->status.packet_ms;
    stream->status.is_ended = item.kind == GW_HELD_END;
    handover->told_ms = trace->now_ms;
    if (handover->elder && item.kind == GW_HELD_BEACON && stream->held.len &&
        stream->held.at[stream->held.len - 1].kind == GW_HELD_BEACON)
        stream->held_bytes -= bytes_of(&stream->held.at[--stream->held.len]);
    *GW_PUSH(stream->held) = item;
    stream->held_bytes += bytes_of(&item);
    if (handover->is_void)
        drop_before(stream, GW_TIME_MAX);
    else if (handover->elder)
        drop_before(stream, GW_MIN(handover->elder->now_ns, gw_add_ns(handover->elder->held_ns, -2 * HELD_NS)));
    else
        release_old(stream);
    return true;
}

static bool is_ahead(const struct gw_stream *stream)
{
    const struct gw_trace *elder = stream->trace->handover->elder;
    return elder && stream->status.told_ns > gw_add_ns(elder->held_ns, AHEAD_NS);
}

static size_t count_queued(const struct gw_stream *stream, size_t queued, size_t held)
{
    /* The merge can be waiting for the last packet of one stream, which is held until the others have ended too. */
    return is_ahead(stream) ? held : stream->trace->handover->is_draining ? 0 : queued;
}

static void ask_for_more(const struct gw_trace *trace)
{
    for (size_t i = 0; i < trace->streams.len; i++) {
        const struct gw_stream *stream = trace->streams.at[i];
        if (stream->opts.on_taken && !stream->is_end_told)
            stream->opts.on_taken(stream->opts.ctx);
    }
}

void gw_trace_expect_heir(struct gw_trace *trace)
{
    struct gw_handover *handover = handover_of(trace);
    handover->is_expecting = !handover->heir;
    handover->expected_ms = trace->now_ms;
}

void gw_trace_add_heir(struct gw_trace *trace, struct gw_trace *heir)
{
    while (handover_of(trace)->heir)
        trace = trace->handover->heir;
    trace->handover->heir = heir;
    trace->handover->is_expecting = false;
    handover_of(heir)->elder = trace;
    heir->opts.on_classes = NULL;
    heir->inheritance.has_offset = true;
    heir->inheritance.offset_ns = trace->decoder.channels.at[0]->offset_ns;
    gw_lineage_join(trace, heir);
}

bool gw_trace_is_handing_over(const struct gw_trace *trace)
{
    return trace->handover && !trace->handover->is_void;
}

bool gw_trace_waits_for_other(const struct gw_trace *trace)
{
    return trace->handover && trace->handover->is_waiting;
}

void gw_trace_pass_over(struct gw_trace *trace)
{
    trace->inheritance.begins_ns = GW_TIME_MAX;
    trace->has_given_way = true;
}

bool gw_trace_has_given_way(const struct gw_trace *trace)
{
    return trace->has_given_way;
}

bool gw_trace_is_outlived(const struct gw_trace *trace)
{
    return trace->is_outlived;
}

/* Takes an heir out of the line. */
static void make_void(struct gw_trace *heir)
{
    struct gw_handover *handover = heir->handover;
    handover->elder->handover->heir = handover->heir;
    if (handover->heir)
        handover->heir->handover->elder = handover->elder;
    *handover = (struct gw_handover){ .is_void = true };
    heir->has_given_way = true;
    for (size_t i = 0; i < heir->streams.len; i++)
        drop_before(heir->streams.at[i], GW_TIME_MAX);
}

static void stop_holding(struct gw_trace *trace)
{
    release_all(trace);
    free(trace->handover);
    trace->handover = NULL;
    trace->holder = NULL;
}

static bool is_ready(const struct gw_trace *trace, const struct gw_trace *heir)
{
    const struct gw_handover *handover = trace->handover;
    if (trace->is_stopping || !trace->now_ms ||
        (handover->ended_ms && trace->now_ms - handover->ended_ms >= READY_MS) || has_ended(heir))
        return true;
    const int64_t until_ns = gw_add_ns(gw_last_packet_ns(trace), AHEAD_NS);
    for (size_t i = 0; i < trace->streams.len; i++) {
        const struct gw_stream *stream = gw_counterpart(heir, trace->streams.at[i]);
        if (!stream || stream->status.told_ns <= until_ns)
            return false;
    }
    return true;
}

/* Whether the heir was recording before the trace ended. */
static bool overlaps(const struct gw_trace *trace, const struct gw_trace *heir)
{
    int64_t begin_ns = GW_TIME_MAX;
    for (size_t i = 0; i < heir->streams.len; i++)
        begin_ns = GW_MIN(begin_ns, heir->streams.at[i]->first_held_ns);
    return begin_ns == GW_TIME_MAX || begin_ns <= trace->held_ns;
}

/* A relay can keep a session that has been destroyed. Its streams then show none of what the heir goes on recording, or
 * fall silent. A silence from before the heir began is a consumer that is behind. */
static bool has_stopped(const struct gw_trace *trace, const struct gw_trace *heir)
{
    const struct gw_handover *handover = trace->handover;
    const int64_t from_ns = gw_add_ns(gw_last_packet_ns(trace), STOPPED_NS);
    const bool is_silent = handover->told_ms && trace->now_ms - handover->told_ms >= SILENT_MS && overlaps(trace, heir);
    int64_t idle_ns = GW_TIME_MAX;
    for (size_t i = 0; !is_silent && i < trace->streams.len; i++)
        idle_ns = GW_MIN(idle_ns, gw_add_ns(trace->streams.at[i]->status.told_ns, -STOPPED_NS));
    return trace->streams.len && trace->streams.at[0]->opts.timer_ns && idle_ns > from_ns &&
           gw_holds_event(heir, from_ns, idle_ns);
}

static void cut(struct gw_trace *trace, struct gw_trace *heir)
{
    const bool is_seamless = overlaps(trace, heir);
    for (size_t i = 0; i < trace->streams.len; i++) {
        struct gw_stream *stream = trace->streams.at[i];
        stream->has_heir = is_seamless && gw_counterpart(heir, stream);
        if (!is_end_held(stream))
            *GW_PUSH(stream->held) = (struct gw_held_item){ GW_HELD_END, stream->status.told_ns };
    }
    if (is_seamless)
        gw_cut(trace, heir);
    trace->handover->is_cut = true;
    release_all(trace);
}

static bool run(struct gw_trace *trace)
{
    struct gw_handover *handover = trace->handover;
    handover->is_waiting = handover->elder;
    if (handover->elder || handover->is_cut)
        return handover->is_cut;
    handover->is_draining = count_ends(trace) > 0;
    if (handover->is_draining || handover->is_void)
        ask_for_more(trace);
    const bool is_over = has_ended(trace);
    if (handover->is_void) {
        if (is_over)
            stop_holding(trace);
        return is_over;
    }
    /* Time may not have been told yet. */
    handover->expected_ms = handover->expected_ms ? handover->expected_ms : trace->now_ms;
    handover->ended_ms = is_over && handover->ended_ms ? handover->ended_ms : is_over ? trace->now_ms : 0;
    while (handover->heir) {
        ask_for_more(handover->heir);
        if (!has_ended(handover->heir) ||
            gw_add_ns(handover->heir->held_ns, is_over ? 0 : OUTLIVED_NS) > trace->held_ns)
            break;
        handover->heir->is_outlived = true;
        make_void(handover->heir);
    }
    const bool is_expecting = handover->is_expecting && !trace->is_stopping && (trace->now_ms || !is_over) &&
                              trace->now_ms - handover->expected_ms < (is_over ? READY_MS : EXPECTED_MS);
    if (!handover->heir && !is_expecting)
        stop_holding(trace);
    else if (handover->heir && (is_over || has_stopped(trace, handover->heir)) && is_ready(trace, handover->heir))
        cut(trace, handover->heir);
    else
        handover->is_waiting = is_over;
    return true;
}

static void inherit_streams(const struct gw_trace *trace, struct gw_trace *heir)
{
    for (size_t i = 0; i < heir->streams.len; i++) {
        struct gw_stream *stream = heir->streams.at[i];
        const struct gw_stream *old = gw_counterpart(trace, stream);
        stream->is_blind = old && old->is_blind;
        if (old)
            stream->blind = old->blind;
        else
            gw_stream_blind(stream, trace->now_ns);
    }
}

static bool finish(struct gw_trace *trace)
{
    struct gw_trace *heir = trace->handover->heir;
    if (!trace->handover->is_cut)
        return false;
    *trace->handover = (struct gw_handover){ .is_void = true };
    if (!heir)
        return has_ended(trace);
    struct gw_trace_stats stats = trace->stats;
    for (size_t i = 0; i < GW_COUNT(stats.counters.of); i++)
        stats.counters.of[i] += heir->stats.counters.of[i];
    trace->stats = heir->stats;
    trace->stats.counters = (struct gw_counters){ 0 };
    heir->stats = stats;
    heir->sink = trace->sink;
    heir->opts = trace->opts;
    heir->now_ns = trace->now_ns;
    heir->longest_silence_ns = trace->longest_silence_ns;
    heir->has_shown_timer = trace->has_shown_timer;
    inherit_streams(trace, heir);
    trace->opts = (struct gw_trace_opts){ 0 };
    trace->sink = (struct gw_sink){ 0 };
    trace->has_given_way = true;
    heir->handover->elder = NULL;
    gw_trace_remove_gate(trace);
    gw_trace_remove_gate(heir);
    if (heir->opts.on_handover)
        heir->opts.on_handover(heir->opts.ctx, heir);
    gw_trace_metadata_done(heir);
    if (!heir->handover->heir && !heir->handover->is_expecting)
        stop_holding(heir);
    for (size_t i = 0; heir->handover && i < heir->streams.len; i++)
        release_old(heir->streams.at[i]);
    ask_for_more(heir);
    return has_ended(trace);
}

/* A cut cannot be taken back, so it takes those that have been made to their end. Returns the first of the line. */
static struct gw_trace *finish_cuts(struct gw_trace *trace)
{
    while (trace->handover->elder)
        trace = trace->handover->elder;
    while (trace->handover && trace->handover->is_cut && trace->handover->heir) {
        struct gw_trace *heir = trace->handover->heir;
        trace->is_stopping = true;
        gw_trace_run(trace, SIZE_MAX);
        trace = heir;
    }
    return trace;
}

void gw_trace_put_off(struct gw_trace *trace)
{
    struct gw_trace *first = trace->handover ? finish_cuts(trace) : trace;
    if (!first->handover || first->handover->is_void || first->handover->is_cut || first->handover->elder)
        return;
    while (first->handover->heir)
        make_void(first->handover->heir);
    for (size_t i = 0; i < first->streams.len; i++) {
        struct gw_stream *stream = first->streams.at[i];
        while (stream->held.len)
            gw_packet_unref(stream->held.at[--stream->held.len].packet);
    }
    stop_holding(first);
}

static void abandon(struct gw_trace *trace)
{
    if (trace->handover->elder)
        finish_cuts(trace);
    if (trace->handover && trace->handover->elder)
        make_void(trace);
    while (trace->handover && trace->handover->heir && !trace->handover->is_cut && !has_ended(trace))
        make_void(trace->handover->heir);
}

static void let_go(struct gw_trace *trace)
{
    if (trace->handover->elder)
        make_void(trace);
    while (trace->handover->heir)
        make_void(trace->handover->heir);
    for (size_t i = 0; i < trace->streams.len; i++)
        drop_before(trace->streams.at[i], GW_TIME_MAX);
    free(trace->handover);
}

static const struct gw_holder holder = { hold, count_queued, run, finish, abandon, let_go };
