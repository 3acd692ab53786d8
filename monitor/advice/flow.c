#include "monitor/advice/flow.h"

#include <math.h>

#define DEFAULT_COUNT 4 /* LTTng's. */
#define COUNT_BOUND_MAX 64
#define MOMENT_NS (20 * GW_NS_PER_MS)
#define STALL_NS GW_NS_PER_S
#define LULL_NS 5e7
#define STEADY_NS (3 * GW_NS_PER_S / 2)
#define STEADY_LOSSES 6
#define SLOWEST_BYTES_PER_NS 2e-4 /* A consumer that takes less is waiting for a timer, not for its way out. */
#define DRAIN_BYTES_PER_NS 0.1    /* What a consumer that keeps emptying the buffer is trusted to manage. */
#define PACKET_COST_BYTES 32768.  /* Handing over a packet costs about as much as sending this many more bytes. */

static uint64_t subbuf_bytes(const struct gw_flow *flow)
{
    return gw_power_of_two(GW_MAX(flow->largest_bytes, GW_PAGE_BYTES));
}

static bool is_full(uint64_t bytes, uint64_t subbuf, double event_bytes)
{
    return (double)bytes + GW_MAX(256, 2 * event_bytes) >= (double)subbuf;
}

void gw_flow_packet(struct gw_flow *flow, const struct gw_flow_packet *packet)
{
    const struct gw_flow_packet *latest = &flow->last[0];
    if (latest->bytes && !flow->is_latest_lossy) {
        if (!flow->run_packets++)
            flow->run_begin_ns = latest->begin_ns;
        flow->run_bytes += latest->bytes;
        if (!flow->run_moments || latest->begin_ns - flow->moment_ns >= MOMENT_NS) {
            flow->run_moments++;
            flow->moment_ns = latest->begin_ns;
        }
        if (2 * latest->bytes < subbuf_bytes(flow)) {
            flow->was_idle = true;
            flow->since_idle = 0;
        }
    }
    flow->was_idle |= !latest->bytes;
    flow->since_idle++;
    flow->is_latest_lossy = false;
    flow->last[2] = flow->last[1];
    flow->last[1] = flow->last[0];
    flow->last[0] = *packet;
    flow->largest_bytes = GW_MAX(flow->largest_bytes, packet->bytes);
}

/* A window also looks long when the program merely paused after a burst. So what was lost must fit the rate before. */
static bool is_stall(const struct gw_flow *flow, const struct gw_flow_loss *loss, bool has_full_packet)
{
    const int64_t window_ns = loss->end_ns - loss->begin_ns;
    /* The live timer can cut the loss of one stall into several shorter ones. */
    if (loss->follows_silence && window_ns >= STALL_NS / 4)
        return true;
    const uint64_t timer_us = GW_MAX(loss->present.read_timer_us, loss->present.live_timer_us);
    if (window_ns < GW_MAX(STALL_NS, 3000 * (int64_t)timer_us))
        return false;
    /* A live timer closes a packet that holds events. */
    if (loss->present.live_timer_us && loss->begin_ns > flow->last[0].begin_ns)
        return true;
    if (!has_full_packet)
        return loss->begin_ns >= flow->last[1].begin_ns && loss->end_ns < flow->last[0].end_ns;
    const int64_t run_ns = flow->last[1].end_ns - flow->run_begin_ns;
    if (!flow->run_packets || run_ns <= 0)
        return false;
    const double expected_bytes = (double)flow->run_bytes / (double)run_ns * (double)window_ns;
    const double ratio = (double)loss->events * loss->event_bytes / expected_bytes;
    return flow->run_moments >= 4 ? ratio > 1. / 8 && ratio < 8 : run_ns < 5 * MOMENT_NS && ratio > 1. / 4;
}

