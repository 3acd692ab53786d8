/* A viewer's pace, against a relay that has one packet for each period of its clock, in every stream. */
#include "tests/support/check.h"
#include "transport/live/viewer.h"

#include <stdio.h>

#define STREAMS 4
#define METADATA_ID STREAMS
#define PERIOD_MS 100
#define HEADER_BYTES 56
#define PACKET_BYTES 65536
#define STREAM_NAME_AT 4116
#define STREAM_BYTES 4371

static const char metadata[] =
    "typealias integer { size = 8; } := u8; typealias integer { size = 64; } := u64; trace { byte_order = be; };"
    "stream { packet.context := struct { u64 timestamp_begin; u64 timestamp_end; u64 content_size; u64 packet_size;"
    "  u64 packet_seq_num; u64 cpu_id; u64 events_discarded; }; event.header := struct { u64 timestamp; }; };"
    "event { name = filler; id = 0; fields := struct { u8 bytes[65472]; }; };";

static struct world {
    struct gw_viewer *viewer;
    struct gw_fetch_buffer buffer;
    struct gw_trace *trace;
    uint64_t now_ms, next[STREAMS], first_lossy, events_lost, misses;
    bool has_sent_metadata;
    GW_VECTOR(uint8_t) replies;
} world;

static uint8_t *reply(size_t len)
{
    GW_RESERVE(world.replies, world.replies.len + len);
    world.replies.len += len;
    return memset(world.replies.at + world.replies.len - len, 0, len);
}

static void put(uint8_t *at, uint64_t value, unsigned bytes)
{
    while (bytes--)
        *at++ = (uint8_t)(value >> 8 * bytes);
}

static void reply_streams(void)
{
    put(reply(4), GW_STATUS_OK, 4);
    put(reply(4), STREAMS + 1, 4);
    for (unsigned id = 0; id <= METADATA_ID; id++) {
        uint8_t *at = reply(STREAM_BYTES);
        put(at, id, 8);
        put(at + 16, id == METADATA_ID, 4);
        snprintf((char *)at + STREAM_NAME_AT, STREAM_BYTES - STREAM_NAME_AT, "channel_%u", id);
    }
}

static void reply_index(uint64_t stream)
{
    uint8_t *at = reply(64);
    const bool has_packet = world.next[stream] < world.now_ms / PERIOD_MS;
    put(at, world.next[stream] * PACKET_BYTES, 8);
    put(at + 16, 8 * PACKET_BYTES, 8);
    put(at + 32, (world.next[stream] + 1) * PERIOD_MS * GW_NS_PER_MS, 8);
    put(at + 56, has_packet ? GW_STATUS_OK : GW_INDEX_RETRY, 4);
    world.next[stream] += has_packet;
}

static void reply_packet(uint64_t stream, uint64_t sequence)
{
    const uint64_t begin_ns = sequence * PERIOD_MS * GW_NS_PER_MS, end_ns = begin_ns + PERIOD_MS * GW_NS_PER_MS;
    const uint64_t header[] = {
        begin_ns, end_ns, 8 * PACKET_BYTES, 8 * PACKET_BYTES, sequence, stream, sequence >= world.first_lossy
    };
    put(reply(4), GW_STATUS_OK, 4);
    put(reply(8), PACKET_BYTES, 4);
    uint8_t *at = reply(PACKET_BYTES);
    for (size_t i = 0; i < GW_COUNT(header); i++)
        put(at + 8 * i, header[i], 8);
    put(at + HEADER_BYTES, begin_ns, 8);
}

static void answer(const struct gw_request *request)
{
    if (request->command == GW_CMD_CONNECT) {
        put(reply(20) + 8, UINT64_C(2) << 32 | 13, 8);
    } else if (request->command == GW_CMD_ATTACH) {
        reply_streams();
    } else if (request->command == GW_CMD_NEXT_INDEX) {
        reply_index(request->id);
    } else if (request->command == GW_CMD_GET_PACKET) {
        reply_packet(request->id, request->offset / PACKET_BYTES);
    } else if (request->command == GW_CMD_GET_METADATA) {
        const size_t len = world.has_sent_metadata ? 0 : strlen(metadata);
        put(reply(8), len, 8);
        put(reply(4), GW_STATUS_OK + world.has_sent_metadata, 4);
        memcpy(reply(len), metadata, len);
        world.has_sent_metadata = true;
    } else {
        put(reply(request->command == GW_CMD_NEW_STREAMS ? 8 : 4), GW_STATUS_OK, 4);
    }
}

/* Answers until the viewer asks no more, and returns the number of round trips. */
static unsigned exchange(void)
{
    struct gw_wire *wire = gw_viewer_wire(world.viewer);
    unsigned trips = 0;
    for (; !gw_wire_is_idle(wire); trips++) {
        world.replies.len = wire->out.len = 0;
        for (size_t i = wire->answered; i < wire->sent.len; i++)
            answer(&wire->sent.at[i]);
        assert_int_equal(gw_wire_receive(wire, world.replies.at, world.replies.len), 0);
    }
    return trips;
}

