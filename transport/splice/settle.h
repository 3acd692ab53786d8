/* Decides, one loss after another, what a flight recorder gives back. */
#pragma once

#include "transport/splice/match.h"
#include "transport/stream.h"

/* What one packet revealed: a rise of the discard counter, missing packets, or both. */
struct gw_open_loss {
    struct gw_open_loss *next;
    struct gw_stream *stream;
    GW_VECTOR(struct gw_gap) gaps;
    GW_VECTOR(struct gw_hole) holes;
    int64_t begin_ns, end_ns;             /* Around its gaps and holes. */
    int64_t outer_begin_ns, outer_end_ns; /* Around all that it can have lost, and after the stream's last loss. */
    uint64_t count;                       /* GW_COUNT_UNKNOWN if the tracer did not count it all. */
    uint64_t since_ms, snapshots_before;
    /* Set when the recorder's events are taken for it. */
    struct gw_pairing *pairing;
    GW_VECTOR(struct gw_single) events;
    int64_t surplus;  /* Events beyond the count. */
    bool has_orphans; /* The trace has an event there that the recorder lacks. */
};

struct gw_pairings {
    GW_VECTOR(struct gw_pairing *) list;
};

/* Streams whose events are compared together. A kernel event has its twin on the same CPU, so each stream is alone. In
 * user space a thread can move between its two stamps, so all of a channel's are one group. */
struct gw_group {
    struct gw_trace *trace;
    struct gw_snapshots *snapshots;
    const struct gw_channel *channel;
    struct gw_stream *stream; /* One of them. */
    bool is_single;
    bool is_unrecorded; /* The recorder has none of its classes. */
    int64_t reach_ns;
    GW_VECTOR(struct gw_history *) histories;
    struct gw_pairings *pairings; /* Of all the trace's channels. */
    struct gw_match *match;
    struct gw_open_loss *losses, *last_loss; /* By outer_begin_ns, and the one that was added last. */
    int64_t settled_ns;                      /* The latest end of a loss that has been decided. */
    int64_t strays_from_ns;                  /* An earlier single may belong to such a loss. */
};

void gw_open_loss_free(struct gw_open_loss *loss); /* Accepts NULL. */

/* Decides the group's first loss, and returns true, or asks for what that needs. If it worked, the loss has its events
 * in time order. One that is overdue waits for nothing. */
bool gw_group_settle(struct gw_group *group, struct gw_open_loss *loss, bool is_overdue,
                     enum gw_recovery_result *result);
