/* Finds each event's twin in a flight recorder, and so the recorder's events that have none.
 *
 * Each session stamps an event for itself, and the same one always stamps first. So the twin of an event is the nearest
 * one on that side that has the same print. No difference in time makes two events twins, or keeps them apart, short of
 * how far the search reaches. */
#pragma once

#include "transport/splice/pairing.h"

/* The packets of one of the trace's streams that may still be needed, oldest first. */
struct gw_history {
    uint32_t cpu;
    GW_VECTOR(struct gw_packet *) packets;
    uint64_t dropped;         /* Packets before those. */
    int64_t dropped_until_ns; /* The end of the last of them that had events. */
    size_t bytes;
};

/* An event without a twin, so far. */
struct gw_single {
    int64_t time_ns;
    uint64_t print;
    struct gw_shared_class *cls; /* NULL once it has found a twin, or has been taken. */
    struct gw_packet *packet;    /* A reference, for an event of the recorder. NULL for one of the trace. */
    uint64_t at_bits;            /* Of its body. */
    uint32_t cpu;
    uint32_t below; /* The single before it that has the same print, and waits for a twin too. */
};

struct gw_match_reader;

struct gw_match {
    struct gw_pairing *pairing;
    uint32_t cpu;     /* GW_NONE if twins can be on different CPUs. */
    int64_t reach_ns; /* How far a twin is looked for. */
    GW_VECTOR(struct gw_match_reader *) readers;
    GW_VECTOR(struct gw_single) singles, spare; /* In time order. */
    struct gw_map waiting;
    /* The events from the one time to just before the other have been compared. */
    int64_t from_ns, done_ns;
    int64_t first_twin_ns, last_traced_ns, statedump_ns;
    int64_t fault_begin_ns, fault_end_ns; /* Some events there could not be read. */
};

struct gw_match *gw_match_new(struct gw_pairing *pairing, uint32_t cpu, int64_t reach_ns, int64_t from_ns);
void gw_match_free(struct gw_match *match); /* Accepts NULL. */

/* Adds a stream of the trace, unless it is there already. The history must outlive the match. */
void gw_match_follow(struct gw_match *match, const struct gw_history *history);

/* Goes on to a time up to which both sides have all their packets. Singles before keep_from_ns are dropped. */
void gw_match_advance(struct gw_match *match, int64_t until_ns, int64_t keep_from_ns);

size_t gw_match_find(const struct gw_match *match, int64_t time_ns); /* The first single that is no earlier. */
