/* Simulates a host, loses events as the tracer does or removes them as a session's settings can, and holds everything
 * that gapwatch calls certain to the truth. */
#include "fsm/tracker.h"
#include "tests/support/check.h"
#include "tests/support/tracer.h"
#include "transport/trace.h"

#include <inttypes.h>
#include <stdio.h>

#define CPUS_MAX 4
#define THREADS 8
#define IDS (2 * THREADS + 1)
#define ALL_KINDS UINT32_MAX
#define EVENTS 6000
#define SLOWDOWN 500 /* With a removal, so that a trace lasts a few seconds. */

/* Ways for events to go missing that no counter shows. */
enum removal { NO_REMOVAL, FILTER, TRACKER, DISABLED, PAUSE, MISSING_STREAM, FULL_END };

enum model { THREAD, CPU, SYSCALL, IRQ, MODEL_COUNT };
static const char *const model_names[] = { "thread", "cpu", "syscall", "irq" };

/* From this time on, an instance is in this state. A NULL state is a thread that does not exist. */
struct change {
    int64_t time_ns;
    const char *state;
    int64_t detail;
};

struct timeline {
    GW_VECTOR(struct change) truth;
    int64_t given_until_ns;
};

static const struct variant {
    const char *name;
    uint32_t kinds, full_one_in, run_max;
    bool overwrites, has_timer, has_tid_context;
    enum removal removal;
} variants[] = {
    { "with no loss, nothing is incoherent or inferred", ALL_KINDS, 0, 0, false, true },
    { "short overflows", ALL_KINDS, 3, 4 },
    { "long overflows", ALL_KINDS, 4, 300 },
    { "an overflow in every packet", ALL_KINDS, 1, 40, false, true },
    { "overflows around a live timer", ALL_KINDS, 3, 60, false, true },
    { "overwritten packets", ALL_KINDS, 5, 0, true },
    { "with the context tid", ALL_KINDS, 3, 60, false, true, true },
    { "with sched_waking for wake-ups", ~(1U << SIM_WAKEUP), 3, 60 },
    { "with no fork or exit events", ~(1U << SIM_FORK | 1U << SIM_EXIT), 3, 60 },
    { "with sched_switch alone", 1U << SIM_SWITCH, 3, 20 },
    { "with no scheduler events", ~0U << SIM_IRQ_ENTRY, 3, 60, false, false, true },
};

static const struct variant removals[] = {
    { "a filter", ALL_KINDS, .removal = FILTER },
    { "a process tracker", ALL_KINDS, .removal = TRACKER },
    { "a filter, and overflows", ALL_KINDS, 5, 40, .removal = FILTER },
    { "events that are disabled for a while", ALL_KINDS, .removal = DISABLED },
    { "a pause", ALL_KINDS, .removal = PAUSE },
    { "a missing stream", ALL_KINDS, .removal = MISSING_STREAM },
    { "a stream that ends at a full packet", ALL_KINDS, .removal = FULL_END },
};

struct world {
    uint64_t seed;
    enum gw_strategy strategy;
    struct tracer tracer;
    struct gw_trace *trace;
    struct gw_stream *streams[CPUS_MAX];
    struct gw_tracker *tracker;
    struct timeline timelines[MODEL_COUNT][IDS];
    int64_t cpu_given_until_ns[CPUS_MAX];
    GW_VECTOR(struct gw_thread_totals) totals;
    uint64_t events_lost, packets_lost, findings, unexplained;
    enum removal removal;
    bool is_finished;
    uint32_t withdrawn;
    /* What is removed: the threads that are kept, or the kinds that are not, between two numbers of events. */
    uint32_t chosen;
    uint64_t events, from, until;
    bool has_ended_full;
    int64_t certain_ns, wrong_ns;
};

#define CHECK(condition, what, id, time_ns)                                                                          \
    do {                                                                                                             \
        if (!(condition))                                                                                            \
            fail_msg("seed %" PRIu64 ", strategy %d: %s, for %" PRId64 " at %" PRId64, world->seed, world->strategy, \
                     what, (int64_t)(id), (int64_t)(time_ns));                                                       \
    } while (0)

static void change(struct world *world, enum model model, uint32_t id, int64_t time_ns, const char *state,
                   int64_t detail)
{
    if (id || model == CPU || model == IRQ)
        *GW_PUSH(world->timelines[model][id].truth) = (struct change){ time_ns, state, detail };
}

