/* The stretches in which a session lost nothing. */
#include "monitor/answers/query.h"
#include "monitor/answers/table.h"
#include "monitor/format/json.h"
#include "monitor/format/words.h"

#include <stdlib.h>

struct session {
    const char *source;
    struct gw_spans spans; /* Its losses, and then the stretches between them. */
    struct gw_spans stored;
    uint64_t *unexplained; /* For each stretch. */
    uint32_t doubts;       /* Those that have no time. */
    bool has_pauses, lists_pauses, has_unread_gap;
};

struct search {
    struct gw_query *query;
    GW_VECTOR(struct session) sessions;
    uint32_t *session_of_trace;
    struct gw_table table;
    uint64_t count;
};

static void list_sessions(struct search *search)
{
    const struct gw_query *query = search->query;
    struct gw_map indexes = { 0 };
    search->session_of_trace = gw_alloc(query->traces.len, sizeof *search->session_of_trace);
    for (size_t i = 0; i < query->traces.len; i++) {
        const struct gw_stored_trace *trace = &query->traces.at[i];
        const uint64_t key = (uint64_t)query->traces.at[gw_query_find(query, trace->source, trace->trace)].session;
        if (gw_map_get(&indexes, key) == GW_NONE) {
            gw_map_put(&indexes, key, (uint32_t)search->sessions.len);
            *GW_PUSH(search->sessions) = (struct session){ trace->source };
        }
        search->session_of_trace[i] = gw_map_get(&indexes, key);
        struct session *session = &search->sessions.at[search->session_of_trace[i]];
        if (trace->has_nearby_gap)
            gw_say("%s: a gap outside the window stored from %s may reach into it; store a wider one", trace->source,
                   gw_words_date(trace->begin_ns).text);
        else if (trace->begin_ns < trace->end_ns)
            gw_spans_add(&session->stored, (struct gw_span){ trace->begin_ns, trace->end_ns });
        if (trace->gaps_from_ns > GW_TIME_MIN)
            gw_spans_add(&session->spans, (struct gw_span){ GW_TIME_MIN, trace->gaps_from_ns });
    }
    gw_map_fini(&indexes);
}

static struct session *session_of(const struct search *search, const char *source, const char *id)
{
    const uint32_t trace = gw_query_find(search->query, source, id);
    return trace == GW_NONE ? NULL : &search->sessions.at[search->session_of_trace[trace]];
}

static bool is_wanted(const struct gw_filter *filter, uint32_t cpu)
{
    for (size_t i = 0; i < filter->cpu_count; i++)
        if (filter->cpus[i] == cpu)
            return true;
    return !filter->cpu_count || cpu == GW_NONE;
}

static bool note_gap(void *ctx, const struct gw_stored *stored)
{
    const struct search *search = ctx;
    const struct gw_gap *gap = stored->record;
    struct session *session = session_of(search, stored->origin->source, stored->origin->trace);
    struct gw_span window = { gap->begin_ns, gap->end_ns };
    gw_span_widen(&window, (struct gw_span){ gap->outer_begin_ns, gap->outer_end_ns });
    if (session)
        session->has_unread_gap |= !gw_gap_is_tracers(gap) && gap->cause != GW_GAP_CLEARED;
    if (session && is_wanted(&search->query->filter, gap->cpu))
        gw_spans_add(&session->spans, window);
    return true;
}

static void note_limits(void *ctx, const struct gw_stored_limits *limits)
{
    const struct search *search = ctx;
    struct session *session = session_of(search, limits->source, limits->trace);
    if (!session)
        return;
    session->doubts |= limits->doubts;
    session->has_pauses |= limits->has_pauses;
    session->lists_pauses |= limits->lists_pauses;
    for (size_t i = 0; i < limits->unobserved_count; i++) {
        const struct gw_unobserved *stretch = &limits->unobserved[i];
        if (stretch->begin_ns < stretch->end_ns && is_wanted(&search->query->filter, stretch->cpu))
            gw_spans_add(&session->spans, (struct gw_span){ stretch->begin_ns, stretch->end_ns });
    }
}

