/* The HTTP server. Each client has a thread of its own, at a lower priority than the loop's, so a slow or greedy one
 * holds up nothing but itself. */
#pragma once

#include "core/error.h"
#include "monitor/web/feed.h"
#include "monitor/web/mailbox.h"
#include "monitor/web/readers.h"
#include "monitor/web/settings.h"

struct gw_web_service {
    const struct gw_web_settings *settings;
    bool is_live;
    _Atomic uint64_t version;     /* Changes when the store has. */
    struct gw_presence *presence; /* NULL for `serve`, which goes by whether the store has a writer. */
    int store_fd;                 /* To ask that with. -1 unless it is `serve`. */
    struct gw_readers readers;
    struct gw_mailbox mailbox;
    struct gw_feed feed;
    struct MHD_Daemon *daemon;
};

/* Says where it listens, on standard error. */
int gw_server_start(struct gw_web_service *web, struct gw_error *err);
void gw_server_stop(struct gw_web_service *web); /* Ends every connection. Close the mailbox and the feed first. */
