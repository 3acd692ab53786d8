#include "monitor/session/ring_size.h"

#include "transport/control/flight.h"

#include <stdlib.h>
#include <sys/statvfs.h>
#include <uv.h>

#define HISTORY_S 8 /* On a loaded host, a loss can be snapshotted over 4 s after it began. */
/* A burst can come before there is any rate to go by, and a program can emit far faster than the kernel does. */
#define KERNEL_RING_BYTES (UINT64_C(8) << 20)
#define USER_RING_BYTES (UINT64_C(32) << 20)
#define RATE_SPAN_NS (100 * GW_NS_PER_MS)
#define SCHEDULER_SHARE 0.25 /* Of the bytes of a channel that has other events too. */
#define FREE_SHARE 4         /* The most that is taken of what is free. */
#define PERIOD_MS_MIN 100
#define PERIOD_MS_MAX 1000
#define SNAPSHOTS_PER_RING 6

struct gw_stream_gauge {
    int64_t since_ns;
    uint64_t bytes, events_lost;
};

void gw_ring_gauge_packet(struct gw_ring_gauge *gauge, const struct gw_stream_status *stream,
                          const struct gw_packet_info *packet, bool has_only_scheduler)
{
    const struct gw_channel *channel = packet->channel;
    if (has_only_scheduler && !channel->scheduler_bits_max)
        return;
    if (gw_map_get(&gauge->stream_of_status, (uintptr_t)stream) == GW_NONE) {
        gw_map_put(&gauge->stream_of_status, (uintptr_t)stream, (uint32_t)gauge->streams.len);
        *GW_PUSH(gauge->streams) = (struct gw_stream_gauge){ packet->begin_ns };
    }
    struct gw_stream_gauge *own = &gauge->streams.at[gw_map_get(&gauge->stream_of_status, (uintptr_t)stream)];
    own->bytes += (packet->content_bits - packet->header_bits) / 8;
    if (packet->end_ns - own->since_ns < RATE_SPAN_NS)
        return;
    const double event_bytes = stream->events ? (double)stream->bytes / (double)stream->events : 0;
    const double lost_bytes = (double)(stream->events_lost - GW_MIN(own->events_lost, stream->events_lost)) *
                              GW_MIN(event_bytes, (double)channel->any_bits_max / 8);
    const bool is_mixed = has_only_scheduler && channel->any_bits_max > channel->scheduler_bits_max;
    const double rate = ((double)own->bytes + lost_bytes) * (is_mixed ? SCHEDULER_SHARE : 1) * GW_NS_PER_S /
                        (double)(packet->end_ns - own->since_ns);
    gauge->peak_bytes_per_s = GW_MAX(gauge->peak_bytes_per_s, rate);
    *own = (struct gw_stream_gauge){ packet->end_ns, 0, stream->events_lost };
}

void gw_ring_gauge_fini(struct gw_ring_gauge *gauge)
{
    gw_map_fini(&gauge->stream_of_status);
    free(gauge->streams.at);
}

/* User space's buffers lie in /dev/shm, which a container often keeps small, and which the session needs too. */
static uint64_t free_bytes(bool is_kernel)
{
    struct statvfs shared;
    const uint64_t memory = uv_get_free_memory();
    return !is_kernel && statvfs("/dev/shm", &shared) == 0 ? GW_MIN(memory, shared.f_bavail * shared.f_frsize) : memory;
}

uint64_t gw_ring_size(const struct gw_ring_gauge *gauge, bool is_kernel, uint64_t ring_count, uint64_t room_bytes)
{
    uint64_t bytes = is_kernel ? KERNEL_RING_BYTES : USER_RING_BYTES;
    while ((double)bytes < gauge->peak_bytes_per_s * HISTORY_S && bytes < GW_PACKET_BYTES_MAX)
        bytes *= 2;
    room_bytes = GW_MIN(room_bytes, free_bytes(is_kernel) / FREE_SHARE);
    while (bytes > room_bytes / ring_count)
        bytes /= 2;
    return bytes < GW_RING_BYTES_MIN ? 0 : bytes;
}

uint64_t gw_ring_snapshot_period_ms(const struct gw_ring_gauge *gauge, uint64_t ring_bytes)
{
    const double history_ms = 1000 * (double)ring_bytes / GW_MAX(gauge->peak_bytes_per_s, 1);
    return gauge->peak_bytes_per_s > 0
               ? (uint64_t)GW_CLAMP(history_ms / SNAPSHOTS_PER_RING, PERIOD_MS_MIN, PERIOD_MS_MAX)
               : PERIOD_MS_MIN;
}
