#include "transport/copy/copy.h"

#include "core/file.h"
#include "transport/copy/track.h"
#include "transport/folder/append.h"
#include "transport/folder/folder.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/random.h>

/* An inferred event, in the stream that takes it. */
struct placed {
    const struct gw_insertion *insertion;
    struct gw_kind *kind;
    struct gw_copied_event event; /* Its body is NULL until it has been filled in. */
};

/* A packet that has been accounted for, and whose events are being merged. */
struct arrival {
    struct gw_packet *packet;
    uint64_t events_lost, packets_lost;
};

struct stream {
    struct gw_track track;
    struct gw_cursor cursor;
    GW_VECTOR(struct arrival) arrivals;
    GW_VECTOR(struct placed *) pending;
    size_t pending_at;
    const struct gw_healed_event *healed, *healed_end; /* Those still to be written. */
};

struct copy {
    const struct gw_copy_opts *opts;
    struct gw_trace *trace;
    struct gw_kinds kinds;
    struct gw_filler filler;
    GW_VECTOR(struct stream *) streams; /* NULL for one that has had no packet. */
    struct arrival *latest;
    struct gw_map stream_of_cpu, taken_names;
    GW_VECTOR(struct placed) placed; /* In time order. */
    size_t filled;
    struct gw_arena bodies;
    struct gw_text body;
    uint8_t uuid[GW_UUID_BYTES];
    struct gw_copy_totals *totals;
    struct gw_error *err;
};

static void fill(struct copy *copy, struct placed *placed)
{
    if (placed->event.body)
        return;
    struct gw_text body = { 0 };
    gw_filler_fill(&copy->filler, placed->insertion, &placed->kind->layout, &body);
    placed->event =
        gw_kind_event(placed->kind, gw_channel_cycles(placed->kind->channel, placed->insertion->time_ns), &body);
    placed->event.id = gw_kind_id(placed->kind, GW_MARK_INFERRED);
    placed->event.body = gw_arena_copy(&copy->bodies, body.at, body.len, 1);
    placed->kind->marks |= 1U << GW_MARK_INFERRED;
    free(body.at);
}

static void on_class(void *ctx, const struct gw_event_class *cls, struct gw_binding *binding)
{
    (void)ctx;
    gw_filler_bind(cls, binding);
}

static void on_switches(void *ctx, const struct gw_event *events, size_t count)
{
    struct copy *copy = ctx;
    for (const struct gw_event *event = events; event < events + count; event++) {
        while (copy->filled < copy->placed.len && copy->placed.at[copy->filled].insertion->time_ns < event->time_ns)
            fill(copy, &copy->placed.at[copy->filled++]);
        gw_filler_learn(&copy->filler, event);
    }
}

static void on_open(void *ctx, const struct gw_trace_info *info, struct gw_sink *sink)
{
    (void)info;
    *sink = (struct gw_sink){ ctx, on_class, on_switches };
}

static void on_error(void *ctx, const struct gw_error *err)
{
    struct copy *copy = ctx;
    if (!copy->err->text[0])
        *copy->err = *err;
}

/* LTTng's name for the stream, unless another has it. */
static char *path_of(struct copy *copy, const struct gw_stream_status *status)
{
    char *path =
        gw_format("%s/%.200s_%u", copy->opts->folder, status->channel, status->cpu == GW_NONE ? 0 : status->cpu);
    for (uint32_t number = status->index;
         gw_map_get(&copy->taken_names, gw_hash_bytes(path, strlen(path))) != GW_NONE;) {
        free(path);
        path = gw_format("%s/stream_%u", copy->opts->folder, number++);
    }
    gw_map_put(&copy->taken_names, gw_hash_bytes(path, strlen(path)), 0);
    return path;
}

static uint64_t stream_key(const struct gw_channel *channel, uint32_t cpu)
{
    return (uint64_t)channel->index << 32 | cpu;
}

static struct stream *add_stream(struct copy *copy, const struct gw_stream_status *status,
                                 const struct gw_packet_info *first)
{
    const struct gw_channel *channel = first->channel;
    struct stream *stream = GW_NEW(struct stream);
    stream->track = (struct gw_track){ path_of(copy, status),
                                       { channel, copy->uuid,
                                         gw_channel_has(channel, GW_PACKET_INSTANCE) ? first->instance : status->index,
                                         .sequence = first->sequence },
                                       .err = copy->err,
                                       .running_tid = -1 };
    gw_map_put(&copy->stream_of_cpu, stream_key(channel, first->cpu), status->index);
    if (gw_map_get(&copy->stream_of_cpu, stream_key(channel, GW_NONE)) == GW_NONE)
        gw_map_put(&copy->stream_of_cpu, stream_key(channel, GW_NONE), status->index);
    return stream;
}

