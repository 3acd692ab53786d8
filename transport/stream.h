/* The inside of a trace, shared by the files of this folder. */
#pragma once

#include "transport/closing.h"
#include "transport/ctf/batch.h"
#include "transport/loss.h"
#include "transport/tournament.h"
#include "transport/trace.h"

#define GW_EVENTS_ALL UINT64_MAX

/* A packet, and the discard counter as it was believed to stand there. */
struct gw_mark {
    uint64_t sequence;
    int64_t begin_ns, end_ns;
    uint64_t discarded;
};

/* How far one stream has been read. Gaps run ahead of events. */
struct gw_place {
    uint64_t key;
    struct gw_mark accounted; /* The last packet whose gaps have been reported. */
    struct gw_mark entered;   /* The last whose events have begun to be given. */
    uint64_t events_done;     /* Of that packet, or GW_EVENTS_ALL. */
    int64_t done_ns;
    int64_t replay_from_ns; /* Packets that end earlier have no bearing on the gaps that are still to come. */
};

static inline struct gw_mark gw_mark_of(const struct gw_packet_info *info, uint64_t discarded)
{
    return (struct gw_mark){ info->sequence, info->begin_ns, info->end_ns, discarded };
}

static inline int gw_mark_compare(const struct gw_packet_info *info, const struct gw_mark *mark)
{
    if (info->sequence != mark->sequence)
        return GW_ORDER(info->sequence, mark->sequence);
    return GW_ORDER(info->begin_ns, mark->begin_ns);
}

/* Something that a source has given a stream. */
struct gw_held_item {
    enum gw_held_kind { GW_HELD_PACKET, GW_HELD_BEACON, GW_HELD_DAMAGE, GW_HELD_END } kind;
    int64_t time_ns; /* Of a beacon, or the end of a packet. */
    struct gw_packet *packet;
};

struct gw_stream {
    struct gw_decoded decoded;
    const struct gw_event *ordinary_end; /* Its events up to here need only be merged and counted. */
    struct gw_stream_status status;
    uint64_t events_before_packet;
    bool has_event;       /* In `decoded`. */
    bool is_blind;        /* `blind` is open: the stream has not begun, or was left behind. */
    bool has_jumped_back; /* That is why it is blind. */
    bool is_merged;       /* It takes part in the merge. */
    bool is_ended, is_done;
    int64_t bound_ns; /* No event that is still to come is earlier. */
    struct gw_packet *current, *queue, *queue_tail;
    struct gw_cursor cursor;
    size_t queued_packets, queued_bytes;
    struct gw_hole blind;
    uint64_t heard, heard_at_tick, silent_since_ms;
    bool has_failed;
    struct gw_error err;
    struct gw_stream_opts opts;
    struct gw_trace *trace;
    struct gw_loss loss;
    struct gw_closings closings;
    int64_t last_event_ns; /* Of the packets that are done. */
    struct gw_place place;
    struct gw_mark last_pushed;
    bool has_place, has_reached_place;
    bool is_resuming;      /* Its place is an earlier run's, and no packet has passed it yet. */
    bool is_repeating;     /* The packet being accounted for is one that that run reported on. */
    bool is_replaying;     /* The packets that it enters are before its place. */
    uint64_t repeats;      /* Events to come in the current packet that that run has counted, or GW_EVENTS_ALL. */
    uint64_t gaps_met;     /* Also those that it has reported. */
    bool is_rejoining;     /* Its source has started over, and has given no new packet yet. */
    bool is_gated;         /* What the packet being accounted for reveals goes to the gate. */
    int64_t awaited_ns;    /* The gate needs its packets up to here, however many are queued. */
    int64_t skip_until_ns; /* The events of packets that end earlier are not decoded. */
    int64_t anchors_ns[GW_LOSS_LOOKBACK + 1];
    uint64_t anchor_count;

    /* For transport/handover. */
    GW_VECTOR(struct gw_held_item) held;
    size_t held_bytes;
    int64_t first_held_ns;
    struct gw_mark last_held;
    uint64_t discarded_before; /* The counter of the packets that lie before the cut. */
    uint64_t first_sequence;   /* Of the packet after those. */
    bool is_end_told;
    bool has_heir; /* Its end leaves no hole. */
};

/* Stands between the loss accounting and the sink. It takes the holes and gaps that packets reveal, and can hold the
 * merge back and add events to it. */
struct gw_gate {
    void *ctx; /* NULL if there is none. */
    void (*on_hole)(void *ctx, struct gw_stream *stream, const struct gw_hole *hole);
    void (*on_gap)(void *ctx, struct gw_stream *stream, const struct gw_gap *gap);
    void (*on_packet)(void *ctx, struct gw_stream *stream, struct gw_packet *packet); /* After what it revealed. */
    /* Called when the merge's next key has reached gate_key. Returns false if the merge must wait. */
    bool (*run)(void *ctx, int64_t key, size_t *budget);
    void (*free)(void *ctx);
};

