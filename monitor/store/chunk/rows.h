/* Rows: the form in which everything goes to the database, comes back from it, and travels between stores. A row may
 * have more items than this version knows, or fewer, which are then null. Rows of unknown tables are skipped.
 *
 * A batch carries one commit to another store. It is the format's number, then its rows, compressed. A row is a
 * table's number and a list of items. An item is a type (0 null, 1 integer, 2 real, 3 text, 4 blob) with 64 bits,
 * zigzagged, or bytes. A batch may decompress to 256 MiB, and all of its chunks to 1 GiB.
 *
 *   0               Whom the next rows are about: key, session, source, trace
 *   1               Its totals: the columns of `traces` from state to serial. The highest serial holds
 *   3 to 8          sources, gaps, incoherences, threads, alerts and summaries, without their first two columns
 *   9               A segment: begin, end and its three levels
 *   10              Removes the trace */
#pragma once

#include "monitor/store/chunk/bytes.h"
#include "monitor/store/reader.h"

#define GW_ROW_ITEMS_MAX 28

/* These numbers are part of the format. */
enum gw_store_table {
    GW_TABLE_ORIGIN, /* Whom the rows after it are about. */
    GW_TABLE_TOTALS,
    GW_TABLE_POSITION, /* What the trace is known by, and how far it has been read. */
    GW_TABLE_SOURCE,
    GW_TABLE_GAP,
    GW_TABLE_INCOHERENCE,
    GW_TABLE_THREAD,
    GW_TABLE_ALERT,
    GW_TABLE_SUMMARY,
    GW_TABLE_SEGMENT,
    GW_TABLE_FORGET, /* Removes all that the origin has. */
    GW_TABLE_FACT,   /* A name, and a value or null to remove it. It has no origin, and never travels. */
    GW_TABLE_RECOVERY,
    GW_TABLE_COUNT
};

enum gw_item_type { GW_ITEM_NULL, GW_ITEM_INT, GW_ITEM_REAL, GW_ITEM_TEXT, GW_ITEM_BLOB };

struct gw_item {
    enum gw_item_type type;
    union {
        int64_t i;
        double real;
    };
    const char *at; /* In a row that was read, a text ends with a NUL. */
    size_t len;
};

#define GW_NULL ((struct gw_item){ GW_ITEM_NULL })
#define GW_INT(number) ((struct gw_item){ GW_ITEM_INT, .i = (int64_t)(number) })
#define GW_BLOB(bytes, size) ((struct gw_item){ GW_ITEM_BLOB, .at = (bytes), .len = (size) })
#define GW_TEXT(string) gw_item_text(string, SIZE_MAX)
/* Yields two arguments: the items and their count. */
#define GW_ITEMS(...) (const struct gw_item[]){ __VA_ARGS__ }, GW_COUNT(((const struct gw_item[]){ __VA_ARGS__ }))
#define GW_NO_ITEMS NULL, 0

static inline struct gw_item gw_item_text(const char *text, size_t len_max)
{
    if (!text)
        return GW_NULL;
    return (struct gw_item){ GW_ITEM_TEXT, .at = text,
                             .len = len_max == SIZE_MAX ? strlen(text) : strnlen(text, len_max) };
}

struct gw_row {
    enum gw_store_table table;
    struct gw_item items[GW_ROW_ITEMS_MAX];
};

/* The places of items that more than one file needs. */
enum { GW_ORIGIN_KEY, GW_ORIGIN_SESSION, GW_ORIGIN_SOURCE, GW_ORIGIN_TRACE };
enum { GW_SEGMENT_BEGIN, GW_SEGMENT_END, GW_SEGMENT_LEVEL }; /* The further levels follow. */
enum { GW_TOTALS_ITEMS = 16 };

void gw_row_put(struct gw_text *out, enum gw_store_table table, const struct gw_item *items, size_t count);

/* Returns false at the end, and after a fault, which leaves the scan bad. The row borrows the bytes. */
bool gw_row_next(struct gw_scan *in, struct gw_row *row);

/* Whether each item has the type and the range that its place needs. The functions below count on it. */
bool gw_row_is_valid(const struct gw_row *row);

/* The type of record that a table holds, or GW_OUT_TYPE_COUNT. */
enum gw_record_type gw_table_type(enum gw_store_table table);

/* Whether its records start with the two ends of a stretch of time. */
static inline bool gw_table_lasts(enum gw_store_table table)
{
    return table == GW_TABLE_GAP || table == GW_TABLE_THREAD || table == GW_TABLE_RECOVERY;
}

/* Whether a batch may hold it. */
static inline bool gw_table_travels(enum gw_store_table table)
{
    return table != GW_TABLE_POSITION && table != GW_TABLE_FACT;
}

/* For any type but intervals and inferred events. */
void gw_row_put_record(struct gw_text *out, enum gw_record_type type, const struct gw_origin *origin,
                       const void *record);
void gw_row_put_origin(struct gw_text *out, uint64_t key, const struct gw_stored_trace *trace);
void gw_row_put_totals(struct gw_text *out, const struct gw_stored_trace *trace);

#define GW_ID_DIGITS 16

/* An incoherence's id and links, as its row has them. The items borrow the texts. */
struct gw_link_items {
    struct gw_item id, inferred, from_ns;
    char id_text[GW_ID_DIGITS + 1], inferred_text[GW_LINKS_MAX * (GW_ID_DIGITS + 1) + 1];
};

void gw_row_link_items(struct gw_link_items *items, const struct gw_incoherence *incoherence);

struct gw_row_record {
    struct gw_stored stored;
    union {
        struct gw_gap gap;
        struct gw_incoherence incoherence;
        struct gw_thread_totals thread;
        struct gw_recovery recovery;
    };
    char comm[GW_COMM_BYTES + 1];
};

/* Each borrows from the row, and leaves the origin to the caller. */
void gw_row_get_record(const struct gw_row *row, struct gw_row_record *record);
void gw_row_get_totals(const struct gw_item *items, struct gw_stored_trace *trace);
