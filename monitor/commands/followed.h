/* One session of a relay, as a source of the analysis. It says when its connection breaks and comes back. */
#pragma once

#include "monitor/app/app.h"
#include "transport/live/session.h"

/* Set the first three members, and zero the rest. */
struct gw_followed {
    struct gw_app *app;
    struct gw_relay *relay;
    char *name; /* The caller's to free. */
    const struct gw_url *url;
    struct gw_session *session;
    struct gw_source *source;       /* NULL until it has been attached to. */
    struct gw_processes *processes; /* NULL unless the relay withholds their last events. */
    uint64_t started_ms, said_broken_ms;
    bool owes_notice; /* That the connection is back. */
    bool has_said_unattached;
};

/* The caller sets the options' url, relay, buffer, on_end and on_close. The last two are given `followed`. */
void gw_followed_start(struct gw_followed *followed, struct gw_session_opts opts,
                       const struct gw_listed_session *listed);
void gw_followed_tick(struct gw_followed *followed);
enum gw_exit_status gw_followed_finish(struct gw_followed *followed); /* In on_close. Gives out its summary. */
