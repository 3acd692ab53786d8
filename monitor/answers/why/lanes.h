/* The kernel's timelines of one trace, read as they are asked for. */
#pragma once

#include "fsm/kernel/machines.h"
#include "monitor/answers/why/why.h"

/* An interval, or a stretch in which a lane has none. Its texts last as long as the lanes' arena. */
struct gw_piece {
    int64_t begin_ns, end_ns;
    uint8_t state; /* As in its machine. GW_NO_STATE if it is absent or unknown. */
    bool is_absent, has_result;
    uint8_t edges;
    enum gw_certainty certainty;
    enum gw_wait wait;
    uint32_t cpu;   /* That a thread runs on. */
    int64_t number; /* A CPU's thread, an interrupt's number, or -1. */
    int64_t result;
    const char *comm, *name; /* The latter of a call or an interrupt. */
    struct gw_causes causes;
};

/* Set the members up to the arena, and zero the rest. After a fault, every lane is empty. */
struct gw_lanes {
    const struct gw_why_input *input;
    const char *source, *trace;
    int64_t until_ns; /* It reads ahead up to here. */
    struct gw_error *err;
    struct gw_arena *arena;

    bool has_failed;
    uint64_t work;
    GW_VECTOR(struct gw_loaded_lane) list;
    struct gw_map index_of_lane, text_of_hash;
    GW_VECTOR(const char *) texts;
    size_t piece_count;
};

/* The piece that holds an instant. `id` is a thread's or a CPU's, as the model has it. */
struct gw_piece gw_lanes_at(struct gw_lanes *lanes, enum gw_kernel_model model, int64_t id, int64_t time_ns);

/* A thread's first piece that holds any time from from_ns up to and including to_ns, or one that is absent. */
struct gw_piece gw_lanes_first(struct gw_lanes *lanes, int64_t tid, int64_t from_ns, int64_t to_ns);

void gw_lanes_read_any(struct gw_lanes *lanes, const struct gw_filter *filter, gw_stored_fn *on_record, void *ctx);
/* The same, held to the lanes' trace. */
void gw_lanes_read(struct gw_lanes *lanes, struct gw_filter filter, gw_stored_fn *on_record, void *ctx);
void gw_lanes_fini(struct gw_lanes *lanes);

/* Whether a piece goes on with the stay of the one before it. */
static inline bool gw_piece_continues(const struct gw_piece *before, const struct gw_piece *piece)
{
    return !piece->is_absent && piece->state == before->state && piece->name == before->name &&
           !(piece->edges & GW_STAY_BEGINS) && !(before->edges & GW_STAY_ENDS) && !piece->causes.waker.kind;
}
