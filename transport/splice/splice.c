#include "transport/splice/splice.h"

#include "transport/splice/settle.h"

#include <stdlib.h>

/* How long a thread can be held up between its two stamps: by interrupts, or in user space by other threads. */
#define KERNEL_REACH_NS (50 * GW_NS_PER_MS)
#define USER_REACH_NS (500 * GW_NS_PER_MS)
#define IDLE_HISTORY_BYTES (8u << 20) /* Of a stream's packets that the merge has passed, while nothing is lost. */
#define BLAME_WAIT_MS 2000            /* For the packet that may show the one before it to have lost events. */

/* A stream, as the splice follows it. */
struct tap {
    struct gw_stream *stream;
    struct gw_group *group;
    struct gw_history history;
    struct gw_open_loss *open; /* It has holes, and the count is still to come. */
    int64_t lost_until_ns;     /* The end of its last loss. */
    int64_t blamed_from_ns;    /* A later packet can still show a loss from then on. */
};

struct due_event {
    struct gw_single single;
    uint64_t order;
};

struct gw_splice {
    struct gw_trace *trace;
    struct gw_splice_opts opts;
    GW_VECTOR(struct tap *) taps; /* By the stream's index. NULL before its first packet. */
    GW_VECTOR(struct gw_group *) groups;
    struct gw_pairings pairings;
    GW_VECTOR(struct due_event) due; /* A heap. */
    uint64_t added;
    int64_t hold_ns; /* The merge does not reach this time. */
    struct gw_cursor cursor;
};

static bool is_earlier(const struct due_event *a, const struct due_event *b)
{
    return a->single.time_ns != b->single.time_ns ? a->single.time_ns < b->single.time_ns : a->order < b->order;
}

static void add_due(struct gw_splice *splice, const struct gw_single *single)
{
    const struct due_event event = { *single, splice->added++ };
    size_t at = splice->due.len;
    *GW_PUSH(splice->due) = event;
    for (; at && is_earlier(&event, &splice->due.at[(at - 1) / 2]); at = (at - 1) / 2)
        splice->due.at[at] = splice->due.at[(at - 1) / 2];
    splice->due.at[at] = event;
    gw_packet_ref(single->packet);
}

static struct gw_single take_due(struct gw_splice *splice)
{
    struct due_event *heap = splice->due.at;
    const struct gw_single first = heap[0].single;
    const size_t len = --splice->due.len;
    size_t at = 0;
    for (size_t child = 1; child < len; child = 2 * at + 1) {
        child += child + 1 < len && is_earlier(&heap[child + 1], &heap[child]);
        if (!is_earlier(&heap[child], &heap[len]))
            break;
        heap[at] = heap[child];
        at = child;
    }
    heap[at] = heap[len];
    return first;
}

/* These two are keys of the merge. Of two events at one time, the trace's own goes first. */
static int64_t hold_key(const struct gw_splice *splice)
{
    return splice->hold_ns == GW_TIME_MAX ? INT64_MAX : 2 * splice->hold_ns;
}

static int64_t due_key(const struct gw_splice *splice)
{
    return splice->due.len ? 2 * splice->due.at[0].single.time_ns + 1 : INT64_MAX;
}

static void tell_merge(struct gw_splice *splice)
{
    splice->trace->gate_key = GW_MIN(hold_key(splice), due_key(splice));
}

static struct gw_group *group_of(struct gw_splice *splice, struct gw_stream *stream)
{
    const struct gw_trace_info *info = &splice->trace->decoder.metadata.schema.info;
    const bool is_single = gw_trace_may_be_kernel(info);
    for (size_t i = 0; !is_single && i < splice->groups.len; i++)
        if (splice->groups.at[i]->channel == stream->opts.decl)
            return splice->groups.at[i];
    struct gw_group *group = *GW_PUSH(splice->groups) = GW_NEW(struct gw_group);
    *group = (struct gw_group){ .trace = splice->trace,
                                .snapshots = splice->opts.snapshots,
                                .channel = stream->opts.decl,
                                .stream = stream,
                                .pairings = &splice->pairings,
                                .is_single = is_single,
                                .reach_ns = is_single ? KERNEL_REACH_NS : USER_REACH_NS,
                                .settled_ns = GW_TIME_MIN,
                                .strays_from_ns = GW_TIME_MIN };
    return group;
}

