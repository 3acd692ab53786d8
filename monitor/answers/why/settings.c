#include "monitor/answers/why/settings.h"

#define FIELD(member) GW_PLAIN_OPTION(struct gw_why_settings, member)

static const struct gw_option table[] = {
    { "worst", "", GW_FOR_WHY, "explain the longest one, which is the default if no time is given",
      FIELD(wants_worst) },
    { "of", "WHAT", GW_FOR_WHY, "what to explain: wakeup (the default), syscall, or a stay in a model", FIELD(of) },
    { "name", "PATTERN", GW_FOR_WHY, "only these system calls, or these states or instances of a model", FIELD(name) },
    { "events", "", GW_FOR_WHY, "also list the span's raw events, from the trace folder", FIELD(wants_events) },
    { "events-in", "DIR", GW_FOR_WHY, "the same for a store, from this trace or incident", FIELD(events_path) },
    { 0 },
};

const struct gw_declaration gw_why_declaration = { .options = table };
