/* From a channel's losses to the settings that would have avoided them. */
#include "monitor/advice/flow.h"

#define COUNT_USUAL 8 /* The one being written, and those that a live timer closes early, then waste little. */
#define COUNT_MAX 64
#define SUBBUF_BYTES_MAX (UINT64_C(16) << 20)
#define SUBBUF_BYTES_EFFICIENT (UINT64_C(256) << 10)
#define BUFFER_BYTES_MAX (UINT64_C(1) << 30) /* For each CPU. */
#define OVERLOAD_BYTES_MAX (UINT64_C(256) << 20)
/* The next burst may be worse than any so far. Rounding up to a power of two adds up to as much again. */
#define MARGIN 2.0
#define MARGIN_WITH_HALF_THE_TIMER 1.3
#define READ_TIMER_US_MIN 10000
#define YOUNG_NS (3 * GW_NS_PER_S) /* It takes half of this to tell a loss that lasts from a burst. */
#define HEAVY_LOSSES 6
#define OUTWEIGHED 4

static enum gw_loss_pattern main_pattern(const struct gw_overflow *overflow)
{
    enum gw_loss_pattern worst = GW_PATTERN_NONE;
    for (enum gw_loss_pattern pattern = worst; pattern < GW_PATTERN_COUNT; pattern++)
        worst = overflow->events_of[pattern] > overflow->events_of[worst] ? pattern : worst;
    /* What lasts is known for that only after a while, and counts as a burst until then. */
    const uint64_t enough = overflow->events_of[worst] / 8;
    if ((worst == GW_PATTERN_BURST || worst == GW_PATTERN_STEADY) && overflow->events_of[GW_PATTERN_OVERLOAD] > enough)
        return GW_PATTERN_OVERLOAD;
    if (worst == GW_PATTERN_BURST && overflow->events_of[GW_PATTERN_STEADY] > enough)
        return GW_PATTERN_STEADY;
    return worst;
}

uint64_t gw_overflow_events(const struct gw_overflow *overflow)
{
    uint64_t sum = 0;
    for (size_t i = 0; i < GW_PATTERN_COUNT; i++)
        sum = gw_add_saturated(sum, overflow->events_of[i]);
    return sum;
}

static bool is_overflow(enum gw_loss_pattern pattern)
{
    return pattern >= GW_PATTERN_BURST && pattern <= GW_PATTERN_OVERLOAD;
}

enum gw_loss_pattern gw_overflow_diagnose(const struct gw_overflow *overflow, enum gw_loss_pattern told, int64_t now_ns)
{
    enum gw_loss_pattern pattern = main_pattern(overflow);
    if (!is_overflow(pattern))
        return pattern;
    if (now_ns - overflow->begin_ns < YOUNG_NS)
        return GW_PATTERN_TOO_EARLY;
    /* However the program paces itself, what goes on losing most of its events is no burst. */
    if (pattern == GW_PATTERN_BURST && overflow->losses >= HEAVY_LOSSES &&
        overflow->end_ns - overflow->begin_ns >= YOUNG_NS / 2 && gw_overflow_events(overflow) >= overflow->events_kept)
        pattern = GW_PATTERN_STEADY;
    const uint64_t for_told = gw_add_saturated(overflow->events_of[told],
                                               told == GW_PATTERN_STEADY ? overflow->events_of[GW_PATTERN_BURST] : 0);
    const bool stands =
        is_overflow(told) && told != GW_PATTERN_BURST && overflow->events_of[pattern] / OUTWEIGHED <= for_told;
    return stands ? told : pattern;
}

static uint64_t read_timer_us(const struct gw_channel_advice *channel)
{
    const bool is_known = channel->present.subbuf_count != 0;
    return is_known || !channel->is_kernel ? channel->present.read_timer_us : GW_KERNEL_READ_TIMER_US;
}

