/* The models report an incoherence, and then the events that they infer because of it. Its record lists those, so it
 * waits here, with whatever follows it, until the models have moved on. */
#pragma once

#include "fsm/links.h"
#include "monitor/records/record.h"

/* Set the first two, and zero the rest. */
struct gw_held {
    void (*give)(void *ctx, enum gw_record_type type, const void *record);
    void *ctx;
    struct gw_linker linker;
    GW_VECTOR(struct gw_held_record) records;
    int64_t now_ns; /* The models' time when they were found. */
    struct gw_arena arena;
};

void gw_held_incoherence(struct gw_held *held, const struct gw_incoherence *incoherence, int64_t now_ns);

/* An event that an earlier run gave out is not given again, but can still belong to a new incoherence. */
void gw_held_inferred(struct gw_held *held, const struct gw_inferred *inferred, int64_t now_ns, bool is_repeat);

void gw_held_flush(struct gw_held *held);
void gw_held_fini(struct gw_held *held);
