/* Shows libbabeltrace2's trace, event classes and events to a sink, as the native decoder would. */
#pragma once

#include "core/event.h"
#include "core/map.h"
#include "transport/babeltrace/lanes.h"

/* A zeroed one is ready. */
struct gw_bt_binder {
    struct gw_trace_info info;
    struct gw_sink sink;
    struct gw_arena arena;
    GW_VECTOR(struct gw_bt_bound) classes;
    struct gw_map bound_of_class, models_of_channel;
};

void gw_bt_binder_describe(struct gw_bt_binder *binder, const bt_trace *trace); /* Fills in info. */
void gw_bt_binder_bind(struct gw_bt_binder *binder, const bt_trace *trace);     /* Once sink has been set. */
void gw_bt_binder_fini(struct gw_bt_binder *binder);

/* Those that the stream's channel feeds. */
uint32_t gw_bt_binder_models(const struct gw_bt_binder *binder, const bt_stream *stream);

/* Gives the sink the event, if it wants it. */
void gw_bt_binder_give(const struct gw_bt_binder *binder, const bt_event *event, int64_t time_ns, uint32_t cpu);
