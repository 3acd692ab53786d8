/* A simulated host that loses events is watched by runs that are killed or stopped, and by one that is not. */
#include "monitor/analysis/replay.h"
#include "tests/support/check.h"
#include "tests/support/run.h"

#include <sys/wait.h>
#include <unistd.h>

#define EVENTS 30000
#define EVENTS_PER_COMMIT 700
#define COMMAND "trace --store=%s --horizon=1ms --period=3ms"

struct coverage {
    struct gw_ends ends;
    int64_t timeline_ns, certain_ns, cpu_min_ns, cpu_max_ns;
};

static void watch(const char *store, size_t commits, bool is_killed)
{
    const pid_t child = fork();
    if (!child) {
        struct run run;
        const bool has_started = run_start(&run, GW_FOR_WATCH, 0, COMMAND, store);
        run.dies_midway = is_killed;
        if (has_started)
            run_read(&run, "trace", EVENTS_PER_COMMIT, commits);
        _exit(!run_finish(&run) || !has_started);
    }
    int status = -1;
    waitpid(child, &status, 0);
    assert_int_equal(status, 0);
}

static void follow(struct coverage *coverage, uint64_t lane, int64_t begin_ns, int64_t end_ns)
{
    assert_true(begin_ns >= gw_ends_get(&coverage->ends, lane));
    gw_ends_note(&coverage->ends, lane, end_ns);
}

static bool add_record(void *ctx, const struct gw_stored *stored)
{
    struct coverage *coverage = ctx;
    if (stored->type == GW_OUT_THREAD) {
        const struct gw_thread_totals *totals = stored->record;
        follow(coverage, (uint64_t)totals->tid, totals->begin_ns, totals->end_ns);
        coverage->cpu_min_ns += totals->cpu_min_ns;
        coverage->cpu_max_ns += totals->cpu_max_ns;
        return true;
    }
    const struct gw_interval *interval = stored->record;
    const struct gw_subject *subject = &interval->subject;
    const uint64_t which = subject->key.kind == GW_FIELD_OTHER ? (uint64_t)subject->tid : subject->key.value.u;
    follow(coverage, gw_hash(gw_hash_bytes(subject->model, strlen(subject->model)), which), interval->begin_ns,
           interval->end_ns);
    coverage->timeline_ns += interval->end_ns - interval->begin_ns;
    coverage->certain_ns += interval->certainty == GW_CERTAIN ? interval->end_ns - interval->begin_ns : 0;
    return true;
}

/* Fails if any two records of one instance overlap. */
static struct coverage measure(const char *store)
{
    struct coverage coverage = { 0 };
    struct gw_error err = { 0 };
    struct gw_store_reader *reader = gw_store_open(store, &err);
    const struct gw_filter filter = { 1U << GW_OUT_INTERVAL | 1U << GW_OUT_THREAD };
    assert_int_equal(gw_store_read(reader, &filter, add_record, &coverage, &err), 0);
    gw_store_close(reader);
    gw_ends_fini(&coverage.ends);
    return coverage;
}

static int set_up(void **state)
{
    (void)state;
    enter_scratch();
    simulate("trace", 5, 12, EVENTS);
    watch("whole", SIZE_MAX, false);
    assert_true(ask_sql("whole", "SELECT count(DISTINCT end_ns / 3000000) FROM threads") > 8);
    return 0;
}

static void assert_same(const char *store, enum gw_record_type type)
{
    const struct gw_filter filter = { 1U << type };
    const struct digest whole = digest_store("whole", &filter), broken = digest_store(store, &filter);
    assert_true(whole.counts[type] > 0);
    assert_int_equal(broken.counts[type], whole.counts[type]);
    assert_int_equal(broken.hashes[type], whole.hashes[type]);
}

static void assert_near(int64_t value, int64_t wanted, int64_t thousandths)
{
    assert_in_range(value, wanted - wanted * thousandths / 1000, wanted + wanted * thousandths / 1000);
}

