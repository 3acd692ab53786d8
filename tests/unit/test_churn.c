/* A fork storm with loss: what is remembered of threads must not grow with it. */
#include "fsm/tracker.h"
#include "monitor/analysis/tally.h"
#include "tests/support/check.h"
#include "tests/support/tracer.h"
#include "transport/trace.h"

#define THREADS 4
#define SLOWDOWN 10
#define SLEEPER_TID 100

struct storm {
    struct tracer tracer;
    struct gw_trace *trace;
    struct gw_stream *stream;
    struct gw_tracker *tracker;
    uint32_t tids[2 * THREADS + 1], next_tid; /* The simulator reuses its ids, and a real host takes new ones. */
    bool is_finishing;
    size_t lost_exits, held_at_end;
    int64_t sleeper_until_ns;
    size_t slots;
};

static void on_sim_event(void *ctx, const struct sim_event *simulated)
{
    struct storm *storm = ctx;
    struct sim_event event = *simulated;
    if (event.kind == SIM_FORK || (event.other && !storm->tids[event.other]))
        storm->tids[event.other] = storm->next_tid++;
    event.time_ns *= SLOWDOWN;
    event.tid = storm->tids[event.tid];
    event.other = storm->tids[event.other];
    tracer_write(&storm->tracer, &event);
}

static void on_packet(void *ctx, uint32_t cpu, const uint8_t *bytes, size_t len)
{
    (void)cpu;
    struct storm *storm = ctx;
    struct gw_error err = { 0 };
    struct gw_packet *packet = gw_packet_new(len);
    memcpy(packet->data, bytes, len);
    assert_int_equal(
        gw_decoder_read_packet(gw_trace_decoder(storm->trace), packet->data, len, len, &packet->info, &err),
        GW_DECODE_OK);
    gw_stream_push(storm->stream, packet);
    gw_trace_run(storm->trace, SIZE_MAX);
}

static void on_interval(void *ctx, const struct gw_interval *interval)
{
    if (interval->subject.tid == SLEEPER_TID && strcmp(interval->subject.model, "thread") == 0)
        ((struct storm *)ctx)->sleeper_until_ns = interval->end_ns;
}

static void on_incoherence(void *ctx, const struct gw_incoherence *incoherence)
{
    (void)ctx;
    assert_true(incoherence->gap);
}

static void on_inferred(void *ctx, const struct gw_inferred *inferred)
{
    (void)ctx;
    assert_true(inferred->guess.gap);
}

static void on_thread(void *ctx, const struct gw_thread_totals *totals)
{
    struct storm *storm = ctx;
    storm->lost_exits += !totals->has_exited;
    storm->held_at_end += storm->is_finishing;
}

static void on_open(void *ctx, const struct gw_trace_info *info, struct gw_sink *sink)
{
    struct storm *storm = ctx;
    storm->tracker = gw_tracker_new(
        &(struct gw_tracker_opts){ .info = info,
                                   .strategy = GW_STRATEGY_THESIS,
                                   .horizon_ns = 100 * GW_NS_PER_MS,
                                   .listener = { storm, on_interval, on_incoherence, on_inferred, on_thread } });
    *sink = gw_tracker_sink(storm->tracker);
}

