#include "monitor/answers/why/answer.h"

#include "monitor/answers/stats/stats.h"
#include "monitor/answers/why/around.h"
#include "monitor/answers/why/events.h"
#include "monitor/answers/why/worst.h"
#include "monitor/format/words.h"

#include <inttypes.h>
#include <stdlib.h>

#define THREADS_MAX 64 /* That one run explains over a span. */

#define EVENTS_READ_MAX 10000000 /* Of a store whose threads are all read for the worst. */
#define CANDIDATES 8

struct candidates {
    int64_t tids[CANDIDATES];
    size_t count;
    int64_t possible_ns; /* The longest that gaps may hide. */
};

struct answer {
    struct gw_query *query;
    const struct gw_why_settings *settings;
    struct gw_why_input input;
    struct gw_finder traces; /* For --events. */
    size_t given;
    struct gw_arena arena;
    GW_VECTOR(struct gw_why_span) threads;
};

static bool is_of_wakeups(const struct gw_why_settings *settings)
{
    return !settings->of || strcmp(settings->of, "wakeup") == 0;
}

static bool wants_worst(const struct gw_why_settings *settings, const struct gw_selection *selection)
{
    return settings->wants_worst || !is_of_wakeups(settings) || (!selection->from.kind && !selection->to.kind);
}

int gw_why_check(const struct gw_why_settings *settings, const struct gw_selection *selection, struct gw_error *err)
{
    static const char *const threadless[] = { "thread", "cpu", "irq", "softirq" };
    for (size_t i = 0; settings->of && i < GW_COUNT(threadless); i++)
        if (strcmp(settings->of, threadless[i]) == 0)
            return GW_FAIL(err, "--of takes wakeup, syscall or a model of your own, not %s", settings->of);
    if (settings->name && is_of_wakeups(settings))
        return GW_FAIL(err, "--name needs --of syscall or --of MODEL; --comm chooses threads by name");
    if (!wants_worst(settings, selection) && !selection->tids.len && !selection->comms.len)
        return GW_FAIL(err, "choose a thread with --tid or --comm, or add --worst for the worst wake-up in that time");
    return 0;
}

static bool is_instant(const struct gw_query *query)
{
    return query->window.end_ns - query->window.begin_ns == 1;
}

/* The explanation has `of` and what follows it. */
static int give(struct answer *answer, const struct gw_why_span *span, const struct gw_explanation *chosen,
                struct gw_error *err)
{
    struct gw_query *query = answer->query;
    struct gw_text *out = &query->out.buffer;
    struct gw_explanation explanation;
    int rc = gw_explain(&answer->input, span, &explanation, err);
    explanation.of = chosen->of;
    explanation.state = chosen->state;
    explanation.name = chosen->name;
    explanation.possible_ns = chosen->possible_ns;
    explanation.is_stay_inferred = chosen->is_stay_inferred;
    if (chosen->is_stay_inferred)
        explanation.certainty = gw_least_certain(explanation.certainty, GW_INFERRED);
    if (rc == 0 && !explanation.trace)
        gw_say("no kernel trace of that host has sched_switch at that time, so the cause is unknown");
    if (rc == 0 && query->output->is_json) {
        gw_explanation_json(out, &explanation);
        gw_text_put(out, "\n");
    } else if (rc == 0) {
        gw_text_put(out, answer->given ? "\n" : "");
        if (query->has_sources) {
            gw_text_printable(out, explanation.source, SIZE_MAX);
            gw_text_put(out, ": ");
        }
        gw_explanation_report(out, &explanation);
    }
    if (rc == 0 && answer->traces.traces.len)
        rc = gw_why_events(out, &answer->traces, &explanation, query->output->is_json, err);
    answer->given++;
    gw_writer_added(&query->out);
    gw_explanation_fini(&explanation);
    return rc;
}

static bool note_any(void *ctx, const struct gw_stored *stored)
{
    (void)stored;
    *(bool *)ctx = true;
    return false;
}

static bool has_any(const struct answer *answer, struct gw_filter filter)
{
    bool is_found = false;
    filter.records = 1U << GW_OUT_INTERVAL;
    gw_store_read(answer->query->store, &filter, note_any, &is_found, &(struct gw_error){ 0 });
    return is_found;
}

static struct gw_words name_threads(const struct gw_filter *filter)
{
    if (filter->tid_count == 1 && !filter->comm_count)
        return gw_words_format("the thread %" PRId64, filter->tids[0]);
    if (filter->comm_count == 1 && !filter->tid_count)
        return gw_words_format("a thread named \"%s\"", filter->comms[0]);
    return gw_words_format(filter->tid_count || filter->comm_count ? "any of those threads" : "any thread");
}

