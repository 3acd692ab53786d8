#include "monitor/analysis/tally.h"

#include <stdlib.h>

#define ROWS_MAX 262144 /* Threads past this many are in the records, but not in the verdict. */
#define ROWS_PER_PRUNING 1024
#define TOP_ROWS 8         /* More than the verdict shows of any ranking. */
#define TID_END (1U << 22) /* The kernel's PID_MAX_LIMIT. */

void gw_tally_init(struct gw_tally *tally)
{
    *tally = (struct gw_tally){ .summary = { .begin_ns = GW_TIME_MAX, .end_ns = GW_TIME_MIN, .is_complete = true } };
}

void gw_tally_fini(struct gw_tally *tally)
{
    free(tally->rows.at);
    free(tally->affected);
    free(tally->ever_affected);
    gw_map_fini(&tally->row_of_tid);
}

void gw_tally_gap(struct gw_tally *tally, const struct gw_gap *gap)
{
    struct gw_summary *summary = &tally->summary;
    summary->gaps++;
    if (gap->cause == GW_GAP_SKIPPED) {
        summary->skipped_gaps++;
        summary->skipped_ns += GW_MAX(gap->end_ns - GW_MAX(gap->begin_ns, tally->skipped_until_ns), 0);
        tally->skipped_until_ns = GW_MAX(tally->skipped_until_ns, gap->end_ns);
    }
    summary->uncounted_gaps += gap->cause != GW_GAP_DISCARDED && gap->cause != GW_GAP_SKIPPED;
    if (gap->events_lost != GW_COUNT_UNKNOWN)
        summary->events_lost = gw_add_saturated(summary->events_lost, gap->events_lost);
    if (gap->packets_lost != GW_COUNT_UNKNOWN)
        summary->packets_lost = gw_add_saturated(summary->packets_lost, gap->packets_lost);
}

static int64_t score(const struct gw_thread_row *row, size_t ranking)
{
    const int64_t scores[] = { (int64_t)row->repairs, row->totals.cpu_estimate_ns, row->totals.latency_certain_ns };
    return scores[ranking];
}

static void mark_top(const struct gw_tally *tally, size_t ranking, bool *is_top)
{
    const struct gw_thread_row *rows = tally->rows.at;
    size_t top[TOP_ROWS + 1], count = 0;
    for (size_t i = 0; i < tally->rows.len; i++) {
        size_t at = count;
        for (; at && score(&rows[top[at - 1]], ranking) < score(&rows[i], ranking); at--)
            top[at] = top[at - 1];
        top[at] = i;
        count += count < TOP_ROWS;
    }
    while (count)
        is_top[top[--count]] = true;
}

/* Drops the rows that the verdict will not show. One whose sums can still grow stays, or its bounds would be false. */
static void prune(struct gw_tally *tally)
{
    bool *is_top = gw_alloc(tally->rows.len, sizeof *is_top);
    for (size_t ranking = 0; ranking < 3; ranking++)
        mark_top(tally, ranking, is_top);
    size_t kept = 0;
    for (size_t i = 0; i < tally->rows.len; i++) {
        const struct gw_thread_row *row = &tally->rows.at[i];
        const bool stays = is_top[i] || (row->totals.end_ns && !row->totals.has_exited);
        if (stays && !row->totals.has_exited)
            gw_map_put(&tally->row_of_tid, (uint64_t)row->totals.tid, (uint32_t)kept);
        else if (!row->totals.has_exited)
            gw_map_remove(&tally->row_of_tid, (uint64_t)row->totals.tid);
        if (stays)
            tally->rows.at[kept++] = *row;
    }
    tally->rows.len = tally->rows_kept = kept;
    free(is_top);
}

static struct gw_thread_row *row_of(struct gw_tally *tally, int64_t tid, const char *comm)
{
    if (!tally->keeps_all && tally->rows.len >= tally->rows_kept + GW_MAX(ROWS_PER_PRUNING, tally->rows_kept / 8))
        prune(tally);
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

/* Returns whether it is new. */
static bool add_tid(uint64_t **set, int64_t tid)
{
    if (tid <= 0)
        return false;
    const size_t bit = (size_t)tid % TID_END;
    *set = *set ? *set : gw_alloc(TID_END / 64, sizeof **set);
    const bool is_new = !((*set)[bit / 64] & GW_BIT(bit % 64));
    (*set)[bit / 64] |= GW_BIT(bit % 64);
    return is_new;
}

void gw_tally_any_repair(struct gw_tally *tally, const struct gw_subject *subject)
{
    tally->threads_ever_affected += add_tid(&tally->ever_affected, subject->tid);
}

void gw_tally_repair(struct gw_tally *tally, const struct gw_subject *subject)
{
    struct gw_thread_row *row = row_of(tally, subject->tid, subject->comm);
    if (row)
        row->repairs++;
    tally->summary.threads_affected += add_tid(&tally->affected, subject->tid);
}

void gw_tally_thread(struct gw_tally *tally, const struct gw_thread_totals *totals)
{
    struct gw_thread_row *row = row_of(tally, totals->tid, totals->comm);
    if (!row)
        return;
    struct gw_thread_totals *sum = &row->totals;
    sum->end_ns = totals->end_ns;
    row->span_ns = gw_add_ns(row->span_ns, totals->end_ns - totals->begin_ns);
    sum->cpu_min_ns = gw_add_ns(sum->cpu_min_ns, totals->cpu_min_ns);
    sum->cpu_estimate_ns = gw_add_ns(sum->cpu_estimate_ns, totals->cpu_estimate_ns);
    sum->cpu_max_ns = gw_add_ns(sum->cpu_max_ns, totals->cpu_max_ns);
    sum->latency_certain_ns = GW_MAX(sum->latency_certain_ns, totals->latency_certain_ns);
    sum->latency_possible_ns = GW_MAX(sum->latency_possible_ns, totals->latency_possible_ns);
    sum->has_exited = totals->has_exited;
    sum->is_presumed_gone = totals->is_presumed_gone;
    if (sum->has_exited)
        gw_map_remove(&tally->row_of_tid, (uint64_t)totals->tid);
}

void gw_tally_unbound_threads(struct gw_tally *tally)
{
    for (size_t i = 0; i < tally->rows.len; i++) {
        struct gw_thread_row *row = &tally->rows.at[i];
        row->totals.cpu_min_ns = 0;
        row->totals.cpu_max_ns = row->span_ns;
        row->totals.latency_certain_ns = GW_MIN(row->totals.latency_certain_ns, 0);
        row->totals.latency_possible_ns = row->totals.latency_possible_ns < 0 ? -1 : row->span_ns;
    }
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
    tally->summary.is_complete &= !counters->of[GW_COUNTER_INSTANCES_DROPPED];
}

const struct gw_summary *gw_tally_close(struct gw_tally *tally)
{
    struct gw_summary *summary = &tally->summary;
    summary->threads = tally->rows.at;
    summary->thread_count = tally->rows.len;
    return summary;
}
