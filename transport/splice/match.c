#include "transport/splice/match.h"

#include <stdlib.h>

#define VOTES_MAX 1024 /* So that they can turn, as they do when a session is stopped and started. */

/* One stream of either side. */
struct gw_match_reader {
    const struct gw_history *history; /* NULL for the recorder. */
    const struct gw_ring *ring;       /* NULL for the trace. */
    uint64_t next;                    /* The number of a packet in the history, or a sequence number of the ring. */
    struct gw_packet *packet;         /* If it is set, the cursor stands at an event's body. */
    struct gw_cursor cursor;
    struct gw_error ignored;
};

struct gw_match *gw_match_new(struct gw_pairing *pairing, uint32_t cpu, int64_t reach_ns, int64_t from_ns)
{
    struct gw_match *match = GW_NEW(struct gw_match);
    *match = (struct gw_match){ .pairing = pairing,
                                .cpu = cpu,
                                .reach_ns = reach_ns,
                                .from_ns = from_ns,
                                .done_ns = from_ns,
                                .first_twin_ns = GW_TIME_MAX,
                                .last_traced_ns = GW_TIME_MIN,
                                .statedump_ns = GW_TIME_MIN,
                                .fault_begin_ns = GW_TIME_MAX,
                                .fault_end_ns = GW_TIME_MIN };
    return match;
}

static void drop(struct gw_single *single)
{
    if (single->cls)
        gw_packet_unref(single->packet);
    single->cls = NULL;
}

void gw_match_free(struct gw_match *match)
{
    if (!match)
        return;
    for (size_t i = 0; i < match->readers.len; i++) {
        gw_packet_unref(match->readers.at[i]->packet);
        gw_cursor_fini(&match->readers.at[i]->cursor);
        free(match->readers.at[i]);
    }
    for (size_t i = 0; i < match->singles.len; i++)
        drop(&match->singles.at[i]);
    free(match->readers.at);
    free(match->singles.at);
    free(match->spare.at);
    gw_map_fini(&match->waiting);
    free(match);
}

static void add_reader(struct gw_match *match, const struct gw_history *history, const struct gw_ring *ring)
{
    for (size_t i = 0; i < match->readers.len; i++)
        if (match->readers.at[i]->history == history && match->readers.at[i]->ring == ring)
            return;
    struct gw_match_reader *reader = *GW_PUSH(match->readers) = GW_NEW(struct gw_match_reader);
    reader->history = history;
    reader->ring = ring;
}

void gw_match_follow(struct gw_match *match, const struct gw_history *history)
{
    add_reader(match, history, NULL);
}

static int64_t shift_of(const struct gw_match *match, const struct gw_match_reader *reader)
{
    return reader->ring ? match->pairing->shift_ns : 0;
}

static void note_fault(struct gw_match *match, const struct gw_match_reader *reader, const struct gw_packet_info *info)
{
    match->fault_begin_ns = GW_MIN(match->fault_begin_ns, gw_add_ns(info->begin_ns, shift_of(match, reader)));
    match->fault_end_ns = GW_MAX(match->fault_end_ns, gw_add_ns(info->end_ns, shift_of(match, reader)));
}

static struct gw_packet *next_of_history(const struct gw_match *match, struct gw_match_reader *reader)
{
    const struct gw_history *history = reader->history;
    for (reader->next = GW_MAX(reader->next, history->dropped);
         reader->next < history->dropped + history->packets.len;) {
        struct gw_packet *packet = history->packets.at[reader->next++ - history->dropped];
        if (packet->info.end_ns >= match->done_ns)
            return gw_packet_ref(packet);
    }
    return NULL;
}

/* Takes no packet before its time, since a later snapshot can still bring one that comes before it. */
static struct gw_packet *next_of_ring(struct gw_match *match, struct gw_match_reader *reader, int64_t until_ns)
{
    const struct gw_ring *ring = reader->ring;
    const int64_t shift_ns = match->pairing->shift_ns;
    for (size_t at = gw_ring_find(ring, gw_add_ns(match->done_ns, -shift_ns)); at < ring->packets.len; at++) {
        const struct gw_ring_packet *listed = &ring->packets.at[at];
        if (listed->info.sequence < reader->next || listed->first_ns == GW_TIME_MAX)
            continue;
        if (gw_add_ns(listed->first_ns, shift_ns) >= until_ns)
            break;
        reader->next = listed->info.sequence + 1;
        struct gw_packet *packet = gw_ring_packet_load(listed);
        if (packet)
            return packet;
        note_fault(match, reader, &listed->info);
    }
    return NULL;
}

