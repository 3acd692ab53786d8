/* Loss accounting for one stream. What it reports depends on the sequence of packets alone, never on when they came.
 *
 * A stream's discard counter is cumulative, and is read as each packet closes. A rise can have happened at the
 * packet's tail, where each model's window opens once the room left falls below its largest event. A field of
 * variable size is taken to be at most 4,096 bytes. It can also have happened before the packet's first event, if
 * the previous packet was closed earlier, as by the live timer.
 *
 * A 0 after a loss is not believed, and that packet's windows are reported with the next rise. Before a stream's
 * first loss a false 0 cannot be told from a true one, so the first rise also casts doubt on the two packets before
 * it, if they were full. The kernel's false zeros have only been seen in live sessions, so there such a packet
 * counts as not observed, and only if a timer closed it. Where a counter can be stale, a rise also makes a gap of
 * the tail before it, if that packet was full and showed no rise. That is rare, so that gap never carries the count. */
#pragma once

#include "core/counters.h"
#include "core/event.h"
#include "core/gap.h"
#include "transport/ctf/packet.h"

#define GW_LOSS_WINDOWS_MAX 16
#define GW_LOSS_LOOKBACK 2      /* Packets before a stream's first loss whose zero may have been false. */
#define GW_COUNTER_BITS_SAFE 32 /* A narrower counter can go all the way round between two packets. */

/* How a tracer's discard counter can be wrong. */
struct gw_counter_faults {
    /* From LTTng 2.13 on, a packet that is still being written to as it closes can get a counter of 0. In user space
     * that is common, so the packets that it could have happened to are reported, and not only doubted. */
    bool zero_can_be_false, zero_is_often_false;
    /* The counter is as the last writer to commit had read it. One that was preempted misses the loss at the tail,
     * which the next packet then counts. The kernel's writers are not preempted. */
    bool can_be_stale;
};

struct gw_counter_faults gw_counter_faults_of(const struct gw_trace_info *info);

struct gw_loss_opts {
    uint64_t seed; /* Tells the stream from every other, for gap ids. */
    const char *channel;
    struct gw_counter_faults faults;
    bool sees_clears; /* In a folder, the same signs can be those of a missing chunk. */
    struct gw_counters *counters;
    void *ctx;
    void (*on_hole)(void *ctx, const struct gw_hole *hole);
    void (*on_gaps)(void *ctx, const struct gw_gap *gaps, size_t count); /* All that one packet revealed. */
};

struct gw_loss_suspect {
    struct gw_packet *packet;
    int64_t previous_end_ns;
};

/* How full a packet is. */
enum gw_fill {
    GW_FILL_UNMEASURED,
    GW_FILL_PARTLY,
    GW_FILL_NEARLY,  /* It has no room for one more of its largest event. */
    GW_FILL_EXACTLY, /* Its last event took its last byte, which closed it. */
};

struct gw_loss {
    struct gw_loss_opts opts;
    bool started;
    bool damaged;      /* Bytes were skipped since the last packet. */
    bool was_detached; /* Reading broke off after the last packet. */
    bool was_removed;  /* The file of the last packet is gone. */
    bool may_be_stale; /* The last packet was full, and its counter stood still. */
    bool has_unlikely; /* The first pending window is the tail of such a packet. */
    enum gw_fill fill; /* Of the last packet. */
    uint32_t cpu;
    uint64_t next_sequence, discarded;
    int64_t end_ns, trusted_end_ns;
    struct gw_packet *last_with_events;
    struct gw_loss_suspect leading[GW_LOSS_LOOKBACK];
    /* Where distrusted packets may have lost events. The next trusted counter tells whether they did. */
    struct gw_gap pending[GW_LOSS_WINDOWS_MAX];
    size_t pending_count;
};

void gw_loss_init(struct gw_loss *loss, const struct gw_loss_opts *opts);
void gw_loss_fini(struct gw_loss *loss);
void gw_loss_account(struct gw_loss *loss, struct gw_packet *packet);

int64_t gw_loss_last_event_ns(const struct gw_loss *loss); /* GW_TIME_MIN if there has been none. */
/* The next packet can still show a loss in those so far, from this time on. GW_TIME_MAX if it cannot. */
int64_t gw_loss_blamable_from_ns(const struct gw_loss *loss);
enum gw_fill gw_loss_last_fill(struct gw_loss *loss);

/* Starts as if the stream had been read up to end_ns, and reading had then broken off. */
void gw_loss_resume(struct gw_loss *loss, uint32_t cpu, uint64_t next_sequence, int64_t end_ns, uint64_t discarded);

/* Reports a stretch whose events were recorded, but are undecodable or out of reach. */
void gw_loss_unread(struct gw_loss *loss, enum gw_gap_cause cause, int64_t begin_ns, int64_t end_ns, uint32_t models);