static void on_packet_in(void *ctx, const struct gw_stream_status *status, struct gw_packet *packet)
{
    struct copy *copy = ctx;
    while (copy->streams.len <= status->index)
        *GW_PUSH(copy->streams) = NULL;
    if (!copy->streams.at[status->index])
        copy->streams.at[status->index] = add_stream(copy, status, &packet->info);
    *(copy->latest = GW_PUSH(copy->streams.at[status->index]->arrivals)) = (struct arrival){ gw_packet_ref(packet) };
}

/* The copy counts what the accounting believes, so it has neither a baseline nor false zeros. */
static void on_gaps(void *ctx, const struct gw_gap *gaps, size_t count)
{
    struct copy *copy = ctx;
    for (const struct gw_gap *gap = gaps; gap < gaps + count; gap++) {
        const struct gw_healing *healing = copy->opts->healing;
        const struct gw_healed_loss healed = healing ? gw_healing_of_gap(healing, gap) : (struct gw_healed_loss){ 0 };
        /* What cannot be decoded has been reported as an error. */
        if (gap->cause == GW_GAP_UNDECODABLE || healed.is_whole)
            continue;
        const uint64_t events =
            gap->events_lost == GW_COUNT_UNKNOWN ? 0 : gap->events_lost - GW_MIN(healed.events, gap->events_lost);
        const uint64_t packets = gap->packets_lost == GW_COUNT_UNKNOWN ? 0 : gap->packets_lost;
        copy->latest->events_lost += events;
        copy->latest->packets_lost += packets;
        copy->totals->events_lost = gw_add_saturated(copy->totals->events_lost, events);
        copy->totals->packets_lost = gw_add_saturated(copy->totals->packets_lost, packets);
    }
}

/* At one instant, what was lost follows what was recorded, unless it is what makes the recorded event possible. */
static bool goes_before(const struct stream *stream, const struct placed *placed, const struct gw_copied_event *next)
{
    const struct gw_insertion *insertion = placed->insertion;
    const uint64_t cycles = gw_channel_cycles(placed->kind->channel, insertion->time_ns);
    if (cycles != next->cycles || !next->body)
        return cycles <= next->cycles;
    const int64_t running_tid = stream->track.running_tid;
    return (next->next_tid >= 0 && running_tid >= 0 && running_tid != next->prev_tid) ||
           (insertion->latest_ns == insertion->time_ns && insertion->earliest_ns < insertion->time_ns);
}

/* Adds what was inferred before an event, or with no body, up to a time. */
static void add_inferred(struct copy *copy, struct stream *stream, const struct gw_copied_event *next)
{
    while (stream->pending_at < stream->pending.len &&
           goes_before(stream, stream->pending.at[stream->pending_at], next)) {
        struct placed *placed = stream->pending.at[stream->pending_at++];
        fill(copy, placed);
        placed->event.cycles = GW_MAX(placed->event.cycles, stream->track.now_cycles);
        gw_track_add(&stream->track, &placed->event);
        copy->totals->inferred++;
    }
}

/* Adds what came back before a time, and what was inferred before that. */
static void add_recovered(struct copy *copy, struct stream *stream, int64_t before_ns)
{
    const struct gw_channel *channel = stream->track.head.channel;
    for (; stream->healed != stream->healed_end && stream->healed->time_ns < before_ns; stream->healed++) {
        struct gw_copied_event event = gw_healing_event(copy->opts->healing, stream->healed);
        event.cycles = GW_MAX(gw_channel_cycles(channel, stream->healed->time_ns), stream->track.now_cycles);
        if (event.id >= channel->events.len)
            gw_kinds_find(&copy->kinds, channel, event.id % channel->events.len)->marks |= 1U << GW_MARK_UNKNOWN;
        add_inferred(copy, stream, &event);
        gw_track_add(&stream->track, &event);
        copy->totals->recovered++;
    }
}

static void copy_context(struct copy *copy, struct stream *stream, const struct gw_packet *packet)
{
    uint8_t bytes[GW_PACKET_HEADER_BYTES_MAX + GW_DATA_SLACK_BYTES] = { 0 };
    struct gw_error err = { 0 };
    if (packet->path &&
        gw_file_read(packet->path, packet->offset, bytes, (size_t)(packet->info.header_bits + 7) / 8, &err) < 0) {
        on_error(copy, &err);
        return;
    }
    struct gw_layout layout;
    gw_layout_of_packet(&layout, &copy->kinds.decoder->metadata.schema, packet->info.channel);
    stream->track.context.len = 0;
    gw_layout_copy(&layout, 0, (struct gw_reader){ packet->path ? bytes : packet->data }, &stream->track.context);
    gw_layout_fini(&layout);
}

