/* Finds an event that a trace and its heir both hold, and cuts their held packets there. */
#include "transport/ctf/print.h"
#include "transport/handover/held.h"
#include "transport/handover/twins.h"
#include "transport/trim.h"

#include <stdlib.h>

#define REACH_NS (500 * GW_NS_PER_MS) /* How long a thread can be held up between its two stamps. */
#define MARGIN_NS (250 * GW_NS_PER_MS)
#define SURE_OVERLAP_NS GW_NS_PER_S    /* A resize lets both sessions run for longer. */
#define COMPARED_BYTES_MAX (16u << 20) /* Of the old trace. It bounds the time that the loop stands still. */

/* The stamps of one held packet follow one another, from its first event in the compared stretch. */
struct compared {
    struct gw_packet *packet;
    size_t first, end;
    int64_t from_ns;
};

struct cut {
    struct gw_trace *old, *new;
    struct gw_twins twins;
    GW_VECTOR(struct compared) packets; /* The heir's. */
    int64_t from_ns, to_ns;             /* The stretch that is compared. */
    int64_t cut_ns;
};

#define EACH_PACKET(item, stream)                                                                                      \
    for (struct gw_held_item *item = (stream)->held.at; item && item < (stream)->held.at + (stream)->held.len; item++) \
        if (item->packet)

struct gw_stream *gw_counterpart(const struct gw_trace *trace, const struct gw_stream *of_other)
{
    for (size_t i = 0; i < trace->streams.len; i++) {
        /* Most often they are listed alike. */
        struct gw_stream *stream = trace->streams.at[(of_other->status.index + i) % trace->streams.len];
        if (stream->opts.cpu == of_other->opts.cpu && strcmp(stream->opts.channel, of_other->opts.channel) == 0)
            return stream;
    }
    return NULL;
}

static bool is_before(void *time, int64_t time_ns)
{
    return time_ns < *(const int64_t *)time;
}

static const struct gw_channel *channel_of(const struct gw_stream *stream)
{
    EACH_PACKET (item, stream)
        return item->packet->info.channel;
    return stream->opts.decl;
}

/* The highest count so far, which a false zero does not lower. */
static uint64_t count_after(uint64_t count, const struct gw_packet *packet)
{
    return packet->info.discarded ? packet->info.discarded : count;
}

static bool has_lost(const struct gw_stream *stream)
{
    const uint64_t before = stream->loss.started ? stream->loss.discarded : stream->discarded_before;
    EACH_PACKET (item, stream)
        if (count_after(before, item->packet) != before)
            return true;
    return false;
}

static void stamp_packet(struct cut *cut, const struct gw_stream *old, struct gw_printer *printer,
                         struct gw_packet *packet, int64_t from_ns)
{
    if (packet->info.end_ns < from_ns || packet->info.begin_ns > cut->to_ns)
        return;
    const bool is_new = printer->decoder == &cut->new->decoder;
    /* The kernel writes both records on one CPU. A program's thread can be moved between them. */
    const uint32_t cpu = gw_trace_may_be_kernel(&printer->decoder->metadata.schema.info) ? old->opts.cpu : GW_NONE;
    const uint64_t seed = gw_hash(gw_hash_bytes(old->opts.channel, strlen(old->opts.channel)), cpu);
    const size_t first = cut->twins.stamps.len;
    struct gw_error reported_by_the_merge = { 0 };
    struct gw_cursor cursor = { 0 };
    uint64_t print;
    gw_cursor_open(&cursor, packet, &reported_by_the_merge);
    while (gw_cursor_header(&cursor) == GW_STEP_EVENT && cursor.time_ns <= cut->to_ns &&
           gw_printer_read(printer, &cursor, &print))
        if (cursor.time_ns >= from_ns)
            *GW_PUSH(cut->twins.stamps) =
                (struct gw_stamp){ cursor.time_ns, gw_hash(seed, print),
                                   GW_NONE,        old->status.index % GW_STREAMS_MAX,
                                   is_new,         gw_print_is_statedump(printer->channel->events.at[cursor.id].name) };
    gw_cursor_fini(&cursor);
    if (is_new)
        *GW_PUSH(cut->packets) = (struct compared){ packet, first, cut->twins.stamps.len, from_ns };
}