/* Stands between a trace's sources and its streams, for a hand-over. */
struct gw_holder {
    /* Takes the item, with the reference to its packet, and returns true, unless the stream is to have it now. */
    bool (*hold)(struct gw_stream *stream, struct gw_held_item item);
    /* How many of a stream's bytes or packets its source is to take for queued. */
    size_t (*queued)(const struct gw_stream *stream, size_t queued, size_t held);
    bool (*run)(struct gw_trace *trace);    /* Returns whether the merge may. */
    bool (*finish)(struct gw_trace *trace); /* The merge has run dry. Returns whether the trace is done. */
    void (*abandon)(struct gw_trace *trace);
    void (*free)(struct gw_trace *trace);
};

/* An heir's event that is stamped on one side of the cut, and its twin on the other. */
struct gw_straddler {
    int64_t time_ns;
    uint32_t cpu;
};

/* What a trace has from the one that it goes on from. */
struct gw_inheritance {
    int64_t begins_ns; /* Earlier events are not its to give. GW_TIME_MIN in any other trace. */
    int64_t offset_ns; /* Of its clock. Each session measures that anew. */
    bool has_offset, is_bound_alike;
    struct gw_map channels;
    GW_VECTOR(struct gw_straddler) straddlers; /* For a later run, which has no twins to go by. */
};

struct gw_trace {
    struct gw_tournament merge; /* Of streams, by twice their time, plus one if they only wait: events go first. */
    struct gw_sink sink;
    int64_t now_ns;   /* Nothing earlier may reach the sink. */
    int64_t gate_key; /* INT64_MAX while the gate has nothing to do. */
    struct gw_trace_stats stats;
    struct gw_value registers[GW_REGISTERS_MAX];
    struct gw_trace_opts opts;
    bool is_open;
    uint64_t seed;
    GW_VECTOR(struct gw_stream *) streams;
    GW_VECTOR(struct gw_place) places; /* Resumed from, and not yet claimed by a stream. */
    int64_t resumed_ns;
    int64_t skip_until_ns;  /* Of the last skip. */
    int64_t replay_from_ns; /* GW_TIME_MAX unless the sink is given an earlier run's events again. */
    uint64_t now_ms;
    size_t flush_count;         /* Of all its streams. */
    int64_t longest_silence_ns; /* That was no pause. */
    bool has_flush_timer;       /* It is known to, though not its period. */
    bool has_shown_timer;       /* A stream was flushed, and not by a stop. */
    bool is_abandoned, is_resumed;
    bool is_stopping; /* Nothing is waited for any more. */
    struct gw_gate gate;
    const struct gw_holder *holder; /* Both are NULL unless its streams hold what they are given. */
    struct gw_handover *handover;
    struct gw_lineage *lineage;
    struct gw_inheritance inheritance;
    int64_t cut_ns;     /* Where this run or an earlier one has cut it for its heir, or GW_TIME_MIN. */
    int64_t held_ns;    /* The latest of its streams'. */
    bool has_given_way; /* Another trace goes on in its place, so how it ends means nothing. */
    bool is_outlived;
    struct gw_decoder decoder;
};

void gw_stream_free(struct gw_stream *stream);

void gw_stream_tell_packet_done(struct gw_stream *stream, const struct gw_packet *packet);

void gw_stream_advance(struct gw_stream *stream); /* Decodes its next events, if any have come. */

/* For a stream that has had its last packet, in a trace that goes on to end_ns. Returns whether its buffer was still
 * full, and notes that among the trace's doubts. */
bool gw_stream_check_end(struct gw_stream *stream, int64_t end_ns);

/* Asks the source for the stream's packets up to a time. Returns whether that has brought any at once. */
bool gw_stream_await(struct gw_stream *stream, int64_t time_ns);
void gw_trace_give_hole(const struct gw_trace *trace, const struct gw_hole *hole);

void gw_trace_remove_gate(struct gw_trace *trace);
void gw_stream_bound(struct gw_stream *stream, int64_t time_ns); /* Tells the merge that no earlier event will come. */

void gw_stream_blind(struct gw_stream *stream, int64_t since_ns);
void gw_stream_unblind(struct gw_stream *stream, int64_t time_ns);
void gw_merge_join(struct gw_trace *trace, struct gw_stream *stream);

/* lineage.c: what a trace and its heirs share. */
void gw_lineage_join(struct gw_trace *trace, struct gw_trace *heir);
struct gw_sink gw_lineage_binder(struct gw_trace *heir);
void gw_lineage_leave(struct gw_trace *trace); /* Frees it, or keeps its metadata, to which the sink may refer. */
