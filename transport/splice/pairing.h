/* A channel of a trace and one of a flight recorder: which event classes they share, and how to read the recorder's
 * events as the trace's sink has bound them. */
#pragma once

#include "transport/ctf/print.h"
#include "transport/splice/snapshots.h"

enum gw_side { GW_SIDE_TRACE, GW_SIDE_RECORDER, GW_SIDES };

/* A class that both have. */
struct gw_shared_class {
    uint32_t ids[GW_SIDES];
    uint32_t models;
    struct gw_event_code code; /* Reads the recorder's event into the slots of the trace's binding. */
    int64_t votes;             /* Positive if the recorder stamps such an event first. */
};

struct gw_pairing {
    struct gw_recorded_trace *recorded;
    struct gw_printer printers[GW_SIDES];
    GW_VECTOR(struct gw_shared_class *) class_of_id[GW_SIDES]; /* NULL for one that the other side lacks. */
    size_t shared_count, declared[GW_SIDES];
    int64_t shift_ns; /* From the recorder's time to the trace's: each session measures the clock's offset anew. */
    int64_t votes;
    uint32_t models; /* Those whose classes are all shared. */
    bool has_all;    /* Every class of the trace is, but for the state dump. */
};

struct gw_pairing *gw_pairing_new(struct gw_decoder *decoder, const struct gw_channel *channel,
                                  struct gw_recorded_trace *recorded, const struct gw_channel *recorded_channel);
void gw_pairing_free(struct gw_pairing *pairing);
void gw_pairing_update(struct gw_pairing *pairing); /* For the classes that either side has declared since. */

static inline struct gw_shared_class *gw_pairing_class(const struct gw_pairing *pairing, enum gw_side side, uint64_t id)
{
    return id < pairing->class_of_id[side].len ? pairing->class_of_id[side].at[id] : NULL;
}

static inline const struct gw_ring *gw_pairing_ring(const struct gw_pairing *pairing, uint32_t cpu)
{
    return gw_recorded_trace_ring(pairing->recorded, pairing->printers[GW_SIDE_RECORDER].channel, cpu);
}

/* The times are the trace's. */
static inline bool gw_pairing_spans(const struct gw_pairing *pairing, uint32_t cpu, int64_t begin_ns, int64_t end_ns,
                                    bool is_counted)
{
    const struct gw_ring *ring = gw_pairing_ring(pairing, cpu);
    return ring && gw_ring_spans(ring, gw_add_ns(begin_ns, -pairing->shift_ns), gw_add_ns(end_ns, -pairing->shift_ns),
                                 is_counted);
}
