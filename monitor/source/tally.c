#include "monitor/source/tally.h"

#include <stdlib.h>

#define ROWS_MAX 262144 /* Threads past this many are in the records, but not in the verdict. */

void gw_tally_init(struct gw_tally *tally)
{
    *tally = (struct gw_tally){ .summary = { .begin_ns = GW_TIME_MAX, .end_ns = GW_TIME_MIN, .is_complete = true } };
}

void gw_tally_fini(struct gw_tally *tally)
{
    free(tally->rows.at);
    gw_map_fini(&tally->row_of_tid);
}

void gw_tally_gap(struct gw_tally *tally, const struct gw_gap *gap)
{
    struct gw_summary *summary = &tally->summary;
    summary->gaps++;
    summary->uncounted_gaps += gap->cause != GW_GAP_DISCARDED;
    if (gap->events_lost != GW_COUNT_UNKNOWN)
        summary->events_lost = gw_add_saturated(summary->events_lost, gap->events_lost);
    if (gap->packets_lost != GW_COUNT_UNKNOWN)
        summary->packets_lost = gw_add_saturated(summary->packets_lost, gap->packets_lost);
}

static struct gw_thread_row *row_of(struct gw_tally *tally, int64_t tid, const char *comm)
{
    uint32_t index = gw_map_get(&tally->row_of_tid, (uint64_t)tid);
    if (tid <= 0 || (index == GW_NONE && tally->rows.len == ROWS_MAX))
        return NULL;
    if (index == GW_NONE) {
        index = (uint32_t)tally->rows.len;
        gw_map_put(&tally->row_of_tid, (uint64_t)tid, index);
        *GW_PUSH(tally->rows) =
            (struct gw_thread_row){ .totals = { .tid = tid, .latency_certain_ns = -1, .latency_possible_ns = -1 } };
    }
    if (comm)
        memcpy(tally->rows.at[index].comm, comm, GW_COMM_BYTES);
    return &tally->rows.at[index];
}

void gw_tally_repair(struct gw_tally *tally, const struct gw_subject *subject)
{
    struct gw_thread_row *row = row_of(tally, subject->tid, subject->comm);
    tally->summary.threads_affected += row && !row->repairs++;
}

void gw_tally_thread(struct gw_tally *tally, const struct gw_thread_totals *totals)
{
    struct gw_thread_row *row = row_of(tally, totals->tid, totals->comm);
    if (!row)
        return;
    struct gw_thread_totals *sum = &row->totals;
    sum->end_ns = totals->end_ns;
    sum->cpu_min_ns = GW_MIN(sum->cpu_min_ns + GW_MIN(totals->cpu_min_ns, GW_TIME_MAX), GW_TIME_MAX);
    sum->cpu_estimate_ns = GW_MIN(sum->cpu_estimate_ns + GW_MIN(totals->cpu_estimate_ns, GW_TIME_MAX), GW_TIME_MAX);
    sum->cpu_max_ns = GW_MIN(sum->cpu_max_ns + GW_MIN(totals->cpu_max_ns, GW_TIME_MAX), GW_TIME_MAX);
    sum->latency_certain_ns = GW_MAX(sum->latency_certain_ns, totals->latency_certain_ns);
    sum->latency_possible_ns = GW_MAX(sum->latency_possible_ns, totals->latency_possible_ns);
}

void gw_tally_time(struct gw_tally *tally, const char *model, double certain_ns, double total_ns)
{
    struct gw_summary *summary = &tally->summary;
    size_t at = 0;
    while (at < summary->model_count && summary->models[at].name != model)
        at++;
    summary->model_count = GW_MAX(summary->model_count, at + 1);
    summary->models[at].name = model;
    summary->models[at].certain_ns += certain_ns;
    summary->models[at].total_ns += total_ns;
}

void gw_tally_counters(struct gw_tally *tally, const struct gw_counters *counters)
{
    for (size_t i = 0; i < GW_COUNTER_COUNT; i++)
        tally->summary.counters.of[i] += counters->of[i];
}

const struct gw_summary *gw_tally_close(struct gw_tally *tally)
{
    struct gw_summary *summary = &tally->summary;
    const bool is_within_limit =
        summary->loss_max >= 1 || (!summary->uncounted_gaps && gw_summary_lost_share(summary) <= summary->loss_max);
    summary->is_trusted =
        summary->is_complete && !gw_summary_is_outside(summary) && is_within_limit && !summary->unexplained;
    summary->threads = tally->rows.at;
    summary->thread_count = tally->rows.len;
    return summary;
}
