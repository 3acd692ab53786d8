/* Traces one simulated run twice, with loss and into a flight recorder, and holds the splice to what really happened.
 */
#include "core/file.h"
#include "tests/support/check.h"
#include "tests/support/tracer.h"
#include "transport/folder/folder.h"
#include "transport/splice/splice.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#define CPUS 3
#define THREADS 8
#define LANES (2 * THREADS + 1)
#define EVENTS 5000
#define STEP_NS 40000 /* So that a run outlasts the search for a twin. */
#define SCHEDULER_KINDS ((1U << SIM_IRQ_ENTRY) - 1)

static const struct variant {
    const char *name;
    enum gw_recovery_result result, or_else;
    uint32_t full_one_in, run_max;
    uint32_t recorded_kinds; /* 0 for all. */
    bool is_user, overwrites, has_timer, recorder_overwrites, recorder_filters;
} variants[] = {
    { "short overflows come back whole", GW_RECOVERY_WHOLE, GW_RECOVERY_WHOLE, 3, 4 },
    { "long overflows around a timer do", GW_RECOVERY_WHOLE, GW_RECOVERY_WHOLE, 2, 300, .has_timer = true },
    { "overwritten packets do", GW_RECOVERY_WHOLE, GW_RECOVERY_WHOLE, 5, .overwrites = true },
    { "threads that are held up and moved between their stamps do", GW_RECOVERY_WHOLE, GW_RECOVERY_WHOLE, 2, 100,
      .is_user = true },
    { "a recorder of the scheduler gives back only that", GW_RECOVERY_PARTIAL, GW_RECOVERY_PARTIAL, 3, 60,
      SCHEDULER_KINDS },
    { "a recorder that lacks packets is used only where it is whole", GW_RECOVERY_NOT_SPANNED, GW_RECOVERY_WHOLE, 3, 60,
      .recorder_overwrites = true },
    { "a recorder that lacks events is not believed", GW_RECOVERY_MISMATCHED, GW_RECOVERY_WHOLE, 3, 60,
      .recorder_filters = true },
};

struct session {
    struct tracer tracer;
    char *folder;
};

/* The events of one CPU, or in user space of one thread, as their kind and thread. */
struct lane {
    GW_VECTOR(uint32_t) happened, given;
};

struct world {
    const struct variant *variant;
    uint64_t random;
    bool is_recorder_first;
    struct session traced, recorder;
    struct lane lanes[LANES];
    int64_t last_ns;
    uint64_t results[GW_RECOVERY_RESULT_COUNT], recovered, holes;
    uint32_t hole_models;
};

static void write_file(const char *folder, const char *name, const void *bytes, size_t len)
{
    char *path = gw_format("%s/%s", folder, name);
    FILE *file = fopen(path, "ae");
    assert_true(file && fwrite(bytes, 1, len, file) == len && fclose(file) == 0);
    free(path);
}

static void on_packet(void *ctx, uint32_t cpu, const uint8_t *bytes, size_t len)
{
    write_file(((struct session *)ctx)->folder, (char[]){ 'c', '_', (char)('0' + cpu), 0 }, bytes, len);
}

static void open_session(struct session *session, const char *parent, const char *name, struct tracer_opts opts,
                         bool is_user)
{
    session->folder = gw_format("%s/%s", parent, name);
    assert_int_equal(mkdir(session->folder, S_IRWXU), 0);
    opts.cpus = CPUS;
    opts.has_tid_context = true;
    opts.ctx = session;
    opts.on_packet = on_packet;
    tracer_init(&session->tracer, &opts);
    char *text = tracer_metadata(&session->tracer);
    char *more =
        gw_format("%strace { uuid = \"%s\"; }; env { domain = \"%s\"; };\n", text, name, is_user ? "ust" : "kernel");
    write_file(session->folder, "metadata", more, strlen(more));
    free(more);
    free(text);
}

static struct lane *lane_of(struct world *world, uint32_t cpu, uint32_t tid)
{
    return &world->lanes[world->variant->is_user ? tid : cpu];
}

/* One of an event's two stamps. */
static void stamp(struct world *world, const struct sim_event *event, bool is_first)
{
    if (is_first != world->is_recorder_first) {
        tracer_write(&world->traced.tracer, event);
        *GW_PUSH(lane_of(world, event->cpu, event->tid)->happened) = event->kind << 8 | event->tid;
    } else if (!world->variant->recorder_filters || event->kind != SIM_READ_EXIT) {
        tracer_write(&world->recorder.tracer, event);
    }
}

