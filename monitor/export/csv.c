/* Records as one table, by RFC 4180. A cell that does not apply, or is not known, is empty. */
#include "monitor/export/format.h"
#include "monitor/format/format.h"

#include <inttypes.h>
#include <stdlib.h>
#include <time.h>

#define HEADER                                                                                                 \
    "type,source,trace,model,tid,comm,key,cpu,state,event,detail,begin,begin_ns,end_ns,duration_ns,certainty," \
    "confidence,gap,cause,channel,events_lost,packets_lost,cpu_min_ns,cpu_estimate_ns,cpu_max_ns,"             \
    "recovery,events_recovered,waker,waker_tid,waker_name\r\n"

/* What differs between the types of record. */
struct row {
    struct gw_subject subject;
    const char *state, *event, *certainty;
    const struct gw_datum *details;
    size_t detail_count;
    int thousandths; /* Of the confidence. 0 for none. */
    uint64_t gap_id;
    const struct gw_gap *gap;
    const struct gw_thread_totals *totals;
    const struct gw_recovery *recovery;
};

struct table {
    struct gw_export_job *job;
    struct gw_text raw, clean;
    time_t second;
    char second_text[32];
};

/* A spreadsheet runs a cell as a formula if it begins with one of these, and some split at `;` whatever the quotes. */
static bool is_formula(const char *at, const char *end)
{
    while (at < end && (*at == ' ' || *at == '"'))
        at++;
    return at < end && strchr("=+-@", *at);
}

static void put_text(struct table *table, const char *text, size_t len_max)
{
    struct gw_text *out = &table->job->out;
    gw_text_put(out, ",");
    if (!text)
        return;
    table->clean.len = 0;
    gw_text_printable(&table->clean, text, len_max);
    const char *clean = gw_text_string(&table->clean), *end = clean + table->clean.len;
    if (!strpbrk(clean, ",;\" ") && !is_formula(clean, end)) {
        gw_text_add(out, clean, table->clean.len);
        return;
    }
    gw_text_put(out, "\"");
    for (const char *at = clean; at < end; at++) {
        if ((at == clean || at[-1] == ';') && is_formula(at, end))
            gw_text_put(out, "'");
        gw_text_add(out, *at == '"' ? "\"\"" : at, *at == '"' ? 2 : 1);
    }
    gw_text_put(out, "\"");
}

static void put_name(struct table *table, const char *name)
{
    put_text(table, name, SIZE_MAX);
}

static void put_signed(struct gw_text *out, int64_t number, bool is_known)
{
    gw_text_put(out, ",");
    if (is_known)
        gw_text_signed(out, number);
}

static void put_count(struct gw_text *out, uint64_t count)
{
    gw_text_put(out, ",");
    if (count != GW_COUNT_UNKNOWN)
        gw_text_unsigned(out, count);
}

/* A spreadsheet keeps 15 digits of a number, so the time is also given as text. */
static void put_date(struct table *table, int64_t time_ns)
{
    const int64_t fraction = (time_ns % GW_NS_PER_S + GW_NS_PER_S) % GW_NS_PER_S;
    const time_t second = (time_ns - fraction) / GW_NS_PER_S;
    struct tm parts;
    if ((second != table->second || !table->second_text[0]) && gmtime_r(&second, &parts))
        strftime(table->second_text, sizeof table->second_text, ",%Y-%m-%dT%H:%M:%S", &parts);
    table->second = second;
    struct gw_text *out = &table->job->out;
    gw_text_put(out, table->second_text);
    gw_text_signed(out, GW_NS_PER_S + fraction);
    out->at[out->len - 10] = '.';
    gw_text_put(out, "Z");
}

static struct row row_of_interval(const struct gw_interval *interval)
{
    return (struct row){ .subject = interval->subject,
                         .state = interval->state,
                         .certainty = gw_certainty_name(interval->certainty),
                         .details = &interval->detail,
                         .detail_count = 1,
                         .thousandths = gw_is_known(interval->certainty) ? 1000
                                        : interval->certainty == GW_INFERRED
                                            ? gw_confidence_thousandths(interval->confidence)
                                            : 0 };
}

