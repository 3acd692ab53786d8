#include "transport/babeltrace/copy.h"

#include <stdlib.h>

static bt_field_class *copy_class(struct gw_bt_copier *copier, const bt_field_class *from);

/* The copy of the integer that a path leads to. */
static bt_field_class *link_to(struct gw_bt_copier *copier, const bt_field_path *path, uint64_t blank)
{
    const bt_field_class *at = copier->scopes[bt_field_path_get_root_scope(path)];
    for (uint64_t i = 0; i < bt_field_path_get_item_count(path); i++) {
        const bt_field_path_item *item = bt_field_path_borrow_item_by_index_const(path, i);
        if (bt_field_path_item_get_type(item) != BT_FIELD_PATH_ITEM_TYPE_INDEX)
            at = bt_field_class_array_borrow_element_field_class_const(at);
        else if (GW_BT_IS(bt_field_class_get_type(at), STRUCTURE))
            at = bt_field_class_structure_member_borrow_field_class_const(
                bt_field_class_structure_borrow_member_by_index_const(at, bt_field_path_item_index_get_index(item)));
        else
            at = bt_field_class_variant_option_borrow_field_class_const(
                bt_field_class_variant_borrow_option_by_index_const(at, bt_field_path_item_index_get_index(item)));
    }
    struct gw_bt_number *number = &copier->numbers.at[gw_map_get(&copier->number_of_original, (uintptr_t)at)];
    number->is_linked = true;
    number->blank = blank;
    return number->copy;
}

const struct gw_bt_number *gw_bt_copier_link(const struct gw_bt_copier *copier, const bt_field *field)
{
    const uint32_t index = gw_map_get(&copier->number_of_copy, (uintptr_t)bt_field_borrow_class_const(field));
    return index != GW_NONE && copier->numbers.at[index].is_linked ? &copier->numbers.at[index] : NULL;
}

static bt_field_class *copy_enumeration(struct gw_bt_copier *copier, const bt_field_class *from, bool is_signed)
{
    bt_field_class *to = gw_bt_made(is_signed ? bt_field_class_enumeration_signed_create(copier->trace_class)
                                              : bt_field_class_enumeration_unsigned_create(copier->trace_class));
    for (uint64_t i = 0; is_signed && i < bt_field_class_enumeration_get_mapping_count(from); i++) {
        const bt_field_class_enumeration_signed_mapping *mapping =
            bt_field_class_enumeration_signed_borrow_mapping_by_index_const(from, i);
        gw_bt_check(bt_field_class_enumeration_signed_add_mapping(
            to,
            bt_field_class_enumeration_mapping_get_label(
                bt_field_class_enumeration_signed_mapping_as_mapping_const(mapping)),
            bt_field_class_enumeration_signed_mapping_borrow_ranges_const(mapping)));
    }
    for (uint64_t i = 0; !is_signed && i < bt_field_class_enumeration_get_mapping_count(from); i++) {
        const bt_field_class_enumeration_unsigned_mapping *mapping =
            bt_field_class_enumeration_unsigned_borrow_mapping_by_index_const(from, i);
        gw_bt_check(bt_field_class_enumeration_unsigned_add_mapping(
            to,
            bt_field_class_enumeration_mapping_get_label(
                bt_field_class_enumeration_unsigned_mapping_as_mapping_const(mapping)),
            bt_field_class_enumeration_unsigned_mapping_borrow_ranges_const(mapping)));
    }
    return to;
}

