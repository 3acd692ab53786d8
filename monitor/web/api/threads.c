/* Threads by CPU time. `thread` records have the tightest bounds, but come only once a period, so a live view is worked
 * out from the latest intervals. Unlike `query --top-cpu`, it moves the range's ends rather than read without bound. */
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
    int64_t exit_ns;  /* GW_TIME_MAX while it lives. */
    uint32_t earlier; /* The thread that had its id before. */
    bool is_presumed_gone;
    int64_t reported_ns;  /* The end of its last record. */
    int64_t run_since_ns; /* Where its intervals end, if the one that is still open may be a run. Else GW_TIME_MAX. */
    uint32_t trace;       /* Of its last interval. */
};

struct threads {
    struct gw_call *call;
    struct gw_filter filter, covered;
    bool by_intervals;
    GW_VECTOR(struct thread) all;
    GW_VECTOR(int64_t) given_ns; /* For each trace, the end of its latest interval. */
    struct gw_map latest_of_tid, index_of_trace;
};

/* Of the threads that have had this id, the first that was still alive at that time. */
static struct thread *find_thread(struct threads *threads, const struct gw_stored *stored, int64_t tid,
                                  const char *comm)
{
    const uint64_t key = gw_hash(gw_hash_text(0, stored->origin->source), (uint64_t)tid);
    const uint32_t latest = gw_map_get(&threads->latest_of_tid, key);
    struct thread *thread = NULL;
    for (uint32_t at = latest; at != GW_NONE && threads->all.at[at].exit_ns > stored->begin_ns; at = thread->earlier)
        thread = &threads->all.at[at];
    if (!thread) {
        gw_map_put(&threads->latest_of_tid, key, (uint32_t)threads->all.len);
        thread = GW_PUSH(threads->all);
        *thread = (struct thread){ gw_arena_strdup(&threads->call->arena, stored->origin->source),
                                   tid,
                                   .exit_ns = GW_TIME_MAX,
                                   .earlier = latest,
                                   .reported_ns = GW_TIME_MIN,
                                   .run_since_ns = GW_TIME_MAX };
    }
    if (comm)
        strncpy(thread->comm, comm, GW_COMM_BYTES);
    return thread;
}

static bool add_record(void *ctx, const struct gw_stored *stored)
{
    struct threads *threads = ctx;
    const struct gw_thread_totals *totals = stored->record;
    struct thread *thread = find_thread(threads, stored, totals->tid, totals->comm);
    thread->exit_ns = totals->has_exited ? totals->end_ns : thread->exit_ns;
    thread->is_presumed_gone = totals->is_presumed_gone;
    thread->reported_ns = totals->end_ns;
    if (threads->by_intervals)
        return true;
    thread->seen_ns += (double)(totals->end_ns - totals->begin_ns);
    thread->min_ns += (double)totals->cpu_min_ns;
    thread->estimate_ns += (double)totals->cpu_estimate_ns;
    thread->max_ns += (double)totals->cpu_max_ns;
    threads->covered.from_ns = GW_MIN(threads->covered.from_ns, totals->begin_ns);
    threads->covered.to_ns = GW_MAX(threads->covered.to_ns, totals->end_ns);
    return true;
}

static uint32_t note_given(struct threads *threads, const struct gw_origin *origin, int64_t end_ns)
{
    const uint64_t key = gw_hash_origin(origin);
    uint32_t trace = gw_map_get(&threads->index_of_trace, key);
    if (trace == GW_NONE) {
        gw_map_put(&threads->index_of_trace, key, trace = (uint32_t)threads->given_ns.len);
        *GW_PUSH(threads->given_ns) = end_ns;
    }
    threads->given_ns.at[trace] = GW_MAX(threads->given_ns.at[trace], end_ns);
    threads->covered.to_ns = GW_MAX(threads->covered.to_ns, end_ns);
    return trace;
}

static bool is_in(const struct gw_interval *interval, const char *state)
{
    return interval->state && strcmp(interval->state, state) == 0;
}

static bool add_interval(void *ctx, const struct gw_stored *stored)
{
    struct threads *threads = ctx;
    const struct gw_interval *interval = stored->record;
    struct thread *thread = find_thread(threads, stored, interval->subject.tid, interval->subject.comm);
    const int64_t end_ns = GW_MIN(interval->end_ns, threads->filter.to_ns);
    const double ns = (double)(end_ns - GW_MAX(interval->begin_ns, threads->filter.from_ns));
    const bool is_running = is_in(interval, "running"), is_certain = gw_is_known(interval->certainty);
    thread->seen_ns += ns;
    thread->min_ns += is_running && is_certain ? ns : 0;
    thread->estimate_ns += is_running ? ns : 0;
    thread->max_ns += is_running || !is_certain ? ns : 0;
    /* A report cuts a stay short. Otherwise an interval ends as the state changes, and a wait ends in a run. */
    const bool has_ended = end_ns == thread->exit_ns || (end_ns == thread->reported_ns && thread->is_presumed_gone);
    const bool runs_on = end_ns == thread->reported_ns ? is_running : is_in(interval, "runnable");
    thread->run_since_ns = runs_on && !has_ended ? end_ns : GW_TIME_MAX;
    thread->is_presumed_gone &= end_ns <= thread->reported_ns;
    thread->trace = note_given(threads, stored->origin, end_ns);
    return true;
}

