/* How far a trace has been read, in a form that can be stored and resumed from by another run, whether that reads a
 * relay or a folder. */
#pragma once

#include "transport/trace.h"

/* Covers exactly the events that gw_trace_stats has counted and the gaps that on_gaps has been given, with those of the
 * runs that it was resumed from. Take it between events: outside the trace's callbacks, or in on_packet_done. The
 * bytes are portable, about 100 for each stream, and the caller's to free. */
void *gw_position_save(const struct gw_trace *trace, size_t *len);

/* Call it before the first packet, as from on_open. The source then gives the trace's packets from wherever it can
 * start, and the trace leaves out what the position covers. Whatever lies between the position and the first packet of
 * a stream is a `detached` gap. Statistics count from 0. A second position is ignored. Fails, and changes nothing, if
 * the bytes are no position. */
int gw_position_resume(struct gw_trace *trace, const void *bytes, size_t len, struct gw_error *err);

/* Right after that, for a trace that counts all its events. The sink is also given the events and holes that the
 * position covers, from about this time on, as far as the source still has them. They are not counted again, and
 * neither on_gaps nor the packets' callbacks are told of them. */
void gw_position_replay(struct gw_trace *trace, int64_t from_ns);
