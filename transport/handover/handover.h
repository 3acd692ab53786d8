/* Carries the reading of a trace over to its heir: the trace of a copy of its session, which started before the old one
 * ended. Each keeps its own source. The old trace holds its last packets back and the heir waits, until the old one has
 * ended. Both are then cut at one event, and the heir goes on with the old one's sink, callbacks and counts. An heir
 * that ends first gives nothing. */
#pragma once

#include "transport/trace.h"

/* An heir may be on its way. For a few seconds, the trace holds its last packets back, and does not end. */
void gw_trace_expect_heir(struct gw_trace *trace);

/* For the heir's on_open, in place of filling in a sink. If the trace has an heir already, it becomes that one's. */
void gw_trace_add_heir(struct gw_trace *trace, struct gw_trace *heir);

/* Whether it holds packets back, or waits for its turn. */
bool gw_trace_is_handing_over(const struct gw_trace *trace);

/* Whether it can go on only once another trace has, or time has passed. */
bool gw_trace_waits_for_other(const struct gw_trace *trace);

/* Before a source is abandoned that can give its packets to a later run. A hand-over that has no cut yet is left to
 * that run, with all that is held for it. Stop all of the source's traces before any is run again. */
void gw_trace_put_off(struct gw_trace *trace);

/* For on_open, of a trace that an earlier run has read and handed over from. It gives nothing, and has no heir. */
void gw_trace_pass_over(struct gw_trace *trace);
bool gw_trace_has_given_way(const struct gw_trace *trace); /* It is such a trace, or another goes on in its place. */
bool gw_trace_is_outlived(const struct gw_trace *trace);   /* It is an heir that ended first. */
