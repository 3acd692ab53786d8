/* A libbabeltrace2 graph: the CTF source, a filter of ours that reads each stream on a lane of its own, and a sink. */
#pragma once

#include "transport/babeltrace/lanes.h"

struct gw_bt_graph {
    /* Set by the caller. */
    const struct gw_found_trace *found;
    void *ctx;
    void (*on_start)(void *ctx); /* The lanes have been opened. */
    /* Gives out up to `room` messages, and returns how many. */
    size_t (*on_next)(void *ctx, const bt_message **messages, size_t room);

    struct gw_bt_lanes lanes;
    bt_graph *graph;
    size_t port_count;
};

/* Call gw_bt_graph_fini whether or not this fails. The graph must not move. */
int gw_bt_graph_open(struct gw_bt_graph *graph, struct gw_error *err);

/* Runs until on_next gives nothing. Returns 1 if lanes are left, 0 if not, and -1 on failure. */
int gw_bt_graph_run(struct gw_bt_graph *graph, struct gw_error *err);

void gw_bt_graph_fini(struct gw_bt_graph *graph);