static void draw_removal(struct world *world)
{
    static const uint32_t groups[] = { 1U << SIM_SWITCH, 1U << SIM_WAKING | 1U << SIM_WAKEUP, ~0U << SIM_READ_ENTRY,
                                       1U << SIM_IRQ_ENTRY | 1U << SIM_IRQ_EXIT };
    uint64_t random = world->seed << 32;
    world->from = EVENTS / 10 + sim_random(&random, EVENTS / 2);
    world->until = world->from + 100 + sim_random(&random, world->removal == PAUSE ? EVENTS / 4 : EVENTS);
    world->chosen = world->removal == DISABLED ? groups[sim_random(&random, GW_COUNT(groups))]
                                               : (sim_random(&random, 1U << IDS) | 1U << 1) & ~1U;
}

static bool is_removed(struct world *world, const struct sim_event *event)
{
    const bool is_during = ++world->events >= world->from && world->events < world->until;
    if (world->removal == PAUSE && world->events == world->from)
        tracer_stop(&world->tracer);
    const uint32_t named = 1U << event->other | (event->kind == SIM_SWITCH ? 1U << event->tid : 0);
    switch (world->removal) {
    case FILTER:
        return event->kind <= SIM_WAKEUP_NEW && !(world->chosen & named);
    case TRACKER:
        return !(world->chosen >> event->tid & 1);
    case DISABLED:
        return is_during && world->chosen >> event->kind & 1;
    case PAUSE:
        return is_during;
    default:
        return false;
    }
}

static void note_truth(struct world *world, const struct sim_event *event)
{
    const int64_t now_ns = event->time_ns;
    const enum sim_kind wake = world->tracer.opts.kinds >> SIM_WAKEUP & 1 ? SIM_WAKEUP : SIM_WAKING;
    if (event->kind == SIM_SWITCH) {
        const char *left = event->detail == SIM_PREEMPTED ? "runnable" : event->detail == SIM_ASLEEP ? "blocked" : NULL;
        change(world, THREAD, event->tid, now_ns, left, -1);
        change(world, THREAD, event->other, now_ns, "running", event->cpu);
        change(world, CPU, event->cpu, now_ns, event->other ? "busy" : "idle",
               event->other ? (int64_t)event->other : -1);
    } else if (event->kind == wake || event->kind == SIM_WAKEUP_NEW) {
        change(world, THREAD, event->other, now_ns, "runnable", -2);
    } else if (event->kind == SIM_IRQ_ENTRY || event->kind == SIM_IRQ_EXIT) {
        const bool enters = event->kind == SIM_IRQ_ENTRY;
        change(world, IRQ, event->cpu, now_ns, enters ? "irq" : "none", enters ? (int64_t)event->detail : -1);
    } else if (event->kind >= SIM_READ_ENTRY) {
        const int64_t call = event->kind == SIM_READ_ENTRY ? 'r' : event->kind == SIM_OPEN_ENTRY ? 'o' : -1;
        change(world, SYSCALL, event->tid, now_ns, call < 0 ? "none" : "syscall", call);
    }
}

static void on_sim_event(void *ctx, const struct sim_event *simulated)
{
    struct world *world = ctx;
    struct sim_event copy = *simulated, *event = &copy;
    if (world->removal)
        event->time_ns = GW_NS_PER_S + (event->time_ns - GW_NS_PER_S) * SLOWDOWN;
    if (world->removal && event->kind >= SIM_WAKING && event->kind <= SIM_WAKEUP_NEW)
        event->detail = 1 + event->other % world->tracer.opts.cpus;
    note_truth(world, event);
    if (!is_removed(world, event))
        tracer_write(&world->tracer, event);
}

/* Packets arrive as they would live: each when it closes. */
static void on_packet(void *ctx, uint32_t cpu, const uint8_t *bytes, size_t len)
{
    struct world *world = ctx;
    struct gw_error err = { 0 };
    if (!world->streams[cpu] || (!cpu && world->has_ended_full))
        return;
    world->has_ended_full |= world->removal == FULL_END && !cpu && world->events >= world->from;
    struct gw_packet *packet = gw_packet_new(len);
    memcpy(packet->data, bytes, len);
    assert_int_equal(
        gw_decoder_read_packet(gw_trace_decoder(world->trace), packet->data, len, len, &packet->info, &err),
        GW_DECODE_OK);
    gw_stream_push(world->streams[cpu], packet);
    gw_trace_run(world->trace, SIZE_MAX);
}

static size_t change_at(const struct timeline *timeline, int64_t time_ns)
{
    size_t low = 0, high = timeline->truth.len;
    while (high - low > 1) {
        const size_t middle = (low + high) / 2;
        *(timeline->truth.at[middle].time_ns <= time_ns ? &low : &high) = middle;
    }
    return low;
}

