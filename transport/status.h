/* How the reading of a live source is going. Times in ms are on the loop's clock. */
#pragma once

#include "core/error.h"

enum gw_live_state {
    GW_LIVE_FOLLOWING,
    GW_LIVE_RECONNECTING, /* The connection broke. The source stays open, and goes on if the session still exists. */
    /* These two are set before the source closes. One that gapwatch itself stops following keeps its state. */
    GW_LIVE_ENDED, /* The session was destroyed, and read to its end. */
    GW_LIVE_GONE,  /* It vanished: its relay or its tracer's daemons died, or it ended while there was no connection. */
};

struct gw_live_status {
    enum gw_live_state state;
    struct gw_error fault;    /* Why it is reconnecting or gone. */
    const char *relay;        /* `net://host:port`. NULL for a folder. */
    uint32_t timer_us;        /* The live timer. 0 for a folder. */
    bool is_caught_up;        /* The backlog has been fetched. Until then, lag is to be expected. */
    uint64_t lag_ms;          /* How long ago the events now being analysed could have been. */
    bool withholds_processes; /* The relay is one that does not send all of a process's own buffers. */
};

/* A relay that is being watched, whether or not it has sessions. */
struct gw_relay_status {
    const char *url;
    bool has_answered; /* Ever. */
    bool is_away;
    uint64_t since_ms;     /* Away. */
    struct gw_error fault; /* Why. */
};
