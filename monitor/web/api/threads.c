/* Threads by CPU time. `thread` records have the tightest bounds, but come only once a period, so a live view is worked
 * out from the latest intervals. */
#include "core/map.h"
#include "monitor/store/sketch.h"
#include "monitor/web/api/api.h"

#include <math.h>
#include <stdlib.h>

#define INTERVALS_MAX 400000 /* The range is shortened to hold about this many. */

struct thread {
    const char *source;
    int64_t tid;
    char comm[GW_COMM_BYTES + 1];
    double min_ns, estimate_ns, max_ns, seen_ns;
};

struct threads {
    struct gw_call *call;
    struct gw_filter filter, covered;
    GW_VECTOR(struct thread) all;
    struct gw_map index;
};

static struct thread *find_thread(struct threads *threads, const struct gw_origin *origin, int64_t tid,
                                  const char *comm)
{
    const uint64_t key = gw_hash(gw_hash_text(0, origin->source), (uint64_t)tid);
    uint32_t index = gw_map_get(&threads->index, key);
    if (index == GW_NONE) {
        index = (uint32_t)threads->all.len;
        gw_map_put(&threads->index, key, index);
        *GW_PUSH(threads->all) = (struct thread){ gw_arena_strdup(&threads->call->arena, origin->source), tid };
    }
    struct thread *thread = &threads->all.at[index];
    if (comm)
        strncpy(thread->comm, comm, GW_COMM_BYTES);
    return thread;
}

static bool add_interval(void *ctx, const struct gw_stored *stored)
{
    struct threads *threads = ctx;
    const struct gw_interval *interval = stored->record;
    struct thread *thread = find_thread(threads, stored->origin, interval->subject.tid, interval->subject.comm);
    const double ns =
        (double)(GW_MIN(interval->end_ns, threads->filter.to_ns) - GW_MAX(interval->begin_ns, threads->filter.from_ns));
    const bool is_running = interval->state && strcmp(interval->state, "running") == 0;
    const bool is_certain = interval->certainty == GW_CERTAIN;
    thread->seen_ns += ns;
    thread->min_ns += is_running && is_certain ? ns : 0;
    thread->estimate_ns += is_running ? ns : 0;
    thread->max_ns += is_running || !is_certain ? ns : 0;
    return true;
}

static bool add_totals(void *ctx, const struct gw_stored *stored)
{
    struct threads *threads = ctx;
    const struct gw_thread_totals *totals = stored->record;
    struct thread *thread = find_thread(threads, stored->origin, totals->tid, totals->comm);
    thread->seen_ns += (double)(totals->end_ns - totals->begin_ns);
    thread->min_ns += (double)totals->cpu_min_ns;
    thread->estimate_ns += (double)totals->cpu_estimate_ns;
    thread->max_ns += (double)totals->cpu_max_ns;
    threads->covered.from_ns = GW_MIN(threads->covered.from_ns, totals->begin_ns);
    threads->covered.to_ns = GW_MAX(threads->covered.to_ns, totals->end_ns);
    return true;
}

static int read_intervals(struct threads *threads)
{
    struct gw_call *call = threads->call;
    struct gw_filter *filter = &threads->filter;
    struct gw_sketch sketch = { 0 };
    filter->records = 1U << GW_OUT_INTERVAL;
    filter->model = "thread";
    const int rc = gw_store_sketch(call->reader, filter, 1, &sketch, &call->err);
    double count = 0;
    for (size_t i = 0; i < sketch.lanes.len; i++)
        count += (double)sketch.lanes.at[i].intervals;
    gw_sketch_fini(&sketch);
    if (count > INTERVALS_MAX)
        filter->from_ns =
            filter->to_ns - 1 - (int64_t)((double)(filter->to_ns - filter->from_ns) * INTERVALS_MAX / count);
    threads->covered = *filter;
    return rc < 0 ? -1 : gw_store_read(call->reader, filter, add_interval, threads, &call->err);
}

static int read_totals(struct threads *threads, struct gw_filter filter)
{
    filter.records = 1U << GW_OUT_THREAD;
    threads->covered = (struct gw_filter){ .from_ns = GW_TIME_MAX, .to_ns = GW_TIME_MIN };
    return gw_store_read(threads->call->reader, &filter, add_totals, threads, &threads->call->err);
}

static int order_threads(const void *left, const void *right)
{
    const struct thread *a = left, *b = right;
    return a->estimate_ns != b->estimate_ns ? GW_ORDER(b->estimate_ns, a->estimate_ns) : GW_ORDER(a->tid, b->tid);
}

static void put_thread(struct gw_text *out, const struct thread *thread)
{
    const double doubt = thread->seen_ns > 0 ? (thread->max_ns - thread->min_ns) / thread->seen_ns : 1;
    gw_json_name(out, "{\"source\":", thread->source);
    gw_json_int(out, GW_KEY("tid"), thread->tid);
    gw_json_name(out, GW_KEY("comm"), thread->comm[0] ? thread->comm : NULL);
    gw_text_printf(out, GW_KEY("cpu_ns") "{\"min\":%.0f,\"estimate\":%.0f,\"max\":%.0f}" GW_KEY("certain_share") "%g}",
                   thread->min_ns, thread->estimate_ns, thread->max_ns, floor(1e6 * fmax(0, 1 - doubt)) / 1e6);
}

int gw_api_threads(struct gw_call *call)
{
    struct gw_filter range = { 0 };
    if (gw_call_range(call, &range) < 0)
        return -1;
    struct threads threads = { call, range };
    int rc = call->is_live ? read_intervals(&threads) : read_totals(&threads, range);
    if (rc == 0 && !threads.all.len)
        rc = call->is_live ? read_totals(&threads, range) : read_intervals(&threads);
    size_t first = 0, end = 0;
    if (rc == 0)
        rc = gw_call_page(call, 20, threads.all.len, &first, &end);
    GW_SORT(threads.all, order_threads);
    gw_call_put_range(call, threads.all.len ? &threads.covered : &range);
    gw_text_put(&call->out, GW_KEY("threads") "[");
    for (size_t i = first; i < end && i < threads.all.len; i++) {
        gw_text_put(&call->out, i > first ? "," : "");
        put_thread(&call->out, &threads.all.at[i]);
    }
    gw_text_put(&call->out, "]}");
    free(threads.all.at);
    gw_map_fini(&threads.index);
    return rc;
}