static void on_interval(void *ctx, const struct gw_interval *interval)
{
    struct world *world = ctx;
    enum model model = THREAD;
    while (strcmp(model_names[model], interval->subject.model) != 0)
        model++;
    const int64_t id = model == CPU || model == IRQ ? interval->subject.cpu : interval->subject.tid;
    const int64_t begin_ns = interval->begin_ns;
    struct timeline *timeline = &world->timelines[model][id];
    CHECK(begin_ns >= timeline->given_until_ns && begin_ns < interval->end_ns, "intervals overlap", id, begin_ns);
    timeline->given_until_ns = interval->end_ns;
    const bool runs = model == THREAD && interval->subject.cpu != GW_NONE;
    if (runs) {
        CHECK(begin_ns >= world->cpu_given_until_ns[interval->subject.cpu], "two threads share a CPU", id, begin_ns);
        world->cpu_given_until_ns[interval->subject.cpu] = interval->end_ns;
    }
    if (interval->certainty == GW_INFERRED)
        CHECK(interval->confidence > 0 && interval->confidence < 1, "a guess has no honest confidence", id, begin_ns);
    if (interval->certainty != GW_CERTAIN)
        return;
    const struct gw_datum *datum = &interval->detail;
    const int64_t detail = runs                             ? (int64_t)interval->subject.cpu
                           : datum->kind == GW_FIELD_TEXT   ? datum->value.text[0]
                           : datum->kind == GW_FIELD_SIGNED ? datum->value.i
                                                            : -1;
    world->certain_ns += interval->end_ns - begin_ns;
    for (size_t at = change_at(timeline, begin_ns); at < timeline->truth.len; at++) {
        const struct change *truth = &timeline->truth.at[at];
        const int64_t end_ns =
            at + 1 < timeline->truth.len ? GW_MIN(truth[1].time_ns, interval->end_ns) : interval->end_ns;
        if (truth->time_ns >= interval->end_ns)
            break;
        if (!truth->state || strcmp(truth->state, interval->state) != 0 || GW_MAX(truth->detail, -1) != detail)
            world->wrong_ns += end_ns - GW_MAX(truth->time_ns, begin_ns);
    }
    CHECK(world->removal || !world->wrong_ns, model_names[model], id, begin_ns);
}

static void on_incoherence(void *ctx, const struct gw_incoherence *incoherence)
{
    struct world *world = ctx;
    world->findings++;
    world->unexplained += !incoherence->gap;
    CHECK(incoherence->gap || (world->removal && world->removal < PAUSE), "an incoherence has no gap",
          incoherence->subject.tid, incoherence->time_ns);
}

static void on_inferred(void *ctx, const struct gw_inferred *inferred)
{
    struct world *world = ctx;
    const struct gw_guess *guess = &inferred->guess;
    world->findings++;
    CHECK((guess->gap || world->removal) && guess->evidence && guess->confidence > 0 && guess->confidence < 1 &&
              guess->earliest_ns <= guess->time_ns && guess->time_ns <= guess->latest_ns,
          inferred->name, inferred->subject.tid, guess->time_ns);
}

static void on_thread(void *ctx, const struct gw_thread_totals *totals)
{
    *GW_PUSH(((struct world *)ctx)->totals) = *totals;
}

static void on_withdrawn(void *ctx, const char *model)
{
    const struct world *world = ctx;
    CHECK(world->removal, model, 0, 0);
}

static void on_open(void *ctx, const struct gw_trace_info *info, struct gw_sink *sink)
{
    struct world *world = ctx;
    world->tracker = gw_tracker_new(&(struct gw_tracker_opts){
        .info = info,
        .strategy = world->strategy,
        .horizon_ns = world->seed % 3 && !world->removal ? 4 * GW_NS_PER_MS : 0,
        .period_ns = world->seed % 2 ? 3 * GW_NS_PER_MS * (world->removal ? SLOWDOWN : 1) : 0,
        .is_finished = world->is_finished,
        .withdrawn = world->withdrawn,
        .listener = { world, on_interval, on_incoherence, on_inferred, on_thread, on_withdrawn } });
    *sink = gw_tracker_sink(world->tracker);
}

static void on_gaps(void *ctx, const struct gw_gap *gaps, size_t count)
{
    struct world *world = ctx;
    for (size_t i = 0; i < count; i++) {
        world->events_lost += gaps[i].events_lost == GW_COUNT_UNKNOWN ? 0 : gaps[i].events_lost;
        world->packets_lost += gaps[i].packets_lost;
    }
}

