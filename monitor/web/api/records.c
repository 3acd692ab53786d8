/* Stored records, as `--json` printed them. */
#include "monitor/format/words.h"
#include "monitor/settings/values.h"
#include "monitor/web/api/rows.h"

#include <stdlib.h>

#define RECORDS_MAX 10000

struct search {
    struct gw_text found; /* The members of an array. */
    struct gw_row_id row; /* Its model is NULL when any row will do. */
    const char *filter;   /* As for rows, or NULL. A CPU's own records do not pass it. */
    int64_t tid;
    uint64_t limit, count;
    bool wants_last, is_cut;
};

static void put_words(struct gw_text *out, const struct gw_stored *stored)
{
    if (stored->type == GW_OUT_INTERVAL) {
        const struct gw_interval *it = stored->record;
        gw_json_name(out, GW_KEY("state_words"), gw_words_doing(it->subject.model, it->state, &it->detail).text);
    } else if (stored->type == GW_OUT_INCOHERENCE) {
        const struct gw_incoherence *it = stored->record;
        struct gw_text words = { 0 };
        gw_words_incoherence(&words, it);
        gw_json_name(out, GW_KEY("state_words"), gw_words_doing(it->subject.model, it->state, &it->detail).text);
        gw_json_name(out, GW_KEY("words"), gw_text_string(&words));
        free(words.at);
    }
}

void gw_api_put_record(struct gw_text *out, const struct gw_stored *stored)
{
    const struct gw_subject *subject = gw_stored_subject(stored);
    gw_stored_json(out, stored);
    out->len--;
    if (!subject)
        return;
    out->len--;
    put_words(out, stored);
    gw_row_open(out, GW_KEY("row"), stored->origin, subject);
    gw_text_put(out, "}}");
}

static bool add_record(void *ctx, const struct gw_stored *stored)
{
    struct search *search = ctx;
    struct gw_text *out = &search->found;
    if (search->row.model && !gw_row_shows(&search->row, stored))
        return true;
    const struct gw_subject *subject = gw_stored_subject(stored);
    if (search->filter && subject &&
        (gw_row_of(stored->origin, subject).kind == GW_ROW_CPU || !gw_row_passes(search->filter, subject)))
        return true;
    if (search->wants_last)
        search->count = out->len = 0;
    search->is_cut = search->count == search->limit;
    if (search->is_cut)
        return false;
    gw_text_put(out, search->count++ ? "," : "");
    gw_api_put_record(out, stored);
    return true;
}

static int read_row(struct gw_call *call, struct search *search, struct gw_filter *filter)
{
    const char *row = gw_call_text(call, "row");
    uint64_t tid = UINT64_MAX;
    if (gw_call_count(call, "tid", 0, INT32_MAX, &tid) < 0 || (row && gw_row_id_parse(call, row, &search->row) < 0))
        return -1;
    search->tid = (int64_t)tid;
    filter->tids = &search->tid;
    filter->tid_count = tid != UINT64_MAX;
    if (row)
        gw_row_narrow(&search->row, filter, &search->tid);
    if (filter->records == 1U << GW_OUT_INTERVAL)
        filter->model = search->row.model;
    return 0;
}

static int read_parameters(struct gw_call *call, struct search *search, struct gw_filter *filter)
{
    const char *types = gw_call_text(call, "types"), *gap = gw_call_text(call, "gap");
    uint64_t wants_last = 0;
    if (types && gw_parse_records(types, &filter->records, &call->err) < 0)
        return GW_REFUSE(call, "types");
    if (gap && (strlen(gap) != 16 || gap[strspn(gap, "0123456789abcdef")] || !(filter->gap = strtoull(gap, NULL, 16))))
        return GW_REFUSE(call, "gap: \"%s\" is not the id of a gap", gap);
    if (gw_call_count(call, "limit", 1, RECORDS_MAX, &search->limit) < 0 ||
        gw_call_count(call, "latest", 0, 1, &wants_last) < 0 || gw_call_range(call, filter) < 0)
        return -1;
    search->wants_last = wants_last;
    if (wants_last && filter->records != 1U << GW_OUT_GAP && filter->records != 1U << GW_OUT_INCOHERENCE)
        return GW_REFUSE(call, "latest needs types=gap or types=incoherence");
    return read_row(call, search, filter);
}

int gw_api_records(struct gw_call *call)
{
    struct search search = { .filter = gw_call_text(call, "filter"), .limit = 1000 };
    struct gw_filter filter = { 0 };
    if (read_parameters(call, &search, &filter) < 0)
        return -1;
    /* The store reads forwards, so the latest record is sought in a window that grows backwards. */
    const int64_t whole_ns = filter.to_ns - filter.from_ns;
    int rc = 0;
    for (int shift = search.wants_last ? 20 : 0; shift >= 0 && rc == 0 && !search.count; shift -= 4) {
        struct gw_filter part = gw_call_unbounded(call, filter);
        if (shift)
            part.from_ns = filter.to_ns - GW_MAX(1, whole_ns >> shift);
        rc = gw_store_read(call->reader, &part, add_record, &search, &call->err);
    }
    gw_json_bool(&call->out, "{\"cut\":", search.is_cut);
    gw_json_raw(&call->out, GW_KEY("records") "[", gw_text_string(&search.found));
    gw_text_put(&call->out, "]}");
    free(search.found.at);
    return rc;
}
