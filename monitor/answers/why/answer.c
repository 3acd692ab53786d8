#include "monitor/answers/why/answer.h"

#include "monitor/answers/stats/words.h"
#include "monitor/answers/why/around.h"
#include "monitor/answers/why/events.h"
#include "monitor/format/models.h"
#include "monitor/format/words.h"

#include <inttypes.h>
#include <stdlib.h>

#define THREADS_MAX 64 /* That one run explains over a span. */

#define REACH_NS (2 * GW_PERIOD_NS_DEFAULT) /* How far past an instant the end of its stay is looked for. */
#define SHOWN_NS 1000                       /* Times are printed to the microsecond, rounded down. */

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

/* A whole microsecond stands for all of it, so that a stay is found by the time that was printed for it. */
static struct gw_span instant_of(const struct gw_query *query)
{
    const int64_t at_ns = query->window.begin_ns;
    return (struct gw_span){ at_ns, at_ns + (at_ns % SHOWN_NS ? 1 : SHOWN_NS) };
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
    explanation.what = chosen->what;
    explanation.doubted_ns = chosen->doubted_ns;
    explanation.possible_ns = chosen->possible_ns;
    explanation.warning = chosen->warning;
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

/* The store may lack what the trace had. */
static int fail_if_lacking(const struct gw_query *query, struct gw_error *err)
{
    for (size_t i = 0; i < query->traces.len; i++) {
        const struct gw_stored_trace *trace = &query->traces.at[i];
        if (trace->state == GW_STORED_IMPORTING)
            return GW_FAIL(err, GW_IMPORTING_WORDS, trace->source);
        if (trace->detail_from_ns > query->window.begin_ns)
            return GW_FAIL(err, "nothing is left to explain: retention has removed the timeline before %s",
                           gw_words_date(trace->detail_from_ns).text);
        if (query->coverage.at[i].unstored.len)
            return GW_FAIL(err,
                           "there is nothing to explain in the windows of %s that were stored, and they leave out some "
                           "of that time",
                           trace->source);
    }
    return query->traces.len ? 0 : GW_FAIL(err, "the store has no trace yet");
}

/* Says the first thing that is missing. */
static int fail_to_find(const struct answer *answer, const struct gw_filter *filter, struct gw_error *err)
{
    const bool is_of_threads = gw_model_number(filter->model) == GW_MODEL_THREAD;
    struct gw_filter wider = *filter;
    wider.from_ns = wider.to_ns = 0;
    const bool has_thread = has_any(answer, wider);
    wider.tid_count = wider.comm_count = 0;
    if (fail_if_lacking(answer->query, err) < 0)
        return -1;
    if (!has_thread && !has_any(answer, wider))
        return is_of_threads ? GW_FAIL(err, "this trace has no scheduler events; enable sched_switch and sched_wakeup")
               : gw_model_number(filter->model) == GW_MODEL_SYSCALL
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

/* Every stay is found by asking `stats`, so that the two cannot disagree. */
static struct gw_stats_question question_of(const struct answer *answer, struct gw_filter filter)
{
    const struct gw_why_settings *settings = answer->settings;
    struct gw_stats_question question = { settings->of ? settings->of : "wakeup", GW_BY_SOURCE, filter, .slowest = 1 };
    question.is_of_work = gw_measure_named(question.of).is_users;
    if (question.is_of_work)
        question.work = settings->name;
    else
        question.who = gw_who_named(question.of, settings->name);
    if (is_instant(answer->query)) {
        question.slowest = GW_SLOWEST_MAX;
        question.filter.to_ns = gw_add_ns(filter.from_ns, REACH_NS);
        question.begun_before_ns = instant_of(answer->query).end_ns;
    }
    return question;
}

/* Frees the last answer. If nothing matches, the new one is empty. */
static int ask(const struct answer *answer, const struct gw_stats_question *question, struct gw_stats *stats,
               struct gw_error *err)
{
    gw_stats_fini(stats);
    return gw_stats_ask_or_empty(answer->query->store, question, stats, err);
}

static const struct gw_slow_stay *find_begun_in(const struct gw_stats *stats, struct gw_span span)
{
    for (size_t i = 0; i < stats->slowest.len; i++)
        if (stats->slowest.at[i].begin_ns >= span.begin_ns && stats->slowest.at[i].begin_ns < span.end_ns)
            return &stats->slowest.at[i];
    return NULL;
}

static void warn(struct answer *answer, const struct gw_stats *stats, const struct gw_slow_stay *possible,
                 const char *how, struct gw_explanation *chosen)
{
    char *words =
        gw_format("%s may hide a %s%s, of up to %s: for example in %s from %s.",
                  gw_query_has_gaps(answer->query, possible->label.source) ? "Gaps" : "Time that was not traced", how,
                  stats->measure.noun, gw_words_duration(possible->duration_ns.max).text,
                  gw_words_whose(&stats->measure, &possible->label).text, gw_words_clock(possible->begin_ns).text);
    chosen->possible_ns = possible->duration_ns.max;
    chosen->warning = gw_arena_strdup(&answer->arena, words);
    free(words);
}

static int give_stay(struct answer *answer, const struct gw_stats *stats, const struct gw_slow_stay *stay,
                     struct gw_error *err)
{
    const struct gw_measure *measure = &stats->measure;
    const struct gw_stats_label *label = &stay->label;
    const struct gw_slow_stay *possible = gw_stats_worst_possible(stats, label->source);
    struct gw_explanation chosen = { .of = measure->name,
                                     .state = gw_measure_is_wait(measure) ? NULL
                                              : measure->state            ? measure->state
                                                                          : label->state,
                                     .name = label->name,
                                     .what = measure->wait == GW_WAIT_FIRST_RUN ? "a wait for its first run" : NULL,
                                     .doubted_ns = stay->duration_ns.max - stay->duration_ns.min,
                                     .is_stay_inferred = !gw_is_known(stay->certainty) };
    if (possible->duration_ns.max > stay->duration_ns.max)
        warn(answer, stats, possible, "longer ", &chosen);
    return give(answer,
                &(struct gw_why_span){ .source = label->source,
                                       .trace = label->trace,
                                       .tid = label->tid,
                                       .begin_ns = stay->begin_ns,
                                       .end_ns = stay->end_ns,
                                       .model = measure->model },
                &chosen, err);
}

/* Names the other sources that may hide a worse stay, and asks again of this one's alone. */
static int keep_to_source(struct answer *answer, struct gw_stats_question question, struct gw_stats *stats,
                          const struct gw_slow_stay *worst, struct gw_error *err)
{
    for (const struct gw_stats_group *group = stats->groups.at; group < stats->groups.at + stats->groups.len; group++)
        if (group->label.source != worst->label.source && group->figures[GW_MAXIMUM].max > worst->duration_ns.max)
            gw_say("%s may hide a longer %s; --source chooses it", group->label.source, stats->measure.noun);
    struct gw_stats own = { 0 };
    question.filter.source = gw_arena_strdup(&answer->arena, worst->label.source);
    const int rc = ask(answer, &question, &own, err);
    const bool is_found = gw_stats_worst(&own, NULL);
    gw_stats_fini(is_found ? stats : &own);
    *stats = is_found ? own : *stats;
    return rc;
}

static int explain_worst(struct answer *answer, struct gw_filter filter, struct gw_error *err)
{
    const bool is_at = is_instant(answer->query);
    struct gw_stats_question question = question_of(answer, filter);
    struct gw_stats stats = { 0 };
    int rc = ask(answer, &question, &stats, err);
    if (rc == 0 && stats.has_sources && !is_at && gw_stats_worst(&stats, NULL))
        rc = keep_to_source(answer, question, &stats, gw_stats_worst(&stats, NULL), err);
    const struct gw_slow_stay *stay = is_at ? find_begun_in(&stats, instant_of(answer->query)) : NULL;
    stay = stay ? stay : gw_stats_worst(&stats, NULL);
    if (rc == 0 && !stay && stats.slowest.len) {
        /* None is sure, so the choice falls on one that was at least seen. */
        question.is_seen_only = true;
        rc = ask(answer, &question, &stats, err);
        stay = gw_stats_worst_possible(&stats, NULL);
    }
    filter.model = stats.measure.model;
    if (rc == 0)
        rc = stay ? give_stay(answer, &stats, stay, err) : fail_to_find(answer, &filter, err);
    for (size_t i = 0; rc == 0 && i < stats.notes.len; i++)
        gw_say("%s", stats.notes.at[i]);
    gw_stats_fini(&stats);
    return rc;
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

/* The timeline shows the likeliest story. Where there are gaps, a wake-up may have begun at that time all the same. */
static int explain_instant(struct answer *answer, struct gw_why_span span, struct gw_error *err)
{
    const struct gw_span instant = instant_of(answer->query);
    struct gw_explanation chosen = { 0 };
    struct gw_stats stats = { 0 };
    bool is_wakeup = false;
    span.begin_ns = instant.begin_ns;
    span.end_ns = instant.end_ns;
    int rc = gw_around_find(&answer->input, &span, &chosen.what, &is_wakeup, err);
    chosen.of = is_wakeup ? "wakeup" : NULL;
    const struct gw_stats_question question = question_of(answer, (struct gw_filter){ .from_ns = instant.begin_ns,
                                                                                      .source = span.source,
                                                                                      .trace = span.trace,
                                                                                      .tids = &span.tid,
                                                                                      .tid_count = 1 });
    if (rc == 0 && gw_query_has_gaps(answer->query, span.source))
        rc = ask(answer, &question, &stats, err);
    const struct gw_slow_stay *stay = find_begun_in(&stats, instant);
    if (!stay && is_wakeup)
        stay = find_begun_in(&stats, (struct gw_span){ span.begin_ns, span.begin_ns + 1 });
    if (!stay && stats.slowest.len)
        warn(answer, &stats, stats.slowest.at, "", &chosen);
    if (rc == 0)
        rc = stay ? give_stay(answer, &stats, stay, err) : give(answer, &span, &chosen, err);
    gw_stats_fini(&stats);
    return rc;
}

static int explain_spans(struct answer *answer, struct gw_error *err)
{
    struct gw_query *query = answer->query;
    struct gw_filter filter = query->filter;
    filter.records = 1U << GW_OUT_INTERVAL;
    filter.model = "thread";
    filter.to_ns = is_instant(query) ? instant_of(query).end_ns : filter.to_ns;
    if (gw_store_read(query->store, &filter, add_thread, answer, err) < 0)
        return -1;
    if (!answer->threads.len)
        return fail_to_find(answer, &filter, err);
    if (answer->threads.len > GW_MAX(THREADS_MAX, filter.tid_count))
        return GW_FAIL(err, "more than %d threads match; choose some with --tid", THREADS_MAX);
    for (size_t i = 0; i < answer->threads.len; i++) {
        struct gw_why_span span = answer->threads.at[i];
        const struct gw_span window = window_of(query, &span);
        span.begin_ns = window.begin_ns;
        span.end_ns = window.end_ns;
        if ((is_instant(query) ? explain_instant(answer, span, err)
                               : give(answer, &span, &(struct gw_explanation){ 0 }, err)) < 0)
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
    if (!wants_worst(settings, query->selection)) /* The search for that has its own notes. */
        gw_query_tell_unstored(query);
    int rc = find_traces(&answer, err);
    if (rc == 0)
        rc = wants_worst(settings, query->selection) ? explain_each_worst(&answer, err) : explain_spans(&answer, err);
    gw_finder_fini(&answer.traces);
    gw_arena_fini(&answer.arena);
    free(answer.threads.at);
    return rc;
}
