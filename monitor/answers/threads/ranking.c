/* The threads that used the most CPU, or that waited longest for one. */
#include "monitor/answers/accounts.h"
#include "monitor/answers/stats/stats.h"
#include "monitor/answers/table.h"
#include "monitor/format/json.h"
#include "monitor/format/words.h"
#include "monitor/records/patterns.h"

#include <stdlib.h>

#define THREADS_DEFAULT 10
#define QUESTIONS_MAX 24 /* About single threads. Each reads much of a store. */

static int compare_ids(const struct gw_thread_account *a, const struct gw_thread_account *b)
{
    return a->trace != b->trace             ? GW_ORDER(a->trace, b->trace)
           : a->totals.tid != b->totals.tid ? GW_ORDER(a->totals.tid, b->totals.tid)
                                            : GW_ORDER(a->exit_ns, b->exit_ns);
}

static int compare_cpu(const void *left, const void *right)
{
    const struct gw_thread_account *a = left, *b = right;
    const int order = GW_ORDER(b->totals.cpu_estimate_ns, a->totals.cpu_estimate_ns);
    return order ? order : compare_ids(a, b);
}

static int compare_latency(const void *left, const void *right)
{
    const struct gw_thread_account *a = left, *b = right;
    const int order = GW_ORDER(b->totals.latency_certain_ns, a->totals.latency_certain_ns);
    return order ? order : compare_ids(a, b);
}

static bool is_wanted(const struct gw_filter *filter, const struct gw_thread_account *account, bool by_cpu)
{
    bool is_named = false;
    for (size_t i = 0; i < filter->tid_count; i++)
        is_named |= filter->tids[i] == account->totals.tid;
    for (size_t i = 0; i < filter->comm_count; i++)
        is_named |= gw_comm_matches(filter->comms[i], account->comm);
    if (filter->tid_count || filter->comm_count)
        return is_named;
    return (by_cpu ? account->totals.cpu_estimate_ns : account->totals.latency_certain_ns) > 0;
}

static void print_json(struct gw_query *query, const struct gw_thread_account *account, bool by_cpu, int64_t woken_ns)
{
    const struct gw_thread_totals *totals = &account->totals;
    struct gw_text *out = &query->out.buffer;
    gw_query_open_record(query, by_cpu ? "cpu_time" : "latency", account->trace->source, account->trace->trace);
    gw_json_int(out, GW_KEY("tid"), totals->tid);
    gw_json_name(out, GW_KEY("comm"), account->comm[0] ? account->comm : NULL);
    if (by_cpu) {
        gw_json_int(out, GW_KEY("cpu_ns") "{\"min\":", totals->cpu_min_ns);
        gw_json_int(out, GW_KEY("estimate"), totals->cpu_estimate_ns);
        gw_json_int(out, GW_KEY("max"), totals->cpu_max_ns);
    } else {
        gw_json_unless_negative(out, GW_KEY("time_ns"), woken_ns);
        gw_json_unless_negative(out, GW_KEY("wakeup_latency_ns") "{\"certain\":", totals->latency_certain_ns);
        gw_json_unless_negative(out, GW_KEY("possible"), totals->latency_possible_ns);
        gw_json_unless_negative(out, "}" GW_KEY("after_sleep_ns") "{\"certain\":", totals->after_sleep_certain_ns);
        gw_json_unless_negative(out, GW_KEY("possible"),
                                totals->after_sleep_possible_ns == GW_UNBOUNDED ? -1 : totals->after_sleep_possible_ns);
    }
    gw_json_bool(out, "}" GW_KEY("presumed_gone"), totals->is_presumed_gone);
    gw_query_close_record(query);
}

static void add_time(struct gw_table *table, int64_t ns)
{
    gw_table_cell(table, ns == GW_UNBOUNDED ? "no bound" : ns < 0 ? "not traced" : gw_words_duration(ns).text);
}

static void add_row(struct gw_table *table, const struct gw_query *query, const struct gw_thread_account *account,
                    bool by_cpu, int64_t woken_ns)
{
    const struct gw_thread_totals *totals = &account->totals;
    gw_table_cell(table, query->has_sources ? account->trace->source : "");
    gw_table_cell(table, gw_words_subject("thread", totals->tid, account->comm, "").text);
    add_time(table, by_cpu ? totals->cpu_min_ns : totals->latency_certain_ns);
    add_time(table, by_cpu ? totals->cpu_estimate_ns : totals->latency_possible_ns);
    if (by_cpu)
        add_time(table, totals->cpu_max_ns);
    else
        gw_table_cell(table, woken_ns == GW_TIME_MIN ? "" : gw_words_date(woken_ns).text);
    const bool has_first_run = !by_cpu && totals->after_sleep_certain_ns < 0 && totals->latency_certain_ns >= 0;
    gw_table_cell(table, totals->is_presumed_gone ? "only until it seems to end, in a gap"
                         : has_first_run          ? "a first run counts too"
                                                  : "");
}

