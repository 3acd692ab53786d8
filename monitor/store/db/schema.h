/* The tables of a store. docs/store.md describes them.
 *
 * `facts` holds the store's id, the version that made it, and the longest gap and `thread` record, which bound a
 * search by time. Rows named `kind/which` are for the next run: the models' progress, open alerts and undelivered
 * notifications. Those named `trace/KEY/what` go with a row of `traces`: a session's doubts, the daemon's counters,
 * and the time that a trace did not observe. */
#pragma once

#include "monitor/store/chunk/run.h"
#include "monitor/store/db/db.h"

#define GW_STORE_FORMAT 2
#define GW_STORE_APPLICATION_ID 0x67617077 /* "gapw" */

void gw_schema_create(struct gw_db *db, uint64_t store_id);
void gw_schema_add_format_2(struct gw_db *db); /* To a store of format 1. */

/* Lets this connection read a store of format 1 as if it had the later tables and columns, without changing it. */
void gw_schema_view_format_1(struct gw_db *db);

/* A table of records has trace_id, stored_ms, and then the items of its rows. Its rowids rise with stored_ms. */
enum { GW_COLUMN_TRACE, GW_COLUMN_STORED, GW_COLUMN_ITEMS };

/* Name, table, the columns that bound a record's time, and a parameter for each column. */
#define GW_RECORD_TABLES(X)                                                                                \
    X("sources", GW_TABLE_SOURCE, "begin_ns", "end_ns", "?,?,?,?,?,?")                                     \
    X("gaps", GW_TABLE_GAP, "begin_ns", "end_ns", "?,?,?,?,?,?,?,?,?,?,?,?,?,?")                           \
    X("incoherences", GW_TABLE_INCOHERENCE, "time_ns", "time_ns", "?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?,?") \
    X("threads", GW_TABLE_THREAD, "begin_ns", "end_ns", "?,?,?,?,?,?,?,?,?,?,?,?,?,?,?")                   \
    X("alerts", GW_TABLE_ALERT, "begin_ns", "end_ns", "?,?,?,?,?,?,?,?,?,?")                               \
    X("recoveries", GW_TABLE_RECOVERY, "begin_ns", "end_ns", "?,?,?,?,?,?,?,?")                            \
    X("summaries", GW_TABLE_SUMMARY, "begin_ns", "end_ns", "?,?,?,?,?,?")

/* The items of GW_TABLE_ORIGIN, then those of GW_TABLE_TOTALS. */
#define GW_TRACE_COLUMNS                                                                                    \
    "key, session, source, trace, state, complete, events, events_lost, packets_lost, gaps, incoherences, " \
    "unexplained, inferred, dropped, begin_ns, end_ns, updated_ns, serial, events_recovered, gaps_recovered"
enum { GW_TRACE_TOTALS = GW_ORIGIN_TRACE + 1, GW_TRACE_ITEMS = GW_TRACE_TOTALS + GW_TOTALS_ITEMS };

/* From those columns, whose texts it borrows. Returns false, after noting a fault, if they are not valid. */
bool gw_schema_trace(struct gw_db *db, const struct gw_item *items, struct gw_stored_trace *trace);

/* A level is kept in slabs that each fill a page, for chunks would leave a fifth of the pages empty. */
#define GW_SLAB_BYTES 4056

static inline int64_t gw_slab_id(int64_t segment, unsigned level, uint64_t offset)
{
    return (int64_t)((((uint64_t)segment * 4 + level) << 20) + offset / GW_SLAB_BYTES);
}
