/* One CTF trace. Metadata and the packets of its streams go in, from any source; gaps come out at once, and events in
 * time order. Reads no clock. */
#pragma once

#include "core/counters.h"
#include "core/doubt.h"
#include "core/gap.h"
#include "transport/ctf/packet.h"

#define GW_STREAMS_MAX 65536
#define GW_EVENTS_PER_TURN 32768 /* Then timers, signals and other traces get theirs. */

struct gw_trace;
struct gw_stream;

struct gw_stream_status {
    uint32_t index; /* Among the trace's streams. */
    const char *channel;
    uint32_t cpu;
    uint64_t events, packets, bytes;          /* That have been decoded. */
    uint64_t events_lost, packets_lost, gaps; /* That have been reported. */
    /* Its last packet, and its last packet or fresh beacon. The ns are in the trace, and GW_TIME_MIN before the first.
     * The ms are those of the last gw_trace_tick before it came; heard_ms starts when the stream does. */
    int64_t packet_ns, heard_ns;
    uint64_t packet_ms, heard_ms;
    int64_t told_packet_ns, told_ns; /* The same two, counting what a hand-over holds back. */
    int64_t packet_span_ns;          /* From the beginning of its last packet to the end. */
    bool is_ended;                   /* Nothing more will come. */
};

struct gw_trace_opts {
    int64_t count_from_ns, count_to_ns; /* Only events in this half-open span are counted. Both 0 means all. */
    void *ctx;
    /* Called once, when the metadata has said what the trace is. info lives as long as the trace. */
    void (*on_open)(void *ctx, const struct gw_trace_info *info, struct gw_sink *sink);
    /* The rest may be NULL. */
    void (*on_classes)(void *ctx); /* The sink has been offered more event classes. */
    void (*on_gaps)(void *ctx, const struct gw_gap *gaps, size_t count);
    void (*on_error)(void *ctx, const struct gw_error *err); /* Something could not be read. Reading goes on. */
    /* A packet has come. Any loss that it reveals is reported next. */
    void (*on_packet_in)(void *ctx, const struct gw_stream_status *stream, struct gw_packet *packet);
    /* Its events have all been given to the sink. The count includes those given before the trace was resumed. */
    void (*on_packet_done)(void *ctx, const struct gw_stream_status *stream, const struct gw_packet_info *packet,
                           uint64_t events);
    void (*on_notice)(void *ctx, const char *text); /* Something is worth knowing, and nothing is lost by it. */
    /* A pause, or the time before a stream whose first packets are gone. A resumed trace may repeat one. */
    void (*on_unobserved)(void *ctx, const struct gw_unobserved *stretch);
    /* From now on, these callbacks and the sink are the heir's. The old trace is done, and has counted nothing. */
    void (*on_handover)(void *ctx, struct gw_trace *heir);
};

struct gw_trace_stats {
    uint64_t events, packets, bytes;
    int64_t first_ns, last_ns;           /* Of all events. first_ns > last_ns until there is one. */
    int64_t unread_until_ns;             /* A stream that ended full may have had events up to here. */
    int64_t read_from_ns, read_until_ns; /* GW_TIME_MIN and GW_TIME_MAX unless only a part is read. */
    struct gw_counters counters;
    struct gw_doubts doubts;
};

struct gw_stream_opts {
    const char *name;    /* For messages. */
    const char *channel; /* Both are copied. */
    uint32_t cpu;
    const struct gw_channel *decl; /* NULL if only the first packet will tell. */
    void *ctx;
    void (*on_taken)(void *ctx); /* A packet has left the queue, or more are awaited. May push more. */
    bool starts_midway;          /* Its earlier packets are not wanted, so their absence is no gap. */
    int64_t timer_ns;            /* The live timer's period, or 0. */
};

struct gw_trace *gw_trace_new(const struct gw_trace_opts *opts);
struct gw_trace *gw_trace_new_unread(void); /* One whose events are only counted, and whose gaps go nowhere. */
struct gw_trace *gw_trace_new_unread_with(void *ctx, void (*on_error)(void *ctx, const struct gw_error *err));
void gw_trace_free(struct gw_trace *trace); /* Accepts NULL. */

/* Where it gives things out, and a change of that from now on. The span that is counted stays, and so does the sink if
 * the new one is NULL. */
const struct gw_trace_opts *gw_trace_callbacks(const struct gw_trace *trace);
const struct gw_sink *gw_trace_sink(const struct gw_trace *trace);
void gw_trace_redirect(struct gw_trace *trace, const struct gw_trace_opts *opts, const struct gw_sink *sink);

