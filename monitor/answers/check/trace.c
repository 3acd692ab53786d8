/* Whether the trace is fit to judge by: its loss, and its number of events. */
#include "monitor/answers/check/check.h"
#include "monitor/answers/unstored.h"
#include "monitor/format/json.h"
#include "monitor/format/words.h"
#include "monitor/store/sketch.h"

#include <stdlib.h>

/* Of one source, within the window. */
struct account {
    const char *source;
    struct gw_summary summary;
    char *lack;       /* What the store lacks of that time, in words. NULL if nothing. */
    bool is_part;     /* It lacks events too, and not only records. */
    bool is_estimate; /* Its number of events. */
    bool lacks_rates; /* Retention has removed some of what an estimate rests on. */
};

static bool count_record(void *ctx, const struct gw_stored *stored)
{
    struct account *account = ctx;
    struct gw_summary *summary = &account->summary;
    const struct gw_gap *gap = stored->record;
    const struct gw_recovery *recovery = stored->record;
    if (strcmp(stored->origin->source, account->source) != 0)
        return true;
    if (stored->type == GW_OUT_INCOHERENCE) {
        summary->unexplained += !((const struct gw_incoherence *)stored->record)->gap;
    } else if (stored->type == GW_OUT_RECOVERY) {
        summary->recoveries[recovery->result]++;
    } else if (gap->cause != GW_GAP_CLEARED) {
        summary->gaps++;
        summary->events_lost = gw_add_saturated(summary->events_lost, gw_known_count(gap->events_lost));
        summary->uncounted_gaps += gap->events_lost == GW_COUNT_UNKNOWN && !gap->rise;
    }
    return true;
}

static void add_doubts(void *ctx, const struct gw_stored_limits *limits)
{
    struct account *account = ctx;
    if (strcmp(limits->source, account->source) != 0)
        return;
    account->summary.doubts.found |= limits->doubts;
    for (size_t i = 0; i < limits->unobserved_count; i++)
        if (limits->unobserved[i].end_ns == GW_TIME_MAX)
            gw_doubts_note(&account->summary.doubts, GW_DOUBT_ENDED_FULL);
}

/* The store counts events by the packet, so those at the window's edges are shared out by time. */
static int count_events_in(const struct gw_query *query, struct gw_filter filter, uint64_t *events,
                           struct gw_error *err)
{
    struct gw_sketch sketch;
    double sum = 0;
    filter.records = 0;
    filter.model = GW_SKETCH_EVENTS;
    const int rc = gw_store_sketch(query->store, &filter, 1000, &sketch, err);
    for (size_t i = 0; i < sketch.lanes.len; i++)
        for (size_t k = 0; k < sketch.column_count; k++)
            sum += sketch.lanes.at[i].columns[k].count;
    gw_sketch_fini(&sketch);
    *events = (uint64_t)gw_whole_ns(sum + 0.5);
    return rc;
}

/* What the store no longer has, or never got, may be gaps. */
static char *find_lack(const struct gw_query *query, const struct gw_stored_trace *trace)
{
    const struct gw_spans *unstored = &query->coverage.at[trace - query->traces.at].unstored;
    const int64_t kept_ns = GW_MAX(trace->gaps_from_ns, trace->unexplained ? trace->findings_from_ns : GW_TIME_MIN);
    if (trace->state == GW_STORED_IMPORTING)
        return gw_format(GW_IMPORTING_WORDS, trace->source);
    if (unstored->len)
        return gw_unstored_words(trace->source, unstored);
    if (trace->dropped)
        return gw_format("some records of %s could not be stored", trace->source);
    return kept_ns > query->window.begin_ns ? gw_format("retention has removed some records of %s before %s",
                                                        trace->source, gw_words_date(kept_ns).text)
                                            : NULL;
}

static int take_account(const struct gw_query *query, struct account *account, struct gw_error *err)
{
    struct gw_summary *summary = &account->summary;
    struct gw_filter filter = query->filter;
    struct gw_span extent = { GW_TIME_MAX, GW_TIME_MIN };
    filter.source = account->source;
    filter.tid_count = filter.comm_count = 0;
    filter.records = 1U << GW_OUT_GAP | 1U << GW_OUT_RECOVERY;
    for (const struct gw_stored_trace *trace = query->traces.at; trace < query->traces.at + query->traces.len;
         trace++) {
        if (strcmp(trace->source, account->source) != 0)
            continue;
        const struct gw_span events = { trace->begin_ns, trace->end_ns + 1 };
        gw_span_widen(&extent, trace->is_window ? gw_span_within(events, trace->window) : events);
        account->lack = account->lack ? account->lack : find_lack(query, trace);
        account->is_part |=
            trace->state == GW_STORED_IMPORTING || query->coverage.at[trace - query->traces.at].unstored.len;
        account->lacks_rates |= trace->detail_from_ns > query->window.begin_ns;
        summary->events += trace->events;
        filter.records |= trace->unexplained ? 1U << GW_OUT_INCOHERENCE : 0;
    }
    if (gw_store_read(query->store, &filter, count_record, account, err) < 0 ||
        gw_store_limits(query->store, add_doubts, account, err) < 0)
        return -1;
    const struct gw_span inside = gw_span_within(extent, query->window);
    if (gw_span_ns(inside) == gw_span_ns(extent))
        return 0;
    summary->events = 0;
    account->is_estimate = gw_span_ns(inside);
    filter.from_ns = inside.begin_ns;
    filter.to_ns = inside.end_ns;
    return gw_span_ns(inside) ? count_events_in(query, filter, &summary->events, err) : 0;
}

