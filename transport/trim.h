/* Leaves some of a packet's events out of all reading. Its bytes stay as they are. */
#pragma once

#include "transport/trace.h"

typedef bool gw_event_chooser(void *ctx, int64_t time_ns);

/* Asks about each event in turn. Those that are chosen and stamped before floor_ns then bear that time. */
void gw_packet_trim(struct gw_packet *packet, gw_event_chooser *is_chosen, void *ctx, int64_t floor_ns);

/* Leaves out what belongs before an heir's cut. Returns true, and takes the reference, if the whole packet does. */
bool gw_stream_skip_inherited(struct gw_stream *stream, struct gw_packet *packet);
