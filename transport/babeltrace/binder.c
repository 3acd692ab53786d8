#include "transport/babeltrace/binder.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Where a field is: a member of a structure, or with no parent, a whole scope. */
struct address {
    const struct address *parent;
    uint64_t index;
    enum gw_field_kind kind;
};

struct gw_bt_bound {
    uint32_t handler, slot_count;
    const struct address **slots; /* NULL for one that is left unread. */
};

struct listing {
    struct gw_arena *arena;
    GW_VECTOR(struct gw_field) fields;
    GW_VECTOR(const struct address *) addresses;
    bool is_context;
};

static const char *env_text(struct gw_bt_binder *binder, const bt_trace *trace, const char *name)
{
    const bt_value *value = bt_trace_borrow_environment_entry_value_by_name_const(trace, name);
    return value && bt_value_is_string(value) ? gw_arena_strdup(&binder->arena, bt_value_string_get(value)) : NULL;
}

static int env_number(const bt_trace *trace, const char *name)
{
    const bt_value *value = bt_trace_borrow_environment_entry_value_by_name_const(trace, name);
    const int64_t number = value && bt_value_is_signed_integer(value) ? bt_value_integer_signed_get(value) : -1;
    return number >= 0 && number <= INT32_MAX ? (int)number : -1;
}

void gw_bt_binder_describe(struct gw_bt_binder *binder, const bt_trace *trace)
{
    struct gw_trace_info *info = &binder->info;
    *info = (struct gw_trace_info){ .hostname = env_text(binder, trace, "hostname"),
                                    .session = env_text(binder, trace, "trace_name"),
                                    .domain = env_text(binder, trace, "domain"),
                                    .kernel_release = env_text(binder, trace, "kernel_release"),
                                    .tracer_name = env_text(binder, trace, "tracer_name"),
                                    .repaired_by = env_text(binder, trace, "repaired_by"),
                                    .tracer_major = env_number(trace, "tracer_major"),
                                    .tracer_minor = env_number(trace, "tracer_minor"),
                                    .tracer_patch = env_number(trace, "tracer_patchlevel") };
    if (gw_trace_is_perf(info)) {
        info->hostname = env_text(binder, trace, "host");
        info->kernel_release = env_text(binder, trace, "release");
    }
    const uint8_t *uuid = bt_trace_get_uuid(trace);
    char text[37] = "";
    for (size_t i = 0, at = 0; uuid && i < 16; i++)
        at += (size_t)snprintf(text + at, sizeof text - at, "%s%02x", i >= 4 && i <= 10 && i % 2 == 0 ? "-" : "",
                               uuid[i]);
    info->uuid = uuid ? gw_arena_strdup(&binder->arena, text) : NULL;
    const char *name = bt_trace_get_name(trace) ? bt_trace_get_name(trace) : "";
    if (uuid)
        memcpy(info->id, text, sizeof info->id - 1);
    else
        snprintf(info->id, sizeof info->id, "%08" PRIx32, (uint32_t)gw_hash_bytes(name, strlen(name)));

    const bt_trace_class *cls = bt_trace_borrow_class_const(trace);
    for (uint64_t i = 0; i < bt_trace_class_get_stream_class_count(cls); i++) {
        const bt_stream_class *channel = bt_trace_class_borrow_stream_class_by_index_const(cls, i);
        const bt_field_class *context = bt_stream_class_borrow_packet_context_field_class_const(channel);
        info->lacks_counter |= !bt_stream_class_supports_discarded_events(channel);
        info->has_cpu |= context && bt_field_class_structure_borrow_member_by_name_const(context, "cpu_id");
    }
}

static enum gw_field_kind kind_of(bt_field_class_type type)
{
    return GW_BT_IS(type, UNSIGNED_INTEGER) ? GW_FIELD_UNSIGNED
           : GW_BT_IS(type, SIGNED_INTEGER) ? GW_FIELD_SIGNED
           : GW_BT_IS(type, REAL)           ? GW_FIELD_REAL
           : GW_BT_IS(type, STRING)         ? GW_FIELD_TEXT
           : GW_BT_IS(type, ARRAY)          ? GW_FIELD_ARRAY
                                            : GW_FIELD_OTHER;
}

typedef GW_VECTOR(struct gw_label) label_list;

