/* A row of the timeline is one instance of a model. Its id, such as `t128.9c1f0a6b52d3e871.thread`, says enough to find
 * it in the store, and stays the same for as long as the trace does. */
#pragma once

#include "monitor/web/api/api.h"

#define GW_ROWS_PER_RECORD_MAX 3

enum gw_row_kind { GW_ROW_CPU = 'c', GW_ROW_THREAD = 't', GW_ROW_KEYED = 'k' };

struct gw_row_id {
    enum gw_row_kind kind;
    uint32_t number; /* The CPU or the tid. */
    uint64_t hash;
    const char *model;
};

struct gw_row_id gw_row_of(const struct gw_origin *origin, const struct gw_subject *subject);
struct gw_row_id gw_row_of_cpu(const struct gw_origin *origin, uint32_t cpu);

/* The hashes of the rows that show a record: its own first, then that of its CPU, and of the thread that an inferred
 * switch takes off the CPU. */
size_t gw_rows_of_record(const struct gw_stored *stored, uint64_t hashes[GW_ROWS_PER_RECORD_MAX]);
const struct gw_subject *gw_stored_subject(const struct gw_stored *stored); /* NULL for a record without one. */
bool gw_row_shows(const struct gw_row_id *row, const struct gw_stored *stored);

/* Lets the store leave out most of what the row does not show. The filter borrows the row and *tid. */
void gw_row_narrow(const struct gw_row_id *row, struct gw_filter *filter, int64_t *tid);

/* Whose row a wake-up comes from: the waker's if it is a thread, and else its CPU's. */
struct gw_subject gw_waker_subject(const struct gw_waker *waker);

void gw_row_put_id(struct gw_text *out, const char *key, const struct gw_row_id *id);
int gw_row_id_parse(struct gw_call *call, const char *text, struct gw_row_id *id); /* Borrows the text. */

/* An object with the row's id and what it stands for, left open for further members. */
void gw_row_open(struct gw_text *out, const char *key, const struct gw_origin *origin,
                 const struct gw_subject *subject);

/* The filter has words, with commas between them. A number is a tid or a field of a key. Anything else is a model, or a
 * part of a name, of a key or of the row as it is printed. */
bool gw_row_passes(const char *filter, const struct gw_subject *subject);