static void check_cpu_time(const struct world *world, const struct gw_thread_totals *totals)
{
    const struct timeline *timeline = &world->timelines[THREAD][totals->tid];
    int64_t ran_ns = 0;
    for (size_t at = change_at(timeline, totals->begin_ns); at < timeline->truth.len; at++) {
        const struct change *truth = &timeline->truth.at[at];
        const int64_t end_ns = at + 1 < timeline->truth.len ? GW_MIN(truth[1].time_ns, totals->end_ns) : totals->end_ns;
        if (truth->detail >= 0)
            ran_ns += GW_MAX(end_ns - GW_MAX(truth->time_ns, totals->begin_ns), 0);
    }
    CHECK(totals->cpu_min_ns <= ran_ns && ran_ns <= totals->cpu_max_ns &&
              totals->cpu_min_ns <= totals->cpu_estimate_ns && totals->cpu_estimate_ns <= totals->cpu_max_ns,
          "the CPU time is out of bounds", totals->tid, totals->begin_ns);
}

/* A thread that lived and died inside a gap has no report. */
static bool is_reported(const struct world *world, uint32_t tid, int64_t time_ns)
{
    for (const struct gw_thread_totals *totals = world->totals.at; totals < world->totals.at + world->totals.len;
         totals++)
        if (totals->tid == tid && totals->begin_ns <= time_ns && time_ns <= totals->end_ns)
            return true;
    return false;
}

static void check_latency(const struct world *world, uint32_t tid)
{
    const struct timeline *timeline = &world->timelines[THREAD][tid];
    int64_t worst_ns = 0, certain_ns = 0, possible_ns = -1, covered_until_ns = 0;
    for (const struct gw_thread_totals *totals = world->totals.at; totals < world->totals.at + world->totals.len;
         totals++) {
        if (totals->tid != tid)
            continue;
        certain_ns = GW_MAX(certain_ns, totals->latency_certain_ns);
        possible_ns = GW_MAX(possible_ns, totals->latency_possible_ns);
        covered_until_ns = totals->end_ns;
    }
    for (size_t at = 0; at < timeline->truth.len; at++) {
        const struct change *truth = &timeline->truth.at[at];
        const int64_t end_ns =
            at + 1 < timeline->truth.len ? GW_MIN(truth[1].time_ns, covered_until_ns) : covered_until_ns;
        if (truth->detail == -2 && end_ns - truth->time_ns > worst_ns && is_reported(world, tid, truth->time_ns))
            worst_ns = end_ns - truth->time_ns;
    }
    CHECK(possible_ns < 0 || (certain_ns <= worst_ns && worst_ns <= possible_ns), "the latency is out of bounds", tid,
          worst_ns);
}

static void play(struct world *world, const struct variant *variant)
{
    const uint32_t cpus = GW_MAX(1 + (uint32_t)(world->seed % CPUS_MAX), variant->removal > PAUSE ? 2 : 1);
    world->removal = variant->removal;
    draw_removal(world);
    for (uint32_t id = 0; id < IDS; id++)
        for (enum model model = THREAD; model < MODEL_COUNT; model++)
            change(world, model, id, 0, model == THREAD ? "blocked" : model == CPU ? "idle" : "none", -1);
    tracer_init(&world->tracer,
                &(struct tracer_opts){ world->seed, cpus, world->removal ? 4096 : 2048, variant->kinds,
                                       variant->full_one_in, variant->run_max, variant->overwrites, variant->has_timer,
                                       variant->has_tid_context, world, on_packet });
    struct gw_error err = { 0 };
    char *metadata = tracer_metadata(&world->tracer);
    world->trace = gw_trace_new(&(struct gw_trace_opts){ .ctx = world, .on_open = on_open, .on_gaps = on_gaps });
    assert_int_equal(gw_trace_add_metadata(world->trace, metadata, strlen(metadata), &err), 0);
    free(metadata);
    for (uint32_t cpu = world->removal == MISSING_STREAM; cpu < cpus; cpu++)
        world->streams[cpu] = gw_trace_add_stream(world->trace, &(struct gw_stream_opts){ "stream", "channel", cpu });
    sim_run(&(struct sim_opts){ world->seed, cpus, THREADS, EVENTS, world, on_sim_event });
    tracer_finish(&world->tracer);
    for (uint32_t cpu = world->removal == MISSING_STREAM; cpu < cpus; cpu++)
        gw_stream_end(world->streams[cpu]);
    assert_int_equal(gw_trace_run(world->trace, SIZE_MAX), GW_TRACE_DONE);
    gw_tracker_finish(world->tracker, gw_trace_stats(world->trace)->last_ns);
}