/* Says the first thing that is missing. */
static int fail_to_find(const struct answer *answer, const struct gw_filter *filter, struct gw_error *err)
{
    const bool is_of_threads = strcmp(filter->model, "thread") == 0;
    struct gw_filter wider = *filter;
    wider.from_ns = wider.to_ns = 0;
    const bool has_thread = has_any(answer, wider);
    wider.tid_count = wider.comm_count = 0;
    for (size_t i = 0; i < answer->query->traces.len; i++)
        if (answer->query->traces.at[i].detail_from_ns > answer->query->window.begin_ns)
            return GW_FAIL(err, "nothing is left to explain: retention has removed the timeline before %s",
                           gw_words_date(answer->query->traces.at[i].detail_from_ns).text);
    if (!has_thread && !has_any(answer, wider))
        return is_of_threads ? GW_FAIL(err, "this trace has no scheduler events; enable sched_switch and sched_wakeup")
               : strcmp(filter->model, "syscall") == 0
                   ? GW_FAIL(err, "this trace has no system calls")
                   : GW_FAIL(err, "there is no timeline of a model \"%s\"; with a trace folder, load it with --model",
                             filter->model);
    if (!has_thread)
        return GW_FAIL(err, "there is no timeline of %s%s%s", name_threads(filter).text, is_of_threads ? "" : " in ",
                       is_of_threads ? "" : filter->model);
    const char *then = gw_filter_has_window(filter) ? " at that time" : "";
    if (!wants_worst(answer->settings, answer->query->selection))
        return GW_FAIL(err, "the trace does not show %s%s", name_threads(filter).text, then);
    if (is_of_threads)
        return GW_FAIL(err, "the trace has no sched_wakeup that ends a sleep of %s%s; --from and --to explain any span",
                       name_threads(filter).text, then);
    return GW_FAIL(err, "no finished stay in %s matches%s", filter->model, then);
}

static bool take_possible(void *ctx, const struct gw_stored *stored)
{
    const struct gw_thread_totals totals = gw_totals_after_sleep(stored->record);
    int64_t *possible_ns = ctx;
    if (totals.latency_possible_ns > totals.latency_certain_ns)
        *possible_ns = GW_MAX(*possible_ns, totals.latency_possible_ns);
    return true;
}

static void add_candidate(struct candidates *candidates, const struct gw_slow_stay *stay)
{
    size_t at = 0;
    while (at < candidates->count && candidates->tids[at] != stay->label.tid)
        at++;
    if (at == candidates->count && at < GW_COUNT(candidates->tids))
        candidates->tids[candidates->count++] = stay->label.tid;
}

/* In a large store, the digests tell which threads are worth reading. */
static int narrow(const struct answer *answer, struct gw_filter *filter, struct candidates *candidates,
                  struct gw_error *err)
{
    const struct gw_query *query = answer->query;
    const struct gw_why_settings *settings = answer->settings;
    uint64_t events = 0;
    for (size_t i = 0; i < query->traces.len; i++)
        events += query->traces.at[i].events;
    if (events < EVENTS_READ_MAX || filter->tid_count || is_instant(query) ||
        (!is_of_wakeups(settings) && strcmp(settings->of, "syscall") != 0))
        return 0;
    const struct gw_stats_question question = { settings->of ? settings->of : "wakeup", GW_BY_SOURCE, *filter,
                                                .slowest = CANDIDATES / 2, .who.name = settings->name };
    struct gw_stats stats;
    const int rc = gw_stats_ask(query->store, &question, &stats, err);
    for (size_t i = 0; rc == 0 && i < stats.slowest.len; i++) {
        add_candidate(candidates, &stats.slowest.at[i]);
        if (stats.slowest.at[i].certainty == GW_UNKNOWN)
            candidates->possible_ns = GW_MAX(candidates->possible_ns, stats.slowest.at[i].duration_ns.max);
    }
    for (size_t i = 0; rc == 0 && i < stats.groups.len; i++)
        if (stats.groups.at[i].figures[GW_MAXIMUM].max != GW_UNBOUNDED)
            candidates->possible_ns = GW_MAX(candidates->possible_ns, stats.groups.at[i].figures[GW_MAXIMUM].max);
    gw_stats_fini(&stats);
    if (candidates->count) {
        filter->tids = candidates->tids;
        filter->tid_count = candidates->count;
        filter->comm_count = 0;
    }
    return rc;
}

static int explain_worst(struct answer *answer, struct gw_filter filter, struct gw_error *err)
{
    const struct gw_why_settings *settings = answer->settings;
    struct gw_found_stay found;
    struct candidates candidates = { 0 };
    if (narrow(answer, &filter, &candidates, err) < 0)
        return -1;
    filter.model = is_of_wakeups(settings) ? "thread" : settings->of;
    if (gw_worst_find(answer->query->store, &filter, settings->name, &found, &answer->arena, err) < 0)
        return -1;
    if (!found.span.source)
        return fail_to_find(answer, &filter, err);
    struct gw_explanation chosen = {
        .of = settings->of ? settings->of : "wakeup", found.state, found.name, !found.is_known
    };
    filter.records = 1U << GW_OUT_THREAD;
    filter.model = NULL;
    if (is_of_wakeups(settings) && !is_instant(answer->query) &&
        gw_store_read(answer->query->store, &filter, take_possible, &candidates.possible_ns, err) < 0)
        return -1;
    if (is_of_wakeups(settings))
        chosen.possible_ns =
            candidates.possible_ns > found.span.end_ns - found.span.begin_ns ? candidates.possible_ns : 0;
    return give(answer, &found.span, &chosen, err);
}