static bt_field_class *copy_integer(struct gw_bt_copier *copier, const bt_field_class *from, bt_field_class_type type)
{
    const bool is_signed = GW_BT_IS(type, SIGNED_INTEGER);
    bt_field_class *to = GW_BT_IS(type, ENUMERATION) ? copy_enumeration(copier, from, is_signed)
                         : is_signed ? gw_bt_made(bt_field_class_integer_signed_create(copier->trace_class))
                                     : gw_bt_made(bt_field_class_integer_unsigned_create(copier->trace_class));
    bt_field_class_integer_set_field_value_range(to, bt_field_class_integer_get_field_value_range(from));
    bt_field_class_integer_set_preferred_display_base(to, bt_field_class_integer_get_preferred_display_base(from));
    gw_map_put(&copier->number_of_original, (uintptr_t)from, (uint32_t)copier->numbers.len);
    gw_map_put(&copier->number_of_copy, (uintptr_t)to, (uint32_t)copier->numbers.len);
    *GW_PUSH(copier->numbers) = (struct gw_bt_number){ .copy = to };
    return to;
}

static bt_field_class *copy_structure(struct gw_bt_copier *copier, const bt_field_class *from)
{
    bt_field_class *to = gw_bt_made(bt_field_class_structure_create(copier->trace_class));
    for (uint64_t i = 0; from && i < bt_field_class_structure_get_member_count(from); i++) {
        const bt_field_class_structure_member *member = bt_field_class_structure_borrow_member_by_index_const(from, i);
        bt_field_class *copy = copy_class(copier, bt_field_class_structure_member_borrow_field_class_const(member));
        gw_bt_check(bt_field_class_structure_append_member(to, bt_field_class_structure_member_get_name(member), copy));
        bt_field_class_put_ref(copy);
    }
    return to;
}

static bt_field_class *copy_array(struct gw_bt_copier *copier, const bt_field_class *from, bt_field_class_type type)
{
    bt_field_class *element = copy_class(copier, bt_field_class_array_borrow_element_field_class_const(from));
    bt_field_class *length = NULL;
    if (GW_BT_IS(type, DYNAMIC_ARRAY_WITH_LENGTH_FIELD))
        length =
            link_to(copier, bt_field_class_array_dynamic_with_length_field_borrow_length_field_path_const(from), 0);
    bt_field_class *to = GW_BT_IS(type, STATIC_ARRAY)
                             ? bt_field_class_array_static_create(copier->trace_class, element,
                                                                  bt_field_class_array_static_get_length(from))
                             : bt_field_class_array_dynamic_create(copier->trace_class, element, length);
    bt_field_class_put_ref(element);
    return gw_bt_made(to);
}

static const bt_integer_range_set_signed *signed_ranges(const bt_field_class *variant, uint64_t option)
{
    return bt_field_class_variant_with_selector_field_integer_signed_option_borrow_ranges_const(
        bt_field_class_variant_with_selector_field_integer_signed_borrow_option_by_index_const(variant, option));
}

static const bt_integer_range_set_unsigned *unsigned_ranges(const bt_field_class *variant, uint64_t option)
{
    return bt_field_class_variant_with_selector_field_integer_unsigned_option_borrow_ranges_const(
        bt_field_class_variant_with_selector_field_integer_unsigned_borrow_option_by_index_const(variant, option));
}

static uint64_t first_selector(const bt_field_class *variant, bool is_signed)
{
    if (!bt_field_class_variant_get_option_count(variant))
        return 0;
    if (is_signed)
        return (uint64_t)bt_integer_range_signed_get_lower(
            bt_integer_range_set_signed_borrow_range_by_index_const(signed_ranges(variant, 0), 0));
    return bt_integer_range_unsigned_get_lower(
        bt_integer_range_set_unsigned_borrow_range_by_index_const(unsigned_ranges(variant, 0), 0));
}

