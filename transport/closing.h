/* Why packets closed. A trace does not say when its session was stopped, or whether its end was meant; but `lttng stop`
 * and `lttng destroy` close a packet in every stream, idle or not and off the live timer's beat.
 *
 * A silence of 10 ms or more in which every stream closes a packet is taken for a pause, unless a timer, a rotation
 * or a snapshot accounts for it. A dead daemon cannot be told if every stream was overflowing at the end. If one
 * tick of the live timer closed every stream's last packet, it takes 0.7 s of beacons after that. */
#pragma once

#include "transport/ctf/packet.h"

#define GW_SILENCE_NS_MIN GW_NS_PER_MS /* No session is stopped and started in less. */
#define GW_FLUSHES_MAX 16

struct gw_trace;
struct gw_stream;

/* A packet that closed before it was full. */
struct gw_flush {
    int64_t time_ns;
    bool is_commanded;    /* The live timer did not do it. */
    bool has_other_cause; /* Than a stop: a timer that is known or has shown itself, a rotation or a snapshot. */
    bool precedes_loss;
};

/* What a stream's flushes show of a timer that nothing tells of, as on disk. */
struct gw_beat {
    int64_t period_ns, tick_ns, flush_ns;
    unsigned score; /* Rises with each flush that is on the beat. */
};

struct gw_closings {
    /* The last packet, the flush or beacon before it, and the first beacon after it; then the latest flush or beacon.
     * GW_TIME_MIN where there is none. */
    int64_t begin_ns, end_ns, before_ns, after_ns, sign_ns;
    int64_t loss_ns; /* The end of the last packet that counted a loss. */
    bool is_bare, is_replayed;
    bool is_on_beat;            /* Some beacon came a whole number of periods after the last packet's end. */
    bool was_full, is_rotation; /* The last packet may have closed for lack of room; it only opened a new chunk. */
    struct gw_beat beat;
    struct gw_flush flushes[GW_FLUSHES_MAX]; /* Those that the merge has yet to pass. */
    size_t flush_count;
};

/* The tracer writes such a packet when it is told to flush a stream that has none open. */
static inline bool gw_packet_is_bare(const struct gw_packet *packet)
{
    return gw_packet_is_empty(packet) && packet->info.begin_ns == packet->info.end_ns;
}

void gw_closings_init(struct gw_closings *closings);
void gw_closings_packet(struct gw_stream *stream, const struct gw_packet *packet, bool reveals_loss);
void gw_closings_beacon(struct gw_stream *stream, int64_t time_ns);

/* The trace has no event from the merge's time to end_ns. Gives the sink holes if the session was stopped there. */
void gw_closings_silence(struct gw_trace *trace, int64_t end_ns);
