/* Copies libbabeltrace2's classes and fields. A filter cannot add to the classes that it is given, so it makes its own.
 */
#pragma once

#include "core/map.h"
#include "transport/babeltrace/lanes.h"

struct gw_bt_copier {
    bt_self_component *component;
    bt_trace_class *trace_class;
    bt_trace *trace;
    const bt_field_class *scopes[GW_BT_SCOPES]; /* Being copied: where a length or a selector is looked up. */
    GW_VECTOR(struct gw_bt_number) numbers;
    struct gw_map number_of_original, number_of_copy;
};

/* The newest copy of an integer's class. */
struct gw_bt_number {
    bt_field_class *copy;
    bool is_linked; /* It is the length of an array or the selector of a variant... */
    uint64_t blank; /* ...and with this value, the array is empty or the variant has its first option. */
};

/* Makes a trace with the original's environment. */
void gw_bt_copier_init(struct gw_bt_copier *copier, bt_self_component *component, const bt_trace *original);
void gw_bt_copier_fini(struct gw_bt_copier *copier);

bt_stream *gw_bt_copy_stream(struct gw_bt_copier *copier, const bt_stream *original); /* The caller puts it. */

/* The result belongs to the stream class. extend, which may be NULL, adds members to the payload. */
bt_event_class *gw_bt_copy_event_class(struct gw_bt_copier *copier, const bt_event_class *original,
                                       bt_stream_class *into, uint64_t id,
                                       void (*extend)(bt_trace_class *trace_class, bt_field_class *payload));

void gw_bt_copy_field(const bt_field *from, bt_field *to); /* Accepts NULL for both. */

/* NULL unless other fields depend on the value of this one, which is a copy's. */
const struct gw_bt_number *gw_bt_copier_link(const struct gw_bt_copier *copier, const bt_field *field);