static struct tap *tap_of(struct gw_splice *splice, struct gw_stream *stream)
{
    while (splice->taps.len <= stream->status.index)
        *GW_PUSH(splice->taps) = NULL;
    struct tap **tap = &splice->taps.at[stream->status.index];
    if (!*tap) {
        *tap = GW_NEW(struct tap);
        **tap = (struct tap){ .stream = stream,
                              .group = group_of(splice, stream),
                              .history = { .cpu = stream->status.cpu, .dropped_until_ns = GW_TIME_MIN },
                              .lost_until_ns = GW_TIME_MIN,
                              .blamed_from_ns = GW_TIME_MAX };
        *GW_PUSH((*tap)->group->histories) = &(*tap)->history;
    }
    return *tap;
}

static struct gw_open_loss *open_loss(struct gw_splice *splice, struct gw_stream *stream, int64_t begin_ns,
                                      int64_t end_ns)
{
    struct tap *tap = tap_of(splice, stream);
    if (!tap->open) {
        tap->open = GW_NEW(struct gw_open_loss);
        *tap->open = (struct gw_open_loss){ .stream = stream,
                                            .begin_ns = GW_TIME_MAX,
                                            .end_ns = GW_TIME_MIN,
                                            .outer_begin_ns = GW_TIME_MAX,
                                            .outer_end_ns = GW_TIME_MIN,
                                            .since_ms = splice->trace->now_ms,
                                            .snapshots_before = splice->opts.snapshots->added };
    }
    struct gw_open_loss *loss = tap->open;
    loss->begin_ns = GW_MIN(loss->begin_ns, begin_ns);
    loss->end_ns = GW_MAX(loss->end_ns, end_ns);
    loss->outer_begin_ns = GW_MIN(loss->outer_begin_ns, begin_ns);
    loss->outer_end_ns = GW_MAX(loss->outer_end_ns, end_ns);
    return loss;
}

static void on_hole(void *ctx, struct gw_stream *stream, const struct gw_hole *hole)
{
    struct gw_open_loss *loss = open_loss(ctx, stream, hole->begin_ns, hole->end_ns);
    *GW_PUSH(loss->holes) = *hole;
}

static void on_gap(void *ctx, struct gw_stream *stream, const struct gw_gap *gap)
{
    struct gw_open_loss *loss = open_loss(ctx, stream, gap->begin_ns, gap->end_ns);
    *GW_PUSH(loss->gaps) = *gap;
    loss->outer_begin_ns = GW_MIN(loss->outer_begin_ns, gap->outer_begin_ns);
    loss->outer_end_ns = GW_MAX(loss->outer_end_ns, gap->outer_end_ns);
    if (gap->cause != GW_GAP_DISCARDED)
        loss->count = GW_COUNT_UNKNOWN;
    else if (gap->events_lost != GW_COUNT_UNKNOWN)
        loss->count = gw_add_saturated(loss->count, gap->events_lost);
}

/* The two stamps of an event differ, so the recorder's can lie a little outside the hole that the event was lost in. */
static void widen_nearest(struct gw_hole *holes, size_t count, const struct gw_single *event)
{
    struct gw_hole *nearest = NULL;
    int64_t least_ns = GW_TIME_MAX;
    for (struct gw_hole *hole = holes; hole < holes + count && least_ns > 0; hole++) {
        const int64_t distance_ns = GW_MAX(hole->begin_ns - event->time_ns, event->time_ns + 1 - hole->end_ns);
        if (hole->models & event->cls->models && distance_ns < least_ns) {
            nearest = hole;
            least_ns = distance_ns;
        }
    }
    if (nearest) {
        nearest->begin_ns = GW_MIN(nearest->begin_ns, event->time_ns);
        nearest->end_ns = GW_MAX(nearest->end_ns, event->time_ns + 1);
    }
}

