/* Keeps a flight recorder beside each local session, and snapshots it when a gap is waiting. It sends the session
 * daemon one request at a time, and only on proof that the consumer runs. */
#pragma once

#include "monitor/session/service.h"

struct gw_recover;

/* Also without --recover, to clear what a gapwatch that was killed has left. The service must have a worker. */
struct gw_recover *gw_recover_new(struct gw_control_service *service);
void gw_recover_tick(struct gw_recover *recover, uint64_t now_ms);

/* For `record`: the snapshots are kept beside this folder, in FOLDER-recorder. */
void gw_recover_keep(struct gw_recover *recover, const char *folder);
/* The consumer has written all of the session that `record` has ended, so it is alive for a last snapshot. */
void gw_recover_note_flushed(struct gw_recover *recover);
bool gw_recover_is_preparing(const struct gw_recover *recover); /* A source has yet to get its first recorder. */
bool gw_recover_is_waiting(const struct gw_recover *recover);   /* A gap can yet be recovered. Accepts NULL. */

void gw_recover_stop(struct gw_recover *recover); /* The helper takes away what is left. */
void gw_recover_free(struct gw_recover *recover); /* Only once the worker has done all of its jobs. */
