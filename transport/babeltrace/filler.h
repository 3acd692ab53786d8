/* Fills in the fields of an inferred event. An analysis expects all of them, and a repair knows only some: names and
 * priorities come from the thread's last recorded switch, and the rest are blank, and listed as unknown. */
#pragma once

#include "transport/babeltrace/copy.h"
#include "transport/babeltrace/writer.h"

struct gw_bt_filler {
    GW_VECTOR(struct gw_bt_thread) threads;
    struct gw_map thread_of_tid;
};

void gw_bt_filler_fini(struct gw_bt_filler *filler);
void gw_bt_filler_learn(struct gw_bt_filler *filler, const bt_field *switch_payload);

/* Adds the members that mark an event as inferred to the class of its payload. */
void gw_bt_filler_mark(bt_trace_class *trace_class, bt_field_class *payload);

void gw_bt_filler_fill(const struct gw_bt_filler *filler, const struct gw_bt_copier *copier,
                       const struct gw_insertion *insertion, bt_event *event);
