/* The inside of a hand-over, shared by the files of this folder. */
#pragma once

#include "transport/handover/handover.h"
#include "transport/stream.h"

struct gw_handover {
    struct gw_trace *elder, *heir; /* Either may be NULL. */
    bool is_cut;                   /* The trace has been given all that it will be, and the heir comes next. */
    bool is_passing;               /* What comes now has been held already. */
    bool is_void;                  /* An heir that will not have its turn. */
    bool is_expecting, is_waiting;
    bool is_draining; /* Some of its streams have ended. */
    uint64_t told_ms; /* When its source last gave it anything. */
    uint64_t expected_ms,
        ended_ms; /* When an heir was last expected, and when the last stream ended. 0 if not known. */
};

/* cut.c: leaves in what both hold only the events that each is to give, and sets the heir's begins_ns. */
void gw_cut(struct gw_trace *trace, struct gw_trace *heir);
bool gw_holds_event(const struct gw_trace *heir, int64_t from_ns, int64_t to_ns); /* Other than of a state dump. */
int64_t gw_last_packet_ns(const struct gw_trace *trace);
struct gw_stream *gw_counterpart(const struct gw_trace *trace, const struct gw_stream *of_other); /* Or NULL. */
