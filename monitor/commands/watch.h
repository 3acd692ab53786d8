/* Follows relays and folders on an application's loop. The calls match those of a gw_work. */
#pragma once

#include "monitor/app/app.h"

struct gw_watcher;

struct gw_watcher *gw_watcher_new(struct gw_app *app);

/* Follows a URL or a folder as well, at any time before gw_watcher_stop. The application's options apply. */
int gw_watcher_add(struct gw_watcher *watcher, const char *operand, struct gw_error *err);

void gw_watcher_tick(struct gw_watcher *watcher);

/* How many sessions it is attached to. A relay keeps such a session until it has been read to its end. */
size_t gw_watcher_attached(const struct gw_watcher *watcher);

/* Whether nothing is left to follow or to wait for. A URL is waited for again after its session, unless the options say
 * until_end. */
bool gw_watcher_is_done(const struct gw_watcher *watcher);

/* Gives out the last records. The watcher can be freed once the loop has run out. */
void gw_watcher_stop(struct gw_watcher *watcher);
enum gw_exit_status gw_watcher_free(struct gw_watcher *watcher);