static void add_open_runs(struct threads *threads)
{
    for (size_t i = 0; i < threads->all.len; i++) {
        struct thread *thread = &threads->all.at[i];
        if (thread->run_since_ns == GW_TIME_MAX)
            continue;
        const double ns = (double)(threads->given_ns.at[thread->trace] - thread->run_since_ns);
        thread->seen_ns += ns;
        thread->estimate_ns += ns;
        thread->max_ns += ns;
    }
}

static int shorten(struct threads *threads, struct gw_filter *filter)
{
    struct gw_sketch sketch = { 0 };
    const int rc = gw_store_sketch(threads->call->reader, filter, 1, &sketch, &threads->call->err);
    double count = 0;
    for (size_t i = 0; i < sketch.lanes.len; i++)
        count += (double)sketch.lanes.at[i].intervals;
    gw_sketch_fini(&sketch);
    if (count > INTERVALS_MAX)
        filter->from_ns =
            filter->to_ns - 1 - (int64_t)((double)(filter->to_ns - filter->from_ns) * INTERVALS_MAX / count);
    return rc;
}

static void threads_fini(struct threads *threads)
{
    free(threads->all.at);
    free(threads->given_ns.at);
    gw_map_fini(&threads->latest_of_tid);
    gw_map_fini(&threads->index_of_trace);
}

static int read_threads(struct threads *threads, struct gw_call *call, struct gw_filter range, bool by_intervals)
{
    *threads = (struct threads){ call, range, { .from_ns = GW_TIME_MAX, .to_ns = GW_TIME_MIN }, by_intervals };
    threads->filter.records = 1U << GW_OUT_INTERVAL;
    threads->filter.model = "thread";
    if (by_intervals && shorten(threads, &threads->filter) < 0)
        return -1;
    range.records = 1U << GW_OUT_THREAD;
    range.from_ns = threads->filter.from_ns;
    int rc = gw_store_read(call->reader, &range, add_record, threads, &call->err);
    if (rc == 0 && by_intervals) {
        threads->covered.from_ns = range.from_ns;
        rc = gw_store_read(call->reader, &threads->filter, add_interval, threads, &call->err);
        add_open_runs(threads);
    }
    size_t kept = 0;
    for (size_t i = 0; i < threads->all.len; i++)
        if (threads->all.at[i].seen_ns > 0)
            threads->all.at[kept++] = threads->all.at[i];
    threads->all.len = kept;
    return rc;
}

static int order_threads(const void *left, const void *right)
{
    const struct thread *a = left, *b = right;
    return a->estimate_ns != b->estimate_ns ? GW_ORDER(b->estimate_ns, a->estimate_ns)
           : a->tid != b->tid               ? GW_ORDER(a->tid, b->tid)
                                            : GW_ORDER(a->exit_ns, b->exit_ns);
}

static void put_thread(struct gw_text *out, const struct thread *thread)
{
    const double doubt = (thread->max_ns - thread->min_ns) / thread->seen_ns;
    gw_json_name(out, "{\"source\":", thread->source);
    gw_json_int(out, GW_KEY("tid"), thread->tid);
    gw_json_name(out, GW_KEY("comm"), thread->comm[0] ? thread->comm : NULL);
    gw_json_bool(out, GW_KEY("presumed_gone"), thread->is_presumed_gone);
    gw_text_printf(out, GW_KEY("cpu_ns") "{\"min\":%.0f,\"estimate\":%.0f,\"max\":%.0f}" GW_KEY("certain_share") "%g}",
                   thread->min_ns, thread->estimate_ns, thread->max_ns, floor(1e6 * fmax(0, 1 - doubt)) / 1e6);
}

int gw_api_threads(struct gw_call *call)
{
    struct gw_filter range = { 0 };
    if (gw_call_range(call, &range) < 0)
        return -1;
    struct threads threads;
    int rc = read_threads(&threads, call, range, call->is_live);
    if (rc == 0 && !threads.all.len) {
        threads_fini(&threads);
        rc = read_threads(&threads, call, range, !call->is_live);
    }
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
    threads_fini(&threads);
    return rc;
}
