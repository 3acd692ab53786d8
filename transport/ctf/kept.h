/* Copies of events, with their fields, which outlive the batches that they came in. */
#pragma once

#include "transport/ctf/decoder.h"

struct gw_kept_events {
    struct gw_event *events;
    struct gw_value *values;
    size_t len, cap, value_count;
    struct gw_map code_of_handler; /* Of the classes that have fields. */
    GW_VECTOR(const struct gw_event_code *) codes;
};

/* For a decoder that will get no more metadata, and whose sink gave each class a handler of its own. */
void gw_kept_events_init(struct gw_kept_events *kept, const struct gw_decoder *decoder, size_t cap);
void gw_kept_events_fini(struct gw_kept_events *kept); /* Accepts a zeroed one. */

void gw_kept_events_add(struct gw_kept_events *kept, const struct gw_event *events, size_t count,
                        struct gw_arena *texts);

static inline void gw_kept_events_clear(struct gw_kept_events *kept)
{
    kept->len = kept->value_count = 0;
}
