/* Plays a few events, written as text, through a tracker, and describes what it finds. Lines end with `;`:
 *
 *   TIME CPU EVENT FIELD=VALUE...    an event; `$NAME=VALUE` is a context
 *   TIME CPU switch PREV STATE NEXT  short for a sched_switch
 *   TIME CPU wake TID                short for a sched_wakeup
 *   TIME CPU lose END COUNT          a counted loss; with a COUNT of 0, time that was not observed
 *   TIME CPU late END COUNT          the same, but only revealed at this point of the script
 *
 * An event is enabled if the script has it. One with a negative time is enabled and does not happen. */
#pragma once

#include "fsm/tracker.h"

struct script_opts {
    const char *script;
    const char *model; /* The one whose findings are described. */
    int64_t id;        /* The tid or key whose timeline is. */
    enum gw_strategy strategy;
    bool is_partial;
    const char *kernel_release;
    const struct gw_machine *machine; /* With one, the trace is of user space. */
    bool doubts_settings;             /* As for a session that cannot be asked about. */
};

struct script_result {
    char timeline[1024]; /* `running 10-20, blocked? 20-30`, where `?` marks a guess. */
    char findings[1024]; /* `7: blocked cannot take sched_switch; infer sched_wakeup tid=7 at 25` */
    char totals[256];    /* `cpu 10..15..20 latency 3..8` */
    char causes[1024];   /* `[30-35] wakeup for 1 by thread 8`, where a round bracket marks no recorded edge. */
    char fault[1024];
    unsigned withdrawals, restorations;
};

void script_play(const struct script_opts *opts, struct script_result *result);
