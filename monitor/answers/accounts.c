#include "monitor/answers/accounts.h"

#include "monitor/answers/unstored.h"

#include <stdlib.h>

#define NOT_WAITING GW_TIME_MAX

/* What a thread's intervals tell of one stretch of time. They must come in order. */
struct reading {
    struct gw_span span;
    int64_t ran_ns, idle_ns; /* Certainly running, and certainly not. */
    int64_t guessed_ns, covered_ns;
    int64_t until_ns, woken_ns, may_wait_since_ns;
    bool is_preempted;
    int64_t wait_certain_ns, wait_possible_ns;
};

/* A stretch of one thread's time that its records do not settle. */
struct piece {
    struct gw_thread_totals record; /* Which covers the reading, and perhaps more. */
    struct reading reading;
    bool is_settled; /* A record inside the window, kept only so that its time is not counted again. */
    uint32_t account, next;
};

/* Of one trace. The ledgers are in an array, in the order of the query's traces. */
struct ledger {
    const struct gw_query *query;
    const struct gw_stored_trace *trace;
    struct gw_thread_accounts *accounts;
    struct gw_map latest_of_tid, pieces_of_tid;
    GW_VECTOR(struct piece) pieces;
    struct gw_spans unreported, to_read;
    struct gw_span window, extent, being_read;
};

static bool is_in(const struct gw_interval *interval, const char *state)
{
    return interval->state && strcmp(interval->state, state) == 0;
}

static struct reading start_reading(struct gw_span span)
{
    return (struct reading){ span, .until_ns = span.begin_ns, .woken_ns = NOT_WAITING,
                             .may_wait_since_ns = span.begin_ns };
}

static void end_possible_wait(struct reading *reading, struct gw_span stay)
{
    reading->wait_possible_ns = GW_MAX(reading->wait_possible_ns, stay.begin_ns - reading->may_wait_since_ns);
    reading->may_wait_since_ns = stay.end_ns;
}

static void read_interval(struct reading *reading, const struct gw_interval *interval)
{
    const struct gw_span stay = gw_span_within((struct gw_span){ interval->begin_ns, interval->end_ns }, reading->span);
    const int64_t ns = gw_span_ns(stay);
    if (!ns)
        return;
    const bool is_running = is_in(interval, "running");
    const bool is_runnable = is_in(interval, "runnable");
    if (stay.begin_ns != reading->until_ns || !gw_is_known(interval->certainty)) {
        reading->woken_ns = NOT_WAITING;
        reading->is_preempted = false;
    }
    reading->until_ns = stay.end_ns;
    reading->covered_ns = gw_add_ns(reading->covered_ns, ns);
    if (!gw_is_known(interval->certainty)) {
        reading->guessed_ns = gw_add_ns(reading->guessed_ns, is_running ? ns : 0);
        return;
    }
    int64_t *sum_ns = is_running ? &reading->ran_ns : &reading->idle_ns;
    *sum_ns = gw_add_ns(*sum_ns, ns);
    if (!is_runnable || reading->is_preempted) {
        if (stay.begin_ns == reading->span.begin_ns)
            reading->may_wait_since_ns = stay.begin_ns;
        end_possible_wait(reading, stay);
        reading->is_preempted = is_running || is_runnable;
        reading->woken_ns = reading->is_preempted ? NOT_WAITING : stay.end_ns;
    } else if (stay.end_ns - reading->woken_ns > reading->wait_certain_ns) {
        reading->wait_certain_ns = stay.end_ns - reading->woken_ns;
    }
}

