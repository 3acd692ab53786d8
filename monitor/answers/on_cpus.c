/* Narrows threads' CPU time to some CPUs, by what the model of CPUs says that each of them ran. */
#include "monitor/answers/accounts.h"
#include "monitor/answers/unstored.h"

#include <stdlib.h>

struct share {
    int64_t known_ns, guessed_ns, elsewhere_ns;
};

struct narrowing {
    const struct gw_query *query;
    const struct gw_thread_accounts *accounts;
    struct gw_map latest_of_tid; /* And of trace. */
    struct gw_map is_chosen;
    struct share *shares;
    int64_t *known_ns; /* Of the chosen CPUs' time, for each trace. */
};

static uint64_t id_of(size_t trace, int64_t tid)
{
    return gw_hash(trace, (uint64_t)tid << 24);
}

static bool take_interval(void *ctx, const struct gw_stored *stored)
{
    const struct narrowing *narrowing = ctx;
    const struct gw_interval *interval = stored->record;
    const struct gw_thread_account *accounts = narrowing->accounts->at;
    const uint32_t trace = gw_query_find(narrowing->query, stored->origin->source, stored->origin->trace);
    const bool is_chosen = gw_map_get(&narrowing->is_chosen, interval->subject.cpu) != GW_NONE;
    const bool is_known = gw_is_known(interval->certainty);
    if (trace == GW_NONE)
        return true;
    const int64_t ns = gw_span_ns(gw_span_within((struct gw_span){ interval->begin_ns, interval->end_ns },
                                                 narrowing->query->coverage.at[trace].window));
    if (is_chosen && is_known)
        narrowing->known_ns[trace] = gw_add_ns(narrowing->known_ns[trace], ns);
    uint32_t at = interval->detail.kind <= GW_FIELD_SIGNED
                      ? gw_map_get(&narrowing->latest_of_tid, id_of(trace, interval->detail.value.i))
                      : GW_NONE;
    while (at != GW_NONE && accounts[at].earlier != GW_NONE &&
           accounts[accounts[at].earlier].exit_ns > interval->begin_ns)
        at = accounts[at].earlier;
    if (at != GW_NONE && (is_chosen || is_known)) {
        struct share *share = &narrowing->shares[at];
        int64_t *sum_ns = !is_chosen ? &share->elsewhere_ns : is_known ? &share->known_ns : &share->guessed_ns;
        *sum_ns = gw_add_ns(*sum_ns, ns);
    }
    return true;
}

/* Any of the chosen CPUs' time that is not known may be any thread's. */
static void find_open_time(const struct narrowing *narrowing, int64_t *open_ns)
{
    const struct gw_query *query = narrowing->query;
    for (const struct gw_stored_trace *trace = query->traces.at; trace < query->traces.at + query->traces.len;
         trace++) {
        int64_t *sum_ns = &open_ns[gw_query_find(query, trace->source, trace->trace)];
        const int64_t ns =
            gw_add_ns(gw_span_ns(gw_span_within((struct gw_span){ trace->begin_ns, trace->end_ns }, query->window)),
                      gw_unstored_ns(&query->coverage.at[trace - query->traces.at].unstored));
        for (size_t i = 0; i < narrowing->is_chosen.len; i++)
            *sum_ns = gw_add_ns(*sum_ns, ns);
    }
    for (size_t i = 0; i < query->traces.len; i++)
        open_ns[i] = GW_MAX(open_ns[i] - narrowing->known_ns[i], 0);
}

int gw_accounts_add_on_cpus(const struct gw_query *query, struct gw_thread_accounts *accounts, struct gw_error *err)
{
    struct gw_query anywhere = *query; /* It borrows everything. */
    anywhere.filter.cpu_count = 0;
    if (gw_accounts_add(&anywhere, accounts, err) < 0)
        return -1;
    struct narrowing narrowing = { query, accounts, .shares = gw_alloc(accounts->len + 1, sizeof(struct share)),
                                   gw_alloc(query->traces.len + 1, sizeof(int64_t)) };
    for (size_t i = 0; i < query->filter.cpu_count; i++)
        gw_map_put(&narrowing.is_chosen, query->filter.cpus[i], 0);
    for (uint32_t i = 0; i < accounts->len; i++)
        gw_map_put(&narrowing.latest_of_tid,
                   id_of((size_t)(accounts->at[i].trace - query->traces.at), accounts->at[i].totals.tid), i);
    const struct gw_filter filter = { 1U << GW_OUT_INTERVAL, .from_ns = query->filter.from_ns,
                                      query->filter.to_ns,   query->filter.source,
                                      query->filter.trace,   "cpu" };
    const int rc = gw_store_read(query->store, &filter, take_interval, &narrowing, err);
    int64_t *open_ns = gw_alloc(query->traces.len + 1, sizeof *open_ns);
    find_open_time(&narrowing, open_ns);
    for (size_t i = 0; i < accounts->len; i++) {
        struct gw_thread_totals *totals = &accounts->at[i].totals;
        const struct share *share = &narrowing.shares[i];
        const int64_t most_ns = gw_add_ns(share->known_ns, open_ns[accounts->at[i].trace - query->traces.at]);
        totals->cpu_min_ns = share->known_ns;
        totals->cpu_max_ns = GW_CLAMP(totals->cpu_max_ns - share->elsewhere_ns, share->known_ns, most_ns);
        totals->cpu_estimate_ns = GW_MIN(gw_add_ns(share->known_ns, share->guessed_ns), totals->cpu_max_ns);
    }
    free(open_ns);
    free(narrowing.shares);
    free(narrowing.known_ns);
    gw_map_fini(&narrowing.latest_of_tid);
    gw_map_fini(&narrowing.is_chosen);
    return rc;
}
