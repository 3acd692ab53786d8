/* Writes a copy of a trace through libbabeltrace2, with inferred events among the recorded ones. */
#pragma once

#include "core/event.h"
#include "transport/folder/find.h"

#define GW_INFERRED_MARK "gapwatch_inferred" /* A payload field that inferred events have, and no others. */

struct gw_known_field {
    const char *name;
    enum gw_field_kind kind;
    struct gw_value value; /* A text is terminated. */
};

struct gw_insertion {
    const char *name; /* Of an event that the trace declares. */
    int64_t time_ns, earliest_ns, latest_ns;
    int64_t tid; /* The thread on the CPU, or -1. */
    uint32_t cpu;
    float confidence;
    const struct gw_known_field *fields;
    size_t field_count;
};

struct gw_rewrite_totals {
    uint64_t recorded, inferred;
    uint64_t unplaced;     /* Insertions that no stream could take. */
    uint64_t chain_breaks; /* Switches from another thread than the one that their CPU last switched to. */
};

/* Insertions of one time keep their order. The folder must not exist. The library aborts on some damaged traces, and
 * when it cannot write the metadata, so call this in a process of its own. After a failure nothing is freed, as
 * the sink would crash. */
int gw_babeltrace_rewrite(const struct gw_found_trace *found, const struct gw_insertion *insertions, size_t count,
                          const char *folder, struct gw_rewrite_totals *totals, struct gw_error *err);