static void poll_after(uint64_t periods)
{
    world.now_ms += periods * PERIOD_MS;
    gw_viewer_poll(world.viewer, world.now_ms, (int64_t)world.now_ms * GW_NS_PER_MS);
}

static void catch_up(void)
{
    while (exchange() + gw_viewer_work(world.viewer, 1) || !gw_wire_is_idle(gw_viewer_wire(world.viewer)))
        assert_in_range(world.buffer.used_bytes, 0, GW_FETCH_BYTES_MAX + 3 * STREAMS * PACKET_BYTES);
}

static void bind_nothing(void *ctx, const struct gw_event_class *cls, struct gw_binding *binding)
{
    (void)ctx, (void)cls;
    *binding = (struct gw_binding){ 0 };
}

static void on_open(void *ctx, const struct gw_trace_info *info, struct gw_sink *sink)
{
    (void)ctx, (void)info;
    *sink = (struct gw_sink){ NULL, bind_nothing };
}

static void on_gaps(void *ctx, const struct gw_gap *gaps, size_t count)
{
    (void)ctx;
    for (size_t i = 0; i < count; i++)
        world.events_lost += gaps[i].events_lost == GW_COUNT_UNKNOWN ? 0 : gaps[i].events_lost;
}

static struct gw_trace *open_trace(void *ctx)
{
    (void)ctx;
    return world.trace = gw_trace_new(&(struct gw_trace_opts){ .on_open = on_open, .on_gaps = on_gaps });
}

static void close_trace(void *ctx, struct gw_trace *trace)
{
    (void)ctx;
    gw_trace_free(trace);
}

static void on_missed(void *ctx, const struct gw_gap *gap)
{
    (void)ctx;
    world.misses += gap->cause == GW_GAP_DETACHED && gap->cpu == GW_NONE;
}

static void on_attached(void *ctx)
{
    (void)ctx;
}

static uint64_t periods_analysed(void)
{
    return gw_trace_stats(world.trace)->events / STREAMS;
}

static int attach(void **state)
{
    (void)state;
    world = (struct world){ .first_lossy = UINT64_MAX };
    world.viewer =
        gw_viewer_new(&(struct gw_viewer_opts){ 1, "host/session", PERIOD_MS * GW_NS_PER_MS, false, &world.buffer, NULL,
                                                on_attached, open_trace, close_trace, on_missed });
    poll_after(1);
    catch_up();
    return !gw_viewer_status(world.viewer)->is_caught_up || periods_analysed() != 1;
}

static int detach(void **state)
{
    (void)state;
    gw_viewer_free(world.viewer);
    free(world.replies.at);
    return world.buffer.used_bytes != 0;
}

static void test_a_round_trip_serves_every_stream(void **state)
{
    (void)state;
    poll_after(0);
    assert_int_equal(exchange(), 1);
    poll_after(20);
    assert_int_equal(exchange(), 1 + 20);
}

static void test_a_loss_is_reported_before_the_events_ahead_of_it_are_analysed(void **state)
{
    (void)state;
    world.first_lossy = 50;
    poll_after(60);
    exchange();
    assert_int_equal(world.events_lost, STREAMS);
    assert_int_equal(periods_analysed(), 1);
}

static void test_fetching_waits_at_a_full_buffer_and_leaves_nothing_out(void **state)
{
    (void)state;
    poll_after(300);
    exchange();
    assert_in_range(world.next[0], GW_FETCH_BYTES_MAX / PACKET_BYTES / STREAMS - 2, 100);
    catch_up();
    assert_int_equal(periods_analysed(), 301);
}

static void test_lag_counts_the_time_that_the_process_stood_still(void **state)
{
    (void)state;
    poll_after(300);
    gw_viewer_work(world.viewer, 1);
    exchange();
    gw_viewer_work(world.viewer, 1);
    poll_after(0);
    assert_in_range(gw_viewer_status(world.viewer)->lag_ms, 298 * PERIOD_MS, 300 * PERIOD_MS);
    catch_up();
    poll_after(0);
    assert_int_equal(gw_viewer_status(world.viewer)->lag_ms, 0);
}

static void test_giving_up_covers_the_streams_that_were_never_listed(void **state)
{
    (void)state;
    gw_viewer_give_up(world.viewer);
    assert_int_equal(world.misses, 1);
}

#define ATTACHED(test) cmocka_unit_test_setup_teardown(test, attach, detach)

int main(void)
{
    const struct CMUnitTest tests[] = {
        ATTACHED(test_a_round_trip_serves_every_stream),
        ATTACHED(test_a_loss_is_reported_before_the_events_ahead_of_it_are_analysed),
        ATTACHED(test_fetching_waits_at_a_full_buffer_and_leaves_nothing_out),
        ATTACHED(test_lag_counts_the_time_that_the_process_stood_still),
        ATTACHED(test_giving_up_covers_the_streams_that_were_never_listed),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
