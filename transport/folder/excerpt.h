/* Writes some consecutive packets of a trace, as the tracer wrote them, as a trace of their own. */
#pragma once

#include "core/text.h"
#include "transport/trace.h"

/* All that is needed of a packet, so that it can be written after its trace has gone, and by another thread. */
struct gw_kept_packet {
    struct gw_packet *packet;
    char *path; /* Of its content, if that is not in memory. */
    char *file; /* Its stream's name. */
    uint32_t stream;
    uint64_t discarded, discarded_before; /* Its counter and the last one's, with no false zero. */
    size_t counter_at, counter_bytes;     /* Where its counter is. 0 bytes if that cannot be changed in place. */
};

/* `discarded` is the stream's counter so far, and is updated. */
struct gw_kept_packet gw_packet_keep(struct gw_packet *packet, const struct gw_stream_status *stream,
                                     uint64_t *discarded);
void gw_kept_packet_fini(struct gw_kept_packet *kept);

/* The text of a metadata file for the packets that have come. */
void gw_excerpt_metadata(const struct gw_trace *trace, struct gw_text *out);

/* It blocks, and only reads the packets. Each stream's are in order. Counters are lowered to count only the loss in the
 * excerpt, since other readers warn of any that starts above 0. */
int gw_excerpt_write(const char *folder, const struct gw_text *metadata, const struct gw_kept_packet *const *packets,
                     size_t count, struct gw_error *err);
