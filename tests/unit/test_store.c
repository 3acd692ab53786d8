/* A store that is written as a live run writes it, in many small commits. */
#include "monitor/store/sketch.h"
#include "tests/support/check.h"
#include "tests/support/run.h"
#include "tests/support/simulator.h"

#include <math.h>
#include <sys/stat.h>

#define EVENTS 100000
#define THREADS 6
#define TIMELINE (1U << GW_OUT_INTERVAL | 1U << GW_OUT_INFERRED)
#define FINDINGS (GW_ALL_RECORDS & ~TIMELINE)

struct span {
    int64_t begin_ns, end_ns, tid;
    uint32_t cpu;
    enum gw_certainty certainty;
    bool is_running;
};

static struct digest made;
static struct gw_stored_trace totals;
static GW_VECTOR(struct span) spans; /* Of the model `thread`. */

static void keep_span(void *ctx, enum gw_record_type type, const struct gw_origin *origin, const void *record)
{
    (void)ctx, (void)type, (void)origin;
    const struct gw_interval *it = record;
    if (strcmp(it->subject.model, "thread") == 0)
        *GW_PUSH(spans) =
            (struct span){ it->begin_ns,    it->end_ns,    it->subject.tid,
                           it->subject.cpu, it->certainty, it->state && strcmp(it->state, "running") == 0 };
}

static int write_store(void **state)
{
    (void)state;
    struct run run;
    enter_scratch();
    simulate("trace", 1, THREADS, EVENTS);
    simulate("short", 2, THREADS, EVENTS / 10);
    assert_true(run_start(&run, GW_FOR_WATCH, 0, "trace --store=store --store-max-size=1500k --horizon=1ms"));
    gw_subscribe(&run.app.subscribers, &(struct gw_subscriber){ 1U << GW_OUT_INTERVAL, NULL, keep_span });
    run_read(&run, "trace", 150, SIZE_MAX);
    assert_true(run_finish(&run));
    made = run.made;
    totals = stored_totals("store");
    return 0;
}

static void every_record_comes_back_from_merged_segments(void **state)
{
    (void)state;
    const struct digest stored = digest_store("store", NULL);
    for (size_t type = 0; type < GW_OUT_TYPE_COUNT; type++) {
        assert_true(made.counts[type] > 0 || type == GW_OUT_RECOVERY); /* That takes a flight recorder. */
        assert_int_equal(stored.counts[type], made.counts[type]);
        assert_int_equal(stored.hashes[type], made.hashes[type]);
    }
    assert_in_range(ask_sql("store", "SELECT count(*) FROM segments"), 17, 80);
    assert_in_range(ask_sql("store", "SELECT count(*) FROM segments WHERE parent"), 16, 64);
}

static bool follows_on(void *ctx, const struct gw_stored *stored)
{
    int64_t *end_ns = (int64_t *)ctx + ((const struct gw_interval *)stored->record)->subject.tid;
    assert_true(stored->begin_ns >= *end_ns);
    *end_ns = stored->end_ns;
    return true;
}

static void assert_in_order(const char *path)
{
    int64_t ends_ns[2 * THREADS + 1] = { 0 };
    struct gw_error err = { 0 };
    struct gw_store_reader *reader = gw_store_open(path, &err);
    const struct gw_filter filter = { 1U << GW_OUT_INTERVAL, .model = "thread" };
    assert_int_equal(gw_store_read(reader, &filter, follows_on, ends_ns, &err), 0);
    assert_true(ends_ns[1] > 0);
    gw_store_close(reader);
}

static void a_thread_s_intervals_stay_in_order(void **state)
{
    (void)state;
    assert_in_order("store");
}

static struct gw_filter random_window(uint64_t *seed)
{
    const uint32_t whole_ns = (uint32_t)(totals.end_ns - totals.begin_ns), ns = whole_ns >> sim_random(seed, 9);
    const int64_t from_ns = totals.begin_ns + sim_random(seed, whole_ns - ns);
    return (struct gw_filter){ 1U << GW_OUT_INTERVAL, .from_ns = from_ns, .to_ns = from_ns + ns, .model = "thread" };
}