static void check_totals(const struct world *world, const struct variant *variant)
{
    assert_int_equal(gw_trace_stats(world->trace)->events, world->tracer.events);
    assert_int_equal(world->events_lost, world->tracer.events_lost);
    assert_int_equal(world->packets_lost, world->tracer.packets_lost);
    assert_int_equal(world->findings > 0, variant->full_one_in > 0);
    for (size_t i = 0; i < world->totals.len; i++)
        check_cpu_time(world, &world->totals.at[i]);
    for (uint32_t tid = 1; tid < IDS; tid++)
        check_latency(world, tid);
    /* Calling nothing certain would pass all the rest. */
    struct gw_model_status models[GW_MODELS_MAX];
    gw_tracker_models(world->tracker, models);
    const struct gw_model_status *model = &models[variant->kinds >> SIM_SWITCH & 1 ? CPU : IRQ];
    assert_true(model->certain_ns > (variant->full_one_in ? 0.15 : 0.999) * model->total_ns);
}

static void free_world(struct world *world)
{
    for (size_t i = 0; i < (size_t)MODEL_COUNT * IDS; i++)
        free(world->timelines[i / IDS][i % IDS].truth.at);
    free(world->totals.at);
    gw_tracker_free(world->tracker);
    gw_trace_free(world->trace);
}

static uint64_t seed_count(void)
{
    const char *wanted = getenv("GAPWATCH_SEEDS");
    return wanted ? strtoull(wanted, NULL, 10) : 12;
}

static void test_variant(void **state)
{
    for (uint64_t run = 0; run < 2 * seed_count(); run++) {
        struct world world = { .seed = run / 2, .strategy = run % 2 ? GW_STRATEGY_BEST : GW_STRATEGY_THESIS };
        play(&world, *state);
        check_totals(&world, *state);
        free_world(&world);
    }
}

static void check_removal(const struct world *world)
{
    const struct gw_doubts of_models = gw_tracker_doubts(world->tracker);
    if (world->removal == MISSING_STREAM)
        assert_true(gw_doubts_have(&of_models, GW_DOUBT_CPU_UNOBSERVED));
    if (world->removal >= PAUSE)
        assert_true(world->certain_ns > 0);
    /* A hole needs no contradiction. Anything else that leaves none, or is watched live, can only be measured. */
    if (world->removal < PAUSE && !(world->is_finished && world->unexplained))
        return;
    CHECK(!world->wrong_ns, "a certain interval is wrong", 0, world->wrong_ns);
    for (size_t i = 0; i < world->totals.len; i++)
        check_cpu_time(world, &world->totals.at[i]);
}

/* Each seed is read as `analyze` does it, twice, and once as `watch` does. */
static void test_removal(void **state)
{
    const struct variant *variant = *state;
    uint64_t noticed = 0;
    int64_t span_ns = 0, wrong_live_ns = 0, wrong_unnoticed_ns = 0;
    for (uint64_t seed = 0; seed < seed_count(); seed++) {
        struct world first = { .seed = seed, .strategy = GW_STRATEGY_THESIS, .is_finished = true };
        struct world second = { .seed = seed, .is_finished = true }, live = { .seed = seed };
        play(&first, variant);
        second.withdrawn = gw_tracker_withdrawn(first.tracker);
        play(&second, variant);
        play(&live, variant);
        check_removal(&second);
        check_removal(&live);
        const struct gw_trace_stats *stats = gw_trace_stats(second.trace);
        noticed += second.unexplained || stats->counters.of[GW_COUNTER_TRACER_PAUSES] || stats->doubts.found ||
                   gw_tracker_doubts(second.tracker).found;
        span_ns += second.tracer.now_ns - GW_NS_PER_S;
        wrong_unnoticed_ns += second.wrong_ns;
        wrong_live_ns += live.wrong_ns;
        free_world(&first);
        free_world(&second);
        free_world(&live);
    }
    assert_true(2 * noticed > seed_count());
    printf("%s: %" PRIu64 " of %" PRIu64 " noticed; of %.1f s, wrong and certain: %.3f s on disk, %.3f s live\n",
           variant->name, noticed, seed_count(), (double)span_ns / 1e9, (double)wrong_unnoticed_ns / 1e9,
           (double)wrong_live_ns / 1e9);
}

int main(void)
{
    return RUN_ROWS(test_variant, variants) + RUN_ROWS(test_removal, removals);
}
