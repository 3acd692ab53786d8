/* Writes one stream of a copy, a packet at a time. Its file is open only while a packet is written. */
#pragma once

#include "transport/copy/declare.h"
#include "transport/copy/kinds.h"

struct gw_track {
    /* Set by the caller, who may raise the head's sequence and its counter between packets. */
    char *path;
    struct gw_packet_head head;
    struct gw_text context; /* The rest of each packet's context. */
    struct gw_error *err;   /* Once it has a cause, nothing more is written. */

    struct gw_text packet; /* Empty unless one is open. */
    uint64_t now_cycles;
    int64_t running_tid; /* -1 until a switch has told. */
    uint64_t chain_breaks, moved;
};

/* A packet opens early, and closes late, for the events that lie outside it. */
void gw_track_open(struct gw_track *track, uint64_t begin_cycles);
void gw_track_add(struct gw_track *track, const struct gw_copied_event *event);
void gw_track_close(struct gw_track *track, uint64_t end_cycles, uint64_t events_lost);
void gw_track_fini(struct gw_track *track);
