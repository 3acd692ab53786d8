/* Advice on a simulated ring buffer: it must name the cause, and its settings must stop the loss without waste. */
#include "monitor/advice/flow.h"
#include "tests/support/check.h"

#define STEP_US 100
#define RUN_US 6000000
#define EVENT_BYTES 32
#define KIB UINT64_C(1024)

static const struct scenario {
    const char *name;
    enum gw_loss_pattern pattern;
    struct gw_buffer_settings settings;
    uint64_t events_per_step, busy_us, period_us; /* The program is busy at the start of each period. */
    uint64_t drain_bytes_per_step;
    uint64_t away_us, away_period_us; /* The consumer is away at the end of each of its periods. */
    bool is_kernel, is_incurable;
} scenarios[] = {
    { "bursts", GW_PATTERN_BURST, { 4 * KIB, 4 }, 2000, 10000, 700000, 4000 },
    { "bursts into two sub-buffers", GW_PATTERN_BURST, { 4 * KIB, 2 }, 2000, 40000, 1000000, 4000 },
    { "bursts ten times a second", GW_PATTERN_BURST, { 8 * KIB, 2 }, 3000, 3000, 100000, 8000 },
    { "bursts into large buffers", GW_PATTERN_BURST, { 512 * KIB, 4, 0, 1000000 }, 8000, 40000, 2000000, 20000 },
    { "a consumer that must share its CPU", GW_PATTERN_STEADY, { 16 * KIB, 4 }, 200, 1, 1, 80000, 30000, 40000 },
    { "the kernel's read timer", GW_PATTERN_READ_TIMER, { 4 * KIB, 2, 200000 }, 2, 1, 1, 80000, .is_kernel = true },
    { "the same with more sub-buffers",
      GW_PATTERN_READ_TIMER,
      { 32 * KIB, 4, 200000 },
      30,
      1,
      1,
      80000,
      .is_kernel = true },
    { "a live timer faster than the reader",
      GW_PATTERN_LIVE_TIMER,
      { 64 * KIB, 2, 200000, 20000 },
      1,
      1,
      1,
      80000,
      .is_kernel = true },
    { "a slow network", GW_PATTERN_OVERLOAD, { 256 * KIB, 4, 0, 1000000 }, 40, 1, 1, 500 },
    { "a slow network and two sub-buffers", GW_PATTERN_OVERLOAD, { 64 * KIB, 2 }, 40, 1, 1, 500 },
    { "a stalled relay", GW_PATTERN_STALL, { 64 * KIB, 4 }, 20, 1, 1, 80000, 2500000, 4000000, .is_incurable = true },
    { "a flood", GW_PATTERN_OVERLOAD, { 1024 * KIB, 4 }, 1000, 1, 1, 5000, .is_incurable = true },
};

struct ring {
    const struct scenario *scenario;
    struct gw_buffer_settings settings;
    bool are_settings_known;
    uint64_t closed, credit_bytes; /* Sub-buffers that wait for the consumer, and its progress with the first. */
    uint64_t bytes, lost, lost_in_all;
    int64_t begin_ns, lost_since_ns;
    struct gw_flow flow;
    struct gw_overflow overflow;
};

/* As in LTTng, a sub-buffer is closed only when there is another to go on with. */
static bool switch_over(struct ring *ring, int64_t now_ns)
{
    if (ring->closed + 1 == ring->settings.subbuf_count)
        return false;
    gw_flow_packet(&ring->flow, &(struct gw_flow_packet){ ring->begin_ns, now_ns, ring->bytes });
    if (ring->lost) {
        const struct gw_buffer_settings shown = { .live_timer_us = ring->settings.live_timer_us };
        const struct gw_overflow found = gw_flow_loss(
            &ring->flow,
            &(struct gw_flow_loss){ ring->lost_since_ns, now_ns, ring->lost, EVENT_BYTES, ring->scenario->is_kernel,
                                    ring->are_settings_known ? ring->settings : shown, ring->are_settings_known });
        gw_overflow_add(&ring->overflow, &found);
    }
    ring->closed++;
    ring->bytes = ring->lost = 0;
    ring->begin_ns = now_ns;
    return true;
}