/* Of one thread, which may share its id with others before and after it. */
static int ask_about(const struct gw_query *query, const struct gw_thread_account *account, size_t slowest,
                     struct gw_stats *stats, struct gw_error *err)
{
    const struct gw_span life = gw_span_within((struct gw_span){ account->born_ns, account->exit_ns }, query->window);
    const struct gw_filter filter = { .from_ns = life.begin_ns,
                                      life.end_ns,
                                      account->trace->source,
                                      account->trace->trace,
                                      .tids = &account->totals.tid,
                                      .tid_count = 1 };
    const struct gw_stats_question question = { "wakeup", GW_BY_THREAD, filter, .slowest = slowest };
    return gw_stats_ask_or_empty(query->store, &question, stats, err);
}

static void set_after_sleep(const struct gw_query *query, struct gw_thread_account *account,
                            const struct gw_stats_group *group)
{
    const int64_t unseen_ns = query->coverage.at[account->trace - query->traces.at].unstored.len ? GW_UNBOUNDED : 0;
    const bool is_traced = account->totals.latency_certain_ns >= 0;
    account->totals.after_sleep_certain_ns = !is_traced ? -1 : group ? group->figures[GW_MAXIMUM].min : 0;
    account->totals.after_sleep_possible_ns = !is_traced ? -1 : group ? group->figures[GW_MAXIMUM].max : unseen_ns;
}

/* Gives the threads of one trace the figures of `stats`, which goes by id. Where retention has removed the timeline,
 * they have none. */
static int measure_trace(const struct gw_query *query, const struct gw_stored_trace *trace,
                         struct gw_thread_accounts *accounts, struct gw_error *err)
{
    struct gw_stats_question question = { "wakeup", GW_BY_THREAD, query->filter };
    struct gw_stats stats;
    struct gw_map group_of_tid = { 0 }, reused = { 0 };
    question.filter.source = trace->source;
    question.filter.trace = trace->trace;
    question.filter.tid_count = query->filter.tid_count == 1 && !query->filter.comm_count;
    question.filter.comm_count = 0;
    const int rc = gw_stats_ask_or_empty(query->store, &question, &stats, err);
    for (uint32_t i = 0; i < stats.groups.len; i++)
        gw_map_put(&group_of_tid, (uint64_t)stats.groups.at[i].label.tid, i);
    /* A later thread comes later in the list. */
    for (size_t i = accounts->len; i-- && rc == 0 && !stats.is_absent;) {
        struct gw_thread_account *account = &accounts->at[i];
        const uint64_t tid = (uint64_t)account->totals.tid;
        const uint32_t at = account->trace == trace ? gw_map_get(&group_of_tid, tid) : GW_NONE;
        if (at != GW_NONE && (account->earlier != GW_NONE || gw_map_get(&reused, tid) != GW_NONE)) {
            gw_map_put(&reused, tid, 0);
            account->shares_id = true;
        } else if (account->trace == trace) {
            set_after_sleep(query, account, at == GW_NONE ? NULL : &stats.groups.at[at]);
        }
    }
    gw_map_fini(&group_of_tid);
    gw_map_fini(&reused);
    gw_stats_fini(&stats);
    return rc;
}

/* People are shown the figures of `stats`. A record also keeps those of the `thread` records, which count first runs.
 */
static int measure(const struct gw_query *query, struct gw_thread_accounts *accounts, struct gw_error *err)
{
    int rc = 0;
    for (size_t i = 0; i < accounts->len; i++)
        accounts->at[i].totals.after_sleep_certain_ns = accounts->at[i].totals.after_sleep_possible_ns = -1;
    for (uint32_t i = 0; i < query->traces.len && rc == 0; i++) {
        const struct gw_stored_trace *trace = &query->traces.at[i];
        if (trace->trace && gw_query_find(query, trace->source, trace->trace) == i &&
            trace->detail_from_ns <= query->window.begin_ns)
            rc = measure_trace(query, trace, accounts, err);
    }
    for (size_t i = 0; i < accounts->len && !query->output->is_json; i++)
        accounts->at[i].totals = gw_totals_after_sleep(&accounts->at[i].totals);
    return rc;
}

