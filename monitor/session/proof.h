/* Tells whether a consumer daemon is running just now. A request that passes through one that is stuck holds up the
 * session daemon, and with it every program that starts. */
#pragma once

#include "monitor/analysis/source.h"

/* For one domain of one source. A zeroed one knows nothing. */
struct gw_proof_of_life {
    int64_t heard_ns;
    uint64_t looked_ms, heard_ms, proved_ms;
    bool was_quiet, is_fresh;
    bool has_streams, is_open, has_beacons;
    bool gives_signs; /* Even when nothing happens. */
    uint64_t patience_ms;
    bool is_flushed; /* The session is over, though its streams may not have been read to their end. */
};

void gw_proof_look(struct gw_proof_of_life *proof, const struct gw_source *source, bool is_kernel, uint64_t now_ms);

/* A request has been answered. That proves as much, but the next one needs a proof of its own. */
void gw_proof_spend(struct gw_proof_of_life *proof, uint64_t now_ms);

bool gw_proof_holds(const struct gw_proof_of_life *proof, uint64_t now_ms);      /* Right after a look. */
bool gw_proof_is_overdue(const struct gw_proof_of_life *proof, uint64_t now_ms); /* Its beacons have stopped. */