/* A loss that is under way is counted from its start. */
static void stamp_streams(struct cut *cut, const struct gw_stream *old, const struct gw_stream *new)
{
    const struct gw_channel *old_channel = channel_of(old), *new_channel = new ? channel_of(new) : NULL;
    if (!old_channel)
        return;
    const char *context = gw_print_context(old_channel, new_channel ? new_channel : old_channel);
    const int64_t from_ns = old->loss.started && has_lost(old) ? GW_MIN(cut->from_ns, old->loss.end_ns) : cut->from_ns;
    struct gw_printer ours = { &cut->old->decoder, old_channel, context },
                      theirs = { &cut->new->decoder, new_channel, context };
    if (old->loss.last_with_events)
        stamp_packet(cut, old, &ours, old->loss.last_with_events, gw_add_ns(from_ns, -MARGIN_NS));
    EACH_PACKET (item, old)
        stamp_packet(cut, old, &ours, item->packet, gw_add_ns(from_ns, -MARGIN_NS));
    if (new_channel) {
        EACH_PACKET (item, new)
            stamp_packet(cut, old, &theirs, item->packet, from_ns);
    }
    gw_printer_fini(&ours);
    gw_printer_fini(&theirs);
}

static int64_t first_event_ns(const struct gw_trace *trace)
{
    int64_t first_ns = GW_TIME_MAX;
    for (size_t i = 0; i < trace->streams.len; i++) {
        EACH_PACKET (item, trace->streams.at[i]) {
            struct gw_cursor cursor = { 0 };
            struct gw_error reported_by_the_merge = { 0 };
            gw_cursor_open(&cursor, item->packet, &reported_by_the_merge);
            const bool has_event = gw_cursor_header(&cursor) == GW_STEP_EVENT;
            first_ns = has_event ? GW_MIN(first_ns, cursor.time_ns) : first_ns;
            gw_cursor_fini(&cursor);
            if (has_event)
                break;
        }
    }
    return first_ns;
}

bool gw_holds_event(const struct gw_trace *heir, int64_t from_ns, int64_t to_ns)
{
    struct gw_value registers[GW_REGISTERS_MAX] = { 0 };
    struct gw_error reported_by_the_merge = { 0 };
    struct gw_cursor cursor = { 0 };
    bool is_found = false;
    for (size_t i = 0; i < heir->streams.len; i++) {
        EACH_PACKET (item, heir->streams.at[i]) {
            if (is_found || item->time_ns < from_ns || item->packet->info.begin_ns > to_ns)
                continue;
            gw_cursor_open(&cursor, item->packet, &reported_by_the_merge);
            for (const struct gw_event_code *code; !is_found && gw_cursor_header(&cursor) == GW_STEP_EVENT &&
                                                   (code = gw_cursor_body(&cursor, registers));)
                is_found = cursor.time_ns >= from_ns && cursor.time_ns <= to_ns && !gw_print_is_statedump(code->name);
        }
    }
    gw_cursor_fini(&cursor);
    return is_found;
}

int64_t gw_last_packet_ns(const struct gw_trace *trace)
{
    int64_t last_ns = GW_TIME_MIN;
    for (size_t i = 0; i < trace->streams.len; i++)
        last_ns = GW_MAX(last_ns, trace->streams.at[i]->status.told_packet_ns);
    return last_ns;
}

/* By an earlier run, which ended before the heir's turn. It may have finished some streams, so the cut must stay. */
static bool is_cut_already(const struct gw_trace *trace)
{
    return trace->cut_ns != GW_TIME_MIN && trace->cut_ns >= GW_MAX(trace->now_ns, trace->resumed_ns);
}