static int explain_each_worst(struct answer *answer, struct gw_error *err)
{
    const struct gw_filter *all = &answer->query->filter;
    struct gw_filter filter = *all;
    filter.tid_count = 0;
    int rc = all->comm_count || !all->tid_count ? explain_worst(answer, filter, err) : 0;
    filter.comm_count = 0;
    filter.tid_count = 1;
    /* One that is not found does not keep the others from being explained. */
    for (size_t i = 0; i < all->tid_count; i++) {
        if (err->text[0])
            gw_say("%s", err->text);
        *err = (struct gw_error){ 0 };
        filter.tids = &all->tids[i];
        rc = explain_worst(answer, filter, err) < 0 ? -1 : rc;
    }
    return rc;
}

static bool add_thread(void *ctx, const struct gw_stored *stored)
{
    struct answer *answer = ctx;
    const int64_t tid = ((const struct gw_interval *)stored->record)->subject.tid;
    for (size_t i = answer->threads.len; i--;) {
        const struct gw_why_span *known = &answer->threads.at[i];
        if (known->tid == tid && strcmp(known->trace, stored->origin->trace) == 0 &&
            strcmp(known->source, stored->origin->source) == 0)
            return true;
    }
    *GW_PUSH(answer->threads) = (struct gw_why_span){ gw_arena_strdup(&answer->arena, stored->origin->source),
                                                      gw_arena_strdup(&answer->arena, stored->origin->trace), tid };
    return answer->threads.len <= GW_MAX(THREADS_MAX, answer->query->filter.tid_count);
}

/* An end that is not given is the trace's. */
static struct gw_span window_of(const struct gw_query *query, const struct gw_why_span *thread)
{
    struct gw_span extent = { GW_TIME_MAX, GW_TIME_MIN };
    for (const struct gw_stored_trace *trace = query->traces.at; trace < query->traces.at + query->traces.len; trace++)
        if (strcmp(trace->trace, thread->trace) == 0 && strcmp(trace->source, thread->source) == 0)
            gw_span_widen(&extent, (struct gw_span){ trace->begin_ns, trace->end_ns });
    return (struct gw_span){ query->selection->from.kind ? query->window.begin_ns : extent.begin_ns,
                             query->selection->to.kind ? query->window.end_ns : extent.end_ns };
}

static int explain_spans(struct answer *answer, struct gw_error *err)
{
    struct gw_query *query = answer->query;
    struct gw_filter filter = query->filter;
    filter.records = 1U << GW_OUT_INTERVAL;
    filter.model = "thread";
    if (gw_store_read(query->store, &filter, add_thread, answer, err) < 0)
        return -1;
    if (!answer->threads.len)
        return fail_to_find(answer, &filter, err);
    if (answer->threads.len > GW_MAX(THREADS_MAX, filter.tid_count))
        return GW_FAIL(err, "more than %d threads match; choose some with --tid", THREADS_MAX);
    for (size_t i = 0; i < answer->threads.len; i++) {
        struct gw_why_span span = answer->threads.at[i];
        const struct gw_span window = window_of(query, &span);
        bool is_wakeup = false;
        span.begin_ns = window.begin_ns;
        span.end_ns = window.end_ns;
        if ((is_instant(query) && gw_around_find(&answer->input, &span, &is_wakeup, err) < 0) ||
            give(answer, &span, &(struct gw_explanation){ .of = is_wakeup ? "wakeup" : NULL }, err) < 0)
            return -1;
    }
    return 0;
}

static void on_unreadable(void *ctx, const struct gw_error *err)
{
    (void)ctx;
    gw_say("%s", err->text);
}

static int find_traces(struct answer *answer, struct gw_error *err)
{
    const struct gw_why_settings *settings = answer->settings;
    const char *path = settings->events_path ? settings->events_path : answer->query->folder;
    if (!settings->wants_events && !settings->events_path)
        return 0;
    if (!path)
        return GW_FAIL(err, "a store has no raw events; give the trace folder or an incident with --events-in DIR");
    return gw_finder_search(&answer->traces, path, err);
}

int gw_answer_why(struct gw_query *query, const struct gw_why_settings *settings, struct gw_error *err)
{
    struct answer answer = { query, settings, gw_why_store(query->store), .traces.on_error = on_unreadable };
    int rc = find_traces(&answer, err);
    if (rc == 0)
        rc = wants_worst(settings, query->selection) ? explain_each_worst(&answer, err) : explain_spans(&answer, err);
    gw_finder_fini(&answer.traces);
    gw_arena_fini(&answer.arena);
    free(answer.threads.at);
    return rc;
}