/* The part of the record that the reading covers. Where intervals are missing, the record's own rate is expected. */
static struct gw_thread_totals share_of(const struct gw_thread_totals *record, struct reading *reading)
{
    const int64_t inside_ns = gw_span_ns(reading->span), whole_ns = GW_MAX(record->end_ns - record->begin_ns, 1);
    const double rate = (double)record->cpu_estimate_ns / (double)whole_ns;
    struct gw_thread_totals share = { .begin_ns = reading->span.begin_ns, .end_ns = reading->span.end_ns };
    share.cpu_min_ns = GW_MAX(reading->ran_ns, record->cpu_min_ns - (whole_ns - inside_ns));
    share.cpu_max_ns = GW_MAX(GW_MIN(record->cpu_max_ns, inside_ns - reading->idle_ns), share.cpu_min_ns);
    const int64_t expected_ns =
        gw_add_ns(reading->ran_ns + reading->guessed_ns, gw_whole_ns(rate * (double)(inside_ns - reading->covered_ns)));
    share.cpu_estimate_ns = GW_CLAMP(expected_ns, share.cpu_min_ns, share.cpu_max_ns);
    end_possible_wait(reading, (struct gw_span){ share.end_ns, share.end_ns });
    const bool has_wakeups = record->latency_certain_ns >= 0;
    share.latency_certain_ns = has_wakeups ? reading->wait_certain_ns : -1;
    share.latency_possible_ns =
        GW_MAX(GW_MIN(record->latency_possible_ns, reading->wait_possible_ns), share.latency_certain_ns);
    return share;
}

static int64_t add_time(int64_t sum_ns, int64_t ns)
{
    return gw_add_ns(sum_ns, GW_MAX(ns, 0));
}

static void credit(struct gw_thread_totals *sum, const struct gw_thread_totals *part)
{
    sum->cpu_min_ns = add_time(sum->cpu_min_ns, part->cpu_min_ns);
    sum->cpu_estimate_ns = add_time(sum->cpu_estimate_ns, part->cpu_estimate_ns);
    sum->cpu_max_ns = add_time(sum->cpu_max_ns, part->cpu_max_ns);
    sum->latency_possible_ns = GW_MAX(sum->latency_possible_ns, part->latency_possible_ns);
    if (part->latency_certain_ns > sum->latency_certain_ns) {
        sum->latency_certain_ns = part->latency_certain_ns;
        sum->begin_ns = part->begin_ns;
        sum->end_ns = part->end_ns;
    }
}

/* Of the threads that have had this id, the first that was still alive at that time. */
static uint32_t account_at(struct ledger *ledger, int64_t tid, int64_t time_ns)
{
    struct gw_thread_accounts *accounts = ledger->accounts;
    const uint32_t latest = gw_map_get(&ledger->latest_of_tid, (uint64_t)tid);
    uint32_t found = GW_NONE;
    for (uint32_t at = latest; at != GW_NONE && accounts->at[at].exit_ns > time_ns; at = accounts->at[at].earlier)
        found = at;
    if (found != GW_NONE)
        return found;
    gw_map_put(&ledger->latest_of_tid, (uint64_t)tid, (uint32_t)accounts->len);
    const int64_t born_ns = latest == GW_NONE ? GW_TIME_MIN : accounts->at[latest].exit_ns;
    *GW_PUSH(*accounts) = (struct gw_thread_account){ ledger->trace,
                                                      { tid, .latency_certain_ns = -1, .latency_possible_ns = -1 },
                                                      .exit_ns = GW_TIME_MAX,
                                                      latest,
                                                      born_ns };
    return (uint32_t)accounts->len - 1;
}

static void set_name(struct gw_thread_account *account, const char *comm)
{
    if (comm)
        strncpy(account->comm, comm, GW_COMM_BYTES);
}

static struct piece *add_piece(struct ledger *ledger, uint32_t account, const struct gw_thread_totals *record)
{
    const uint32_t next = gw_map_get(&ledger->pieces_of_tid, (uint64_t)record->tid);
    const struct gw_span span = { record->begin_ns, record->end_ns };
    gw_map_put(&ledger->pieces_of_tid, (uint64_t)record->tid, (uint32_t)ledger->pieces.len);
    struct piece *piece = GW_PUSH(ledger->pieces);
    *piece = (struct piece){ *record, start_reading(gw_span_within(span, ledger->window)), false, account, next };
    return piece;
}