/* Moves to the next event, if there is one. `step` says how the last header went. */
static void move_on(struct gw_match *match, struct gw_match_reader *reader, enum gw_step step, int64_t until_ns)
{
    while (step != GW_STEP_EVENT) {
        if (step == GW_STEP_ERROR)
            note_fault(match, reader, &reader->packet->info);
        gw_packet_unref(reader->packet);
        reader->packet = reader->ring ? next_of_ring(match, reader, until_ns) : next_of_history(match, reader);
        if (!reader->packet)
            return;
        reader->ignored.text[0] = '\0';
        gw_cursor_open(&reader->cursor, reader->packet, &reader->ignored);
        step = gw_cursor_header(&reader->cursor);
    }
}

/* Where the recorder has nothing, a kernel event could only be given a wrong twin. In user space its twin can be long
 * delayed, or on another CPU. */
static bool is_spanned(const struct gw_match *match, const struct gw_ring *ring, int64_t time_ns, int64_t *until_ns)
{
    if (time_ns <= *until_ns)
        return true;
    const int64_t shift_ns = match->pairing->shift_ns, own_ns = gw_add_ns(time_ns, -shift_ns);
    const size_t at = ring ? gw_ring_find(ring, own_ns) : 0;
    if (!ring || at == ring->packets.len)
        return false;
    if (ring->packets.at[at].run_begin_ns > own_ns)
        return ring->packets.at[at].is_first_run && match->pairing->has_all; /* As gw_ring_spans takes it. */
    *until_ns = gw_add_ns(ring->packets.at[at].run_end_ns, shift_ns);
    return true;
}

static void read_events(struct gw_match *match, struct gw_match_reader *reader, int64_t until_ns)
{
    struct gw_pairing *pairing = match->pairing;
    const enum gw_side side = reader->ring ? GW_SIDE_RECORDER : GW_SIDE_TRACE;
    const uint32_t cpu = reader->ring ? reader->ring->cpu : reader->history->cpu;
    const struct gw_ring *ring = gw_pairing_ring(pairing, cpu);
    struct gw_cursor *cursor = &reader->cursor;
    struct gw_value unused[GW_REGISTERS_MAX];
    int64_t spanned_until_ns = reader->ring || match->cpu == GW_NONE ? GW_TIME_MAX : GW_TIME_MIN,
            last_ns = match->done_ns;
    for (int64_t time_ns;
         reader->packet && (time_ns = gw_add_ns(cursor->time_ns, shift_of(match, reader))) < until_ns;) {
        struct gw_single single = { .cls = gw_pairing_class(pairing, side, cursor->id),
                                    .at_bits = cursor->reader.at_bits,
                                    .cpu = cpu };
        bool is_read;
        if (single.cls && time_ns >= match->done_ns && is_spanned(match, ring, time_ns, &spanned_until_ns)) {
            is_read = gw_printer_read(&pairing->printers[side], cursor, &single.print);
            single.time_ns = last_ns = GW_MAX(time_ns, last_ns);
            single.packet = is_read && reader->ring ? gw_packet_ref(reader->packet) : NULL;
            if (is_read)
                *GW_PUSH(match->singles) = single;
        } else {
            const struct gw_event_code *code = gw_cursor_body(cursor, unused);
            is_read = code;
            if (code && !reader->ring && code->name[0] == 'l' && gw_print_is_statedump(code->name))
                match->statedump_ns = GW_MAX(match->statedump_ns, time_ns);
        }
        if (!reader->ring)
            match->last_traced_ns = GW_MAX(match->last_traced_ns, time_ns);
        move_on(match, reader, is_read ? gw_cursor_header(cursor) : GW_STEP_ERROR, until_ns);
    }
}

/* Merges the sorted runs that lie between the given edges. */
static void merge_runs(struct gw_match *match, const size_t *edges, size_t run_count)
{
    if (run_count < 2)
        return;
    merge_runs(match, edges, run_count / 2);
    merge_runs(match, edges + run_count / 2, run_count - run_count / 2);
    const size_t middle = edges[run_count / 2], end = edges[run_count], count = middle - edges[0];
    if (!count || middle == end)
        return;
    struct gw_single *singles = match->singles.at;
    GW_RESERVE(match->spare, count);
    const struct gw_single *left = memcpy(match->spare.at, singles + edges[0], count * sizeof *singles);
    for (size_t at = edges[0], right = middle; at < right; at++)
        singles[at] = right < end && singles[right].time_ns < left->time_ns ? singles[right++] : *left++;
}

static void add_vote(int64_t *votes, int vote)
{
    *votes = GW_CLAMP(*votes + vote, -VOTES_MAX, VOTES_MAX);
}

/* Most twins are next to each other, and so show which session stamps first. */
static void vote(struct gw_match *match, size_t first)
{
    const struct gw_single *singles = match->singles.at;
    for (size_t i = first; i < match->singles.len; i++) {
        const struct gw_single *event = &singles[i];
        if (event->packet)
            continue;
        const bool is_before = i > first && event[-1].packet && event[-1].print == event->print;
        const bool is_after = i + 1 < match->singles.len && event[1].packet && event[1].print == event->print;
        const int vote = is_before && is_after
                             ? GW_ORDER(event[1].time_ns - event->time_ns, event->time_ns - event[-1].time_ns)
                             : is_before - is_after;
        add_vote(&event->cls->votes, vote);
        add_vote(&match->pairing->votes, vote);
    }
}

