/* Decodes a packet's events a batch at a time. */
#pragma once

#include "transport/ctf/packet.h"

#define GW_BATCH_EVENTS 128

/* Starts zeroed. The handler of an event that the sink does not want is GW_NONE. */
struct gw_decoded {
    const struct gw_event *next, *end; /* Those that have not been taken. */
    struct gw_event *events;
    struct gw_value *values;
    size_t cap;
};

/* Replaces the batch with the cursor's next events, or returns why there are none. Their texts stay valid until the
 * cursor next moves. The CPU must always be the same. `registers` is scratch. */
enum gw_step gw_decoded_fill(struct gw_decoded *decoded, struct gw_cursor *cursor, uint32_t cpu,
                             struct gw_value *registers);
void gw_decoded_fini(struct gw_decoded *decoded);
