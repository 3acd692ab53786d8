/* Holds the figures of `stats` to a simulated host, whose every stay is known, in a store written as a live run does.
 */
#include "monitor/alert/gauge.h"
#include "monitor/answers/stats/stats.h"
#include "tests/support/check.h"
#include "tests/support/run.h"
#include "tests/support/tracer.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#define THREADS 6
#define TIDS (2 * THREADS + 1)
#define CPUS 3
#define EVENTS 40000

enum what { WAKEUP, SYSCALL, IRQ, WHAT_COUNT };

struct true_stay {
    int64_t tid, end_ns, ns;
    const char *name;
    int64_t number;
};

struct host {
    struct tracer tracer;
    const char *folder;
    GW_VECTOR(struct true_stay) stays[WHAT_COUNT];
    bool is_asleep[TIDS];
    int64_t woken_ns[TIDS], called_ns[TIDS], interrupted_ns[CPUS], last_ns;
};

static void append(char *path, const void *bytes, size_t len)
{
    FILE *file = fopen(path, "abe");
    assert_true(file && fwrite(bytes, 1, len, file) == len && fclose(file) == 0);
    free(path);
}

static void on_packet(void *ctx, uint32_t cpu, const uint8_t *bytes, size_t len)
{
    append(gw_format("%s/channel0_%u", ((struct host *)ctx)->folder, cpu), bytes, len);
}

static void end_stay(struct host *host, enum what what, int64_t *begin_ns, struct true_stay stay)
{
    stay.ns = stay.end_ns - *begin_ns;
    if (*begin_ns)
        *GW_PUSH(host->stays[what]) = stay;
    *begin_ns = 0;
}

static void on_event(void *ctx, const struct sim_event *event)
{
    struct host *host = ctx;
    const int64_t now_ns = host->last_ns = event->time_ns;
    tracer_write(&host->tracer, event);
    if (event->kind == SIM_SWITCH) {
        host->is_asleep[event->tid] = event->detail == SIM_ASLEEP;
        host->is_asleep[event->other] = false;
        end_stay(host, WAKEUP, &host->woken_ns[event->other], (struct true_stay){ event->other, now_ns, .number = -1 });
    } else if (event->kind == SIM_WAKEUP && host->is_asleep[event->other]) {
        host->is_asleep[event->other] = false;
        host->woken_ns[event->other] = now_ns;
    } else if (event->kind == SIM_FORK) {
        host->called_ns[event->other] = 0;
    } else if (event->kind == SIM_READ_ENTRY || event->kind == SIM_OPEN_ENTRY) {
        host->called_ns[event->tid] = now_ns;
    } else if (event->kind == SIM_READ_EXIT || event->kind == SIM_OPEN_EXIT) {
        end_stay(host, SYSCALL, &host->called_ns[event->tid],
                 (struct true_stay){ event->tid, now_ns, 0, event->kind == SIM_READ_EXIT ? "read" : "open", -1 });
    } else if (event->kind == SIM_IRQ_ENTRY) {
        host->interrupted_ns[event->cpu] = now_ns;
    } else if (event->kind == SIM_IRQ_EXIT) {
        end_stay(host, IRQ, &host->interrupted_ns[event->cpu],
                 (struct true_stay){ GW_NO_TID, now_ns, .number = event->detail });
    }
}

static void record(struct host *host, const char *folder, const char *store, struct tracer_opts opts)
{
    *host = (struct host){ .folder = folder };
    opts.cpus = CPUS;
    opts.packet_bytes = 4096;
    opts.kinds = UINT32_MAX;
    opts.ctx = host;
    opts.on_packet = on_packet;
    assert_int_equal(mkdir(folder, 0700), 0);
    tracer_init(&host->tracer, &opts);
    char *metadata = tracer_metadata(&host->tracer);
    append(gw_format("%s/metadata", folder), metadata, strlen(metadata));
    free(metadata);
    sim_run(&(struct sim_opts){ opts.seed, CPUS, THREADS, EVENTS, host, on_event });
    tracer_finish(&host->tracer);
    struct run run;
    assert_true(run_start(&run, GW_FOR_WATCH, 0, "%s --store=%s --period=2ms --horizon=2ms", folder, store));
    run_read(&run, folder, 700, SIZE_MAX);
    assert_true(run_finish(&run));
}

static int compare_lengths(const void *left, const void *right)
{
    return GW_ORDER(*(const int64_t *)left, *(const int64_t *)right);
}

static void assert_holds(struct gw_range range, int64_t truth, int64_t width_max, const char *what)
{
    if (range.min > truth || range.max < truth || range.estimate < range.min || range.estimate > range.max ||
        range.max - range.min > width_max)
        fail_msg("%s: %ld, against %ld to %ld", what, truth, range.min, range.max);
}

