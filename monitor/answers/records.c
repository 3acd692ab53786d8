/* Stored records: as they were printed, or as a table in order of time. */
#include "monitor/answers/query.h"
#include "monitor/answers/table.h"
#include "monitor/format/words.h"

#include <stdlib.h>

#define ROWS_DEFAULT 1000

enum column { TIME, LENGTH, SOURCE, TYPE, CPU, WHO, CERTAINTY, WHAT, COLUMN_COUNT };

struct row {
    int64_t time_ns;
    uint64_t number;
    char *cells; /* One after the other, each with its NUL. */
};

struct listing {
    struct gw_query *query;
    uint64_t limit, count;
    GW_VECTOR(struct row) rows;
    int64_t cut_ns; /* Enough rows are earlier than this. */
    struct gw_text cells[COLUMN_COUNT];
};

static bool print_json(void *ctx, const struct gw_stored *stored)
{
    struct listing *listing = ctx;
    struct gw_writer *out = &listing->query->out;
    gw_stored_json(&out->buffer, stored);
    gw_writer_added(out);
    return !out->fault && ++listing->count != listing->limit;
}

static void put_place(struct gw_text *cells, uint32_t cpu, const struct gw_subject *subject)
{
    if (cpu != GW_NONE)
        gw_text_unsigned(&cells[CPU], cpu);
    if (subject)
        gw_text_put(
            &cells[WHO],
            gw_words_subject(subject->model, subject->tid, subject->comm, gw_words_datum(&subject->key).text).text);
}

static void put_certainty(struct gw_text *cells, enum gw_certainty certainty, float confidence)
{
    gw_text_put(&cells[CERTAINTY], gw_certainty_name(certainty));
    if (certainty == GW_INFERRED)
        gw_text_printf(&cells[CERTAINTY], " %.2f", GW_CLAMP((double)confidence, 0.01, 0.99));
}

static void put_gap(struct gw_text *cells, const struct gw_gap *gap)
{
    put_place(cells, gap->cpu, NULL);
    gw_text_put(&cells[WHO], gap->channel ? gap->channel : "");
    gw_text_put(&cells[WHAT], gw_cause_name(gap->cause));
    if (gw_known_count(gap->events_lost))
        gw_text_printf(&cells[WHAT], ": %s", gw_words_counted(gap->events_lost, "event").text);
    else if (gw_known_count(gap->packets_lost))
        gw_text_printf(&cells[WHAT], ": %s", gw_words_counted(gap->packets_lost, "packet").text);
    else if (gap->rise)
        gw_text_put(&cells[WHAT], ": counted with a neighbour");
}

static void put_recovery(struct gw_text *cells, const struct gw_recovery *recovery)
{
    put_place(cells, recovery->cpu, NULL);
    gw_text_put(&cells[WHAT], gw_words_recovery(recovery->result));
    if (recovery->events_recovered)
        gw_text_printf(&cells[WHAT], ": %s", gw_words_counted(recovery->events_recovered, "event").text);
}

static void put_incoherence(struct gw_text *cells, const struct gw_incoherence *found)
{
    put_place(cells, found->cpu, &found->subject);
    gw_words_incoherence(&cells[WHAT], found);
    gw_text_printf(&cells[WHAT], ", as %s shows%s", found->event, found->gap ? "" : "; no gap explains it");
}

static void put_inferred(struct gw_text *cells, const struct gw_inferred *inferred)
{
    put_place(cells, inferred->guess.cpu, &inferred->subject);
    put_certainty(cells, GW_INFERRED, inferred->guess.confidence);
    gw_text_put(&cells[WHAT], inferred->name);
    for (const struct gw_datum *field = inferred->fields; field < inferred->fields + inferred->field_count; field++)
        if (field->kind != GW_FIELD_OTHER)
            gw_text_printf(&cells[WHAT], " %s=%s", field->name, gw_words_datum(field).text);
}

static void put_interval(struct gw_text *cells, const struct gw_interval *interval)
{
    put_place(cells, interval->subject.cpu, &interval->subject);
    put_certainty(cells, interval->certainty, interval->confidence);
    gw_text_printf(&cells[WHAT], "%s: %s", interval->subject.model,
                   gw_words_doing(interval->subject.model, interval->state, &interval->detail).text);
}

static void put_thread(struct gw_text *cells, const struct gw_thread_totals *totals)
{
    gw_text_put(&cells[WHO], gw_words_subject("thread", totals->tid, totals->comm, "").text);
    gw_text_printf(&cells[WHAT], "CPU time %s",
                   gw_words_estimate(totals->cpu_min_ns, totals->cpu_estimate_ns, totals->cpu_max_ns).text);
}

