/* Sizes a flight recorder's rings from the rate of its session, and paces its snapshots. */
#pragma once

#include "monitor/analysis/source.h"

/* For one domain of one source. Starts zeroed. */
struct gw_ring_gauge {
    struct gw_map stream_of_status;
    GW_VECTOR(struct gw_stream_gauge) streams;
    double peak_bytes_per_s; /* That any one stream was offered, lost events included. */
};

void gw_ring_gauge_packet(struct gw_ring_gauge *gauge, const struct gw_stream_status *stream,
                          const struct gw_packet_info *packet, bool has_only_scheduler);
void gw_ring_gauge_fini(struct gw_ring_gauge *gauge);

/* For one of ring_count rings, which may take room_bytes together. 0 if that is too little. */
uint64_t gw_ring_size(const struct gw_ring_gauge *gauge, bool is_kernel, uint64_t ring_count, uint64_t room_bytes);

uint64_t gw_ring_snapshot_period_ms(const struct gw_ring_gauge *gauge, uint64_t ring_bytes); /* While loss goes on. */