static void filters_take_what_a_search_of_everything_would(void **state)
{
    (void)state;
    for (uint64_t seed = 0, round = 0; round < 30; round++) {
        struct gw_filter filter = random_window(&seed);
        const int64_t tid = 1 + sim_random(&seed, 2 * THREADS);
        const uint32_t cpu = sim_random(&seed, 2);
        filter.tids = &tid;
        filter.cpus = &cpu;
        filter.tid_count = round % 2;
        filter.cpu_count = round % 3 == 0;
        filter.certainties = 1 + sim_random(&seed, 7);
        uint64_t count = 0;
        for (const struct span *span = spans.at; span < spans.at + spans.len; span++)
            count += span->begin_ns < filter.to_ns && span->end_ns > filter.from_ns &&
                     (!filter.tid_count || span->tid == tid) && (!filter.cpu_count || span->cpu == cpu) &&
                     filter.certainties >> span->certainty & 1;
        assert_int_equal(digest_store("store", &filter).counts[GW_OUT_INTERVAL], count);
    }
}

/* The time that a thread ran for, or was guessed at, in a stretch. */
static double true_ns(int64_t tid, bool of_guesses, double from_ns, double to_ns)
{
    double ns = 0;
    for (const struct span *span = spans.at; span < spans.at + spans.len; span++)
        if (span->tid == tid && (of_guesses ? span->certainty == GW_INFERRED : span->is_running))
            ns += fmax(0, fmin((double)span->end_ns, to_ns) - fmax((double)span->begin_ns, from_ns));
    return ns;
}

static double drawn_ns(const struct gw_lane *lane, bool of_guesses, size_t columns)
{
    double ns = 0;
    for (size_t i = 0; i < lane->state_count; i++)
        for (size_t x = 0; !of_guesses && strcmp(lane->states[i], "running") == 0 && x < columns; x++)
            ns += lane->columns[x].state_ns[i];
    for (size_t x = 0; of_guesses && x < columns; x++)
        ns += lane->columns[x].inferred_ns;
    return ns;
}

static struct gw_sketch sketch_of(const char *path, const struct gw_filter *filter, size_t columns)
{
    struct gw_sketch sketch;
    struct gw_error err = { 0 };
    struct gw_store_reader *reader = gw_store_open(path, &err);
    assert_int_equal(gw_store_sketch(reader, filter, columns, &sketch, &err), 0);
    gw_store_close(reader);
    return sketch;
}

static void a_sketch_is_off_by_two_columns_at_most(void **state)
{
    (void)state;
    for (uint64_t seed = 0, round = 0; round < 40; round++) {
        const struct gw_filter filter = random_window(&seed);
        const size_t columns = (size_t)1 << sim_random(&seed, 11), x = 1 + sim_random(&seed, (uint32_t)columns);
        struct gw_sketch sketch = sketch_of("store", &filter, columns);
        const double from = (double)filter.from_ns, whole = (double)filter.to_ns - from,
                     width = whole / (double)columns;
        const double edge = fmin(2 * width, whole / 64), to = from + (double)x * width;
        const double blur = x == columns ? edge : 2 * width;
        assert_true(sketch.lanes.len > 0);
        const struct gw_lane *lane = &sketch.lanes.at[sim_random(&seed, (uint32_t)sketch.lanes.len)];
        assert_false(lane->is_blurred);
        for (int of_guesses = 0; of_guesses < 2; of_guesses++) {
            const double ns = drawn_ns(lane, of_guesses, x);
            assert_true(ns >= 0.999 * true_ns(lane->subject.tid, of_guesses, from + edge, to - blur));
            assert_true(ns <= 1.001 * true_ns(lane->subject.tid, of_guesses, from - edge, to + blur));
        }
        gw_sketch_fini(&sketch);
    }
}

static void a_sketch_of_the_events_adds_up(void **state)
{
    (void)state;
    struct gw_sketch sketch =
        sketch_of("store", &(struct gw_filter){ .to_ns = 2 * totals.end_ns, .model = GW_SKETCH_EVENTS }, 1);
    assert_int_equal(sketch.lanes.len, 2);
    assert_int_equal(sketch.lanes.at[0].columns->count + sketch.lanes.at[1].columns->count, totals.events);
    gw_sketch_fini(&sketch);
}

