/* Reads a simulated lossy trace in one go, and again with restarts and reconnections at random moments. */
#include "tests/support/check.h"
#include "tests/support/tracer.h"
#include "transport/position.h"

#define CPUS 3
#define SEEDS 40
#define FALSE_ZERO_ONE_IN 8

static const struct variant {
    const char *name;
    bool restarts, rejoins, expires;
} variants[] = {
    { "a restart gives each event and gap once", true },
    { "so does a reconnection", false, true },
    { "and both together", true, true },
    { "packets that expire meanwhile are a detached gap", true, true, true },
};

struct stored {
    uint32_t cpu;
    uint8_t *bytes;
    size_t len;
};

/* The sums are of hashes, so they tell a repeat that makes up for an omission. */
struct totals {
    uint64_t events, event_sum, events_lost, gap_sum, detached_packets;
};

struct world {
    struct tracer tracer;
    GW_VECTOR(struct stored) packets;
    uint64_t random;
    struct gw_trace *trace;
    struct gw_stream *streams[CPUS];
    void *position;
    size_t position_len;
    struct totals totals;
};

static void on_sim_event(void *ctx, const struct sim_event *event)
{
    tracer_write(&((struct world *)ctx)->tracer, event);
}

static void on_packet(void *ctx, uint32_t cpu, const uint8_t *bytes, size_t len)
{
    struct world *world = ctx;
    *GW_PUSH(world->packets) = (struct stored){ cpu, memcpy(gw_alloc(len, 1), bytes, len), len };
}

static void bind(void *ctx, const struct gw_event_class *cls, struct gw_binding *binding)
{
    (void)ctx, (void)cls;
    *binding = (struct gw_binding){ .wanted = true, .models = 1 };
}

static void on_events(void *ctx, const struct gw_event *events, size_t count)
{
    for (const struct gw_event *event = events; event < events + count; event++) {
        ((struct world *)ctx)->totals.event_sum += gw_hash(event->cpu, (uint64_t)event->time_ns);
    }
}

static void on_open(void *ctx, const struct gw_trace_info *info, struct gw_sink *sink)
{
    (void)info;
    const struct world *world = ctx;
    struct gw_error err = { 0 };
    *sink = (struct gw_sink){ ctx, bind, on_events };
    if (world->position)
        assert_int_equal(gw_position_resume(world->trace, world->position, world->position_len, &err), 0);
}

static void on_gaps(void *ctx, const struct gw_gap *gaps, size_t count)
{
    struct totals *totals = &((struct world *)ctx)->totals;
    for (const struct gw_gap *gap = gaps; gap < gaps + count; gap++) {
        totals->gap_sum += gw_hash(gw_hash(gap->id, gap->events_lost), (uint64_t)gap->begin_ns);
        totals->events_lost += gap->events_lost == GW_COUNT_UNKNOWN ? 0 : gap->events_lost;
        totals->detached_packets += gap->cause == GW_GAP_DETACHED ? gap->packets_lost : 0;
    }
}

static void open_trace(struct world *world)
{
    struct gw_error err = { 0 };
    char *metadata = tracer_metadata(&world->tracer);
    world->trace = gw_trace_new(&(struct gw_trace_opts){ .ctx = world, .on_open = on_open, .on_gaps = on_gaps });
    assert_int_equal(gw_trace_add_metadata(world->trace, metadata, strlen(metadata), &err), 0);
    free(metadata);
    for (uint32_t cpu = 0; cpu < CPUS; cpu++)
        world->streams[cpu] = gw_trace_add_stream(world->trace, &(struct gw_stream_opts){ "stream", "channel", cpu });
}

static void close_trace(struct world *world)
{
    free(world->position);
    world->position = gw_position_save(world->trace, &world->position_len);
    world->totals.events += gw_trace_stats(world->trace)->events;
    gw_trace_free(world->trace);
}

