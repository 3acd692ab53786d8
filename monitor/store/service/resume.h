/* Takes a trace up where the store has it. The models are given its last events again, and end up as they were.
 *
 * New loss is not told until that is done, so of a long trace only the last one to two periods are read again. A
 * relay keeps no beacons, so where only a beacon showed that an idle CPU was being traced, the time that is read
 * again is less certain than it was live. The intervals and `thread` records that were open at a stop end there, and
 * go on from there. */
#pragma once

#include "monitor/store/service/ledger.h"

/* Reads how far the models had got in each trace that was being watched, and what they had given out. */
int gw_resume_load(struct gw_ledger *ledger, struct gw_store_reader *reader, struct gw_error *err);

/* For a follower that has had no packet. Fails, and changes nothing, if the entry's position cannot be used. */
int gw_resume_trace(struct gw_entry *entry, struct gw_follower *follower, struct gw_error *err);

/* A killed run gave no summary, so the next one's has its counts too. The first moves them out of a session's sum, into
 * `untold`. The second adds them to a summary. */
void gw_resume_take_untold(struct gw_entry *session, struct gw_stored_trace *untold);
void gw_resume_tell(const struct gw_stored_trace *untold, struct gw_summary *summary);

void gw_resume_update(struct gw_entry *entry);                       /* From its follower. */
void gw_resume_save(struct gw_entry *entry, struct gw_facts *facts); /* With each commit of its totals. */