static bt_field_class *copy_variant(struct gw_bt_copier *copier, const bt_field_class *from, bt_field_class_type type)
{
    const bool is_signed = GW_BT_IS(type, VARIANT_WITH_SIGNED_INTEGER_SELECTOR_FIELD);
    bt_field_class *selector = NULL;
    if (GW_BT_IS(type, VARIANT_WITH_SELECTOR_FIELD))
        selector = link_to(copier, bt_field_class_variant_with_selector_field_borrow_selector_field_path_const(from),
                           first_selector(from, is_signed));
    bt_field_class *to = gw_bt_made(bt_field_class_variant_create(copier->trace_class, selector));
    for (uint64_t i = 0; i < bt_field_class_variant_get_option_count(from); i++) {
        const bt_field_class_variant_option *option = bt_field_class_variant_borrow_option_by_index_const(from, i);
        const char *name = bt_field_class_variant_option_get_name(option);
        bt_field_class *copy = copy_class(copier, bt_field_class_variant_option_borrow_field_class_const(option));
        if (!selector)
            gw_bt_check(bt_field_class_variant_without_selector_append_option(to, name, copy));
        else if (is_signed)
            gw_bt_check(bt_field_class_variant_with_selector_field_integer_signed_append_option(
                to, name, copy, signed_ranges(from, i)));
        else
            gw_bt_check(bt_field_class_variant_with_selector_field_integer_unsigned_append_option(
                to, name, copy, unsigned_ranges(from, i)));
        bt_field_class_put_ref(copy);
    }
    return to;
}

/* These are all the kinds that CTF 1.8 has, and so all that a source gives in version 0 of the message protocol. */
static bt_field_class *copy_class(struct gw_bt_copier *copier, const bt_field_class *from)
{
    const bt_field_class_type type = bt_field_class_get_type(from);
    if (GW_BT_IS(type, INTEGER))
        return copy_integer(copier, from, type);
    if (GW_BT_IS(type, STRUCTURE))
        return copy_structure(copier, from);
    if (GW_BT_IS(type, ARRAY))
        return copy_array(copier, from, type);
    if (GW_BT_IS(type, VARIANT))
        return copy_variant(copier, from, type);
    if (GW_BT_IS(type, SINGLE_PRECISION_REAL))
        return gw_bt_made(bt_field_class_real_single_precision_create(copier->trace_class));
    if (GW_BT_IS(type, DOUBLE_PRECISION_REAL))
        return gw_bt_made(bt_field_class_real_double_precision_create(copier->trace_class));
    return gw_bt_made(bt_field_class_string_create(copier->trace_class));
}

void gw_bt_copy_field(const bt_field *from, bt_field *to)
{
    if (!from)
        return;
    const bt_field_class_type type = bt_field_get_class_type(from);
    if (GW_BT_IS(type, SIGNED_INTEGER)) {
        bt_field_integer_signed_set_value(to, bt_field_integer_signed_get_value(from));
    } else if (GW_BT_IS(type, UNSIGNED_INTEGER)) {
        bt_field_integer_unsigned_set_value(to, bt_field_integer_unsigned_get_value(from));
    } else if (GW_BT_IS(type, STRING)) {
        gw_bt_check(bt_field_string_set_value(to, gw_bt_text(from)));
    } else if (GW_BT_IS(type, STRUCTURE)) {
        const uint64_t count = bt_field_class_structure_get_member_count(bt_field_borrow_class_const(from));
        for (uint64_t i = 0; i < count; i++)
            gw_bt_copy_field(bt_field_structure_borrow_member_field_by_index_const(from, i),
                             bt_field_structure_borrow_member_field_by_index(to, i));
    } else if (GW_BT_IS(type, ARRAY)) {
        const uint64_t count = bt_field_array_get_length(from);
        if (GW_BT_IS(type, DYNAMIC_ARRAY))
            gw_bt_check(bt_field_array_dynamic_set_length(to, count));
        for (uint64_t i = 0; i < count; i++)
            gw_bt_copy_field(bt_field_array_borrow_element_field_by_index_const(from, i),
                             bt_field_array_borrow_element_field_by_index(to, i));
    } else if (GW_BT_IS(type, VARIANT)) {
        bt_field_variant_select_option_by_index(to, bt_field_variant_get_selected_option_index(from));
        gw_bt_copy_field(bt_field_variant_borrow_selected_option_field_const(from),
                         bt_field_variant_borrow_selected_option_field(to));
    } else if (GW_BT_IS(type, SINGLE_PRECISION_REAL)) {
        bt_field_real_single_precision_set_value(to, bt_field_real_single_precision_get_value(from));
    } else if (GW_BT_IS(type, DOUBLE_PRECISION_REAL)) {
        bt_field_real_double_precision_set_value(to, bt_field_real_double_precision_get_value(from));
    }
}