static void check_group(const struct host *host, enum what what, const struct gw_stats_question *question,
                        const struct gw_stats_group *group, bool is_exact)
{
    const struct gw_stats_label *label = &group->label;
    GW_VECTOR(int64_t) lengths = { 0 };
    GW_RESERVE(lengths, 1);
    for (size_t i = 0; i < host->stays[what].len; i++) {
        const struct true_stay *stay = &host->stays[what].at[i];
        if (stay->end_ns > question->filter.from_ns && stay->end_ns <= question->filter.to_ns &&
            (question->by == GW_BY_THREAD ? stay->tid == label->tid
             : stay->name                 ? label->name && strncmp(stay->name, label->name, 4) == 0
                                          : stay->number == label->number))
            *GW_PUSH(lengths) = stay->ns;
    }
    qsort(lengths.at, lengths.len, sizeof *lengths.at, compare_lengths);
    char title[128];
    snprintf(title, sizeof title, "%s of thread %ld, from %ld", question->of, label->tid, question->filter.from_ns);
    assert_holds(group->count, (int64_t)lengths.len, is_exact ? 0 : INT64_MAX, title);
    for (enum gw_figure figure = 0; lengths.len && figure < GW_FIGURE_COUNT; figure++) {
        const int64_t ns = lengths.at[(lengths.len * gw_figure_millionths(figure) + 999999) / 1000000 - 1];
        assert_holds(group->figures[figure], ns, !is_exact ? INT64_MAX : figure == GW_MAXIMUM ? 0 : ns / 100, title);
    }
    for (const struct gw_stats_bin *bin = group->bins; group->bins && bin < group->bins + group->bin_count; bin++) {
        int64_t count = 0;
        for (size_t i = 0; i < lengths.len; i++)
            count += lengths.at[i] >= bin->from_ns && lengths.at[i] < bin->to_ns;
        assert_holds(bin->count, count, is_exact ? 0 : INT64_MAX, title);
    }
    free(lengths.at);
}

/* Appends every answer, as JSON. */
static void ask_all(const struct host *host, const char *store, bool is_exact, struct gw_text *answers)
{
    static const struct {
        enum what what;
        const char *of;
        enum gw_stats_by by;
    } questions[] = { { WAKEUP, "wakeup", GW_BY_THREAD },
                      { SYSCALL, "syscall", GW_BY_THREAD },
                      { SYSCALL, "syscall", GW_BY_NAME },
                      { IRQ, "irq", GW_BY_NAME } };
    struct gw_error err = { 0 };
    struct gw_store_reader *reader = gw_store_open(store, &err);
    const int64_t begin_ns = stored_totals(store).begin_ns, tenth_ns = (host->last_ns - begin_ns) / 10;
    const int64_t windows[][2] = { { GW_TIME_MIN, GW_TIME_MAX },
                                   { begin_ns + tenth_ns, host->last_ns - tenth_ns },
                                   { begin_ns + 6 * tenth_ns, begin_ns + 6 * tenth_ns + tenth_ns / 4 } };
    for (size_t i = 0; i < GW_COUNT(questions) * GW_COUNT(windows); i++) {
        const size_t which = i / GW_COUNT(windows);
        const int64_t *window = windows[i % GW_COUNT(windows)];
        const struct gw_stats_question question = {
            questions[which].of, questions[which].by, { .from_ns = window[0], window[1] }, .slowest = 3
        };
        struct gw_stats stats;
        assert_int_equal(gw_stats_ask(reader, &question, &stats, &err), 0);
        assert_true(stats.groups.len && stats.slowest.len && !stats.is_incomplete);
        int64_t longest_ns = 0;
        for (size_t k = 0; k < stats.groups.len; k++) {
            check_group(host, questions[which].what, &question, &stats.groups.at[k], is_exact);
            longest_ns = GW_MAX(longest_ns, stats.groups.at[k].figures[GW_MAXIMUM].min);
        }
        assert_true(stats.slowest.at[0].duration_ns.max >= longest_ns);
        /* Which possible stays are told as one depends on where the timeline is cut. */
        for (size_t k = 0; k < stats.slowest.len; k++)
            if (!k || stats.slowest.at[k].certainty != GW_UNKNOWN)
                gw_text_printf(answers, "%ld\n", stats.slowest.at[k].duration_ns.max);
        stats.slowest.len = 0;
        gw_stats_json(answers, &stats);
        gw_stats_fini(&stats);
    }
    gw_store_close(reader);
}