static void list_signed_labels(label_list *labels, const bt_field_class_enumeration_signed_mapping *mapping)
{
    const bt_integer_range_set_signed *set = bt_field_class_enumeration_signed_mapping_borrow_ranges_const(mapping);
    for (uint64_t i = 0; i < bt_integer_range_set_get_range_count(bt_integer_range_set_signed_as_range_set_const(set));
         i++) {
        const bt_integer_range_signed *range = bt_integer_range_set_signed_borrow_range_by_index_const(set, i);
        *GW_PUSH(*labels) = (struct gw_label){ bt_field_class_enumeration_mapping_get_label(
                                                   bt_field_class_enumeration_signed_mapping_as_mapping_const(mapping)),
                                               (uint64_t)bt_integer_range_signed_get_lower(range),
                                               (uint64_t)bt_integer_range_signed_get_upper(range) };
    }
}

static void list_unsigned_labels(label_list *labels, const bt_field_class_enumeration_unsigned_mapping *mapping)
{
    const bt_integer_range_set_unsigned *set = bt_field_class_enumeration_unsigned_mapping_borrow_ranges_const(mapping);
    for (uint64_t i = 0;
         i < bt_integer_range_set_get_range_count(bt_integer_range_set_unsigned_as_range_set_const(set)); i++) {
        const bt_integer_range_unsigned *range = bt_integer_range_set_unsigned_borrow_range_by_index_const(set, i);
        *GW_PUSH(*labels) =
            (struct gw_label){ bt_field_class_enumeration_mapping_get_label(
                                   bt_field_class_enumeration_unsigned_mapping_as_mapping_const(mapping)),
                               bt_integer_range_unsigned_get_lower(range), bt_integer_range_unsigned_get_upper(range) };
    }
}

static void list_labels(struct gw_arena *arena, const bt_field_class *cls, struct gw_field *field)
{
    label_list labels = { 0 };
    for (uint64_t i = 0; i < bt_field_class_enumeration_get_mapping_count(cls); i++) {
        if (field->kind == GW_FIELD_SIGNED)
            list_signed_labels(&labels, bt_field_class_enumeration_signed_borrow_mapping_by_index_const(cls, i));
        else
            list_unsigned_labels(&labels, bt_field_class_enumeration_unsigned_borrow_mapping_by_index_const(cls, i));
    }
    field->labels = gw_arena_copy(arena, labels.at, labels.len, sizeof *labels.at);
    field->label_count = labels.len;
    free(labels.at);
}

static void list_members(struct listing *listing, const bt_field_class *structure, struct address at, const char *outer)
{
    const struct address *parent = gw_arena_copy(listing->arena, &at, 1, sizeof at);
    for (uint64_t i = 0; structure && i < bt_field_class_structure_get_member_count(structure); i++) {
        const bt_field_class_structure_member *member =
            bt_field_class_structure_borrow_member_by_index_const(structure, i);
        const bt_field_class *cls = bt_field_class_structure_member_borrow_field_class_const(member);
        const bt_field_class_type type = bt_field_class_get_type(cls);
        const struct address address = { parent, i, kind_of(type) };
        char *name =
            gw_format("%.256s%s%s", outer, outer[0] ? "." : "", bt_field_class_structure_member_get_name(member));
        if (GW_BT_IS(type, STRUCTURE)) {
            list_members(listing, cls, address, name);
        } else {
            struct gw_field *field = GW_PUSH(listing->fields);
            *field = (struct gw_field){ gw_arena_strdup(listing->arena, name), address.kind, listing->is_context };
            if (GW_BT_IS(type, ENUMERATION))
                list_labels(listing->arena, cls, field);
            *GW_PUSH(listing->addresses) = gw_arena_copy(listing->arena, &address, 1, sizeof address);
        }
        free(name);
    }
}

/* Returns the models that the class feeds. */
static uint32_t bind_class(struct gw_bt_binder *binder, const bt_event_class *cls, uint32_t channel)
{
    struct listing listing = { &binder->arena, .is_context = true };
    list_members(
        &listing,
        bt_stream_class_borrow_event_common_context_field_class_const(bt_event_class_borrow_stream_class_const(cls)),
        (struct address){ .index = BT_FIELD_PATH_SCOPE_EVENT_COMMON_CONTEXT }, "");
    list_members(&listing, bt_event_class_borrow_specific_context_field_class_const(cls),
                 (struct address){ .index = BT_FIELD_PATH_SCOPE_EVENT_SPECIFIC_CONTEXT }, "");
    listing.is_context = false;
    list_members(&listing, bt_event_class_borrow_payload_field_class_const(cls),
                 (struct address){ .index = BT_FIELD_PATH_SCOPE_EVENT_PAYLOAD }, "");

    const char *name =
        gw_arena_strdup(&binder->arena, bt_event_class_get_name(cls) ? bt_event_class_get_name(cls) : "");
    struct gw_binding binding = { 0 };
    binder->sink.bind(binder->sink.ctx,
                      &(struct gw_event_class){ name, channel, listing.fields.at, listing.fields.len }, &binding);
    if (binding.wanted) {
        const struct address **slots = gw_arena_alloc(&binder->arena, binding.slot_count, sizeof *slots);
        for (uint32_t i = 0; i < binding.slot_count; i++)
            if (binding.field_of_slot[i] < listing.addresses.len)
                slots[i] = listing.addresses.at[binding.field_of_slot[i]];
        gw_map_put(&binder->bound_of_class, (uintptr_t)cls, (uint32_t)binder->classes.len);
        *GW_PUSH(binder->classes) = (struct gw_bt_bound){ binding.handler, binding.slot_count, slots };
    }
    free(listing.fields.at);
    free(listing.addresses.at);
    return binding.models;
}

