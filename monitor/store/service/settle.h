/* Ends the sessions that an earlier run was watching, and that are gone from their relay: by reading the rest from the
 * relay's folder, or else with a gap. */
#pragma once

#include "monitor/store/service/recorder.h"

struct gw_settling;

/* Returns NULL if there is no such session. */
struct gw_settling *gw_settling_start(struct gw_recorder *recorder, bool (*is_watched)(void *ctx, const char *source),
                                      void *ctx);

/* Each accepts NULL. What a stop leaves is taken up by the next run. Free it once the loop has run out. */
bool gw_settling_is_busy(const struct gw_settling *settling);
enum gw_exit_status gw_settling_status(const struct gw_settling *settling);
void gw_settling_stop(struct gw_settling *settling);
void gw_settling_free(struct gw_settling *settling);