static void check_host(struct tracer_opts opts, uint64_t digest_bytes, const char *count_digests)
{
    static unsigned number;
    char folder[32], store[32];
    snprintf(folder, sizeof folder, "trace%u", ++number);
    snprintf(store, sizeof store, "store%u", number);
    struct host host;
    struct gw_text with = { 0 }, without = { 0 };
    run_digest_bytes = digest_bytes;
    record(&host, folder, store, opts);
    assert_true(ask_sql(store, count_digests) >= 2);
    ask_all(&host, store, !opts.full_one_in, &with);
    ask_sql(store, "DELETE FROM digests");
    ask_all(&host, store, !opts.full_one_in, &without);
    assert_string_equal(gw_text_string(&with), gw_text_string(&without));
    for (enum what what = 0; what < WHAT_COUNT; what++)
        free(host.stays[what].at);
    free(with.at);
    free(without.at);
}

static void check_with_digests(struct tracer_opts opts)
{
    check_host(opts, 60000, "SELECT count(*) FROM digests WHERE measure = 'wakeup'");
}

static void digests_stop_where_they_outgrow_the_timeline(void **state)
{
    (void)state;
    check_host((struct tracer_opts){ .seed = 1 }, 1, "SELECT count(*) FROM digests WHERE measure IS NULL");
}

static void with_no_loss_the_figures_are_exact(void **state)
{
    (void)state;
    check_with_digests((struct tracer_opts){ .seed = 1 });
}

static void every_bound_holds_with_digests_and_without(void **state)
{
    (void)state;
    const char *seeds = getenv("GAPWATCH_SEEDS");
    for (uint32_t seed = 0; seed < (seeds ? strtoul(seeds, NULL, 10) : 6); seed++)
        check_with_digests((struct tracer_opts){ seed + 2, .full_one_in = seed % 2 ? 3 : 40,
                                                 .run_max = seed % 3 ? 4 : 200, .overwrites = seed % 5 == 4,
                                                 .has_timer = seed % 4 == 3, .has_tid_context = seed % 7 == 5 });
}

static void buckets_are_narrow_and_leave_nothing_out(void **state)
{
    (void)state;
    for (unsigned bucket = 0; bucket <= GW_BUCKET_MAX; bucket++) {
        const int64_t least_ns = gw_bucket_least_ns(bucket), most_ns = gw_bucket_most_ns(bucket);
        assert_true(gw_bucket_of(least_ns) == bucket && gw_bucket_of(most_ns) == bucket);
        assert_true(most_ns - least_ns <= least_ns / 128);
    }
}

static enum gw_breach take(struct gw_gauge *gauge, enum gw_stay_kind kind, int64_t end_ns, int64_t ns)
{
    return gw_gauge_take(gauge, &(struct gw_stay){ kind, .begin_ns = end_ns - ns, end_ns,
                                                   kind == GW_STAY_EXACT ? ns : 0, .count = 500 });
}

static void a_percentile_is_broken_by_its_share_of_recent_stays(void **state)
{
    (void)state;
    const struct gw_limit limit = { "", gw_measure_named("syscall"), .figure = GW_P99, 1000 };
    struct gw_gauge gauge = { &limit };
    int64_t now_ns = GW_NS_PER_S;
    uint64_t random = 0;
    /* An hour in which one stay in 300 is slow, and then a slow one in 20. */
    for (int i = 0; i < 360000; i++)
        assert_int_equal(take(&gauge, GW_STAY_EXACT, now_ns += 10 * GW_NS_PER_MS, sim_random(&random, 300) ? 10 : 5000),
                         GW_BREACH_NONE);
    struct gw_gauge lossy = gauge;
    gw_gauge_lose(&lossy, 20);
    assert_int_equal(take(&lossy, GW_STAY_HIDDEN, now_ns, GW_NS_PER_S), GW_BREACH_NONE);
    gw_gauge_lose(&lossy, 1000);
    assert_int_equal(take(&lossy, GW_STAY_HIDDEN, now_ns, GW_NS_PER_S), GW_BREACH_POSSIBLE);
    int count = 0;
    while (take(&gauge, GW_STAY_EXACT, now_ns += 10 * GW_NS_PER_MS, ++count % 20 ? 10 : 5000) != GW_BREACH_CERTAIN)
        assert_true(count < 2000);
}

static int set_up(void **state)
{
    (void)state;
    enter_scratch();
    return 0;
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(with_no_loss_the_figures_are_exact),
        cmocka_unit_test(every_bound_holds_with_digests_and_without),
        cmocka_unit_test(digests_stop_where_they_outgrow_the_timeline),
        cmocka_unit_test(buckets_are_narrow_and_leave_nothing_out),
        cmocka_unit_test(a_percentile_is_broken_by_its_share_of_recent_stays),
    };
    return cmocka_run_group_tests(tests, set_up, NULL);
}