void gw_bt_binder_bind(struct gw_bt_binder *binder, const bt_trace *trace)
{
    const bt_trace_class *trace_class = bt_trace_borrow_class_const(trace);
    for (uint32_t channel = 0; channel < bt_trace_class_get_stream_class_count(trace_class); channel++) {
        const bt_stream_class *cls = bt_trace_class_borrow_stream_class_by_index_const(trace_class, channel);
        uint32_t models = 0;
        for (uint64_t i = 0; i < bt_stream_class_get_event_class_count(cls); i++)
            models |= bind_class(binder, bt_stream_class_borrow_event_class_by_index_const(cls, i), channel);
        /* All models are the same bits as GW_NONE, which is what an absent key gives. */
        if (models != GW_NONE)
            gw_map_put(&binder->models_of_channel, (uintptr_t)cls, models);
    }
}

void gw_bt_binder_fini(struct gw_bt_binder *binder)
{
    gw_arena_fini(&binder->arena);
    free(binder->classes.at);
    gw_map_fini(&binder->bound_of_class);
    gw_map_fini(&binder->models_of_channel);
}

uint32_t gw_bt_binder_models(const struct gw_bt_binder *binder, const bt_stream *stream)
{
    return gw_map_get(&binder->models_of_channel, (uintptr_t)bt_stream_borrow_class_const(stream));
}

static const bt_field *field_at(const bt_event *event, const struct address *address)
{
    if (address->parent)
        return bt_field_structure_borrow_member_field_by_index_const(field_at(event, address->parent), address->index);
    return address->index == BT_FIELD_PATH_SCOPE_EVENT_PAYLOAD ? bt_event_borrow_payload_field_const(event)
           : address->index == BT_FIELD_PATH_SCOPE_EVENT_COMMON_CONTEXT
               ? bt_event_borrow_common_context_field_const(event)
               : bt_event_borrow_specific_context_field_const(event);
}

static struct gw_value value_of(const bt_field *field, enum gw_field_kind kind)
{
    switch (kind) {
    case GW_FIELD_UNSIGNED:
        return (struct gw_value){ .u = bt_field_integer_unsigned_get_value(field) };
    case GW_FIELD_SIGNED:
        return (struct gw_value){ .i = bt_field_integer_signed_get_value(field) };
    case GW_FIELD_REAL:
        return (struct gw_value){ .real = GW_BT_IS(bt_field_get_class_type(field), SINGLE_PRECISION_REAL)
                                              ? bt_field_real_single_precision_get_value(field)
                                              : bt_field_real_double_precision_get_value(field) };
    case GW_FIELD_TEXT:
        return (struct gw_value){ .text = bt_field_string_get_value(field), .len = bt_field_string_get_length(field) };
    case GW_FIELD_ARRAY:
        return (struct gw_value){ .len = bt_field_array_get_length(field) };
    default:
        return (struct gw_value){ 0 };
    }
}

void gw_bt_binder_give(const struct gw_bt_binder *binder, const bt_event *event, int64_t time_ns, uint32_t cpu)
{
    const uint32_t index = gw_map_get(&binder->bound_of_class, (uintptr_t)bt_event_borrow_class_const(event));
    if (index == GW_NONE)
        return;
    const struct gw_bt_bound *bound = &binder->classes.at[index];
    struct gw_value slots[GW_SLOTS_MAX];
    for (uint32_t i = 0; i < bound->slot_count; i++) {
        const struct address *address = bound->slots[i];
        slots[i] = address ? value_of(field_at(event, address), address->kind) : (struct gw_value){ 0 };
    }
    binder->sink.on_events(binder->sink.ctx, &(struct gw_event){ time_ns, bound->handler, cpu, slots }, 1);
}