static void produce(struct ring *ring, int64_t now_ns, bool *is_flushed)
{
    const uint64_t count = ring->scenario->events_per_step;
    for (uint64_t done = 0; done < count;) {
        const int64_t time_ns = now_ns + (int64_t)(done * STEP_US * 1000 / count);
        if ((*is_flushed || ring->bytes == ring->settings.subbuf_bytes) && !switch_over(ring, time_ns)) {
            ring->lost_since_ns = ring->lost ? ring->lost_since_ns : time_ns;
            ring->lost += count - done;
            ring->lost_in_all += count - done;
            return;
        }
        *is_flushed = false;
        const uint64_t fitting = GW_MIN(count - done, (ring->settings.subbuf_bytes - ring->bytes) / EVENT_BYTES);
        ring->bytes += fitting * EVENT_BYTES;
        done += fitting;
    }
}

static struct ring run(const struct scenario *scenario, struct gw_buffer_settings settings, bool are_settings_known)
{
    struct ring ring = { scenario, settings, are_settings_known };
    bool is_awake = false, is_flushed = false;
    for (uint64_t now_us = 0; now_us < RUN_US; now_us += STEP_US) {
        const int64_t now_ns = (int64_t)now_us * 1000;
        if (now_us % scenario->period_us < scenario->busy_us)
            produce(&ring, now_ns, &is_flushed);
        if (settings.live_timer_us && now_us % settings.live_timer_us == 0 && ring.bytes)
            is_flushed = !switch_over(&ring, now_ns + 1000 * STEP_US - 1);
        is_awake = ring.closed && (is_awake || !settings.read_timer_us || now_us % settings.read_timer_us == 0);
        if (!is_awake ||
            (scenario->away_us && now_us % scenario->away_period_us >= scenario->away_period_us - scenario->away_us))
            continue;
        ring.credit_bytes += scenario->drain_bytes_per_step;
        const uint64_t taken = GW_MIN(ring.closed, ring.credit_bytes / settings.subbuf_bytes);
        ring.closed -= taken;
        ring.credit_bytes = ring.closed ? ring.credit_bytes - taken * settings.subbuf_bytes : 0;
    }
    return ring;
}

static void check(const struct scenario *scenario, bool are_settings_known)
{
    const struct ring before = run(scenario, scenario->settings, are_settings_known);
    struct gw_channel_advice advice = { .is_kernel = scenario->is_kernel,
                                        .present = { .live_timer_us = scenario->settings.live_timer_us } };
    if (are_settings_known)
        advice.present = scenario->settings;
    gw_overflow_advise(&before.overflow, &advice);
    assert_int_equal(advice.pattern, scenario->pattern);
    assert_int_equal(!advice.advised.subbuf_bytes, scenario->is_incurable);
    if (scenario->is_incurable)
        return;

    struct gw_buffer_settings settings = advice.advised;
    settings.read_timer_us = settings.read_timer_us ? settings.read_timer_us : scenario->settings.read_timer_us;
    settings.live_timer_us = settings.live_timer_us ? settings.live_timer_us : scenario->settings.live_timer_us;
    assert_int_equal(run(scenario, settings, true).lost_in_all, 0);
    /* An eighth of the memory is too little, however it is cut. Sub-buffers never shrink: an event must fit in one. */
    const uint64_t eighth = settings.subbuf_bytes * settings.subbuf_count / 8;
    for (settings.subbuf_count = 2; eighth / settings.subbuf_count >= scenario->settings.subbuf_bytes;
         settings.subbuf_count *= 2) {
        settings.subbuf_bytes = eighth / settings.subbuf_count;
        if (!run(scenario, settings, true).lost_in_all)
            fail_msg("%d sub-buffers of %d bytes would do", (int)settings.subbuf_count, (int)settings.subbuf_bytes);
    }
}

static void test_from_the_trace_alone(void **state)
{
    check(*state, false);
}

static void test_with_the_daemon(void **state)
{
    check(*state, true);
}

int main(void)
{
    return RUN_ROWS(test_from_the_trace_alone, scenarios) + RUN_ROWS(test_with_the_daemon, scenarios);
}
