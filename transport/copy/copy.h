/* Writes a copy of a trace as CTF 1.8, with the events that it lost among those that it has. */
#pragma once

#include "transport/copy/declare.h"
#include "transport/copy/filler.h"
#include "transport/folder/find.h"

struct gw_copy_opts {
    const struct gw_found_trace *found;
    const char *folder;                    /* Empty, and already made. */
    const struct gw_insertion *insertions; /* Those of one time keep their order. */
    size_t insertion_count;
};

struct gw_copy_totals {
    uint64_t recorded, inferred;
    uint64_t unplaced;     /* Insertions that no stream could take. */
    uint64_t chain_breaks; /* Switches from another thread than the one that their CPU last switched to. */
    uint64_t moved;        /* Events that were stamped before the one ahead of them, and now bear its time. */
};

int gw_copy_write(const struct gw_copy_opts *opts, struct gw_copy_totals *totals, struct gw_error *err);