static void give(struct world *world, size_t index)
{
    const struct stored *stored = &world->packets.at[index];
    struct gw_error err = { 0 };
    struct gw_packet *packet = gw_packet_new(stored->len);
    memcpy(packet->data, stored->bytes, stored->len);
    assert_int_equal(gw_decoder_read_packet(gw_trace_decoder(world->trace), packet->data, stored->len, stored->len,
                                            &packet->info, &err),
                     GW_DECODE_OK);
    if (gw_hash(2, index) % FALSE_ZERO_ONE_IN == 0)
        packet->info.discarded = 0;
    if (packet->info.end_ns >= gw_stream_wanted_from_ns(world->streams[stored->cpu]))
        gw_stream_push(world->streams[stored->cpu], packet);
    else
        gw_packet_unref(packet);
    gw_trace_run(world->trace, sim_random(&world->random, 60));
}

static struct totals read_trace(struct world *world, const struct variant *variant)
{
    const size_t count = world->packets.len;
    size_t first = 0, breaks = variant->restarts || variant->rejoins ? 12 : 0;
    world->totals = (struct totals){ 0 };
    open_trace(world);
    for (size_t next = 0; next < count;) {
        give(world, next++);
        if (!breaks || next < 4 * CPUS || sim_random(&world->random, (uint32_t)count / 2))
            continue;
        breaks--;
        if (variant->expires && next + 10 < count - 10 * CPUS)
            first = GW_MAX(first, next - 10 + sim_random(&world->random, 20));
        next = first;
        if (!variant->rejoins || (variant->restarts && breaks % 2)) {
            close_trace(world);
            open_trace(world);
        } else {
            for (uint32_t cpu = 0; cpu < CPUS; cpu++)
                gw_stream_rejoin(world->streams[cpu]);
        }
    }
    gw_trace_abandon(world->trace);
    close_trace(world);
    free(world->position);
    world->position = NULL;
    return world->totals;
}

static void test_variant(void **state)
{
    const struct variant *variant = *state;
    uint64_t detached_packets = 0;
    for (uint64_t seed = 1; seed <= SEEDS; seed++) {
        struct world world = { .random = seed << 32 };
        tracer_init(&world.tracer, &(struct tracer_opts){ seed, CPUS, 1024, UINT32_MAX, 1 + seed % 16, 30, false,
                                                          seed % 2, false, &world, on_packet });
        sim_run(&(struct sim_opts){ seed, CPUS, 8, 3000, &world, on_sim_event });
        tracer_finish(&world.tracer);
        const struct totals whole = read_trace(&world, &(struct variant){ 0 }), broken = read_trace(&world, variant);
        assert_int_equal(whole.events, world.tracer.events);
        detached_packets += broken.detached_packets;
        if (broken.detached_packets) {
            assert_in_range(broken.events, 1, whole.events);
            assert_in_range(broken.events_lost, 0, whole.events_lost);
        } else {
            assert_int_equal(broken.events, whole.events);
            assert_int_equal(broken.events_lost, whole.events_lost);
            assert_int_equal(broken.event_sum, whole.event_sum);
            assert_true(variant->expires || broken.gap_sum == whole.gap_sum);
        }
        for (size_t i = 0; i < world.packets.len; i++)
            free(world.packets.at[i].bytes);
        free(world.packets.at);
    }
    assert_int_equal(detached_packets > 0, variant->expires);
}

static void test_other_bytes_are_refused(void **state)
{
    (void)state;
    struct gw_error err = { 0 };
    size_t len;
    struct gw_trace *trace = gw_trace_new(&(struct gw_trace_opts){ 0 });
    uint8_t *bytes = gw_position_save(trace, &len);
    assert_int_equal(gw_position_resume(trace, bytes, len, &err), 0);
    assert_int_equal(gw_position_resume(trace, bytes, len - 1, &err), -1);
    assert_int_equal(gw_position_resume(trace, bytes, 0, &err), -1);
    bytes[4]++;
    assert_int_equal(gw_position_resume(trace, bytes, len, &err), -1);
    assert_contains(err.text, "newer gapwatch");
    free(bytes);
    gw_trace_free(trace);
}

int main(void)
{
    const struct CMUnitTest tests[] = { cmocka_unit_test(test_other_bytes_are_refused) };
    return RUN_ROWS(test_variant, variants) + cmocka_run_group_tests(tests, NULL, NULL);
}