static void judge_loss(struct gw_check *check, const struct account *account, double loss_max)
{
    const struct gw_summary *summary = &account->summary;
    const bool is_recovered = gw_summary_is_wholly_recovered(summary);
    const double share = gw_summary_lost_share(summary);
    const struct gw_words allowed = gw_words_percent(loss_max);
    const struct gw_words lost =
        is_recovered              ? gw_words_format("%s lost, and all recovered", gw_words_percent(share).text)
        : summary->uncounted_gaps ? gw_words_format("%s lost an unknown number of events",
                                                    gw_words_counted(summary->uncounted_gaps, "gap").text)
                                  : gw_words_format("%s lost", gw_words_percent(share).text);
    struct gw_text members = { 0 };
    gw_json_count(&members, GW_KEY("events_lost"), summary->events_lost, true);
    gw_json_count(&members, GW_KEY("gaps"), summary->gaps, true);
    gw_text_string(&members);
    const bool is_share_known = !account->is_part && !(account->is_estimate && account->lacks_rates);
    if (!is_recovered && ((share > loss_max && is_share_known) || (summary->gaps && loss_max <= 0)))
        gw_check_tell(check, "loss", account->source, GW_FAILED, members.at, "%s, limit %s", lost.text, allowed.text);
    else if (summary->unexplained)
        gw_check_tell(check, "loss", account->source, GW_FAILED, members.at,
                      "%s that no gap explains: events are missing uncounted",
                      gw_words_counted(summary->unexplained, "incoherence").text);
    else if (summary->doubts.found)
        gw_check_tell(check, "loss", account->source, GW_CANNOT_TELL, members.at,
                      "the trace cannot show how much it lost (%s)",
                      gw_doubt_name((enum gw_doubt)__builtin_ctz(summary->doubts.found)));
    else if (account->lack || (summary->gaps && !is_recovered && share > loss_max))
        gw_check_tell(check, "loss", account->source, GW_CANNOT_TELL, members.at, "%s",
                      account->lack ? account->lack : "retention has removed the counts of events in that time");
    else
        gw_check_tell(check, "loss", account->source,
                      summary->uncounted_gaps && !is_recovered && loss_max < 1 ? GW_CANNOT_TELL : GW_PASS, members.at,
                      "%s, limit %s", lost.text, allowed.text);
    free(members.at);
}

static void judge_events(struct gw_check *check, const struct account *account, uint64_t events_min)
{
    const uint64_t events = account->summary.events;
    const bool is_low = account->is_part || (account->is_estimate && account->lacks_rates);
    const enum gw_result result = events >= events_min ? GW_PASS : is_low ? GW_CANNOT_TELL : GW_FAILED;
    struct gw_text members = { 0 };
    gw_json_count(&members, GW_KEY("events"), events, true);
    gw_json_bool(&members, GW_KEY("events_exact"), !account->is_estimate && !is_low);
    gw_check_tell(check, "events", account->source, result, gw_text_string(&members), "%s%s%s, at least %s needed",
                  account->is_estimate ? "about " : "", gw_words_counted(events, "event").text, is_low ? " stored" : "",
                  gw_words_count(events_min).text);
    free(members.at);
}

int gw_check_trace(struct gw_check *check, double loss_max, uint64_t events_min, struct gw_error *err)
{
    const struct gw_query *query = check->query;
    if (!query->traces.len)
        judge_events(check, &(struct account){ 0 }, events_min);
    for (size_t i = 0; i < query->traces.len; i++) {
        struct account account = { query->traces.at[i].source };
        if (i && strcmp(account.source, query->traces.at[i - 1].source) == 0)
            continue;
        const int rc = take_account(query, &account, err);
        if (rc == 0) {
            judge_loss(check, &account, loss_max);
            judge_events(check, &account, events_min);
        }
        free(account.lack);
        if (rc < 0)
            return -1;
    }
    return 0;
}
