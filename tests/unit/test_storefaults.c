/* Writes that fail, at the system calls that SQLite makes. */
#include "core/queue.h"
#include "tests/support/check.h"
#include "tests/support/run.h"

#include <errno.h>
#include <sqlite3.h>
#include <stdatomic.h>
#include <unistd.h>

#define NEVER INT64_MAX

/* Writes are numbered from 1. Those from `first` to `last` fail. */
static _Atomic int64_t writes, first = NEVER, last;

static bool fails(void)
{
    const int64_t number = ++writes;
    if (number < first || number > last)
        return false;
    errno = first % 2 ? ENOSPC : EIO;
    return true;
}

/* A write that fails leaves half of its bytes behind. */
static ssize_t faulty_pwrite(int fd, const void *bytes, size_t len, off_t offset)
{
    if (!fails())
        return pwrite(fd, bytes, len, offset);
    const int number = errno;
    if (writes == first && pwrite(fd, bytes, len / 2, offset) < 0)
        abort();
    errno = number;
    return -1;
}

static int faulty_ftruncate(int fd, off_t len)
{
    return fails() ? -1 : ftruncate(fd, len);
}

static void fail_writes(int64_t from, int64_t to)
{
    writes = 0;
    last = to;
    first = from;
}

static struct gw_stored_trace whole;
static uint64_t whole_gaps;

static int set_up(void **state)
{
    (void)state;
    sqlite3_vfs *vfs = sqlite3_vfs_find(NULL);
    vfs->xSetSystemCall(vfs, "pwrite", (sqlite3_syscall_ptr)faulty_pwrite);
    vfs->xSetSystemCall(vfs, "pwrite64", (sqlite3_syscall_ptr)faulty_pwrite);
    vfs->xSetSystemCall(vfs, "ftruncate", (sqlite3_syscall_ptr)faulty_ftruncate);
    enter_scratch();
    simulate("trace", 4, 3, 1500);
    struct run run;
    assert_true(run_start(&run, GW_FOR_ANALYZE, 0, "trace --store=whole"));
    run_read(&run, "trace", SIZE_MAX, 1);
    assert_true(run_finish(&run));
    whole = stored_totals("whole");
    whole_gaps = run.made.hashes[GW_OUT_GAP];
    assert_true(whole.gaps > 0);
    return 0;
}

static bool watch(struct run *run, const char *path, size_t turns)
{
    const bool has_started = run_start(run, GW_FOR_WATCH, 0, "trace --store=%s --horizon=1ms", path);
    if (has_started)
        run_read(run, "trace", 600, turns);
    return run_finish(run) && has_started;
}

/* A run that ends well has stored all that it made. After one that does not, the next finds what is missing. */
static void fail_each_write(bool is_lasting)
{
    int64_t number = 0, failed_runs = 0;
    for (bool has_fault = true; has_fault;) {
        struct run before, run;
        unlink("store");
        assert_true(watch(&before, "store", 1));
        const struct gw_filter early = { 1U << GW_OUT_INTERVAL, .to_ns = stored_totals("store").end_ns };

        number++;
        fail_writes(number, is_lasting ? NEVER : number);
        const bool is_whole = watch(&run, "store", SIZE_MAX);
        has_fault = writes >= number;
        fail_writes(NEVER, 0);

        assert_int_equal(ask_sql("store", "SELECT integrity_check = 'ok' FROM pragma_integrity_check"), 1);
        assert_int_equal(digest_store("store", &early).hashes[GW_OUT_INTERVAL], before.made.hashes[GW_OUT_INTERVAL]);
        failed_runs += !is_whole;
        if (is_whole)
            assert_int_equal(digest_store("store", NULL).hashes[GW_OUT_INTERVAL],
                             before.made.hashes[GW_OUT_INTERVAL] + run.made.hashes[GW_OUT_INTERVAL]);
        else
            assert_true(watch(&run, "store", SIZE_MAX));
        assert_int_equal(stored_totals("store").events, whole.events);
        assert_int_equal(digest_store("store", &(struct gw_filter){ 1U << GW_OUT_GAP }).hashes[GW_OUT_GAP], whole_gaps);
    }
    print_message("%lld writes failed in turn, and %lld runs with them\n", (long long)number - 1,
                  (long long)failed_runs);
    assert_true(number > 40);
    assert_true(is_lasting ? failed_runs > 20 : failed_runs == 0);
}

static void any_one_write_may_fail_and_nothing_is_lost(void **state)
{
    (void)state;
    fail_each_write(false);
}

static void writes_may_fail_from_any_point_on_and_nothing_committed_is_lost(void **state)
{
    (void)state;
    fail_each_write(true);
}

static void a_long_outage_drops_records_but_keeps_totals_and_marks_their_time(void **state)
{
    (void)state;
    struct run run;
    struct gw_origin origin;
    const struct gw_gap lost = { 1, .cpu = GW_NONE, .events_lost = 3, .begin_ns = 5, .end_ns = 9, 5, 9 };
    assert_true(run_start(&run, GW_FOR_WATCH, 0, "trace --store=outage --store-max-size=1M"));
    gw_store_sync(run.app.store, GW_NEVER);
    gw_origin_init(&origin, "host", NULL);
    fail_writes(1, NEVER);
    while (!gw_store_status(run.app.store).dropped) {
        assert_true(gw_store_status(run.app.store).queued_bytes < 8 << 20);
        gw_emit(&run.app.subscribers, GW_OUT_GAP, &origin, &lost);
        gw_store_flush(run.app.store);
    }
    run_read(&run, "trace", SIZE_MAX, 1);
    assert_true(gw_store_status(run.app.store).dropped > run.made.counts[GW_OUT_INTERVAL]);
    fail_writes(NEVER, 0);
    assert_true(run_finish(&run));
    gw_origin_fini(&origin);

    const struct gw_stored_trace stored = stored_totals("outage");
    assert_int_equal(stored.events, whole.events);
    assert_true(stored.dropped > run.made.counts[GW_OUT_INTERVAL]);
    assert_int_equal(ask_sql("outage", "SELECT count(*) FROM gaps WHERE cause = 'detached'"), 2);
    assert_int_equal(ask_sql("outage", "SELECT sum(events_lost) FROM gaps WHERE cause = 'detached'"),
                     3 + whole.events_lost);
    assert_true(ask_sql("outage", "SELECT max(end_ns) FROM gaps") >= ask_sql("whole", "SELECT max(end_ns) FROM gaps"));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_one_write_may_fail_and_nothing_is_lost),
        cmocka_unit_test(writes_may_fail_from_any_point_on_and_nothing_committed_is_lost),
        cmocka_unit_test(a_long_outage_drops_records_but_keeps_totals_and_marks_their_time),
    };
    return cmocka_run_group_tests(tests, set_up, NULL);
}
