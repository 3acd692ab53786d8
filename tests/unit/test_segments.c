/* Intervals on their way into a segment and back, with no database. */
#include "monitor/store/chunk/pack.h"
#include "monitor/store/write/parent.h"
#include "tests/support/check.h"
#include "tests/support/simulator.h"

#include <stdlib.h>

#define CHILDREN 3

static const char *const states[] = { "running", "blocked" };
static const char comms[][GW_COMM_BYTES] = { "worker", "renamed" };

struct host {
    uint32_t threads, burst_max, count;
    int64_t tid_step;
};

/* Depends only on the thread, on how many it has had, and on where the last ended. */
static struct gw_interval interval_of(int64_t tid, uint64_t number, int64_t at_ns, struct gw_causes *causes)
{
    const uint64_t dice = gw_hash((uint64_t)tid, number);
    const int64_t begin_ns = at_ns + (dice % 11 ? 0 : 5);
    *causes = GW_NO_CAUSES;
    causes->priority = 20;
    if (dice % 2)
        causes->waker = (struct gw_waker){ .kind = GW_WAKER_IRQ, .name = "timer", .time_ns = begin_ns };
    return (struct gw_interval){ { "thread", tid, comms[number / 1000 % 2], gw_datum_none(NULL), GW_NONE },
                                 states[number % 2],
                                 gw_datum_none(NULL),
                                 begin_ns,
                                 begin_ns + (int64_t)(dice >> (44 + dice % 20)),
                                 .has_result = number % 2,
                                 .result = number % 2 && dice % 7 == 0 ? -1 : 0,
                                 .causes = dice % 5 ? NULL : causes };
}

struct progress {
    uint64_t count;
    int64_t at_ns, total_ns;
};

static void fill(const struct host *host, struct progress *threads, struct gw_compressor *compressor,
                 struct gw_text *rows)
{
    struct gw_encoder *encoder = gw_encoder_new();
    for (uint64_t seed = 1; encoder->count < host->count;) {
        const uint32_t index = sim_random(&seed, host->threads);
        struct progress *thread = &threads[index];
        for (uint32_t left = 1 + sim_random(&seed, host->burst_max); left; left--) {
            struct gw_causes causes;
            const struct gw_interval it = interval_of(index * host->tid_step, thread->count++, thread->at_ns, &causes);
            gw_encoder_interval(encoder, GW_RUN_INTERVALS, &it);
            thread->at_ns = it.end_ns;
            thread->total_ns += it.end_ns - it.begin_ns;
        }
    }
    gw_pack_segment(encoder, compressor, rows);
    gw_encoder_free(encoder);
}

static void open_level(struct gw_level *level, const struct gw_text *rows, unsigned number)
{
    struct gw_scan in = gw_scan_of(rows->at, rows->len);
    struct gw_row row;
    assert_true(gw_row_next(&in, &row));
    assert_true(gw_level_open_row(level, &row, number));
}

static void check_run(struct gw_lane_run *run, struct progress *thread)
{
    for (struct gw_interval it; gw_run_interval(run, &it) != GW_NONE; thread->at_ns = it.end_ns) {
        struct gw_causes causes;
        const struct gw_interval made = interval_of(run->subject.tid, thread->count++, thread->at_ns, &causes);
        assert_string_equal(run->subject.comm, made.subject.comm);
        assert_string_equal(it.state, made.state);
        assert_int_equal(it.begin_ns, made.begin_ns);
        assert_int_equal(it.end_ns, made.end_ns);
        assert_int_equal(it.result, made.result);
        assert_int_equal(!it.causes, !made.causes);
        assert_int_equal(it.causes && it.causes->waker.name, made.causes && causes.waker.name);
    }
}

static void add_cells(struct gw_lane_run *run, struct progress *thread)
{
    assert_int_equal(thread->count, 0); /* A lane has one run. */
    for (struct gw_cell cell; gw_run_cell(run, &cell); thread->at_ns = cell.end_ns) {
        thread->count += cell.count;
        for (size_t i = 0; i < cell.part_count; i++)
            thread->total_ns += cell.parts[i].ns;
    }
}

static void read_level(const struct host *host, struct gw_level *level, struct progress *threads)
{
    int64_t tid = 0;
    for (size_t i = 0; i < level->head.chunks.len; i++) {
        struct gw_lane_run run;
        struct gw_scan chunk = gw_level_chunk(level, i, &run);
        for (; gw_run_next(&run, &chunk); tid = run.subject.tid) {
            assert_true(run.subject.tid >= tid);
            (run.has_cells ? add_cells : check_run)(&run, &threads[run.subject.tid / host->tid_step]);
        }
        assert_true(gw_level_check(level, &chunk));
    }
}

static void check_host(void **state)
{
    const struct host *host = *state;
    struct progress *made = gw_alloc(host->threads, 3 * sizeof *made), *read = made + host->threads,
                    *summed = read + host->threads;
    struct gw_db faults = { 0 };
    struct gw_compressor compressor = { 0 };
    struct gw_text rows[CHILDREN + 1] = { 0 };
    struct gw_level levels[CHILDREN + 1];
    for (size_t i = 0; i <= CHILDREN; i++) {
        const bool is_parent = i == CHILDREN;
        if (is_parent)
            gw_pack_parent(levels, CHILDREN, &rows[i]);
        else
            fill(host, made, &compressor, &rows[i]);
        levels[i] = (struct gw_level){ &faults, &compressor };
        open_level(&levels[i], &rows[i], is_parent);
        read_level(host, &levels[i], is_parent ? summed : read);
    }
    for (size_t i = 0; i < host->threads; i++) {
        assert_int_equal(read[i].count, made[i].count);
        assert_memory_equal(&summed[i], &made[i], sizeof *made);
    }
    for (size_t i = 0; i <= CHILDREN; i++) {
        gw_level_fini(&levels[i]);
        free(rows[i].at);
    }
    gw_compressor_fini(&compressor);
    free(made);
}

int main(void)
{
    static struct host few = { 3, 50, 30000, 1 }, many = { 40000, 4, 100000, 1 },
                       scattered = { 3000, 9, 30000, INT64_C(1) << 40 };
    const struct CMUnitTest tests[] = {
        { "a few busy threads come back as they were", check_host, .initial_state = &few },
        { "so do more threads than there are drafts", check_host, .initial_state = &many },
        { "so do threads whose ids lie far apart", check_host, .initial_state = &scattered },
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