static struct ledger *ledger_of(struct ledger *ledgers, const struct gw_stored *stored)
{
    const uint32_t index = gw_query_find(ledgers->query, stored->origin->source, stored->origin->trace);
    return index == GW_NONE ? NULL : &ledgers[index];
}

/* A period reports on every thread that can have run in it. An end reports on one. */
static bool note_period(void *ctx, const struct gw_stored *stored)
{
    const struct gw_thread_totals *record = stored->record;
    struct ledger *ledger = ledger_of(ctx, stored);
    if (ledger && !record->has_exited && !record->is_presumed_gone)
        gw_spans_add(&ledger->unreported, (struct gw_span){ record->begin_ns, record->end_ns });
    return true;
}

static bool take_record(void *ctx, const struct gw_stored *stored)
{
    struct ledger *ledger = ledger_of(ctx, stored);
    if (!ledger)
        return true;
    const struct gw_thread_totals *record = stored->record;
    const struct gw_span span = { record->begin_ns, record->end_ns };
    const struct gw_span inside = gw_span_within(span, ledger->window);
    /* A wait that a gap may hide is reported when it is known to be over, which can be periods later. */
    const struct gw_span reach = {
        record->begin_ns - GW_CLAMP(record->latency_possible_ns, 0, record->begin_ns - GW_TIME_MIN), record->end_ns
    };
    const struct gw_span reached = gw_span_within(reach, ledger->window);
    if (!gw_span_ns(inside)) {
        const uint32_t late = gw_span_ns(reached) ? account_at(ledger, record->tid, record->begin_ns) : GW_NONE;
        if (late != GW_NONE) {
            set_name(&ledger->accounts->at[late], ledger->accounts->at[late].comm[0] ? NULL : record->comm);
            credit(&ledger->accounts->at[late].totals,
                   &(struct gw_thread_totals){ .latency_possible_ns = gw_span_ns(reached) });
        }
        return true;
    }
    const uint32_t index = account_at(ledger, record->tid, record->begin_ns);
    struct gw_thread_account *account = &ledger->accounts->at[index];
    const struct gw_span *unreported = gw_spans_after(&ledger->unreported, span.begin_ns);
    set_name(account, record->comm);
    account->totals.is_presumed_gone = record->is_presumed_gone && record->end_ns < ledger->window.end_ns;
    account->exit_ns = record->has_exited ? record->end_ns : account->exit_ns;
    if (gw_span_ns(inside) < gw_span_ns(span)) {
        add_piece(ledger, index, record)->reading.may_wait_since_ns = reached.begin_ns;
        gw_spans_add(&ledger->to_read, inside);
        return true;
    }
    credit(&account->totals, record);
    if (unreported && unreported->begin_ns < span.end_ns)
        add_piece(ledger, index, record)->is_settled = true;
    return true;
}

/* The first time that a thread is met where nothing reports on it, it is given a record that rules nothing out. */
static struct piece *open_unreported(struct ledger *ledger, const struct gw_interval *interval, struct gw_span open)
{
    const struct gw_span *unreported = gw_spans_after(&ledger->unreported, GW_MAX(interval->begin_ns, open.begin_ns));
    const struct gw_span span = unreported ? gw_span_within(*unreported, open) : (struct gw_span){ 0 };
    if (!gw_span_ns(gw_span_within(span, (struct gw_span){ interval->begin_ns, interval->end_ns })))
        return NULL;
    const uint32_t index = account_at(ledger, interval->subject.tid, span.begin_ns);
    set_name(&ledger->accounts->at[index], interval->subject.comm);
    return add_piece(ledger, index,
                     &(struct gw_thread_totals){ interval->subject.tid, NULL, span.begin_ns, span.end_ns,
                                                 .cpu_max_ns = GW_TIME_MAX, .latency_possible_ns = GW_TIME_MAX });
}