static void copy_events(struct copy *copy, struct stream *stream, const struct gw_packet *packet)
{
    struct gw_cursor *cursor = &stream->cursor;
    struct gw_value registers[GW_REGISTERS_MAX] = { 0 };
    struct gw_error err = { 0 };
    gw_cursor_open(cursor, packet, &err);
    while (gw_cursor_header(cursor) == GW_STEP_EVENT) {
        const uint64_t body_bits = cursor->reader.at_bits, cycles = cursor->reader.clock;
        if (!gw_cursor_body(cursor, registers))
            break;
        struct gw_kind *kind = gw_kinds_find(&copy->kinds, cursor->channel, cursor->id);
        copy->body.len = 0;
        gw_layout_copy_event(&kind->layout, cursor, body_bits, &copy->body);
        const struct gw_copied_event event = gw_kind_event(kind, cycles, &copy->body);
        add_recovered(copy, stream, cursor->time_ns);
        add_inferred(copy, stream, &event);
        gw_track_add(&stream->track, &event);
        copy->totals->recorded++;
    }
    if (err.text[0])
        on_error(copy, &err);
}

static void on_packet_done(void *ctx, const struct gw_stream_status *status, const struct gw_packet_info *info,
                           uint64_t events)
{
    (void)events;
    struct copy *copy = ctx;
    struct stream *stream = copy->streams.at[status->index];
    const struct arrival arrival = stream->arrivals.at[0];
    memmove(stream->arrivals.at, stream->arrivals.at + 1, --stream->arrivals.len * sizeof arrival);
    copy_context(copy, stream, arrival.packet);
    stream->track.head.sequence += arrival.packets_lost;
    gw_track_open(&stream->track, info->begin_cycles);
    copy_events(copy, stream, arrival.packet);
    add_recovered(copy, stream, info->end_ns);
    add_inferred(copy, stream, &(struct gw_copied_event){ .cycles = info->end_cycles });
    gw_track_close(&stream->track, info->end_cycles, arrival.events_lost);
    gw_packet_unref(arrival.packet);
}

static int compare_placed(const void *left, const void *right)
{
    const struct gw_insertion *a = ((const struct placed *)left)->insertion,
                              *b = ((const struct placed *)right)->insertion;
    return a->time_ns != b->time_ns ? GW_ORDER(a->time_ns, b->time_ns) : GW_ORDER(a, b);
}

static struct stream *stream_for(const struct copy *copy, const struct gw_channel *channel, uint32_t cpu)
{
    const uint32_t index = gw_map_get(&copy->stream_of_cpu, stream_key(channel, cpu));
    return index == GW_NONE ? NULL : copy->streams.at[index];
}

/* An event goes to its CPU's stream, in the first channel that declares it. */
static void place_inferred(struct copy *copy)
{
    const struct gw_decoder *decoder = copy->kinds.decoder;
    for (size_t i = 0; i < copy->opts->insertion_count; i++) {
        const struct gw_insertion *insertion = &copy->opts->insertions[i];
        struct gw_kind *kind = NULL;
        for (size_t k = 0; !kind && k < decoder->channels.len; k++)
            if (stream_for(copy, decoder->channels.at[k], insertion->cpu))
                kind = gw_kinds_named(&copy->kinds, decoder->channels.at[k], insertion->name);
        if (kind)
            *GW_PUSH(copy->placed) = (struct placed){ insertion, kind };
    }
    copy->totals->unplaced = copy->opts->insertion_count - copy->placed.len;
    if (copy->placed.len)
        qsort(copy->placed.at, copy->placed.len, sizeof *copy->placed.at, compare_placed);
    for (size_t i = 0; i < copy->placed.len; i++) {
        struct placed *placed = &copy->placed.at[i];
        struct stream *stream = stream_for(copy, placed->kind->channel, placed->insertion->cpu);
        *GW_PUSH(stream->pending) = placed;
    }
}

static void place_recovered(struct copy *copy, const struct gw_healing *healing)
{
    for (size_t i = 0; i < healing->events.len; i++) {
        const struct gw_healed_event *event = &healing->events.at[i];
        struct stream *stream = stream_for(copy, copy->kinds.decoder->channels.at[event->channel], event->cpu);
        copy->totals->unplaced += !stream;
        if (stream) {
            stream->healed = stream->healed ? stream->healed : event;
            stream->healed_end = event + 1;
        }
    }
}

