/* Makes, snapshots and destroys flight recorders: sessions in snapshot mode that record what another session does.
 * The session daemon passes each of those to its consumer, and lets no program start until that has answered. */
#pragma once

#include "transport/control/survey.h"

#include <limits.h>

enum gw_flight_action {
    GW_FLIGHT_MAKE,
    GW_FLIGHT_SNAPSHOT,
    GW_FLIGHT_DESTROY,
    /* These two do not reach the daemon. They say whether the recorder may be destroyed once gapwatch has gone. */
    GW_FLIGHT_DOUBT,
    GW_FLIGHT_TRUST,
};

struct gw_flight_request {
    enum gw_flight_action action;
    char name[GW_LTTNG_NAME_BYTES];
    char folder[PATH_MAX]; /* For a snapshot. When a recorder is made, one that is to be removed after gapwatch, if any.
                            */
    /* The rest is for making one. It has one domain of the session, with its rules, contexts and trackers. */
    char session[GW_LTTNG_NAME_BYTES];
    bool is_kernel, has_only_scheduler;
    uint64_t ring_bytes; /* For each channel and CPU. A power of two. */
};

#define GW_RING_BYTES_MIN (UINT64_C(256) << 10)

int gw_flight_call(const struct gw_flight_request *request, struct gw_error *err); /* It blocks: for the worker. */

void gw_flight_name(char name[GW_LTTNG_NAME_BYTES]); /* A new one, which tells whose it is. */

/* Whether it is the name of a recorder of this process, or of a gapwatch that has gone. */
bool gw_flight_is_ours_or_orphan(const char *name);

/* Whether a recorder would have a channel of the session. */
bool gw_flight_records(const struct gw_local_channel *channel, bool is_kernel, bool has_only_scheduler);

void gw_flight_abandon(void); /* In the helper, once gapwatch has gone. */