static bool take_interval(void *ctx, const struct gw_stored *stored)
{
    struct ledger *ledger = ctx;
    struct gw_interval interval = *(const struct gw_interval *)stored->record;
    interval.begin_ns = GW_MAX(interval.begin_ns, ledger->being_read.begin_ns);
    interval.end_ns = GW_MIN(interval.end_ns, ledger->being_read.end_ns);
    struct gw_span open = ledger->being_read; /* Around the interval's end, and in none of the thread's pieces. */
    for (uint32_t at = gw_map_get(&ledger->pieces_of_tid, (uint64_t)interval.subject.tid); at != GW_NONE;) {
        struct piece *piece = &ledger->pieces.at[at];
        read_interval(&piece->reading, &interval);
        if (piece->reading.span.begin_ns < interval.end_ns)
            open.begin_ns = GW_MAX(open.begin_ns, piece->reading.span.end_ns);
        else
            open.end_ns = GW_MIN(open.end_ns, piece->reading.span.begin_ns);
        at = piece->next;
    }
    struct piece *piece = open_unreported(ledger, &interval, open);
    if (piece)
        read_interval(&piece->reading, &interval);
    return true;
}

static int read_intervals(const struct gw_query *query, struct gw_filter filter, const struct gw_stored_trace *trace,
                          struct gw_span span, gw_stored_fn *on_interval, void *ctx, struct gw_error *err)
{
    filter.records = 1U << GW_OUT_INTERVAL;
    filter.source = trace->source;
    filter.trace = trace->trace;
    filter.model = "thread";
    filter.from_ns = span.begin_ns;
    filter.to_ns = span.end_ns;
    return gw_store_read(query->store, &filter, on_interval, ctx, err);
}

static int settle(struct ledger *ledger, const struct gw_filter *filter, struct gw_error *err)
{
    for (size_t i = 0; i < ledger->unreported.len; i++)
        gw_spans_add(&ledger->to_read, ledger->unreported.at[i]);
    gw_spans_settle(&ledger->to_read);
    for (size_t i = 0; i < ledger->to_read.len; i++) {
        ledger->being_read = ledger->to_read.at[i];
        if (read_intervals(ledger->query, *filter, ledger->trace, ledger->being_read, take_interval, ledger, err) < 0)
            return -1;
    }
    for (size_t i = 0; i < ledger->pieces.len; i++) {
        struct piece *piece = &ledger->pieces.at[i];
        const struct gw_thread_totals share = share_of(&piece->record, &piece->reading);
        if (!piece->is_settled)
            credit(&ledger->accounts->at[piece->account].totals, &share);
    }
    return 0;
}

static struct ledger *open_ledgers(const struct gw_query *query, struct gw_thread_accounts *accounts)
{
    struct ledger *ledgers = gw_alloc(query->traces.len, sizeof *ledgers);
    for (size_t i = 0; i < query->traces.len; i++) {
        const struct gw_stored_trace *trace = &query->traces.at[i];
        ledgers[i] = (struct ledger){ query, trace, accounts, .window = query->coverage.at[i].window,
                                      .extent = { GW_TIME_MAX, GW_TIME_MIN } };
        gw_span_widen(&ledgers[gw_query_find(query, trace->source, trace->trace)].extent,
                      (struct gw_span){ trace->begin_ns, trace->end_ns });
    }
    return ledgers;
}