static void give_holes(const struct gw_splice *splice, struct gw_open_loss *loss, uint32_t recovered_models)
{
    const struct gw_sink *sink = &splice->trace->sink;
    for (size_t i = 0; i < loss->holes.len; i++) {
        struct gw_hole left = loss->holes.at[i];
        left.models &= ~recovered_models;
        left.events_lost -= left.events_lost > loss->events.len ? loss->events.len : 0;
        if (left.models)
            gw_trace_give_hole(splice->trace, &left);
        loss->holes.at[i].models &= recovered_models;
    }
    for (size_t i = 0; i < loss->events.len; i++)
        widen_nearest(loss->holes.at, loss->holes.len, &loss->events.at[i]);
    for (size_t i = 0; sink->on_recovered && i < loss->holes.len; i++)
        if (loss->holes.at[i].models)
            sink->on_recovered(sink->ctx, &loss->holes.at[i]);
}

static void report(const struct gw_splice *splice, const struct gw_open_loss *loss, enum gw_recovery_result result)
{
    if (!splice->opts.on_spliced || !loss->gaps.len)
        return;
    struct gw_spliced_event *events = gw_alloc(loss->events.len, sizeof *events);
    for (size_t i = 0; i < loss->events.len; i++) {
        const struct gw_single *single = &loss->events.at[i];
        events[i] = (struct gw_spliced_event){ .time_ns = single->time_ns,
                                               .cpu = single->cpu,
                                               .id = single->cls->ids[GW_SIDE_TRACE],
                                               .recorded_id = single->cls->ids[GW_SIDE_RECORDER],
                                               .decoder = loss->pairing->printers[GW_SIDE_RECORDER].decoder,
                                               .packet = single->packet,
                                               .at_bits = single->at_bits };
    }
    const bool is_counted = result == GW_RECOVERY_WHOLE && loss->count != GW_COUNT_UNKNOWN;
    splice->opts.on_spliced(splice->opts.ctx,
                            &(struct gw_spliced){ .stream = &loss->stream->status,
                                                  .gaps = loss->gaps.at,
                                                  .gap_count = loss->gaps.len,
                                                  .result = result,
                                                  .events_recovered = is_counted ? loss->count : loss->events.len,
                                                  .events = events,
                                                  .event_count = loss->events.len });
    free(events);
}

static void conclude(struct gw_splice *splice, struct gw_open_loss *loss, enum gw_recovery_result result)
{
    give_holes(splice, loss, gw_recovery_has_worked(result) ? loss->pairing->models : 0);
    for (size_t i = 0; i < loss->events.len; i++)
        if (loss->events.at[i].cls->code.handler != GW_NONE)
            add_due(splice, &loss->events.at[i]);
    report(splice, loss, result);
    gw_open_loss_free(loss);
}

/* Its holes have all been given. With no gap, they only said that the time might not have been observed. */
static void close_loss(struct gw_splice *splice, struct tap *tap)
{
    struct gw_open_loss *loss = tap->open, **place = &tap->group->losses;
    tap->open = NULL;
    if (!loss->gaps.len) {
        conclude(splice, loss, GW_RECOVERY_NOT_SPANNED);
        return;
    }
    loss->outer_begin_ns = GW_MAX(loss->outer_begin_ns, tap->lost_until_ns + 1);
    tap->lost_until_ns = loss->outer_end_ns;
    if (tap->group->last_loss && tap->group->last_loss->outer_begin_ns <= loss->outer_begin_ns)
        place = &tap->group->last_loss->next;
    while (*place && (*place)->outer_begin_ns <= loss->outer_begin_ns)
        place = &(*place)->next;
    loss->next = *place;
    *place = tap->group->last_loss = loss;
    splice->opts.snapshots->are_wanted |= !tap->group->is_unrecorded;
}

