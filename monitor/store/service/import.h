/* Decides between a finished import and what the store already has of the same trace, so that nothing counts twice.
 *
 * Times alone do not tell: a rotation cuts one stream after another, so its chunks overlap though they share nothing,
 * and a window's records reach beyond it. So each import leaves these facts, as decimal numbers with spaces between:
 *
 *   window   Its begin and end, and how many gaps outside it may reach into it. Absent if it leaves nothing out
 *   reach    The first and last time of a window's records. Absent without a window
 *   streams  For each stream: its name, and the first and last time of its packets */
#pragma once

#include "monitor/store/service/outbox.h"
#include "transport/trace.h"

enum gw_import_result {
    GW_IMPORT_KEPT,    /* It has replaced the parts that it covers. */
    GW_IMPORT_KNOWN,   /* The store has all of it. */
    GW_IMPORT_REFUSED, /* The store has some of it, and stays as it was. */
};

/* Removes what earlier runs left of unfinished imports of a trace. Call it before any run stores that trace. */
void gw_import_drop_cut_off(struct gw_ledger *ledger, struct gw_outbox *outbox, uint64_t identity);

/* Removes the windows of a trace that a watch of it has covered. */
void gw_import_drop_windows(struct gw_ledger *ledger, struct gw_outbox *outbox, const struct gw_entry *watched);

void gw_import_note_packet(struct gw_entry *entry, const struct gw_stream_status *stream, int64_t begin_ns,
                           int64_t end_ns);

enum gw_import_result gw_import_settle(struct gw_ledger *ledger, struct gw_outbox *outbox, struct gw_entry *fresh,
                                       const struct gw_follower *follower);
