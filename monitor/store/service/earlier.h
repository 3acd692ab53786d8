/* What earlier runs know of a session, which its next verdict must take in. Their counts are in the totals, and their
 * doubts in a fact. */
#pragma once

#include "monitor/store/service/outbox.h"

struct gw_source;

void gw_earlier_load(struct gw_ledger *ledger);

/* Keep those doubts, of a source and its open traces or of a trace that closes, that no later packet can lift. */
void gw_earlier_keep_source(struct gw_outbox *outbox, struct gw_entry *session, const struct gw_source *source);
void gw_earlier_keep_trace(struct gw_outbox *outbox, struct gw_entry *session, const struct gw_follower *follower);

/* Sets a closing source's `earlier`, unless there is nothing to tell. */
void gw_earlier_tell(struct gw_source *source, const struct gw_stored_trace *sum, const struct gw_doubts *doubts);