int gw_trace_add_metadata(struct gw_trace *trace, const void *bytes, size_t len, struct gw_error *err);
void gw_trace_metadata_done(struct gw_trace *trace);    /* There is no more for now: calls on_classes. */
void gw_trace_restart_metadata(struct gw_trace *trace); /* What comes next is the metadata from its start. */
void gw_trace_count(struct gw_trace *trace, enum gw_counter counter);
const struct gw_decoder *gw_trace_decoder(const struct gw_trace *trace);
const struct gw_trace_stats *gw_trace_stats(const struct gw_trace *trace);
size_t gw_trace_stream_count(const struct gw_trace *trace);
const struct gw_stream_status *gw_trace_stream_status(const struct gw_trace *trace, size_t index);
void gw_trace_report(struct gw_trace *trace, const struct gw_error *err); /* Passes a source's error to on_error. */
GW_PRINTF(2, 3) void gw_trace_notice(struct gw_trace *trace, const char *format, ...);
/* Before the first packet. Earlier packets are only accounted for, and the trace is done soon after until_ns. */
void gw_trace_read_only(struct gw_trace *trace, int64_t from_ns, int64_t until_ns);
void gw_trace_note_snapshot(struct gw_trace *trace);
void gw_trace_note_flush_timer(struct gw_trace *trace); /* Before its first packet. */

void gw_trace_note_unobserved(struct gw_trace *trace, uint32_t cpu); /* It should have a stream with packets. */

/* Whether the stream's last packet had no room for another event. Any loss since is counted only in the next. */
bool gw_trace_stream_is_full(struct gw_trace *trace, size_t index);

/* The stream belongs to the trace, and holds the merge back until it gives a packet, a beacon or its end. NULL past
 * GW_STREAMS_MAX. */
struct gw_stream *gw_trace_add_stream(struct gw_trace *trace, const struct gw_stream_opts *opts);

/* Takes the caller's reference to a packet whose info has been read. Any loss it reveals is reported before this
 * returns. */
void gw_stream_push(struct gw_stream *stream, struct gw_packet *packet);
void gw_stream_beacon(struct gw_stream *stream, int64_t time_ns); /* No earlier event will come. */
void gw_stream_damaged(struct gw_stream *stream);                 /* Something was skipped after the last packet. */
/* The file of the last packet has been removed, so a break in the numbers may be the work of `lttng clear`. */
void gw_stream_removed(struct gw_stream *stream);
void gw_stream_end(struct gw_stream *stream);

/* The source starts over from the earliest packet it has. Those that the stream has had are dropped, and any that have
 * expired in between are a `detached` gap. */
void gw_stream_rejoin(struct gw_stream *stream);
/* After a rejoin or a resume, a source need not give the packets that end before this time. */
int64_t gw_stream_wanted_from_ns(const struct gw_stream *stream);
/* Ends a stream whose rest, up to about end_ns, is out of reach. Returns false if it cannot report that as a gap,
 * because it has had no packet. */
bool gw_stream_cut_off(struct gw_stream *stream, int64_t end_ns);

const struct gw_stream_status *gw_stream_status(const struct gw_stream *stream);
const struct gw_channel *gw_stream_channel(const struct gw_stream *stream); /* NULL until it is known. */
int64_t gw_stream_last_event_ns(const struct gw_stream *stream); /* Queued or not. It decodes a packet to tell. */
size_t gw_stream_queued_packets(const struct gw_stream *stream);
size_t gw_stream_queued_bytes(const struct gw_stream *stream);
bool gw_stream_is_awaited(const struct gw_stream *stream); /* The merge needs more than is queued, however much. */

enum gw_trace_status { GW_TRACE_BUSY, GW_TRACE_WAITING, GW_TRACE_DONE };

/* Merges about `budget` events at most. */
enum gw_trace_status gw_trace_run(struct gw_trace *trace, size_t budget);

/* The same, but it stops short of any later event, and is then busy. */
enum gw_trace_status gw_trace_run_until(struct gw_trace *trace, size_t budget, int64_t until_ns);
int64_t gw_trace_next_ns(const struct gw_trace *trace); /* No earlier event is to come. */

/* The context of the stream that the merge is waiting for. NULL if there is none. */
void *gw_trace_awaited(const struct gw_trace *trace);

/* Passes over the events from the merge's time up to a later one, as a gap in each stream. Loss is still accounted for.
 * Returns false, and does nothing, while an earlier skip is not over. */
bool gw_trace_skip(struct gw_trace *trace, int64_t until_ns);

/* Ends the streams that their source has not ended, and merges all that is queued. */
void gw_trace_abandon(struct gw_trace *trace);
bool gw_trace_has_ended(const struct gw_trace *trace); /* It is done, and was not abandoned. */

/* Of a live trace that is done: whether it is sure that its session was not stopped first, as `lttng destroy` does. */
bool gw_trace_was_cut_short(const struct gw_trace *trace);

/* Goes on without the streams that have been silent for patience_ms while another has events to give. Such a stream is
 * a hole until it catches up; its events are still counted, but the models do not see those that come too late. With
 * a patience of UINT64_MAX, it only tells the time, and silence counts from then. */
void gw_trace_tick(struct gw_trace *trace, uint64_t now_ms, uint64_t patience_ms);