static void trim_history(struct tap *tap)
{
    struct gw_history *history = &tap->history;
    const struct gw_group *group = tap->group;
    const int64_t now_ns = group->trace->now_ns;
    const int64_t before_ns = gw_add_ns(now_ns, -2 * group->reach_ns);
    size_t count = 0;
    /* The last packet before that time stays, for the twin of its last event. */
    for (; count + 1 < history->packets.len; count++) {
        struct gw_packet *packet = history->packets.at[count];
        const int64_t next_end_ns = history->packets.at[count + 1]->info.end_ns;
        const bool is_too_much = !group->losses && history->bytes > IDLE_HISTORY_BYTES && next_end_ns < now_ns;
        if (next_end_ns >= before_ns && !is_too_much)
            break;
        history->dropped_until_ns = packet->info.end_ns + 1;
        history->bytes -= sizeof *packet + packet->len;
        gw_packet_unref(packet);
    }
    history->dropped += count;
    history->packets.len -= count;
    if (count)
        memmove(history->packets.at, history->packets.at + count, history->packets.len * sizeof(struct gw_packet *));
}

static int64_t held_from_ns(const struct gw_splice *splice, const struct tap *tap)
{
    const struct gw_stream *stream = tap->stream;
    if (tap->open)
        return GW_MIN(tap->open->outer_begin_ns, GW_MIN(stream->loss.trusted_end_ns, tap->blamed_from_ns));
    const bool may_be_blamed = !stream->is_ended && stream->status.heard_ns <= stream->status.packet_ns &&
                               splice->trace->now_ms - stream->status.packet_ms < BLAME_WAIT_MS;
    return may_be_blamed ? tap->blamed_from_ns : GW_TIME_MAX;
}

static void on_packet(void *ctx, struct gw_stream *stream, struct gw_packet *packet)
{
    struct gw_splice *splice = ctx;
    struct tap *tap = tap_of(splice, stream);
    if (!gw_packet_is_empty(packet)) {
        *GW_PUSH(tap->history.packets) = gw_packet_ref(packet);
        tap->history.bytes += sizeof *packet + packet->len;
        trim_history(tap);
    }
    tap->blamed_from_ns = gw_loss_blamable_from_ns(&stream->loss);
    splice->hold_ns = GW_MIN(splice->hold_ns, held_from_ns(splice, tap));
    if (tap->open && !stream->loss.pending_count)
        close_loss(splice, tap);
    tell_merge(splice);
}

static bool is_overdue(const struct gw_splice *splice, struct gw_open_loss *loss)
{
    loss->since_ms = loss->since_ms ? loss->since_ms : splice->trace->now_ms; /* It came before the first tick. */
    return splice->trace->is_stopping || splice->trace->now_ms - loss->since_ms >= GW_SPLICE_WAIT_MS;
}

/* Decides what can be, of the losses that begin by a time, and finds where the merge must wait now. */
static void reconsider(struct gw_splice *splice, int64_t until_ns)
{
    for (size_t i = 0; i < splice->taps.len; i++) {
        struct tap *tap = splice->taps.at[i];
        while (tap && held_from_ns(splice, tap) <= until_ns &&
               gw_stream_await(tap->stream, tap->stream->status.heard_ns + 1))
            continue;
        if (tap && tap->open && (tap->stream->is_ended || is_overdue(splice, tap->open)))
            close_loss(splice, tap);
    }
    for (size_t i = 0; i < splice->groups.len; i++) {
        struct gw_group *group = splice->groups.at[i];
        enum gw_recovery_result result;
        for (struct gw_open_loss *loss; (loss = group->losses) && loss->outer_begin_ns <= until_ns &&
                                        gw_group_settle(group, loss, is_overdue(splice, loss), &result);) {
            struct gw_open_loss **place = &group->losses;
            while (*place != loss)
                place = &(*place)->next;
            *place = loss->next;
            group->last_loss = group->last_loss == loss ? NULL : group->last_loss;
            conclude(splice, loss,
                     result == GW_RECOVERY_LATE && splice->trace->is_stopping ? GW_RECOVERY_STOPPED : result);
        }
    }
    splice->hold_ns = GW_TIME_MAX;
    for (size_t i = 0; i < splice->taps.len; i++) {
        const struct tap *tap = splice->taps.at[i];
        if (tap)
            splice->hold_ns = GW_MIN(splice->hold_ns, held_from_ns(splice, tap));
        if (tap && tap->group->losses)
            splice->hold_ns = GW_MIN(splice->hold_ns, tap->group->losses->outer_begin_ns);
    }
}