static void runs_that_stop_anywhere_count_nothing_twice(void **state)
{
    (void)state;
    for (uint64_t seed = 0, round = 0; round < 12; round++) {
        struct run run;
        assert_true(run_start(&run, GW_FOR_WATCH, 0, "trace --store=resumed"));
        run_read(&run, "trace", 1 + sim_random(&seed, EVENTS / 12), round < 10 ? 1 : SIZE_MAX);
        assert_true(run_finish(&run));
    }
    const struct gw_stored_trace resumed = stored_totals("resumed");
    const struct digest stored = digest_store("resumed", &(struct gw_filter){ FINDINGS });
    assert_int_equal(resumed.events, totals.events);
    assert_int_equal(resumed.events_lost, totals.events_lost);
    assert_int_equal(stored.hashes[GW_OUT_GAP], made.hashes[GW_OUT_GAP]);
    assert_int_equal(stored.counts[GW_OUT_SUMMARY], 1);
    assert_int_equal(ask_sql("resumed", "SELECT json_extract(json, '$.events') FROM summaries"), totals.events);
    assert_in_order("resumed");
}

static void detail_goes_first_and_leaves_an_outline(void **state)
{
    (void)state;
    struct run run;
    struct stat status;
    simulate("long", 1, THREADS, 5 * EVENTS / 2);
    assert_true(run_start(&run, GW_FOR_WATCH, 0, "long --store=small --store-max-size=1M --horizon=1ms"));
    run_read(&run, "long", 3000, SIZE_MAX);
    assert_true(run_finish(&run));
    assert_int_equal(stat("small", &status), 0);
    assert_in_range(status.st_size, 900 << 10, 1 << 20);

    const struct gw_stored_trace left = stored_totals("small");
    const struct digest stored = digest_store("small", &(struct gw_filter){ FINDINGS });
    assert_int_equal(stored.hashes[GW_OUT_GAP], run.made.hashes[GW_OUT_GAP]);
    assert_int_equal(stored.hashes[GW_OUT_ALERT], run.made.hashes[GW_OUT_ALERT]);
    assert_in_range(left.detail_from_ns, left.begin_ns + 1, left.end_ns - (left.end_ns - left.begin_ns) / 3);
    assert_true(left.gaps_from_ns == GW_TIME_MIN);

    const int64_t early_ns = (left.detail_from_ns - left.begin_ns) / 8;
    struct gw_filter filter = { TIMELINE, .from_ns = left.begin_ns, .to_ns = left.begin_ns + early_ns, .model = "cpu" };
    assert_int_equal(digest_store("small", &filter).counts[GW_OUT_INTERVAL], 0);
    for (int is_late = 0; is_late < 2; is_late++) {
        struct gw_sketch sketch = sketch_of("small", &filter, 4000);
        assert_int_equal(sketch.lanes.len, 2);
        assert_int_equal(sketch.lanes.at[0].is_blurred, !is_late);
        gw_sketch_fini(&sketch);
        filter.from_ns = left.detail_from_ns;
        filter.to_ns = left.end_ns;
    }
}

struct answer {
    bool is_done;
    enum gw_applied result;
    uint64_t previous;
};

static void on_done(void *answer, enum gw_applied result, uint64_t previous, const char *why)
{
    assert_int_equal(why != NULL, result == GW_APPLY_INVALID);
    *(struct answer *)answer = (struct answer){ true, result, previous };
}

static struct answer deliver(struct run *collector, uint64_t number, const struct gw_text *batch)
{
    struct answer answer = { 0 };
    assert_true(gw_store_apply(collector->app.store,
                               &(struct gw_delivery){ 7, number, batch->at, batch->len, &answer, on_done }));
    while (!answer.is_done)
        uv_run(&collector->loop, UV_RUN_ONCE);
    return answer;
}

static uint64_t next_batch(const char *path, uint64_t after, struct gw_text *batch)
{
    struct gw_error err = { 0 };
    uint64_t number = 0;
    struct gw_store_reader *reader = gw_store_open(path, &err);
    assert_true(gw_spool_next(reader, after, &number, batch, &err) >= 0);
    gw_store_close(reader);
    return number;
}

