/* Draws runs into the lanes of a sketch. */
#pragma once

#include "monitor/store/read/reading.h"
#include "monitor/store/sketch.h"

struct gw_sketch_memory {
    struct gw_origins origins;
    struct gw_arena arena;
    GW_VECTOR(const char *) names; /* Of models, keys and states, each once. */
    struct gw_map name_of_hash;
};

struct gw_canvas {
    struct gw_sketch *sketch;
    int64_t from_ns, to_ns;
    double columns_per_ns;
    const struct gw_origin *origin;
    struct gw_map lane_of_hash;
    GW_VECTOR(int64_t) named_ns;    /* For each lane, the end of the run whose comm it has. */
    GW_VECTOR(const char *) states; /* For each form of the head, among the names. */
};

void gw_canvas_fini(struct gw_canvas *canvas); /* Puts the lanes in order. */

void gw_canvas_set_head(struct gw_canvas *canvas, const struct gw_head *head); /* Before any run of that head. */

/* Whether the run's cells are fine enough for the columns. Reads a copy of it. */
bool gw_canvas_is_sharp(const struct gw_canvas *canvas, const struct gw_lane_run *run);

void gw_canvas_draw(struct gw_canvas *canvas, struct gw_lane_run *run, uint64_t lane_hash, bool is_blurred);