bool gw_advice_needs_brisk_timer(const struct gw_channel_advice *channel)
{
    return read_timer_us(channel) > GW_BRISK_READ_TIMER_US;
}

/* Each tick of the live timer takes a sub-buffer, so there must be enough for the longest wait. */
static uint64_t count_for_live_timer(const struct gw_overflow *overflow, struct gw_channel_advice *channel)
{
    const uint64_t known_us = channel->present.live_timer_us;
    const uint64_t period_us = known_us ? known_us : (uint64_t)overflow->live_period_ns / 1000;
    if (!period_us)
        return COUNT_USUAL;
    uint64_t wait_us = (uint64_t)overflow->wait_ns / 1000;
    /* It is cheaper to read as often as it ticks. */
    const uint64_t read_us = read_timer_us(channel), brisk_us = GW_MAX(period_us, READ_TIMER_US_MIN);
    if (channel->pattern == GW_PATTERN_LIVE_TIMER && read_us > brisk_us) {
        channel->advised.read_timer_us = brisk_us;
        wait_us -= GW_MIN(wait_us, read_us - brisk_us);
    }
    wait_us = GW_MAX(wait_us, channel->advised.read_timer_us);
    const uint64_t ticks = 2 * (wait_us / period_us + (overflow->wait_ns ? overflow->subbuf_count : 0));
    if (ticks > COUNT_MAX)
        channel->advised.live_timer_us = (ticks * period_us / COUNT_MAX / 1000 + 1) * 1000;
    return GW_CLAMP(gw_power_of_two(ticks), COUNT_USUAL, COUNT_MAX);
}

void gw_overflow_advise(const struct gw_overflow *overflow, struct gw_channel_advice *channel)
{
    struct gw_buffer_settings *advised = &channel->advised;
    channel->pattern = channel->pattern ? channel->pattern : main_pattern(overflow);
    channel->stall_ns = overflow->stall_ns;
    if (channel->pattern == GW_PATTERN_STALL || channel->pattern == GW_PATTERN_REMOVED ||
        channel->pattern == GW_PATTERN_OVERWRITTEN)
        return;
    const uint64_t timer_us = read_timer_us(channel);
    const bool halves_timer = channel->pattern == GW_PATTERN_READ_TIMER && timer_us >= 2 * READ_TIMER_US_MIN;
    const double needed = (double)overflow->backlog_bytes * (halves_timer ? MARGIN_WITH_HALF_THE_TIMER : MARGIN);
    /* An overload that ends is a long burst, and whether it will cannot be known. So it gets a size, within reason. */
    if (needed > (double)(channel->pattern == GW_PATTERN_OVERLOAD ? OVERLOAD_BYTES_MAX : BUFFER_BYTES_MAX)) {
        channel->pattern = GW_PATTERN_OVERLOAD;
        if (overflow->subbuf_bytes < SUBBUF_BYTES_EFFICIENT)
            *advised = (struct gw_buffer_settings){ 4 * SUBBUF_BYTES_EFFICIENT, COUNT_USUAL };
        return;
    }
    channel->backlog_bytes = overflow->backlog_bytes;
    advised->read_timer_us = halves_timer ? timer_us / 2 : 0;
    const uint64_t total = gw_power_of_two((uint64_t)needed);
    const uint64_t count = GW_MAX(count_for_live_timer(overflow, channel), overflow->subbuf_count);
    /* Sub-buffers never shrink, since an event must fit in one. Unless they were seen full, they may have to grow. */
    const bool may_be_larger = channel->pattern == GW_PATTERN_LIVE_TIMER && !channel->present.subbuf_bytes;
    const uint64_t least = GW_MAX(overflow->subbuf_bytes, GW_PAGE_BYTES) * (may_be_larger ? 2 : 1);
    advised->subbuf_bytes = GW_MAX(least, GW_MIN(total / count, SUBBUF_BYTES_MAX));
    advised->subbuf_count = GW_MAX(count, total / advised->subbuf_bytes);
}