static int find_wait(const struct gw_query *query, const struct gw_thread_account *account, bool may_ask,
                     int64_t *woken_ns, struct gw_error *err)
{
    if (!may_ask || query->output->is_json || account->totals.after_sleep_certain_ns <= 0)
        return gw_account_find_wait(query, account, woken_ns, err);
    struct gw_stats stats;
    const int rc = ask_about(query, account, 1, &stats, err);
    const struct gw_slow_stay *worst = gw_stats_worst(&stats, NULL);
    *woken_ns = worst ? worst->begin_ns : GW_TIME_MIN;
    gw_stats_fini(&stats);
    return rc;
}

/* Keeps the wanted ones, best first. */
static void rank(const struct gw_query *query, struct gw_thread_accounts *accounts, bool by_cpu)
{
    size_t kept = 0;
    for (size_t i = 0; i < accounts->len; i++)
        if (is_wanted(&query->filter, &accounts->at[i], by_cpu))
            accounts->at[kept++] = accounts->at[i];
    if (kept)
        qsort(accounts->at, kept, sizeof *accounts->at, by_cpu ? compare_cpu : compare_latency);
    accounts->len = kept;
}

static size_t count_shown(const struct gw_query *query, const struct gw_thread_accounts *accounts)
{
    const uint64_t limit = query->settings->limit                                ? query->settings->limit
                           : query->filter.tid_count || query->filter.comm_count ? UINT64_MAX
                                                                                 : THREADS_DEFAULT;
    return (size_t)GW_MIN(accounts->len, limit);
}

/* Moves or removes one whose latency has changed. */
static void rank_again(const struct gw_query *query, struct gw_thread_accounts *accounts, size_t at)
{
    struct gw_thread_account *all = accounts->at;
    const struct gw_thread_account changed = all[at];
    memmove(all + at, all + at + 1, (--accounts->len - at) * sizeof *all);
    if (!is_wanted(&query->filter, &changed, false))
        return;
    for (at = 0; at < accounts->len && compare_latency(&all[at], &changed) < 0;)
        at++;
    memmove(all + at + 1, all + at, (accounts->len++ - at) * sizeof *all);
    all[at] = changed;
}

/* Threads that share an id take a question each, so only those that would be shown get one. Until then they are ranked
 * by their records, in which a first run can only have raised them. */
static int measure_sharers(const struct gw_query *query, struct gw_thread_accounts *accounts, struct gw_error *err)
{
    int rc = 0;
    for (unsigned asked = 0; asked < QUESTIONS_MAX && rc == 0; asked++) {
        const size_t shown = count_shown(query, accounts);
        size_t at = 0;
        while (at < shown && !accounts->at[at].shares_id)
            at++;
        if (at == shown)
            break;
        struct gw_thread_account *account = &accounts->at[at];
        struct gw_stats alone;
        rc = ask_about(query, account, 0, &alone, err);
        set_after_sleep(query, account, alone.groups.len ? alone.groups.at : NULL);
        account->totals = query->output->is_json ? account->totals : gw_totals_after_sleep(&account->totals);
        account->shares_id = false;
        gw_stats_fini(&alone);
        rank_again(query, accounts, at);
    }
    return rc;
}

int gw_answer_threads(struct gw_query *query, struct gw_error *err)
{
    const bool by_cpu = query->settings->question == GW_ASK_TOP_CPU;
    struct gw_table table =
        by_cpu ? (struct gw_table){ { "SOURCE", "THREAD", ">AT LEAST", ">EXPECTED", ">AT MOST", "BUT" } }
               : (struct gw_table){ { "SOURCE", "THREAD", ">CERTAIN", ">POSSIBLE", "WOKEN AT", "BUT" } };
    struct gw_thread_accounts accounts = { 0 };
    int rc = (query->filter.cpu_count ? gw_accounts_add_on_cpus : gw_accounts_add)(query, &accounts, err);
    rc = rc < 0 || by_cpu ? rc : measure(query, &accounts, err);
    rank(query, &accounts, by_cpu);
    rc = rc < 0 || by_cpu ? rc : measure_sharers(query, &accounts, err);
    accounts.len = count_shown(query, &accounts);
    for (size_t i = 0; i < accounts.len && rc == 0; i++) {
        int64_t woken_ns = GW_TIME_MIN;
        rc = by_cpu ? 0 : find_wait(query, &accounts.at[i], i < QUESTIONS_MAX, &woken_ns, err);
        if (query->output->is_json)
            print_json(query, &accounts.at[i], by_cpu, woken_ns);
        else
            add_row(&table, query, &accounts.at[i], by_cpu, woken_ns);
    }
    gw_table_close(&table, &query->out.buffer);
    if (rc == 0 && !accounts.len)
        gw_say("the store knows of no such thread that %s then", by_cpu ? "ran" : "was woken");
    free(accounts.at);
    return rc;
}