static void run_storm(struct storm *storm, uint32_t packets_per_loss, uint64_t events)
{
    struct gw_error err = { 0 };
    tracer_init(&storm->tracer, &(struct tracer_opts){ 1, 1, 4096, UINT32_MAX, packets_per_loss, 300, .ctx = storm,
                                                       .on_packet = on_packet });
    char *metadata = tracer_metadata(&storm->tracer);
    storm->trace = gw_trace_new(&(struct gw_trace_opts){ .ctx = storm, .on_open = on_open });
    assert_int_equal(gw_trace_add_metadata(storm->trace, metadata, strlen(metadata), &err), 0);
    free(metadata);
    storm->stream = gw_trace_add_stream(storm->trace, &(struct gw_stream_opts){ "stream", "channel", 0 });
    tracer_write(&storm->tracer,
                 &(struct sim_event){ SLOWDOWN * GW_NS_PER_S, SIM_SWITCH, 0, SLEEPER_TID, 0, SIM_ASLEEP });
    sim_run(&(struct sim_opts){ 1, 1, THREADS, events, storm, on_sim_event });
    tracer_finish(&storm->tracer);
    gw_stream_end(storm->stream);
    assert_int_equal(gw_trace_run(storm->trace, SIZE_MAX), GW_TRACE_DONE);
    gw_tracker_drain(storm->tracker);
    storm->is_finishing = true;
    gw_tracker_finish(storm->tracker, gw_trace_stats(storm->trace)->last_ns);
    assert_int_equal(storm->sleeper_until_ns, gw_trace_stats(storm->trace)->last_ns);
    storm->slots = gw_tracker_thread_slots(storm->tracker);
    gw_tracker_free(storm->tracker);
    gw_trace_free(storm->trace);
}

static void threads_whose_exit_was_lost_are_freed_and_an_old_sleeper_is_not(void **state)
{
    (void)state;
    struct storm storm = { .next_tid = 1000 };
    run_storm(&storm, 1, 2000000);
    assert_in_range(storm.lost_exits, 2500, SIZE_MAX);
    assert_in_range(storm.held_at_end, 1, 1000);
}

static void a_thread_that_exits_is_freed_at_once(void **state)
{
    (void)state;
    struct storm storm = { .next_tid = 1000 };
    run_storm(&storm, 0, 700000);
    assert_in_range(storm.next_tid, 2500, UINT32_MAX);
    assert_in_range(storm.slots, 1, 100);
}

static void the_verdict_keeps_the_top_threads_and_those_still_alive(void **state)
{
    (void)state;
    struct gw_tally tally;
    gw_tally_init(&tally);
    for (int64_t tid = 2; tid < 50000; tid++) {
        for (int twice = 0; twice < 2; twice++)
            gw_tally_repair(&tally, &(struct gw_subject){ .tid = tid });
        gw_tally_thread(&tally,
                        &(struct gw_thread_totals){ tid, .end_ns = tid, .cpu_estimate_ns = tid == 777 ? 90000 : 9,
                                                    .has_exited = true });
        gw_tally_thread(&tally, &(struct gw_thread_totals){ 1, .end_ns = tid, .cpu_max_ns = 1 });
    }
    const struct gw_summary *summary = gw_tally_close(&tally);
    assert_int_equal(summary->threads_affected, 49998);
    assert_in_range(summary->thread_count, 2, 2000);
    int64_t busiest_ns = 0, alive_ns = 0;
    for (const struct gw_thread_row *row = summary->threads; row < summary->threads + summary->thread_count; row++) {
        busiest_ns += row->totals.tid == 777 ? row->totals.cpu_estimate_ns : 0;
        alive_ns += row->totals.tid == 1 ? row->totals.cpu_max_ns : 0;
    }
    assert_int_equal(busiest_ns, 90000);
    assert_int_equal(alive_ns, 49998);
    gw_tally_fini(&tally);
}

static void a_trace_with_more_threads_than_fit_is_not_trusted(void **state)
{
    (void)state;
    struct gw_tally tally;
    gw_tally_init(&tally);
    tally.summary.events = 1;
    assert_true(gw_summary_is_trusted(gw_tally_close(&tally)));
    gw_tally_counters(&tally, &(struct gw_counters){ .of[GW_COUNTER_INSTANCES_DROPPED] = 1 });
    assert_false(gw_summary_is_trusted(gw_tally_close(&tally)));
    gw_tally_fini(&tally);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(threads_whose_exit_was_lost_are_freed_and_an_old_sleeper_is_not),
        cmocka_unit_test(a_thread_that_exits_is_freed_at_once),
        cmocka_unit_test(a_trace_with_more_threads_than_fit_is_not_trusted),
        cmocka_unit_test(the_verdict_keeps_the_top_threads_and_those_still_alive),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