static struct row row_of(const struct gw_stored *stored)
{
    struct row row = { .subject = { .tid = GW_NO_TID, .key = gw_datum_none(NULL), .cpu = GW_NONE } };
    if (stored->type == GW_OUT_INTERVAL) {
        row = row_of_interval(stored->record);
    } else if (stored->type == GW_OUT_INFERRED) {
        const struct gw_inferred *it = stored->record;
        row = (struct row){ .subject = it->subject,
                            .event = it->name,
                            .certainty = "inferred",
                            .details = it->fields,
                            .detail_count = it->field_count,
                            .thousandths = gw_confidence_thousandths(it->guess.confidence),
                            .gap_id = it->guess.gap };
        row.subject.comm = it->tid == it->subject.tid ? it->subject.comm : NULL;
        row.subject.tid = it->tid;
        row.subject.cpu = it->guess.cpu;
    } else if (stored->type == GW_OUT_INCOHERENCE) {
        const struct gw_incoherence *it = stored->record;
        row = (struct row){ .subject = it->subject,
                            .state = it->state,
                            .event = it->event,
                            .details = &it->detail,
                            .detail_count = 1,
                            .gap_id = it->gap };
        row.subject.cpu = it->cpu;
    } else if (stored->type == GW_OUT_GAP) {
        row.gap = stored->record;
        row.gap_id = row.gap->id;
        row.subject.cpu = row.gap->cpu;
    } else if (stored->type == GW_OUT_RECOVERY) {
        row.recovery = stored->record;
        row.gap_id = row.recovery->gap;
        row.subject.cpu = row.recovery->cpu;
    } else if (stored->type == GW_OUT_THREAD) {
        row.totals = stored->record;
        row.subject.tid = row.totals->tid;
        row.subject.comm = row.totals->comm;
    }
    return row;
}

static void put_subject(struct table *table, const struct gw_subject *subject)
{
    struct gw_text *out = &table->job->out;
    put_name(table, subject->model);
    put_signed(out, subject->tid, subject->tid >= 0);
    put_text(table, subject->comm, GW_COMM_BYTES);
    if (subject->key.kind == GW_FIELD_TEXT) {
        put_text(table, subject->key.value.text, (size_t)subject->key.value.len);
    } else {
        gw_text_put(out, ",");
        gw_export_value(out, &subject->key);
    }
    put_signed(out, subject->cpu, subject->cpu != GW_NONE);
}

static void put_waker(struct table *table, const struct gw_causes *causes)
{
    const struct gw_waker waker = causes ? causes->waker : (struct gw_waker){ GW_WAKER_NONE };
    put_name(table, gw_waker_kind_name(waker.kind));
    put_signed(&table->job->out, waker.tid, waker.kind == GW_WAKER_THREAD);
    put_name(table, waker.name);
}

static bool on_record(void *ctx, const struct gw_stored *stored)
{
    struct table *table = ctx;
    struct gw_text *out = &table->job->out;
    const struct row row = row_of(stored);
    gw_text_put(out, gw_record_type_name(stored->type));
    put_name(table, stored->origin->source);
    put_name(table, stored->origin->trace);
    put_subject(table, &row.subject);
    put_name(table, row.state);
    put_name(table, row.event);
    table->raw.len = 0;
    gw_export_fields(&table->raw, row.details, row.detail_count);
    put_name(table, stored->type == GW_OUT_ALERT ? stored->text : gw_text_string(&table->raw));

    const int64_t begin_ns = row.gap ? row.gap->begin_ns : stored->begin_ns;
    const int64_t end_ns = row.gap ? row.gap->end_ns : stored->end_ns;
    if (begin_ns <= end_ns)
        put_date(table, begin_ns);
    else
        gw_text_put(out, ",");
    put_signed(out, begin_ns, begin_ns <= end_ns);
    put_signed(out, end_ns, begin_ns <= end_ns);
    put_signed(out, end_ns - begin_ns, begin_ns <= end_ns);
    put_name(table, row.certainty);
    gw_text_put(out, row.thousandths == 1000 ? ",1" : ",");
    if (row.thousandths % 1000)
        gw_text_printf(out, "0.%03d", row.thousandths);
    gw_text_put(out, ",");
    if (row.gap_id)
        gw_text_printf(out, "%016" PRIx64, row.gap_id);

    put_name(table, row.gap ? gw_cause_name(row.gap->cause) : NULL);
    put_name(table, row.gap ? row.gap->channel : NULL);
    put_count(out, row.gap ? row.gap->events_lost : GW_COUNT_UNKNOWN);
    put_count(out, row.gap ? row.gap->packets_lost : GW_COUNT_UNKNOWN);
    put_signed(out, row.totals ? row.totals->cpu_min_ns : 0, row.totals);
    put_signed(out, row.totals ? row.totals->cpu_estimate_ns : 0, row.totals);
    put_signed(out, row.totals ? row.totals->cpu_max_ns : 0, row.totals);
    put_name(table, row.recovery ? gw_recovery_result_name(row.recovery->result) : NULL);
    put_count(out, row.recovery ? row.recovery->events_recovered : GW_COUNT_UNKNOWN);
    put_waker(table, stored->type == GW_OUT_INTERVAL ? ((const struct gw_interval *)stored->record)->causes : NULL);
    gw_text_put(out, "\r\n");
    table->job->records++;
    return gw_export_spill(table->job);
}

int gw_export_csv(struct gw_export_job *job, struct gw_error *err)
{
    struct table table = { job };
    gw_text_put(&job->out, HEADER);
    const int rc = gw_store_read(job->store, &job->filter, on_record, &table, err);
    free(table.raw.at);
    free(table.clean.at);
    return rc;
}