static void batches_count_once_in_any_order(void **state)
{
    (void)state;
    struct run host, collector;
    struct gw_text batch = { 0 };
    struct digest carried = { 0 };
    assert_true(run_start(&host, GW_FOR_WATCH, GW_ALL_RECORDS, "short --store=host --horizon=1ms"));
    run_read(&host, "short", 500, SIZE_MAX);
    assert_true(run_finish(&host));
    const uint32_t count = (uint32_t)ask_sql("host", "SELECT count(*) FROM spool");
    assert_in_range(count, 17, 31);

    assert_true(run_start(&collector, GW_FOR_WATCH, 0, "none --store=collected"));
    for (uint64_t seed = 0, seen = 0, highest = 0; seen != GW_BIT(count) - 1;) {
        const uint64_t number = next_batch("host", sim_random(&seed, count), &batch), bit = GW_BIT(number - 1);
        const struct gw_text cut = { batch.at, sim_random(&seed, (uint32_t)batch.len) };
        assert_int_equal(deliver(&collector, number, &cut).result, GW_APPLY_INVALID);
        const struct answer answer = deliver(&collector, number, &batch);
        assert_int_equal(answer.result, seen & bit ? GW_APPLIED_BEFORE : GW_APPLIED);
        assert_int_equal(answer.previous, highest);
        if (!(seen & bit))
            gw_batch_read(batch.at, batch.len, GW_ALL_RECORDS, digest_record, NULL, &carried, &(struct gw_error){ 0 });
        seen |= bit;
        highest = GW_MAX(highest, number);
    }
    assert_true(run_finish(&collector));
    const struct digest collected = digest_store("collected", NULL);
    assert_memory_equal(&collected, &host.made, sizeof collected);
    assert_memory_equal(&carried, &host.made, sizeof carried);
    assert_int_equal(stored_totals("collected").events, stored_totals("host").events);
    free(batch.at);
}

static void totals_outlive_the_batches_that_had_to_go(void **state)
{
    (void)state;
    struct run host, collector;
    struct gw_text batch = { 0 };
    assert_true(
        run_start(&host, GW_FOR_WATCH, GW_ALL_RECORDS, "short --store=cut-off --store-max-size=1M --horizon=1ms"));
    run_read(&host, "short", 5000, SIZE_MAX);
    run_read(&host, "trace", 5000, SIZE_MAX);
    assert_true(run_finish(&host));
    assert_true(next_batch("cut-off", 0, &batch) > 4);
    assert_true(run_start(&collector, GW_FOR_WATCH, 0, "none --store=late"));
    for (uint64_t number = 0; (number = next_batch("cut-off", number, &batch));)
        assert_int_equal(deliver(&collector, number, &batch).result, GW_APPLIED);
    assert_true(run_finish(&collector));
    assert_int_equal(ask_sql("late", "SELECT count(trace) FROM traces"), 2);
    assert_int_equal(stored_totals("late").events, stored_totals("cut-off").events);
    free(batch.at);
}

static void totals_alone_wait_for_a_batch_to_go_with(void **state)
{
    (void)state;
    struct run host;
    assert_true(run_start(&host, GW_FOR_WATCH, 1U << GW_OUT_SUMMARY, "short --store=quiet"));
    run_read(&host, "short", 100, SIZE_MAX);
    assert_true(gw_store_status(host.app.store).commits > 50);
    assert_true(run_finish(&host));
    assert_in_range(ask_sql("quiet", "SELECT count(*) FROM spool"), 1, 10);
    assert_int_equal(ask_sql("quiet", "SELECT min(batch) > 0 FROM traces"), 1);
}

static void a_crowded_timeline_gets_no_digest(void **state)
{
    (void)state;
    struct run run;
    simulate("crowd", 3, 40000, 3 * EVENTS);
    run_digest_bytes = 100000;
    assert_true(run_start(&run, GW_FOR_ANALYZE, 0, "crowd --store=crowded"));
    run_digest_bytes = GW_DIGEST_BYTES;
    run_read(&run, "crowd", SIZE_MAX, SIZE_MAX);
    assert_true(run_finish(&run));
    assert_true(ask_sql("crowded", "SELECT count(*) FROM digests") > 0);
    assert_int_equal(ask_sql("crowded", "SELECT count(measure) FROM digests"), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_record_comes_back_from_merged_segments),
        cmocka_unit_test(a_thread_s_intervals_stay_in_order),
        cmocka_unit_test(filters_take_what_a_search_of_everything_would),
        cmocka_unit_test(a_sketch_is_off_by_two_columns_at_most),
        cmocka_unit_test(a_sketch_of_the_events_adds_up),
        cmocka_unit_test(runs_that_stop_anywhere_count_nothing_twice),
        cmocka_unit_test(detail_goes_first_and_leaves_an_outline),
        cmocka_unit_test(batches_count_once_in_any_order),
        cmocka_unit_test(totals_outlive_the_batches_that_had_to_go),
        cmocka_unit_test(totals_alone_wait_for_a_batch_to_go_with),
        cmocka_unit_test(a_crowded_timeline_gets_no_digest),
    };
    return cmocka_run_group_tests(tests, write_store, NULL);
}