static void on_sim_event(void *ctx, const struct sim_event *simulated)
{
    struct world *world = ctx;
    struct sim_event event = *simulated;
    for (int is_first = 1; is_first >= 0; is_first--) {
        /* The simulated timer always falls between two stamps, which at a slow pace hides a miscount for too long. */
        event.time_ns = world->last_ns +=
            2 + sim_random(&world->random, world->variant->has_timer ? STEP_NS / 10 : STEP_NS);
        stamp(world, &event, is_first);
    }
}

/* More threads than CPUs, each with few different payloads. Any can be taken off its CPU between two stamps. */
static void run_program(struct world *world)
{
    struct sim_event events[THREADS + 1];
    uint32_t stamps[THREADS + 1] = { 0 }, order[THREADS];
    for (uint32_t i = 0; i < THREADS; i++)
        order[i] = i + 1;
    for (uint32_t left = 2 * EVENTS; left;) {
        const uint32_t cpu = sim_random(&world->random, CPUS),
                       other = CPUS + sim_random(&world->random, THREADS - CPUS);
        const uint32_t tid = order[cpu];
        const bool is_first = stamps[tid] % 2 == 0;
        if (stamps[tid] < 2 * EVENTS / THREADS) {
            if (is_first)
                events[tid] = (struct sim_event){ .kind = SIM_IRQ_ENTRY + stamps[tid] / 2 % 2,
                                                  .tid = tid,
                                                  .detail = stamps[tid] / 2 % 5 };
            events[tid].cpu = cpu;
            events[tid].time_ns = world->last_ns += 1 + sim_random(&world->random, 4 * STEP_NS);
            stamp(world, &events[tid], is_first);
            stamps[tid]++;
            left--;
        }
        if (sim_random(&world->random, 20) == 0) {
            order[cpu] = order[other];
            order[other] = tid;
        }
    }
}

static void bind(void *ctx, const struct gw_event_class *cls, struct gw_binding *binding)
{
    (void)ctx;
    uint32_t kind = 0;
    while (strcmp(tracer_event_name(kind), cls->name) != 0)
        kind++;
    *binding = (struct gw_binding){ .wanted = true,
                                    .handler = kind,
                                    .models = SCHEDULER_KINDS >> kind & 1 ? 1 : 2,
                                    .text_bytes_max = 200,
                                    .slot_count = 1,
                                    .field_of_slot = { gw_event_class_find(cls, "tid", true) } };
}

static void on_events(void *ctx, const struct gw_event *events, size_t count)
{
    struct world *world = ctx;
    for (const struct gw_event *event = events; event < events + count; event++) {
        assert_true(event->time_ns >= world->last_ns);
        world->last_ns = event->time_ns;
        *GW_PUSH(lane_of(world, event->cpu, (uint32_t)event->slots[0].u)->given) =
            event->handler << 8 | (uint32_t)event->slots[0].u;
    }
}

static void on_hole(void *ctx, const struct gw_hole *hole)
{
    ((struct world *)ctx)->hole_models |= hole->gap ? hole->models : 0;
}

static void on_open(void *ctx, const struct gw_trace_info *info, struct gw_sink *sink)
{
    (void)info;
    *sink = (struct gw_sink){ ctx, bind, on_events, on_hole, on_hole };
}

static void on_spliced(void *ctx, const struct gw_spliced *spliced)
{
    struct world *world = ctx;
    world->results[spliced->result]++;
    world->recovered += spliced->events_recovered;
}

static void on_error(void *ctx, const struct gw_error *err)
{
    (void)ctx;
    fail_msg("%s", err->text);
}

static void splice(struct world *world)
{
    struct gw_error err = { 0 };
    struct gw_finder finder = { .on_error = on_error };
    struct gw_snapshots snapshots = { 0 };
    assert_int_equal(gw_finder_search(&finder, world->traced.folder, &err), 0);
    if (gw_snapshots_open(&snapshots, world->recorder.folder, &finder, &err) < 0)
        fail_msg("%s", err.text);
    struct gw_trace *trace =
        gw_trace_new(&(struct gw_trace_opts){ .ctx = world, .on_open = on_open, .on_error = on_error });
    gw_splice_new(trace, &(struct gw_splice_opts){ &snapshots, world, on_spliced });
    struct gw_folder *folder = gw_folder_open(finder.traces.at, trace);
    world->last_ns = 0;
    enum gw_trace_status status;
    while ((status = gw_trace_run(trace, 1 + sim_random(&world->random, 500))) == GW_TRACE_BUSY)
        continue;
    assert_int_equal(status, GW_TRACE_DONE);
    assert_int_equal(gw_trace_stats(trace)->events, world->traced.tracer.events);
    gw_trace_free(trace);
    gw_folder_free(folder);
    gw_snapshots_fini(&snapshots);
    gw_finder_fini(&finder);
}