/* A thread may have run, or waited, for all the time that was not stored. */
static void allow_for_unstored(const struct gw_query *query, struct gw_thread_account *account)
{
    const struct gw_coverage *coverage = &query->coverage.at[account->trace - query->traces.at];
    const struct gw_spans *unstored = &coverage->unstored;
    if (!unstored->len)
        return;
    struct gw_span asked = coverage->window;
    gw_span_widen(&asked, (struct gw_span){ unstored->at[0].begin_ns, unstored->at[unstored->len - 1].end_ns });
    struct gw_thread_totals *totals = &account->totals;
    totals->cpu_max_ns = GW_MIN(gw_add_ns(totals->cpu_max_ns, gw_unstored_ns(unstored)), gw_span_ns(asked));
    totals->latency_possible_ns =
        totals->latency_possible_ns < 0 ? -1 : GW_MAX(totals->latency_possible_ns, gw_span_ns(asked));
}

int gw_accounts_add(const struct gw_query *query, struct gw_thread_accounts *accounts, struct gw_error *err)
{
    if (!query->traces.len)
        return 0;
    struct ledger *ledgers = open_ledgers(query, accounts), *end = ledgers + query->traces.len;
    struct gw_filter filter = query->filter;
    filter.records = 1U << GW_OUT_THREAD;
    filter.tid_count = filter.comm_count = 0;
    int rc = gw_store_read(query->store, &filter, note_period, ledgers, err);
    for (struct ledger *ledger = ledgers; ledger < end; ledger++)
        gw_spans_invert(&ledger->unreported, gw_span_within(ledger->extent, ledger->window));
    filter.tid_count = query->filter.comm_count ? 0 : query->filter.tid_count;
    if (query->settings->question == GW_ASK_LATENCY && gw_filter_has_window(&filter))
        filter.to_ns = GW_TIME_MAX;
    rc = rc < 0 ? rc : gw_store_read(query->store, &filter, take_record, ledgers, err);
    for (struct ledger *ledger = ledgers; ledger < end; ledger++) {
        rc = rc < 0 ? rc : settle(ledger, &filter, err);
        gw_map_fini(&ledger->latest_of_tid);
        gw_map_fini(&ledger->pieces_of_tid);
        free(ledger->pieces.at);
        free(ledger->unreported.at);
        free(ledger->to_read.at);
    }
    for (size_t i = 0; i < accounts->len; i++)
        allow_for_unstored(query, &accounts->at[i]);
    free(ledgers);
    return rc;
}

struct hunt {
    int64_t wait_ns, woken_ns;
    struct gw_span queued; /* The latest run of certain `runnable` intervals. */
    int64_t ran_until_ns;
};

static bool hunt_wait(void *ctx, const struct gw_stored *stored)
{
    struct hunt *hunt = ctx;
    const struct gw_interval *interval = stored->record;
    if (!gw_is_known(interval->certainty))
        return true;
    if (is_in(interval, "running"))
        hunt->ran_until_ns = interval->end_ns;
    if (!is_in(interval, "runnable"))
        return true;
    hunt->queued.begin_ns = interval->begin_ns == hunt->queued.end_ns ? hunt->queued.begin_ns : interval->begin_ns;
    hunt->queued.end_ns = interval->end_ns;
    if (gw_span_ns(hunt->queued) == hunt->wait_ns && hunt->queued.begin_ns != hunt->ran_until_ns)
        hunt->woken_ns = hunt->queued.begin_ns;
    return hunt->woken_ns == GW_TIME_MIN;
}

int gw_account_find_wait(const struct gw_query *query, const struct gw_thread_account *account, int64_t *woken_ns,
                         struct gw_error *err)
{
    const struct gw_thread_totals *totals = &account->totals;
    const struct gw_filter filter = { .tids = &totals->tid, .tid_count = 1 };
    struct hunt hunt = { totals->latency_certain_ns, GW_TIME_MIN, { GW_TIME_MIN, GW_TIME_MIN }, GW_TIME_MIN };
    /* The wait may have begun in the period before. */
    const struct gw_span span = { totals->begin_ns - hunt.wait_ns - 1, totals->end_ns };
    const int rc = hunt.wait_ns > 0 ? read_intervals(query, filter, account->trace, span, hunt_wait, &hunt, err) : 0;
    *woken_ns = hunt.woken_ns;
    return rc;
}