static void give_event(struct gw_splice *splice)
{
    struct gw_trace *trace = splice->trace;
    const struct gw_single single = take_due(splice);
    struct gw_error impossible; /* It has been decoded before. */
    impossible.text[0] = '\0';
    gw_cursor_open(&splice->cursor, single.packet, &impossible);
    splice->cursor.reader.at_bits = single.at_bits;
    if (single.time_ns - trace->now_ns >= GW_SILENCE_NS_MIN)
        gw_closings_silence(trace, single.time_ns);
    trace->now_ns = GW_MAX(trace->now_ns, single.time_ns);
    if (gw_cursor_body_as(&splice->cursor, &single.cls->code, trace->registers))
        trace->sink.on_events(
            trace->sink.ctx,
            &(struct gw_event){ trace->now_ns, single.cls->code.handler, single.cpu, trace->registers }, 1);
    gw_packet_unref(single.packet);
}

static bool run(void *ctx, int64_t key, size_t *budget)
{
    struct gw_splice *splice = ctx;
    const int64_t held_ns = splice->hold_ns;
    if (hold_key(splice) <= GW_MIN(key, due_key(splice)))
        reconsider(splice, held_ns);
    const size_t allowed = *budget;
    for (; *budget && splice->due.len && due_key(splice) <= GW_MIN(key, hold_key(splice)); --*budget)
        give_event(splice);
    tell_merge(splice);
    return *budget < allowed || splice->hold_ns != held_ns;
}

static void free_splice(void *ctx)
{
    struct gw_splice *splice = ctx;
    while (splice->due.len)
        gw_packet_unref(take_due(splice).packet);
    for (size_t i = 0; i < splice->groups.len; i++) {
        struct gw_group *group = splice->groups.at[i];
        for (struct gw_open_loss *loss; (loss = group->losses); gw_open_loss_free(loss))
            group->losses = loss->next;
        gw_match_free(group->match);
        free(group->histories.at);
        free(group);
    }
    for (size_t i = 0; i < splice->taps.len; i++) {
        struct tap *tap = splice->taps.at[i];
        if (!tap)
            continue;
        for (size_t k = 0; k < tap->history.packets.len; k++)
            gw_packet_unref(tap->history.packets.at[k]);
        free(tap->history.packets.at);
        gw_open_loss_free(tap->open);
        free(tap);
    }
    for (size_t i = 0; i < splice->pairings.list.len; i++)
        gw_pairing_free(splice->pairings.list.at[i]);
    gw_cursor_fini(&splice->cursor);
    free(splice->pairings.list.at);
    free(splice->due.at);
    free(splice->groups.at);
    free(splice->taps.at);
    free(splice);
}

struct gw_splice *gw_splice_new(struct gw_trace *trace, const struct gw_splice_opts *opts)
{
    struct gw_splice *splice = GW_NEW(struct gw_splice);
    splice->trace = trace;
    splice->opts = *opts;
    splice->hold_ns = GW_TIME_MAX;
    trace->gate = (struct gw_gate){ splice, on_hole, on_gap, on_packet, run, free_splice };
    return splice;
}

int64_t gw_splice_needs_from_ns(const struct gw_splice *splice)
{
    int64_t from_ns = splice->hold_ns;
    for (size_t i = 0; i < splice->trace->streams.len; i++) {
        const struct gw_stream *stream = splice->trace->streams.at[i];
        if (!stream->is_ended && stream->is_merged)
            from_ns = GW_MIN(from_ns, stream->status.heard_ns);
    }
    return gw_add_ns(from_ns, -2 * USER_REACH_NS);
}

bool gw_splice_is_waiting(const struct gw_splice *splice)
{
    for (size_t i = 0; i < splice->groups.len; i++)
        if (splice->groups.at[i]->losses)
            return true;
    return false;
}
