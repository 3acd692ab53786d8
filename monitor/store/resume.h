/* Takes a trace up where the store has it. The models are given its last events again, and end up as they were. */
#pragma once

#include "monitor/store/ledger.h"

/* Reads how far the models had got in each trace that was being watched, and what they had given out. */
int gw_resume_load(struct gw_ledger *ledger, struct gw_store_reader *reader, struct gw_error *err);

/* For a follower that has had no packet. Fails, and changes nothing, if the entry's position cannot be used. */
int gw_resume_trace(struct gw_entry *entry, struct gw_follower *follower, struct gw_error *err);

void gw_resume_update(struct gw_entry *entry);                       /* From its follower. */
void gw_resume_save(struct gw_entry *entry, struct gw_facts *facts); /* With each commit of its totals. */
