/* Fills a trace's gaps from a flight recorder. Gaps are still reported at once. The merge waits at each until it is
 * decided, and then gives the sink the events that came back, and holes for what did not. */
#pragma once

#include "transport/splice/snapshots.h"

#define GW_SPLICE_WAIT_MS 10000 /* The longest that a gap of a live trace waits. */

/* An event that came back. Its CPU and time are the recorder's. Those of a thread that was held up between its two
 * stamps can be other than its loss's, but the time is never earlier than the loss's outer window. */
struct gw_spliced_event {
    int64_t time_ns;
    uint32_t cpu;
    uint32_t id, recorded_id;         /* Of its class, in the trace's channel and in the packet's. */
    const struct gw_decoder *decoder; /* The recorder's. */
    struct gw_packet *packet;         /* The recorder's, in memory. */
    uint64_t at_bits;                 /* Of its body there. */
};

/* The decision on one loss. It comes before the merge reaches the loss, and is borrowed for the call only. */
struct gw_spliced {
    const struct gw_stream_status *stream;
    const struct gw_gap *gaps;
    size_t gap_count;
    enum gw_recovery_result result;
    /* How many of the lost events came back. Where a thread was held up between its two stamps, its event is among
     * those of a loss nearby, so this can differ from event_count. The sums are the same. */
    uint64_t events_recovered;
    const struct gw_spliced_event *events;
    size_t event_count;
};

struct gw_splice_opts {
    struct gw_snapshots *snapshots;
    void *ctx;
    void (*on_spliced)(void *ctx, const struct gw_spliced *spliced); /* May be NULL. */
};

/* Call it before the trace's first packet. The splice belongs to the trace. */
struct gw_splice *gw_splice_new(struct gw_trace *trace, const struct gw_splice_opts *opts);

/* The recorder's packets that end earlier are of no more use to it, unless a gap is revealed very late. */
int64_t gw_splice_needs_from_ns(const struct gw_splice *splice);
bool gw_splice_is_waiting(const struct gw_splice *splice); /* Some loss is not decided yet. */