/* What comes after the stream's last packet gets a packet of its own. */
static void finish_stream(struct copy *copy, struct stream *stream)
{
    if (!copy->err->text[0] && (stream->pending_at < stream->pending.len || stream->healed != stream->healed_end)) {
        gw_track_open(&stream->track, UINT64_MAX);
        add_recovered(copy, stream, GW_TIME_MAX);
        add_inferred(copy, stream, &(struct gw_copied_event){ .cycles = UINT64_MAX });
        gw_track_close(&stream->track, 0, 0);
    }
    copy->totals->chain_breaks += stream->track.chain_breaks;
    copy->totals->moved += stream->track.moved;
    for (size_t i = 0; i < stream->arrivals.len; i++)
        gw_packet_unref(stream->arrivals.at[i].packet);
    gw_track_fini(&stream->track);
    gw_cursor_fini(&stream->cursor);
    free(stream->arrivals.at);
    free(stream->pending.at);
    free(stream);
}

/* Only such a copy may be judged like a recording. Any other holds guesses, or has lost the signs of what it lacks. */
static bool is_whole(const struct copy *copy)
{
    const struct gw_copy_totals *totals = copy->totals;
    const struct gw_trace_stats *stats = gw_trace_stats(copy->trace);
    bool has_fillers = false;
    for (size_t i = 0; i < copy->kinds.list.len; i++)
        has_fillers |= copy->kinds.list.at[i]->marks != 1U << GW_MARK_NONE;
    return totals->recovered && !has_fillers && !totals->events_lost && !totals->packets_lost && !totals->unplaced &&
           !stats->doubts.found && !stats->counters.of[GW_COUNTER_TRACER_PAUSES];
}

static void write_metadata(struct copy *copy)
{
    const struct gw_decoder *decoder = copy->kinds.decoder;
    const struct gw_environment_entry entries[] = { { is_whole(copy) ? "healed_by" : "repaired_by",
                                                      "gapwatch " GW_VERSION },
                                                    { "repaired_from", copy->opts->found->uuid } };
    struct gw_text text = { 0 };
    gw_declare_trace(&text, &decoder->metadata.schema, copy->uuid, entries, copy->opts->found->uuid ? 2 : 1);
    gw_declare_clocks(&text, decoder);
    for (size_t i = 0; i < decoder->channels.len; i++)
        gw_declare_channel(&text, decoder, decoder->channels.at[i]);
    for (size_t i = 0; i < copy->kinds.list.len; i++) {
        const struct gw_kind *kind = copy->kinds.list.at[i];
        for (enum gw_mark_kind mark = GW_MARK_NONE; mark < GW_MARK_KINDS; mark++)
            if (kind->marks >> mark & 1)
                gw_declare_event(&text, &kind->decl, &kind->layout, gw_kind_id(kind, mark), mark);
    }
    char *path = gw_format("%s/metadata", copy->opts->folder);
    gw_file_append(path, text.at, text.len, copy->err);
    free(path);
    free(text.at);
}

int gw_copy_write(const struct gw_copy_opts *opts, struct gw_copy_totals *totals, struct gw_error *err)
{
    struct copy copy = { opts, .totals = totals, .err = err };
    /* With the original's UUID, readers would take the two for parts of one trace. */
    if (getentropy(copy.uuid, sizeof copy.uuid) < 0)
        return GW_FAIL(err, "cannot make a UUID: %s", strerror(errno));
    copy.trace = gw_trace_new(&(struct gw_trace_opts){ .ctx = &copy,
                                                       .on_open = on_open,
                                                       .on_gaps = on_gaps,
                                                       .on_error = on_error,
                                                       .on_packet_in = on_packet_in,
                                                       .on_packet_done = on_packet_done });
    struct gw_folder *files = gw_folder_open(opts->found, copy.trace);
    copy.kinds.decoder = gw_trace_decoder(copy.trace);
    gw_kinds_update(&copy.kinds);
    place_inferred(&copy);
    if (opts->healing)
        place_recovered(&copy, opts->healing);
    while (!err->text[0] && gw_trace_run(copy.trace, GW_EVENTS_PER_TURN) == GW_TRACE_BUSY)
        continue;
    for (size_t i = 0; i < copy.streams.len; i++)
        if (copy.streams.at[i])
            finish_stream(&copy, copy.streams.at[i]);
    if (!err->text[0])
        write_metadata(&copy);
    gw_kinds_fini(&copy.kinds);
    gw_filler_fini(&copy.filler);
    gw_trace_free(copy.trace);
    gw_folder_free(files);
    gw_map_fini(&copy.stream_of_cpu);
    gw_map_fini(&copy.taken_names);
    gw_arena_fini(&copy.bodies);
    free(copy.streams.at);
    free(copy.placed.at);
    free(copy.body.at);
    return err->text[0] ? -1 : 0;
}