/* Sets the stretch to compare. */
static struct gw_cut_range find_range(struct cut *cut)
{
    struct gw_cut_range range = { GW_MAX(cut->old->now_ns, cut->old->resumed_ns) };
    const int64_t end_ns = gw_last_packet_ns(cut->old);
    double bytes = 0;
    for (size_t i = 0; i < cut->old->streams.len; i++) {
        const struct gw_stream *stream = cut->old->streams.at[i];
        const int64_t given_ns = gw_stream_last_event_ns(stream);
        range.after_ns = GW_MAX(range.after_ns, given_ns);
        range.old_has_lost |= has_lost(stream);
    }
    if (is_cut_already(cut->old))
        range.after_ns = gw_add_ns(cut->old->cut_ns, -MARGIN_NS);
    for (size_t i = 0; i < cut->new->streams.len; i++)
        range.new_has_lost |= has_lost(cut->new->streams.at[i]);
    const int64_t first_ns = first_event_ns(cut->new);
    cut->from_ns = GW_MAX(range.after_ns,
                          first_ns == GW_TIME_MAX ? gw_add_ns(end_ns, -SURE_OVERLAP_NS) : GW_MIN(first_ns, end_ns));
    for (size_t i = 0; i < cut->old->streams.len; i++) {
        EACH_PACKET (item, cut->old->streams.at[i])
            bytes += item->time_ns >= cut->from_ns ? (double)item->packet->len : 0;
    }
    const bool is_whole = bytes <= COMPARED_BYTES_MAX;
    const int64_t span_ns =
        gw_whole_ns((double)GW_MAX(end_ns - cut->from_ns, 0) * (is_whole ? 1 : COMPARED_BYTES_MAX / bytes));
    const int64_t margin_ns = GW_MIN(MARGIN_NS, span_ns / 3);
    cut->to_ns = gw_add_ns(cut->from_ns + span_ns, is_whole ? MARGIN_NS : 0);
    range.from_ns = cut->from_ns + margin_ns;
    range.to_ns = cut->from_ns + span_ns - margin_ns;
    return range;
}

/* Of one old stream, the events in a half-open stretch that only the heir holds. */
static uint64_t count_missing(const struct cut *cut, const struct gw_stream *old, int64_t from_ns, int64_t to_ns)
{
    uint64_t count = 0;
    for (size_t i = 0; i < cut->packets.len; i++) {
        const struct gw_stamp *stamp = cut->twins.stamps.at + cut->packets.at[i].first;
        for (; stamp < cut->twins.stamps.at + cut->packets.at[i].end && stamp->stream == old->status.index; stamp++)
            count +=
                stamp->twin == GW_NONE && !stamp->is_private && stamp->time_ns >= from_ns && stamp->time_ns < to_ns;
    }
    return count;
}

/* What the old trace has of a stream before the cut. */
struct kept {
    const struct gw_packet *last; /* NULL if there is none. */
    uint64_t discarded;
    int64_t end_ns;
};

/* Of the loss that the packet counts, the heir gives what lies after the cut. */
static uint64_t count_before_cut(const struct cut *cut, const struct gw_stream *stream, const struct kept *kept,
                                 const struct gw_held_item *item, int64_t heir_from_ns)
{
    /* A counter can be falsely zero, or stale, and a later packet then has the count. */
    const unsigned bits = item->packet->info.channel->discarded_bits;
    while (item->kind != GW_HELD_END &&
           (!item->packet || count_after(kept->discarded, item->packet) == kept->discarded))
        item++;
    if (item->kind == GW_HELD_END)
        return 0;
    const uint64_t rise = gw_extend(item->packet->info.discarded - kept->discarded, bits, false);
    const bool is_covered = heir_from_ns <= kept->end_ns || item->time_ns > cut->to_ns;
    const uint64_t missing = is_covered ? count_missing(cut, stream, kept->end_ns, cut->cut_ns)
                                        : count_missing(cut, stream, cut->cut_ns, item->time_ns);
    return is_covered ? GW_MIN(rise, missing) : rise - GW_MIN(rise, missing);
}

/* A buffer that is full when its session ends may get no further packet, and its last loss is then in no counter. */
static struct gw_packet *count_last_loss(const struct cut *cut, const struct gw_stream *stream, const struct kept *kept)
{
    const bool was_full = kept->last && gw_packet_may_be_full(&kept->last->info);
    const uint64_t missing = was_full ? count_missing(cut, stream, kept->end_ns, cut->cut_ns) : 0;
    if (!missing)
        return NULL;
    struct gw_packet *packet = gw_packet_new(0);
    packet->info = kept->last->info;
    packet->info.header_bits = packet->info.content_bits = 0;
    packet->info.begin_ns = packet->info.end_ns = cut->cut_ns;
    packet->info.sequence++;
    packet->info.discarded = kept->discarded + missing;
    return packet;
}

