/* A stretch of the timeline, reduced to so many columns. It is drawn from coarse summaries wherever they are fine
 * enough, so time may be off by up to two columns, and its cost hardly depends on how long the stretch is. */
#pragma once

#include "monitor/store/reader.h"

#define GW_SKETCH_STATES 8
#define GW_SKETCH_CELLS_MAX (1 << 20) /* Lanes times columns. */

/* Pass it as the filter's model to get a lane per stream, whose key is the channel and whose counts are events. */
#define GW_SKETCH_EVENTS "(events)"

struct gw_column {
    float state_ns[GW_SKETCH_STATES]; /* Certain, recovered and inferred together. */
    float inferred_ns, recovered_ns, unknown_ns;
    float count; /* Intervals, each shared out among the columns that it covers. */
};

/* One instance of a model. */
struct gw_lane {
    const struct gw_origin *origin;
    struct gw_subject subject;            /* comm is the latest. cpu is set for a lane that belongs to one CPU. */
    const char *states[GW_SKETCH_STATES]; /* What state_ns counts. The last place also takes any further states. */
    size_t state_count;
    uint64_t intervals; /* About how many touch the window. If they are few, gw_store_read has them exactly. */
    bool is_blurred;    /* Retention has left only a summary that is coarser than the columns. */
    struct gw_column *columns;
};

struct gw_sketch {
    GW_VECTOR(struct gw_lane) lanes; /* By trace, then CPUs before threads, in order of their numbers. */
    size_t column_count;
    bool is_cut; /* There were more lanes than fit. */
    struct gw_sketch_memory *memory;
};

/* The filter must have a window. Its source, trace, model, tids, comms and cpus choose the lanes. With one column, this
 * lists what was active, and for how long. Call gw_sketch_fini whether or not it fails. */
int gw_store_sketch(struct gw_store_reader *reader, const struct gw_filter *filter, size_t column_count,
                    struct gw_sketch *sketch, struct gw_error *err);

/* The same with one column, for a caller that needs only to know the states of some models. Of each model that
 * `is_lumped` accepts, all of a trace's instances are added to the first one's lane. */
int gw_store_list_lanes(struct gw_store_reader *reader, const struct gw_filter *filter,
                        bool (*is_lumped)(void *ctx, const char *model), void *ctx, struct gw_sketch *sketch,
                        struct gw_error *err);
void gw_sketch_fini(struct gw_sketch *sketch);
