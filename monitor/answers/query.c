#include "monitor/answers/query.h"

#include "monitor/answers/unstored.h"
#include "monitor/format/json.h"
#include "monitor/format/words.h"

#include <stdlib.h>

void gw_query_open_record(struct gw_query *query, const char *type, const char *source, const char *trace)
{
    gw_json_name(&query->out.buffer, "{\"type\":", type);
    gw_json_name(&query->out.buffer, GW_KEY("source"), source);
    if (trace)
        gw_json_name(&query->out.buffer, GW_KEY("trace"), trace);
}

bool gw_query_close_record(struct gw_query *query)
{
    gw_text_put(&query->out.buffer, "}\n");
    gw_writer_added(&query->out);
    return !query->out.fault;
}

static uint64_t key_of(const char *source, const char *trace)
{
    return gw_hash(gw_hash_bytes(source, strlen(source)), gw_hash_bytes(trace, trace ? strlen(trace) : 0));
}

uint32_t gw_query_find(const struct gw_query *query, const char *source, const char *trace)
{
    return gw_map_get(&query->trace_of_origin, key_of(source, trace));
}

static void keep_trace(void *ctx, const struct gw_stored_trace *trace)
{
    struct gw_query *query = ctx;
    if (gw_query_find(query, trace->source, trace->trace) == GW_NONE)
        gw_map_put(&query->trace_of_origin, key_of(trace->source, trace->trace), (uint32_t)query->traces.len);
    struct gw_stored_trace *kept = GW_PUSH(query->traces);
    *kept = *trace;
    kept->source = gw_arena_strdup(&query->texts, trace->source);
    kept->trace = trace->trace ? gw_arena_strdup(&query->texts, trace->trace) : NULL;
    query->has_sources |= strcmp(kept->source, query->traces.at[0].source) != 0;
}

void gw_query_tell_unstored(const struct gw_query *query)
{
    const char *told = "";
    for (size_t i = 0; i < query->coverage.len; i++) {
        if (!query->coverage.at[i].unstored.len || strcmp(told, query->traces.at[i].source) == 0)
            continue;
        char *words = gw_unstored_words(told = query->traces.at[i].source, &query->coverage.at[i].unstored);
        gw_say("%s", words);
        free(words);
    }
}

/* An answer must not pass for whole when the store is not. */
static void warn_of_holes(const struct gw_query *query)
{
    const enum gw_question question = query->settings->question;
    const unsigned records = query->filter.records;
    int64_t removed_until_ns = GW_TIME_MIN;
    uint64_t dropped = 0;
    for (size_t i = 0; i < query->traces.len; i++) {
        const struct gw_stored_trace *trace = &query->traces.at[i];
        const int64_t kept_from_ns = question == GW_ASK_LOSS_FREE ? trace->gaps_from_ns
                                     : records & (1U << GW_OUT_INTERVAL | 1U << GW_OUT_INFERRED)
                                         ? trace->detail_from_ns
                                         : trace->findings_from_ns;
        if (trace->state == GW_STORED_IMPORTING)
            gw_say(GW_IMPORTING_WORDS, trace->source);
        if (trace->begin_ns < query->window.end_ns && trace->end_ns >= query->window.begin_ns) {
            removed_until_ns = GW_MAX(removed_until_ns, kept_from_ns);
            dropped += trace->dropped;
        }
    }
    gw_query_tell_unstored(query);
    if (removed_until_ns > query->window.begin_ns)
        gw_say("retention has removed some of the records before %s", gw_words_date(removed_until_ns).text);
    if (dropped)
        gw_say("%s could not be stored, so the answer may lack some", gw_words_counted(dropped, "record").text);
}

static unsigned default_records(const struct gw_filter *filter)
{
    const bool is_of_timeline =
        filter->tid_count || filter->comm_count || filter->cpu_count || filter->certainties || filter->model;
    return is_of_timeline ? GW_ALL_RECORDS : GW_ALL_RECORDS & ~GW_BULK_RECORDS;
}

static int answer(struct gw_query *query, struct gw_error *err)
{
    static int (*const answers[])(struct gw_query *, struct gw_error *) = {
        [GW_ASK_RECORDS] = gw_answer_records, [GW_ASK_TOP_CPU] = gw_answer_threads,
        [GW_ASK_LATENCY] = gw_answer_threads, [GW_ASK_LOSS_FREE] = gw_answer_stretches,
        [GW_ASK_TOTALS] = gw_answer_totals,
    };
    struct gw_filter *filter = &query->filter;
    if (query->settings->question == GW_ASK_RECORDS)
        filter->records = query->output->records ? query->output->records : default_records(filter);
    if (query->settings->question != GW_ASK_TOTALS)
        warn_of_holes(query);
    return answers[query->settings->question](query, err);
}

static void find_coverage(struct gw_query *query)
{
    for (size_t i = 0; i < query->traces.len; i++) {
        const struct gw_stored_trace *trace = &query->traces.at[i];
        *GW_PUSH(query->coverage) = (struct gw_coverage){ GW_NO_SPAN };
        struct gw_coverage *coverage = &query->coverage.at[gw_query_find(query, trace->source, trace->trace)];
        gw_span_widen(&coverage->window,
                      trace->is_window ? gw_span_within(trace->window, query->window) : query->window);
        gw_unstored_add(&coverage->unstored, trace);
    }
    for (size_t i = 0; i < query->coverage.len; i++)
        gw_unstored_close(&query->coverage.at[i].unstored, query->window);
}

int gw_query_open(struct gw_query *query, const char *path, struct gw_error *err)
{
    struct gw_store_reader *store = gw_store_open(path, err);
    if (!store || gw_store_hold(store, err) < 0) {
        gw_store_close(store);
        return -1;
    }
    query->store = store;
    struct gw_filter *filter = &query->filter;
    if (gw_query_filter(query->selection, store, filter, err) < 0 ||
        gw_store_traces(store, filter, keep_trace, query, err) < 0)
        return -1;
    query->window = gw_filter_has_window(filter) ? (struct gw_span){ filter->from_ns, filter->to_ns }
                                                 : (struct gw_span){ GW_TIME_MIN, GW_TIME_MAX };
    find_coverage(query);
    return gw_writer_open(&query->out, NULL, false, err);
}

enum gw_exit_status gw_query_close(struct gw_query *query, int rc, const struct gw_error *err)
{
    if (query->store)
        gw_store_release(query->store);
    const bool is_written = gw_writer_close(&query->out);
    if (rc < 0 && err->text[0])
        gw_say("%s", err->text);
    gw_store_close(query->store);
    gw_arena_fini(&query->texts);
    gw_map_fini(&query->trace_of_origin);
    free(query->traces.at);
    for (size_t i = 0; i < query->coverage.len; i++)
        free(query->coverage.at[i].unstored.at);
    free(query->coverage.at);
    return rc < 0 || !is_written || query->is_unread ? GW_EXIT_FAILED : GW_EXIT_CLEAN;
}

enum gw_exit_status gw_query_run(struct gw_query *query, const char *path)
{
    struct gw_error err = { 0 };
    int rc = gw_query_check(query->settings, query->selection, query->output->records, &err);
    rc = rc < 0 ? rc : gw_query_open(query, path, &err);
    rc = rc < 0 ? rc : answer(query, &err);
    return gw_query_close(query, rc, &err);
}

bool gw_query_has_gaps(const struct gw_query *query, const char *source)
{
    for (size_t i = 0; i < query->traces.len; i++)
        if (query->traces.at[i].gaps && strcmp(query->traces.at[i].source, source) == 0)
            return true;
    return false;
}