/* Nothing is doubled or out of order, and no event of the given kinds is missing. Returns how many were given. */
static size_t check_lane(const struct lane *lane, uint32_t whole_kinds, uint64_t seed)
{
    size_t at = 0;
    for (size_t i = 0; i < lane->happened.len; i++) {
        if (at < lane->given.len && lane->given.at[at] == lane->happened.at[i])
            at++;
        else if (whole_kinds >> (lane->happened.at[i] >> 8) & 1)
            fail_msg("seed %" PRIu64 ": event %zu of a lane is missing", seed, i);
    }
    if (at != lane->given.len)
        fail_msg("seed %" PRIu64 ": event %zu of a lane did not happen there", seed, at);
    return at;
}

static void run_seed(const struct variant *variant, uint64_t seed, uint64_t results[GW_RECOVERY_RESULT_COUNT])
{
    char parent[] = "/tmp/gapwatch-test-XXXXXX";
    assert_non_null(mkdtemp(parent));
    struct world world = { variant, seed << 32, .is_recorder_first = seed % 2, .last_ns = GW_NS_PER_S };
    open_session(&world.traced, parent, "traced",
                 (struct tracer_opts){ .seed = seed,
                                       .packet_bytes = 1024,
                                       .kinds = UINT32_MAX,
                                       .full_one_in = variant->full_one_in,
                                       .run_max = variant->run_max,
                                       .overwrites = variant->overwrites,
                                       .has_timer = variant->has_timer },
                 variant->is_user);
    open_session(&world.recorder, parent, "snapshot-1",
                 (struct tracer_opts){ .seed = ~seed,
                                       .packet_bytes = 4096,
                                       .kinds = variant->recorded_kinds ? variant->recorded_kinds : UINT32_MAX,
                                       .full_one_in = variant->recorder_overwrites ? 4 : 0,
                                       .overwrites = true,
                                       .has_timer = true },
                 variant->is_user);
    /* The recorder runs from before the trace until after it. */
    for (uint32_t cpu = 0; cpu < CPUS; cpu++)
        tracer_write(&world.recorder.tracer, &(struct sim_event){ ++world.last_ns, SIM_EXIT, cpu });
    if (variant->is_user)
        run_program(&world);
    else
        sim_run(&(struct sim_opts){ seed, CPUS, THREADS, EVENTS, &world, on_sim_event });
    world.traced.tracer.now_ns = ++world.last_ns;
    world.recorder.tracer.now_ns = world.last_ns + 2;
    tracer_finish(&world.traced.tracer);
    tracer_finish(&world.recorder.tracer);
    splice(&world);

    const bool is_whole = variant->result == GW_RECOVERY_WHOLE;
    size_t given = 0;
    for (struct lane *lane = world.lanes; lane < world.lanes + LANES; lane++) {
        given += check_lane(lane, is_whole ? UINT32_MAX : variant->recorded_kinds, seed);
        free(lane->happened.at);
        free(lane->given.at);
    }
    assert_int_equal(given, world.traced.tracer.events + world.recovered);
    assert_int_equal(world.hole_models, is_whole ? 0 : variant->recorded_kinds ? 2 : 3);
    for (size_t i = 0; i < GW_RECOVERY_RESULT_COUNT; i++)
        results[i] += world.results[i];
    gw_folder_remove(parent);
    free(world.traced.folder);
    free(world.recorder.folder);
}

static void run_variant(void **state)
{
    const struct variant *variant = *state;
    const char *seeds = getenv("GAPWATCH_SEEDS");
    uint64_t results[GW_RECOVERY_RESULT_COUNT] = { 0 };
    for (uint64_t seed = 1; seed <= (seeds ? strtoull(seeds, NULL, 10) : 20); seed++)
        run_seed(variant, seed, results);
    /* A break can part the twins of the event at a gap's edge. */
    results[GW_RECOVERY_MISMATCHED] *= !variant->recorder_overwrites;
    for (enum gw_recovery_result result = 0; result < GW_RECOVERY_RESULT_COUNT; result++)
        if ((results[result] > 0) != (result == variant->result || result == variant->or_else))
            fail_msg("%" PRIu64 " losses were %s", results[result], gw_recovery_result_name(result));
}

int main(void)
{
    return RUN_ROWS(run_variant, variants);
}