/* A doubt with no time may be about any. What could not be read has a time if it has left a gap. */
static void apply_doubts(struct session *session)
{
    const uint32_t placed = session->has_unread_gap ? 1U << GW_DOUBT_INPUT_UNREAD : 0;
    struct gw_text why = { 0 };
    for (uint32_t left = session->doubts & ~placed; left; left &= left - 1)
        gw_text_printf(&why, "%s%s", why.len ? ", " : "its verdict has the doubt ",
                       gw_doubt_name((enum gw_doubt)__builtin_ctz(left)));
    if (!why.len && session->has_pauses && !session->lists_pauses)
        gw_text_put(&why, "it was paused, and this store does not say when");
    if (why.len) {
        gw_say("%s cannot show that any stretch is free of loss: %s", session->source, gw_text_string(&why));
        gw_spans_add(&session->spans, (struct gw_span){ GW_TIME_MIN, GW_TIME_MAX });
    } else if (session->doubts) {
        gw_say("%s could not be read in full; its gaps show what is known to be missing", session->source);
    }
    free(why.at);
}

/* Time that no trace covers is not known to be free of loss. */
static void find_stretches(struct session *session, struct gw_span window)
{
    gw_spans_settle(&session->stored);
    const struct gw_span *first = gw_spans_after(&session->stored, window.begin_ns);
    if (first && first->begin_ns < window.end_ns)
        apply_doubts(session);
    gw_spans_invert(&session->stored, window);
    for (size_t i = 0; i < session->stored.len; i++)
        gw_spans_add(&session->spans, session->stored.at[i]);
    gw_spans_invert(&session->spans, window);
    session->unexplained = gw_alloc(session->spans.len, sizeof *session->unexplained);
}

static bool note_incoherence(void *ctx, const struct gw_stored *stored)
{
    const struct gw_incoherence *found = stored->record;
    const struct session *session = found->gap ? NULL : session_of(ctx, stored->origin->source, stored->origin->trace);
    const struct gw_span *stretch = session ? gw_spans_after(&session->spans, found->time_ns) : NULL;
    if (stretch && stretch->begin_ns <= found->time_ns)
        session->unexplained[stretch - session->spans.at]++;
    return true;
}

static void print(struct search *search, const char *source, struct gw_span stretch, uint64_t unexplained)
{
    struct gw_query *query = search->query;
    const struct gw_query_settings *settings = query->settings;
    if (gw_span_ns(stretch) < settings->length_min_ns || (settings->limit && search->count == settings->limit))
        return;
    search->count++;
    if (query->output->is_json) {
        gw_query_open_record(query, "loss_free", source, NULL);
        gw_json_int(&query->out.buffer, GW_KEY("begin_ns"), stretch.begin_ns);
        gw_json_int(&query->out.buffer, GW_KEY("end_ns"), stretch.end_ns);
        gw_json_count(&query->out.buffer, GW_KEY("unexplained"), unexplained, true);
        gw_query_close_record(query);
        return;
    }
    gw_table_cell(&search->table, query->has_sources ? source : "");
    /* Rounded inwards to what is shown, so that the times can be copied. */
    gw_table_cell(&search->table, gw_words_date(GW_MIN(stretch.begin_ns + 999, stretch.end_ns)).text);
    gw_table_cell(&search->table, gw_words_date(stretch.end_ns).text);
    gw_table_cell(&search->table, gw_words_duration(gw_span_ns(stretch)).text);
    gw_table_cell(&search->table, unexplained ? gw_words_counted(unexplained, "unexplained incoherence").text : "");
}

int gw_answer_stretches(struct gw_query *query, struct gw_error *err)
{
    struct search search = { query, .table = { { "SOURCE", "FROM", "TO", ">LENGTH", "BUT" } } };
    list_sessions(&search);
    /* A gap's outer window can reach into the query's, and one with no CPU can be of any. */
    struct gw_filter filter = { 1U << GW_OUT_GAP, .source = query->filter.source, .trace = query->filter.trace };
    int rc = gw_store_read(query->store, &filter, note_gap, &search, err);
    rc = rc < 0 ? rc : gw_store_limits(query->store, note_limits, &search, err);
    for (size_t i = 0; i < search.sessions.len; i++)
        find_stretches(&search.sessions.at[i], query->window);
    filter = query->filter;
    filter.records = 1U << GW_OUT_INCOHERENCE;
    rc = rc < 0 ? rc : gw_store_read(query->store, &filter, note_incoherence, &search, err);
    for (size_t i = 0; i < search.sessions.len; i++) {
        struct session *session = &search.sessions.at[i];
        for (size_t k = 0; k < session->spans.len && rc == 0; k++)
            print(&search, session->source, session->spans.at[k], session->unexplained[k]);
        free(session->spans.at);
        free(session->stored.at);
        free(session->unexplained);
    }
    gw_table_close(&search.table, &query->out.buffer);
    if (rc == 0 && !search.count)
        gw_say("no such stretch is known to be free of loss");
    free(search.sessions.at);
    free(search.session_of_trace);
    return rc;
}