/* Room then comes back at the ticks of the timer, and at no other time. */
static bool is_on_read_timer(const struct gw_flow *flow, const struct gw_flow_loss *loss)
{
    const uint64_t timer_us = loss->are_settings_known ? loss->present.read_timer_us
                              : loss->is_kernel        ? GW_KERNEL_READ_TIMER_US
                                                       : 0;
    const double ticks = timer_us ? (double)(loss->end_ns - flow->loss_end_ns) / (1e3 * (double)timer_us) : 0;
    return flow->has_lost && ticks > 0.8 && ticks < 1.3;
}

static uint64_t subbuf_count(struct gw_flow *flow, const struct gw_flow_loss *loss)
{
    if (flow->was_idle && (!flow->count_bound || flow->since_idle < flow->count_bound))
        flow->count_bound = flow->since_idle;
    if (loss->present.subbuf_count)
        return loss->present.subbuf_count;
    if (!flow->count_bound || flow->count_bound > COUNT_BOUND_MAX)
        return DEFAULT_COUNT;
    return GW_MAX(2, gw_power_of_two(flow->count_bound * 3 / 2 + 1) / 2);
}

/* How long the program was quiet since the last loss: the time that is left, at the pace at which it fills packets. */
static double lull_ns(const struct gw_flow *flow, const struct gw_flow_loss *loss)
{
    double ns_per_byte = INFINITY;
    for (size_t i = 0; i < GW_COUNT(flow->last) && flow->last[i].bytes; i++) {
        const struct gw_flow_packet *packet = &flow->last[i];
        const bool ends_at_loss = loss->begin_ns > packet->begin_ns && loss->begin_ns < packet->end_ns;
        const double ns = (double)(ends_at_loss ? loss->begin_ns : packet->end_ns) - (double)packet->begin_ns;
        if (2 * packet->bytes > flow->largest_bytes)
            ns_per_byte = fmin(ns_per_byte, ns / (double)packet->bytes);
    }
    const double offered_bytes =
        (double)(flow->run_bytes + flow->last[0].bytes) + (double)loss->events * loss->event_bytes;
    const double since_ns = (double)(loss->end_ns - flow->loss_end_ns),
                 quiet_ns = since_ns - offered_bytes * ns_per_byte;
    return quiet_ns > LULL_NS && quiet_ns > 0.75 * since_ns ? quiet_ns : 0;
}

/* Whether the consumer took all that it could since the last loss. The sub-buffer being written always stays behind,
 * so with two of them only the pace can tell. */
static bool was_emptied(const struct gw_flow *flow, const struct gw_flow_loss *loss, uint64_t count)
{
    /* A count that the packets suggest is only a bound. */
    const uint64_t least_count = loss->present.subbuf_count ? count : GW_MIN(count, DEFAULT_COUNT);
    if (flow->run_packets + 1 >= GW_MAX(least_count - 1, 2))
        return true;
    return count == 2 &&
           (double)flow->largest_bytes < SLOWEST_BYTES_PER_NS * (double)(loss->end_ns - flow->loss_end_ns);
}

/* Adds a loss to a stretch of them, and returns whether that has become long. */
static bool extend(struct gw_stretch *stretch, bool is_broken, const struct gw_flow_loss *loss)
{
    if (is_broken)
        *stretch = (struct gw_stretch){ loss->begin_ns };
    return ++stretch->losses >= STEADY_LOSSES && loss->begin_ns - stretch->since_ns >= STEADY_NS;
}

static enum gw_loss_pattern queue_up(struct gw_flow *flow, const struct gw_flow_loss *loss, uint64_t count)
{
    const bool is_timed = is_on_read_timer(flow, loss);
    const bool has_rested = !flow->has_lost || flow->was_idle || lull_ns(flow, loss) > 0;
    const bool has_kept_up = has_rested || is_timed || was_emptied(flow, loss, count);
    /* What a consumer with large sub-buffers would have taken away since the last loss, beyond what this one did. */
    const double by_size = (double)(flow->run_packets + 1) * PACKET_COST_BYTES;
    const double by_time = has_kept_up ? (double)(loss->end_ns - flow->loss_end_ns) * DRAIN_BYTES_PER_NS : 0;
    flow->excess_bytes = is_timed ? 0 : fmax(flow->excess_bytes - fmax(by_size, by_time), 0);
    flow->excess_bytes += (double)loss->events * loss->event_bytes;
    const bool is_steady = extend(&flow->busy, has_rested, loss), is_behind = extend(&flow->behind, has_kept_up, loss);
    return is_behind   ? GW_PATTERN_OVERLOAD
           : is_timed  ? GW_PATTERN_READ_TIMER
           : is_steady ? GW_PATTERN_STEADY
                       : GW_PATTERN_BURST;
}

