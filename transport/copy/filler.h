/* Fills in the fields of an inferred event. An analysis expects all of them, and a repair knows only some: names and
 * priorities come from the thread's last recorded switch, and the rest are blank, and listed as unknown. */
#pragma once

#include "transport/copy/layout.h"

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

/* A zeroed one knows no thread. */
struct gw_filler {
    GW_VECTOR(struct gw_filler_thread) threads;
    struct gw_map thread_of_tid;
    struct gw_text unknown;
};

void gw_filler_fini(struct gw_filler *filler);

/* These two serve a sink. It learns from switches. */
void gw_filler_bind(const struct gw_event_class *cls, struct gw_binding *binding);
void gw_filler_learn(struct gw_filler *filler, const struct gw_event *event);

/* Adds the event's contexts, payload and marks to out. */
void gw_filler_fill(struct gw_filler *filler, const struct gw_insertion *insertion, struct gw_layout *layout,
                    struct gw_text *out);
