/* The kernel, or user space, of one local source, and the flight recorder that it should have. */
#pragma once

#include "monitor/session/proof.h"
#include "monitor/session/ring_size.h"
#include "monitor/session/service.h"

struct gw_flight_recorder {
    char name[GW_LTTNG_NAME_BYTES]; /* Empty if there is none. */
    uint64_t rules, ring_bytes, ring_count, made_ms;
    double rate;      /* That it was last sized for. */
    bool is_in_doubt; /* As the helper has been told. */
};

struct gw_domain {
    const struct gw_control_service *service;
    struct gw_source *source; /* NULL once it has closed. */
    char *name;
    bool is_kernel, is_in_doubt, has_tried, has_told_fault, has_old_snapshot;
    struct gw_flight_recorder current, old;
    struct gw_snapshots snapshots;
    struct gw_proof_of_life proof;
    struct gw_ring_gauge gauge;
    char *folder;
    uint64_t next_make_ms, last_snapshot_ms, next_snapshot_ms, active_ms, overlap_end_ms;
};

void gw_domain_free(struct gw_domain *domain);

bool gw_domain_is_recovered(const struct gw_domain *domain); /* The settings ask for a recorder. */

/* These three are for a domain whose source is open. */
const struct gw_local_session *
gw_domain_session(const struct gw_domain *domain);         /* NULL until it has been described. */
bool gw_domain_is_waiting(const struct gw_domain *domain); /* Some gap is not decided yet. */
/* Whether it needs a recorder, or another in the place of the one that it has. The plan lacks only a name. */
bool gw_domain_wants_recorder(struct gw_domain *domain, uint64_t room_bytes, struct gw_flight_recorder *plan,
                              uint64_t now_ms);

/* These take the outcome of a request. */
void gw_domain_note_made(struct gw_domain *domain, const struct gw_flight_recorder *plan, const struct gw_error *err,
                         uint64_t now_ms);
void gw_domain_note_snapshot(struct gw_domain *domain, struct gw_flight_recorder *recorder, const char *folder,
                             const struct gw_error *err, uint64_t sent_ms, uint64_t now_ms);
