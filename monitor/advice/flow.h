/* Works out, from the sizes and times of one stream's packets, why it lost events and how much it would have had to
 * hold. Does no I/O and reads no clock.
 *
 * What it would have had to hold is what the real buffer held, plus the lost events at the mean size of those around
 * them, less what a consumer with large sub-buffers would have taken meanwhile. The patterns are told apart so:
 *
 *   burst           Losses with rests between them
 *   steady          1.5 s of losses with no rest, though the buffer is emptied between them
 *   overload        1.5 s of losses in which the buffer is never emptied
 *   read_timer      One loss at each tick of the read timer
 *   live_timer      Loss with no full sub-buffer
 *   stall           Nothing taken for a second and for three timer periods, while the program went on; or a loss
 *                   just after a live stream was silent */
#pragma once

#include "monitor/advice/advice.h"

struct gw_flow_packet {
    int64_t begin_ns, end_ns;
    uint64_t bytes; /* Of content. */
};

/* A zeroed one has seen nothing. */
struct gw_flow {
    struct gw_flow_packet last[3]; /* The latest first. */
    uint64_t largest_bytes;
    /* The run: packets since the last loss, without the latest. */
    uint64_t run_packets, run_bytes, run_moments;
    int64_t run_begin_ns, moment_ns;
    /* Packets since the buffer was last known to be about empty, and the fewest of them that ever led to a loss. */
    uint64_t since_idle, count_bound;
    bool has_lost, was_idle, is_latest_lossy;
    int64_t loss_end_ns;
    /* Losses between which the program never rested, and between which the buffer was never emptied. */
    struct gw_stretch {
        int64_t since_ns;
        uint64_t losses;
    } busy, behind;
    double excess_bytes; /* What a buffer without limit would now hold, beyond the real one. */
};

/* One rise of the discard counter, in the latest packet. */
struct gw_flow_loss {
    int64_t begin_ns, end_ns; /* Its longest window. */
    uint64_t events;
    double event_bytes; /* Their mean size. */
    bool is_kernel;
    struct gw_buffer_settings present;
    bool are_settings_known; /* So a timer of 0 means none. */
    bool follows_silence;    /* Its source has just been without packets and beacons. */
};

/* Losses of one channel, taken together. A zeroed one has none. */
struct gw_overflow {
    uint64_t events_of[GW_PATTERN_COUNT];
    uint64_t losses, events_kept;      /* The latter between the first loss and the last. An estimate. */
    int64_t begin_ns, end_ns, lost_ns; /* The last adds up the longest window of each. */
    uint64_t backlog_bytes;
    uint64_t subbuf_bytes, subbuf_count; /* As far as the packets show them. */
    int64_t stall_ns;
    int64_t wait_ns, live_period_ns; /* The longest that the live timer had to be outlasted, and its period. */
};

void gw_flow_packet(struct gw_flow *flow, const struct gw_flow_packet *packet);
struct gw_overflow gw_flow_loss(struct gw_flow *flow, const struct gw_flow_loss *loss);
void gw_overflow_add(struct gw_overflow *sum, const struct gw_overflow *more);

uint64_t gw_overflow_events(const struct gw_overflow *overflow);

/* The cause of an incident as of a time. `told` is what it was called last, and stays unless the facts have changed. */
enum gw_loss_pattern gw_overflow_diagnose(const struct gw_overflow *overflow, enum gw_loss_pattern told,
                                          int64_t now_ns);

/* Fills in the advised settings, given the rest of the channel's advice, and the pattern unless it is set. */
void gw_overflow_advise(const struct gw_overflow *overflow, struct gw_channel_advice *channel);

#define GW_PAGE_BYTES 4096
#define GW_KERNEL_READ_TIMER_US 200000 /* LTTng's default. */

static inline uint64_t gw_power_of_two(uint64_t at_least)
{
    return at_least < 2 ? 1 : GW_BIT(64 - __builtin_clzll(GW_MIN(at_least, GW_BIT(62)) - 1));
}