/* Returns NULL for a scope that the original does not have. */
static bt_field_class *copy_scope(struct gw_bt_copier *copier, bt_field_path_scope scope)
{
    return copier->scopes[scope] ? copy_structure(copier, copier->scopes[scope]) : NULL;
}

static void enter_stream_class(struct gw_bt_copier *copier, const bt_stream_class *cls)
{
    copier->scopes[BT_FIELD_PATH_SCOPE_PACKET_CONTEXT] = bt_stream_class_borrow_packet_context_field_class_const(cls);
    copier->scopes[BT_FIELD_PATH_SCOPE_EVENT_COMMON_CONTEXT] =
        bt_stream_class_borrow_event_common_context_field_class_const(cls);
}

bt_event_class *gw_bt_copy_event_class(struct gw_bt_copier *copier, const bt_event_class *original,
                                       bt_stream_class *into, uint64_t id,
                                       void (*extend)(bt_trace_class *trace_class, bt_field_class *payload))
{
    bt_event_class *copy = gw_bt_made(bt_event_class_create_with_id(into, id));
    bt_event_class_log_level level;
    if (bt_event_class_get_name(original))
        gw_bt_check(bt_event_class_set_name(copy, bt_event_class_get_name(original)));
    if (bt_event_class_get_emf_uri(original))
        gw_bt_check(bt_event_class_set_emf_uri(copy, bt_event_class_get_emf_uri(original)));
    if (bt_event_class_get_log_level(original, &level) == BT_PROPERTY_AVAILABILITY_AVAILABLE)
        bt_event_class_set_log_level(copy, level);

    enter_stream_class(copier, bt_event_class_borrow_stream_class_const(original));
    copier->scopes[BT_FIELD_PATH_SCOPE_EVENT_SPECIFIC_CONTEXT] =
        bt_event_class_borrow_specific_context_field_class_const(original);
    copier->scopes[BT_FIELD_PATH_SCOPE_EVENT_PAYLOAD] = bt_event_class_borrow_payload_field_class_const(original);
    bt_field_class *context = copy_scope(copier, BT_FIELD_PATH_SCOPE_EVENT_SPECIFIC_CONTEXT);
    bt_field_class *payload = copy_scope(copier, BT_FIELD_PATH_SCOPE_EVENT_PAYLOAD);
    if (extend) {
        payload = payload ? payload : copy_structure(copier, NULL);
        extend(copier->trace_class, payload);
    }
    if (context)
        gw_bt_check(bt_event_class_set_specific_context_field_class(copy, context));
    if (payload)
        gw_bt_check(bt_event_class_set_payload_field_class(copy, payload));
    bt_field_class_put_ref(context);
    bt_field_class_put_ref(payload);
    bt_event_class_put_ref(copy);
    return copy;
}

static void copy_clock(const struct gw_bt_copier *copier, const bt_clock_class *from, bt_stream_class *into)
{
    bt_clock_class *to = gw_bt_made(bt_clock_class_create(copier->component));
    int64_t seconds;
    uint64_t cycles;
    bt_clock_class_get_offset(from, &seconds, &cycles);
    bt_clock_class_set_frequency(to, bt_clock_class_get_frequency(from));
    bt_clock_class_set_offset(to, seconds, cycles);
    bt_clock_class_set_precision(to, bt_clock_class_get_precision(from));
    bt_clock_class_set_origin_is_unix_epoch(to, bt_clock_class_origin_is_unix_epoch(from));
    if (bt_clock_class_get_name(from))
        gw_bt_check(bt_clock_class_set_name(to, bt_clock_class_get_name(from)));
    if (bt_clock_class_get_description(from))
        gw_bt_check(bt_clock_class_set_description(to, bt_clock_class_get_description(from)));
    if (bt_clock_class_get_uuid(from))
        bt_clock_class_set_uuid(to, bt_clock_class_get_uuid(from));
    gw_bt_check(bt_stream_class_set_default_clock_class(into, to));
    bt_clock_class_put_ref(to);
}

