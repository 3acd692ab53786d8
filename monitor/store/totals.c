#include "monitor/store/reader.h"

const char *gw_stored_state_name(enum gw_stored_state state)
{
    static const char *const names[] = {
        [GW_STORED_LIVE] = "live", [GW_STORED_IMPORTING] = "importing", [GW_STORED_ENDED] = "ended"
    };
    return names[state];
}

void gw_totals_add(struct gw_stored_trace *sum, const struct gw_stored_trace *more)
{
    sum->is_complete &= more->is_complete;
    sum->events += more->events;
    sum->events_lost = gw_add_saturated(sum->events_lost, more->events_lost);
    sum->packets_lost = gw_add_saturated(sum->packets_lost, more->packets_lost);
    sum->events_recovered = gw_add_saturated(sum->events_recovered, more->events_recovered);
    sum->gaps_recovered = gw_add_saturated(sum->gaps_recovered, more->gaps_recovered);
    sum->gaps += more->gaps;
    sum->incoherences += more->incoherences;
    sum->unexplained += more->unexplained;
    sum->inferred += more->inferred;
    sum->begin_ns = GW_MIN(sum->begin_ns, more->begin_ns);
    sum->end_ns = GW_MAX(sum->end_ns, more->end_ns);
}