static void kills_change_no_record(void **state)
{
    (void)state;
    /* Some runs die before they have caught up with the last. */
    static const size_t commits[] = { 2, 7, 4, 15, 16, 3, 29, 38, SIZE_MAX };
    for (size_t i = 0; i < GW_COUNT(commits); i++)
        watch("killed", commits[i], commits[i] != SIZE_MAX);
    for (enum gw_record_type type = GW_OUT_GAP; type <= GW_OUT_THREAD; type++)
        assert_same("killed", type);
    assert_int_equal(stored_totals("killed").events, stored_totals("whole").events);
    assert_int_equal(ask_sql("killed", "SELECT count(*) FROM facts WHERE name LIKE '%/%'"), 0);
}

/* A stop has to end the open records, and to judge the last events without those after them. */
static void stops_and_kills_leave_no_hole_and_no_overlap(void **state)
{
    (void)state;
    static const size_t commits[] = { 5, 9, 3, 17, 21, 30, 12, SIZE_MAX };
    for (size_t i = 0; i < GW_COUNT(commits); i++)
        watch("stopped", commits[i], i % 3 == 1 && commits[i] != SIZE_MAX);
    const struct coverage whole = measure("whole"), broken = measure("stopped");
    assert_same("stopped", GW_OUT_GAP);
    assert_near(broken.timeline_ns, whole.timeline_ns, 1);
    assert_near(broken.certain_ns, whole.certain_ns, 10);
    assert_near(broken.cpu_min_ns, whole.cpu_min_ns, 2);
    assert_near(broken.cpu_max_ns, whole.cpu_max_ns, 2);
}

static void of_a_long_trace_only_the_last_periods_are_read_again(void **state)
{
    (void)state;
    const int64_t more = 1000000000;
    watch("long", 30, true);
    const int64_t stored = ask_sql("long", "SELECT sum(events) FROM traces");
    ask_sql("long", "UPDATE traces SET events = events + 1000000000 WHERE trace IS NOT NULL");
    /* It could not read all the stored events again in so few turns. */
    watch("long", 15, true);
    assert_true(ask_sql("long", "SELECT sum(events) FROM traces") > more + stored);
    watch("long", SIZE_MAX, false);
    const struct coverage whole = measure("whole"), broken = measure("long");
    assert_same("long", GW_OUT_GAP);
    assert_int_equal(stored_totals("long").events, (uint64_t)more + stored_totals("whole").events);
    assert_int_equal(ask_sql("long", "SELECT count(*) FROM incoherences WHERE gap NOT IN (SELECT id FROM gaps)"), 0);
    assert_near(broken.certain_ns, whole.certain_ns, 10);
    assert_near(broken.cpu_min_ns, whole.cpu_min_ns, 10);
}

static void a_part_of_a_thread_s_record_keeps_its_bounds_true(void **state)
{
    (void)state;
    const struct gw_thread_totals totals = { 7, NULL, 100, 200, .cpu_min_ns = 60, 70, 90 };
    struct gw_thread_totals part;
    assert_ptr_equal(gw_thread_from(&totals, 100, &part), &totals);
    assert_null(gw_thread_from(&totals, 200, &part));
    assert_ptr_equal(gw_thread_from(&totals, 140, &part), &part);
    assert_true(part.begin_ns == 140 && part.cpu_min_ns == 20 && part.cpu_estimate_ns == 42 && part.cpu_max_ns == 60);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(kills_change_no_record),
        cmocka_unit_test(stops_and_kills_leave_no_hole_and_no_overlap),
        cmocka_unit_test(of_a_long_trace_only_the_last_periods_are_read_again),
        cmocka_unit_test(a_part_of_a_thread_s_record_keeps_its_bounds_true),
    };
    return cmocka_run_group_tests(tests, set_up, NULL);
}
