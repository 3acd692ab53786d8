/* Which sources are being watched right now. The loop says, and any thread may ask. */
#pragma once

#include "core/base.h"

enum gw_watched { GW_WATCHED_UNKNOWN, GW_WATCHED_NO, GW_WATCHED_YES };

struct gw_presence;
struct gw_analysis;

/* One that is not for a collector knows every source that is watched, so any other is not. */
struct gw_presence *gw_presence_new(bool is_collector);
void gw_presence_free(struct gw_presence *presence);

/* At each tick. If the ticks stop, nothing is known. */
void gw_presence_update(struct gw_presence *presence, const struct gw_analysis *analysis);

/* For a collector. Both do nothing if presence is NULL. Until its publisher is known, a source is its host's. */
void gw_presence_set_host(struct gw_presence *presence, const char *host, bool is_heard);
void gw_presence_set_publisher(struct gw_presence *presence, const char *source, const char *host);

enum gw_watched gw_presence_of(struct gw_presence *presence, const char *source);