struct gw_overflow gw_flow_loss(struct gw_flow *flow, const struct gw_flow_loss *loss)
{
    struct gw_overflow found = { .subbuf_bytes =
                                     loss->present.subbuf_bytes ? loss->present.subbuf_bytes : subbuf_bytes(flow),
                                 .subbuf_count = subbuf_count(flow, loss) };
    bool has_full_packet = false;
    for (size_t i = 0; i < GW_COUNT(flow->last); i++)
        has_full_packet |= is_full(flow->last[i].bytes, found.subbuf_bytes, loss->event_bytes);

    enum gw_loss_pattern pattern = GW_PATTERN_STALL;
    if (is_stall(flow, loss, has_full_packet)) {
        found.stall_ns = loss->end_ns - loss->begin_ns;
    } else {
        pattern = queue_up(flow, loss, found.subbuf_count);
        const uint64_t held = found.subbuf_count * (has_full_packet ? found.subbuf_bytes : flow->largest_bytes);
        found.backlog_bytes = held + (uint64_t)GW_MIN(flow->excess_bytes, 0x1p60);
        if (!has_full_packet) {
            pattern = GW_PATTERN_LIVE_TIMER;
            found.wait_ns = GW_MIN(loss->end_ns - loss->begin_ns, STALL_NS);
            found.live_period_ns =
                flow->run_packets && flow->last[2].bytes ? flow->last[1].end_ns - flow->last[2].end_ns : 0;
        }
    }
    found.events_of[pattern] = loss->events;
    found.losses = 1;
    found.events_kept = (uint64_t)((double)(flow->run_bytes + flow->last[0].bytes) / fmax(loss->event_bytes, 1));
    found.begin_ns = loss->begin_ns;
    found.end_ns = loss->end_ns;
    found.lost_ns = loss->end_ns - loss->begin_ns;
    flow->has_lost = flow->is_latest_lossy = true;
    flow->was_idle = false;
    flow->loss_end_ns = loss->end_ns;
    flow->run_packets = flow->run_bytes = flow->run_moments = 0;
    return found;
}

void gw_overflow_add(struct gw_overflow *sum, const struct gw_overflow *more)
{
    for (size_t i = 0; i < GW_PATTERN_COUNT; i++)
        sum->events_of[i] = gw_add_saturated(sum->events_of[i], more->events_of[i]);
    if (more->losses) {
        sum->events_kept = sum->losses ? gw_add_saturated(sum->events_kept, more->events_kept) : 0;
        sum->begin_ns = sum->losses ? GW_MIN(sum->begin_ns, more->begin_ns) : more->begin_ns;
        sum->end_ns = sum->losses ? GW_MAX(sum->end_ns, more->end_ns) : more->end_ns;
        sum->lost_ns = gw_add_ns(sum->lost_ns, more->lost_ns);
        sum->losses += more->losses;
    }
    sum->backlog_bytes = GW_MAX(sum->backlog_bytes, more->backlog_bytes);
    sum->subbuf_bytes = GW_MAX(sum->subbuf_bytes, more->subbuf_bytes);
    sum->subbuf_count = more->subbuf_count ? more->subbuf_count : sum->subbuf_count;
    sum->stall_ns = GW_MAX(sum->stall_ns, more->stall_ns);
    sum->wait_ns = GW_MAX(sum->wait_ns, more->wait_ns);
    if (more->live_period_ns > 0 && (!sum->live_period_ns || more->live_period_ns < sum->live_period_ns))
        sum->live_period_ns = more->live_period_ns;
}