static bool stamps_first(const struct gw_match *match, const struct gw_single *single)
{
    enum { OWN_VOTES_MIN = 8 }; /* The order is mostly the same for all classes, and a few votes can be chance. */
    const int64_t votes = llabs(single->cls->votes) >= OWN_VOTES_MIN ? single->cls->votes : match->pairing->votes;
    return (votes >= 0) == (single->packet != NULL);
}

static void wait_for_twin(struct gw_match *match, size_t index)
{
    struct gw_single *single = &match->singles.at[index];
    single->below = gw_map_get(&match->waiting, single->print);
    gw_map_put(&match->waiting, single->print, (uint32_t)index);
}

static void take_twin(struct gw_match *match, struct gw_single *single)
{
    const uint32_t index = gw_map_get(&match->waiting, single->print);
    if (index == GW_NONE || single->time_ns - match->singles.at[index].time_ns > match->reach_ns)
        return;
    struct gw_single *twin = &match->singles.at[index];
    if (twin->below == GW_NONE)
        gw_map_remove(&match->waiting, single->print);
    else
        gw_map_put(&match->waiting, single->print, twin->below);
    match->first_twin_ns = GW_MIN(match->first_twin_ns, single->time_ns);
    drop(twin);
    drop(single);
}

size_t gw_match_find(const struct gw_match *match, int64_t time_ns)
{
    size_t at = 0;
    for (size_t end = match->singles.len; at < end;) {
        const size_t middle = at + (end - at) / 2;
        if (match->singles.at[middle].time_ns < time_ns)
            at = middle + 1;
        else
            end = middle;
    }
    return at;
}

static void compact(struct gw_match *match, size_t first, int64_t keep_from_ns)
{
    size_t kept = first;
    for (size_t i = first; i < match->singles.len; i++) {
        struct gw_single *single = &match->singles.at[i];
        if (single->time_ns < keep_from_ns)
            drop(single);
        if (single->cls)
            match->singles.at[kept++] = *single;
    }
    match->singles.len = kept;
}

static void step(struct gw_match *match, int64_t until_ns)
{
    const size_t old = match->singles.len, near = gw_match_find(match, gw_add_ns(match->done_ns, -match->reach_ns));
    size_t *edges = gw_alloc(match->readers.len + 1, sizeof *edges);
    edges[0] = old;
    for (size_t i = 0; i < match->readers.len; i++) {
        struct gw_match_reader *reader = match->readers.at[i];
        if (!reader->packet)
            move_on(match, reader, GW_STEP_END, until_ns);
        read_events(match, reader, until_ns);
        edges[i + 1] = match->singles.len;
    }
    merge_runs(match, edges, match->readers.len);
    free(edges);
    vote(match, old);
    for (size_t i = near; i < match->singles.len; i++) {
        struct gw_single *single = &match->singles.at[i];
        if (single->cls && stamps_first(match, single))
            wait_for_twin(match, i);
        else if (single->cls && i >= old)
            take_twin(match, single);
    }
    gw_map_fini(&match->waiting);
    match->waiting = (struct gw_map){ 0 };
    compact(match, near, GW_TIME_MIN);
    match->done_ns = until_ns;
}

/* The time before which no reader has an event. */
static int64_t next_event_ns(struct gw_match *match, int64_t until_ns)
{
    int64_t next_ns = until_ns;
    for (size_t i = 0; i < match->readers.len; i++) {
        struct gw_match_reader *reader = match->readers.at[i];
        if (!reader->packet)
            move_on(match, reader, GW_STEP_END, until_ns);
        if (reader->packet)
            next_ns = GW_MIN(next_ns, gw_add_ns(reader->cursor.time_ns, shift_of(match, reader)));
    }
    return GW_MAX(next_ns, match->done_ns);
}

void gw_match_advance(struct gw_match *match, int64_t until_ns, int64_t keep_from_ns)
{
    const struct gw_recorded_trace *recorded = match->pairing->recorded;
    for (size_t i = 0; i < recorded->rings.len; i++) {
        const struct gw_ring *ring = recorded->rings.at[i];
        if (ring->channel == match->pairing->printers[GW_SIDE_RECORDER].channel &&
            (match->cpu == GW_NONE || match->cpu == ring->cpu))
            add_reader(match, NULL, ring);
    }
    if (match->fault_end_ns < keep_from_ns)
        match->fault_begin_ns = GW_TIME_MAX;
    compact(match, 0, keep_from_ns);
    while (match->done_ns < until_ns) {
        const int64_t next_ns = next_event_ns(match, until_ns);
        step(match, GW_MIN(until_ns, gw_add_ns(next_ns, match->reach_ns)));
    }
}
