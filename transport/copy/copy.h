/* Writes a copy of a trace as CTF 1.8, with the events that it lost among those that it has. */
#pragma once

#include "transport/copy/declare.h"
#include "transport/copy/filler.h"
#include "transport/copy/healing.h"

struct gw_copy_opts {
    const struct gw_found_trace *found;
    const char *folder;                    /* Empty, and already made. */
    const struct gw_insertion *insertions; /* Those of one time keep their order. */
    size_t insertion_count;
    const struct gw_healing *healing; /* Closed. May be NULL. */
};

struct gw_copy_totals {
    uint64_t recorded, recovered, inferred;
    uint64_t events_lost, packets_lost; /* That the copy still counts. */
    uint64_t unplaced;                  /* Events that no stream could take. */
    uint64_t chain_breaks;              /* Switches from another thread than the one that their CPU last switched to. */
    uint64_t moved; /* Events that were stamped before the one ahead of them, and now bear its time. */
};

int gw_copy_write(const struct gw_copy_opts *opts, struct gw_copy_totals *totals, struct gw_error *err);