static char *make_cells(struct listing *listing, const struct gw_stored *stored)
{
    struct gw_text *cells = listing->cells, all = { 0 };
    const bool has_time = stored->begin_ns <= stored->end_ns && stored->type != GW_OUT_SUMMARY;
    if (has_time)
        gw_text_put(&cells[TIME], gw_words_date(stored->begin_ns).text);
    if (has_time && stored->begin_ns < stored->end_ns)
        gw_text_put(&cells[LENGTH], gw_words_duration(stored->end_ns - stored->begin_ns).text);
    gw_text_put(&cells[SOURCE], stored->origin->source);
    gw_text_put(&cells[TYPE], gw_record_type_name(stored->type));
    if (!stored->record)
        gw_text_put(&cells[WHAT], stored->text);
    else if (stored->type == GW_OUT_GAP)
        put_gap(cells, stored->record);
    else if (stored->type == GW_OUT_RECOVERY)
        put_recovery(cells, stored->record);
    else if (stored->type == GW_OUT_INCOHERENCE)
        put_incoherence(cells, stored->record);
    else if (stored->type == GW_OUT_INFERRED)
        put_inferred(cells, stored->record);
    else if (stored->type == GW_OUT_INTERVAL)
        put_interval(cells, stored->record);
    else
        put_thread(cells, stored->record);
    for (struct gw_text *cell = cells; cell < cells + COLUMN_COUNT; cell++) {
        const char *text = gw_text_string(cell);
        gw_text_add(&all, text, strlen(text) + 1);
        cell->len = 0;
    }
    return all.at;
}

static int compare_rows(const void *left, const void *right)
{
    const struct row *a = left, *b = right;
    return a->time_ns != b->time_ns ? GW_ORDER(a->time_ns, b->time_ns) : GW_ORDER(a->number, b->number);
}

static void keep_earliest(struct listing *listing)
{
    if (listing->rows.len)
        qsort(listing->rows.at, listing->rows.len, sizeof *listing->rows.at, compare_rows);
    while (listing->rows.len > listing->limit) {
        const struct row *last = &listing->rows.at[--listing->rows.len];
        listing->cut_ns = last->time_ns;
        free(last->cells);
    }
}

static bool add_row(void *ctx, const struct gw_stored *stored)
{
    struct listing *listing = ctx;
    const int64_t time_ns = stored->type == GW_OUT_SUMMARY      ? GW_TIME_MAX
                            : stored->begin_ns > stored->end_ns ? GW_TIME_MIN
                                                                : stored->begin_ns;
    struct gw_query *query = listing->query;
    query->has_sources |= !query->traces.len || strcmp(stored->origin->source, query->traces.at[0].source) != 0;
    listing->count++;
    if (time_ns < listing->cut_ns)
        *GW_PUSH(listing->rows) = (struct row){ time_ns, listing->count, make_cells(listing, stored) };
    if (listing->rows.len / 2 >= listing->limit)
        keep_earliest(listing);
    return true;
}

static void print_table(struct listing *listing)
{
    struct gw_table table = { { "TIME", ">LENGTH", "SOURCE", "TYPE", ">CPU", "WHO", "CERTAINTY", "WHAT" } };
    keep_earliest(listing);
    for (size_t i = 0; i < listing->rows.len; i++) {
        const char *cell = listing->rows.at[i].cells;
        for (size_t column = 0; column < COLUMN_COUNT; column++, cell += strlen(cell) + 1)
            gw_table_cell(&table, column != SOURCE || listing->query->has_sources ? cell : "");
        free(listing->rows.at[i].cells);
    }
    gw_table_close(&table, &listing->query->out.buffer);
    gw_writer_flush(&listing->query->out);
}

int gw_answer_records(struct gw_query *query, struct gw_error *err)
{
    struct listing listing = { query, query->settings->limit, .cut_ns = INT64_MAX };
    if (query->output->is_json)
        return gw_store_read(query->store, &query->filter, print_json, &listing, err);
    listing.limit = listing.limit ? listing.limit : ROWS_DEFAULT;
    const int rc = gw_store_read(query->store, &query->filter, add_row, &listing, err);
    print_table(&listing);
    if (rc == 0 && !listing.count)
        gw_say("no stored record matches");
    else if (listing.count > listing.limit)
        gw_say("these are the first %s of %s; narrow the query, raise --limit, or use --json",
               gw_words_count(listing.limit).text, gw_words_counted(listing.count, "record").text);
    for (size_t column = 0; column < COLUMN_COUNT; column++)
        free(listing.cells[column].at);
    free(listing.rows.at);
    return rc;
}
