/* libbabeltrace2 says that a stream's first packet has a discard counter above 0, but neither its value nor whether
 * earlier packets existed. The native decoder reads those two from the packet's header. */
#pragma once

#include "transport/folder/find.h"

struct gw_first_packet {
    uint64_t channel_id, sequence, discarded;
    int64_t begin_ns;
    uint32_t cpu;
};

struct gw_first_packets {
    GW_VECTOR(struct gw_first_packet) list;
    bool is_read;
};

/* Reads the headers on the first call. NULL if no stream begins with such a packet. */
const struct gw_first_packet *gw_first_packets_find(struct gw_first_packets *packets,
                                                    const struct gw_found_trace *found, uint64_t channel_id,
                                                    uint32_t cpu, int64_t begin_ns);