static void cut_old_stream(struct cut *cut, struct gw_stream *stream, int64_t heir_from_ns)
{
    struct kept kept = { stream->loss.last_with_events,
                         stream->loss.started ? stream->loss.discarded : stream->discarded_before,
                         stream->loss.started ? stream->loss.end_ns : GW_TIME_MIN };
    size_t count = 0;
    for (; count < stream->held.len && stream->held.at[count].kind != GW_HELD_END &&
           stream->held.at[count].time_ns < cut->cut_ns;
         count++) {
        const struct gw_packet *packet = stream->held.at[count].packet;
        kept = packet ? (struct kept){ packet, count_after(kept.discarded, packet), packet->info.end_ns } : kept;
    }
    const struct gw_held_item *next = stream->held.at + count;
    while (next->kind != GW_HELD_END && !next->packet)
        next++;
    struct gw_packet *last = next->packet ? gw_packet_ref(next->packet) : count_last_loss(cut, stream, &kept);
    if (next->packet) {
        last->info.discarded = kept.discarded + count_before_cut(cut, stream, &kept, next, heir_from_ns);
        gw_packet_trim(last, is_before, &cut->cut_ns, GW_TIME_MIN);
        last->info.end_ns = GW_MAX(cut->cut_ns, kept.end_ns);
        last->info.begin_ns = GW_MIN(last->info.begin_ns, last->info.end_ns);
    }
    while (stream->held.len > count)
        gw_packet_unref(stream->held.at[--stream->held.len].packet);
    if (last)
        *GW_PUSH(stream->held) = (struct gw_held_item){ GW_HELD_PACKET, cut->cut_ns, last };
    *GW_PUSH(stream->held) = (struct gw_held_item){ GW_HELD_END, cut->cut_ns };
}

struct choice {
    const struct cut *cut;
    struct compared left;
};

static bool is_kept(void *ctx, int64_t time_ns)
{
    struct choice *choice = ctx;
    const struct gw_twins *twins = &choice->cut->twins;
    if (time_ns < choice->left.from_ns || choice->left.first == choice->left.end)
        return time_ns >= choice->cut->cut_ns;
    return gw_stamp_is_kept(twins, &twins->stamps.at[choice->left.first++], choice->cut->cut_ns);
}

static bool is_kept_whole(const struct cut *cut, const struct compared *compared)
{
    size_t at = compared->first;
    while (at < compared->end && gw_stamp_is_kept(&cut->twins, &cut->twins.stamps.at[at], cut->cut_ns))
        at++;
    return at == compared->end && compared->packet->info.begin_ns >= cut->cut_ns;
}

static void note_straddlers(const struct cut *cut)
{
    for (size_t i = 0; i < cut->packets.len; i++) {
        const struct compared *compared = &cut->packets.at[i];
        for (size_t at = compared->first; at < compared->end; at++) {
            const struct gw_stamp *stamp = &cut->twins.stamps.at[at];
            if (gw_stamp_is_kept(&cut->twins, stamp, cut->cut_ns) != (stamp->time_ns >= cut->cut_ns))
                *GW_PUSH(cut->new->inheritance.straddlers) =
                    (struct gw_straddler){ stamp->time_ns, compared->packet->info.cpu };
        }
    }
}

void gw_cut(struct gw_trace *trace, struct gw_trace *heir)
{
    struct cut cut = { trace, heir };
    const struct gw_cut_range range = find_range(&cut);
    const int64_t heir_from_ns = first_event_ns(heir);
    for (size_t i = 0; i < trace->streams.len; i++)
        stamp_streams(&cut, trace->streams.at[i], gw_counterpart(heir, trace->streams.at[i]));
    gw_twins_pair(&cut.twins, REACH_NS);
    /* Without a timer, a session writes a packet only once it is full. */
    cut.cut_ns = (heir->held_ns == GW_TIME_MIN ? gw_twins_choose_silence : gw_twins_choose)(&cut.twins, &range);
    cut.cut_ns = is_cut_already(trace) ? trace->cut_ns : cut.cut_ns;
    heir->inheritance.begins_ns = trace->cut_ns = cut.cut_ns;
    note_straddlers(&cut);
    for (size_t i = 0; i < trace->streams.len; i++)
        cut_old_stream(&cut, trace->streams.at[i], heir_from_ns);
    for (size_t i = 0; i < cut.packets.len; i++)
        if (!is_kept_whole(&cut, &cut.packets.at[i]))
            gw_packet_trim(cut.packets.at[i].packet, is_kept, &(struct choice){ &cut, cut.packets.at[i] }, cut.cut_ns);
    gw_twins_fini(&cut.twins);
    free(cut.packets.at);
}