static bt_stream_class *copy_stream_class(struct gw_bt_copier *copier, const bt_stream_class *from)
{
    const uint64_t id = bt_stream_class_get_id(from);
    bt_stream_class *to = bt_trace_class_borrow_stream_class_by_id(copier->trace_class, id);
    if (to)
        return to;
    to = gw_bt_made(bt_stream_class_create_with_id(copier->trace_class, id));
    bt_stream_class_set_assigns_automatic_event_class_id(to, BT_FALSE);
    bt_stream_class_set_assigns_automatic_stream_id(to, BT_FALSE);
    if (bt_stream_class_borrow_default_clock_class_const(from))
        copy_clock(copier, bt_stream_class_borrow_default_clock_class_const(from), to);
    bt_stream_class_set_supports_packets(to, BT_TRUE,
                                         bt_stream_class_packets_have_beginning_default_clock_snapshot(from),
                                         bt_stream_class_packets_have_end_default_clock_snapshot(from));
    bt_stream_class_set_supports_discarded_events(to, bt_stream_class_supports_discarded_events(from),
                                                  bt_stream_class_discarded_events_have_default_clock_snapshots(from));
    bt_stream_class_set_supports_discarded_packets(
        to, bt_stream_class_supports_discarded_packets(from),
        bt_stream_class_discarded_packets_have_default_clock_snapshots(from));
    enter_stream_class(copier, from);
    bt_field_class *packet = copy_scope(copier, BT_FIELD_PATH_SCOPE_PACKET_CONTEXT);
    bt_field_class *common = copy_scope(copier, BT_FIELD_PATH_SCOPE_EVENT_COMMON_CONTEXT);
    if (packet)
        gw_bt_check(bt_stream_class_set_packet_context_field_class(to, packet));
    if (common)
        gw_bt_check(bt_stream_class_set_event_common_context_field_class(to, common));
    bt_field_class_put_ref(packet);
    bt_field_class_put_ref(common);
    bt_stream_class_put_ref(to);
    return to;
}

bt_stream *gw_bt_copy_stream(struct gw_bt_copier *copier, const bt_stream *original)
{
    bt_stream *copy = gw_bt_made(bt_stream_create_with_id(
        copy_stream_class(copier, bt_stream_borrow_class_const(original)), copier->trace, bt_stream_get_id(original)));
    if (bt_stream_get_name(original))
        gw_bt_check(bt_stream_set_name(copy, bt_stream_get_name(original)));
    return copy;
}

void gw_bt_copier_init(struct gw_bt_copier *copier, bt_self_component *component, const bt_trace *original)
{
    *copier =
        (struct gw_bt_copier){ .component = component, .trace_class = gw_bt_made(bt_trace_class_create(component)) };
    bt_trace_class_set_assigns_automatic_stream_class_id(copier->trace_class, BT_FALSE);
    copier->trace = gw_bt_made(bt_trace_create(copier->trace_class));
    for (uint64_t i = 0; i < bt_trace_get_environment_entry_count(original); i++) {
        const char *name;
        const bt_value *value;
        bt_trace_borrow_environment_entry_by_index_const(original, i, &name, &value);
        gw_bt_check(
            bt_value_is_string(value)
                ? bt_trace_set_environment_entry_string(copier->trace, name, bt_value_string_get(value))
                : bt_trace_set_environment_entry_integer(copier->trace, name, bt_value_integer_signed_get(value)));
    }
}

void gw_bt_copier_fini(struct gw_bt_copier *copier)
{
    bt_trace_put_ref(copier->trace);
    bt_trace_class_put_ref(copier->trace_class);
    free(copier->numbers.at);
    gw_map_fini(&copier->number_of_original);
    gw_map_fini(&copier->number_of_copy);
}
