/* Prints every event of the traces under a folder, as gapwatch decodes it or as libbabeltrace2 does, in one format:
 *
 *   print-events native|babeltrace FOLDER */
#include "transport/folder/folder.h"

#include <babeltrace2/babeltrace.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

struct printed_class {
    const char *name;
    struct gw_field fields[GW_SLOTS_MAX];
    size_t field_count;
};

static GW_VECTOR(struct printed_class) classes;
static struct gw_arena names;

static void print_value(const char *name, enum gw_field_kind kind, struct gw_value value)
{
    printf(" %s=", name);
    if (kind == GW_FIELD_UNSIGNED)
        printf("%" PRIu64, value.u);
    else if (kind == GW_FIELD_SIGNED)
        printf("%" PRId64, value.i);
    else if (kind == GW_FIELD_REAL)
        printf("%a", value.real);
    else if (kind == GW_FIELD_ARRAY)
        printf("[%" PRIu64 "]", value.len);
    for (size_t i = 0, len = kind == GW_FIELD_TEXT ? gw_value_text_len(&value) : 0; i < len; i++)
        putchar(value.text[i] == '\n' ? ' ' : value.text[i]);
}

static void bind_all(void *ctx, const struct gw_event_class *cls, struct gw_binding *binding)
{
    (void)ctx;
    *binding = (struct gw_binding){ .wanted = true, .handler = (uint32_t)classes.len };
    struct printed_class *printed = GW_PUSH(classes);
    *printed = (struct printed_class){ .name = cls->name, .field_count = GW_MIN(cls->field_count, GW_SLOTS_MAX) };
    for (; binding->slot_count < printed->field_count; binding->slot_count++) {
        const uint32_t slot = binding->field_of_slot[binding->slot_count] = binding->slot_count;
        printed->fields[slot] =
            (struct gw_field){ gw_arena_strdup(&names, cls->fields[slot].name), cls->fields[slot].kind };
    }
}

static void on_events(void *ctx, const struct gw_event *events, size_t count)
{
    (void)ctx;
    for (const struct gw_event *event = events; event < events + count; event++) {
        const struct printed_class *printed = &classes.at[event->handler];
        printf("%" PRId64 " %" PRIu32 " %s", event->time_ns, event->cpu, printed->name);
        for (size_t i = 0; i < printed->field_count; i++)
            print_value(printed->fields[i].name, printed->fields[i].kind, event->slots[i]);
        putchar('\n');
    }
}

static void on_open(void *ctx, const struct gw_trace_info *info, struct gw_sink *sink)
{
    (void)ctx, (void)info;
    *sink = (struct gw_sink){ .bind = bind_all, .on_events = on_events };
}

static void on_error(void *ctx, const struct gw_error *err)
{
    (void)ctx;
    fprintf(stderr, "%s\n", err->text);
    exit(2);
}

static void print_natively(const struct gw_found_trace *found)
{
    struct gw_trace *trace = gw_trace_new(&(struct gw_trace_opts){ .on_open = on_open, .on_error = on_error });
    struct gw_folder *folder = gw_folder_open(found, trace);
    gw_trace_run(trace, SIZE_MAX);
    gw_trace_free(trace);
    gw_folder_free(folder);
}

static void print_members(const bt_field *structure, const char *prefix, size_t *count);

static void print_field(const char *name, const bt_field *field, size_t *count)
{
    const bt_field_class_type type = bt_field_get_class_type(field);
    if (type == BT_FIELD_CLASS_TYPE_STRUCTURE)
        print_members(field, name, count);
    else if (++*count > GW_SLOTS_MAX)
        return;
    else if (bt_field_class_type_is(type, BT_FIELD_CLASS_TYPE_UNSIGNED_INTEGER))
        print_value(name, GW_FIELD_UNSIGNED, (struct gw_value){ .u = bt_field_integer_unsigned_get_value(field) });
    else if (bt_field_class_type_is(type, BT_FIELD_CLASS_TYPE_SIGNED_INTEGER))
        print_value(name, GW_FIELD_SIGNED, (struct gw_value){ .i = bt_field_integer_signed_get_value(field) });
    else if (type == BT_FIELD_CLASS_TYPE_SINGLE_PRECISION_REAL)
        print_value(name, GW_FIELD_REAL, (struct gw_value){ .real = bt_field_real_single_precision_get_value(field) });
    else if (type == BT_FIELD_CLASS_TYPE_DOUBLE_PRECISION_REAL)
        print_value(name, GW_FIELD_REAL, (struct gw_value){ .real = bt_field_real_double_precision_get_value(field) });
    else if (type == BT_FIELD_CLASS_TYPE_STRING)
        print_value(
            name, GW_FIELD_TEXT,
            (struct gw_value){ .text = bt_field_string_get_value(field), .len = bt_field_string_get_length(field) });
    else if (bt_field_class_type_is(type, BT_FIELD_CLASS_TYPE_ARRAY))
        print_value(name, GW_FIELD_ARRAY, (struct gw_value){ .len = bt_field_array_get_length(field) });
    else
        print_value(name, GW_FIELD_OTHER, (struct gw_value){ 0 });
}

static void print_members(const bt_field *structure, const char *prefix, size_t *count)
{
    const bt_field_class *cls = structure ? bt_field_borrow_class_const(structure) : NULL;
    for (uint64_t i = 0; cls && i < bt_field_class_structure_get_member_count(cls); i++) {
        char *name = gw_format(
            "%s%s%s", prefix, prefix[0] ? "." : "",
            bt_field_class_structure_member_get_name(bt_field_class_structure_borrow_member_by_index_const(cls, i)));
        print_field(name, bt_field_structure_borrow_member_field_by_index_const(structure, i), count);
        free(name);
    }
}

static void print_message(const bt_message *message)
{
    const bt_event *event = bt_message_event_borrow_event_const(message);
    const bt_field *packet = bt_packet_borrow_context_field_const(bt_event_borrow_packet_const(event));
    int64_t time_ns = 0;
    bt_clock_snapshot_get_ns_from_origin(bt_message_event_borrow_default_clock_snapshot_const(message), &time_ns);
    printf("%" PRId64 " %" PRIu64 " %s", time_ns,
           bt_field_integer_unsigned_get_value(bt_field_structure_borrow_member_field_by_name_const(packet, "cpu_id")),
           bt_event_class_get_name(bt_event_borrow_class_const(event)));
    size_t count = 0;
    print_members(bt_event_borrow_common_context_field_const(event), "", &count);
    print_members(bt_event_borrow_specific_context_field_const(event), "", &count);
    print_members(bt_event_borrow_payload_field_const(event), "", &count);
    putchar('\n');
}

static bt_graph_simple_sink_component_consume_func_status consume(bt_message_iterator *iterator, void *data)
{
    (void)data;
    bt_message_array_const messages;
    uint64_t count;
    const bt_message_iterator_next_status status = bt_message_iterator_next(iterator, &messages, &count);
    for (uint64_t i = 0; status == BT_MESSAGE_ITERATOR_NEXT_STATUS_OK && i < count; i++) {
        if (bt_message_get_type(messages[i]) == BT_MESSAGE_TYPE_EVENT)
            print_message(messages[i]);
        bt_message_put_ref(messages[i]);
    }
    return (bt_graph_simple_sink_component_consume_func_status)status;
}

/* Each stream goes to a sink of its own: the muxer would stop where a trace's time runs backwards. */
static int print_with_babeltrace(const struct gw_found_trace *found)
{
    const bt_plugin *ctf;
    const bt_component_source *source;
    bt_value *params = bt_value_map_create(), *inputs;
    bt_value_map_insert_empty_array_entry(params, "inputs", &inputs);
    for (size_t i = 0; i < found->folders.len; i++)
        bt_value_array_append_string_element(inputs, found->folders.at[i]);
    bt_graph *graph = bt_graph_create(0);
    if (bt_plugin_find("ctf", BT_FALSE, BT_FALSE, BT_TRUE, BT_TRUE, BT_TRUE, &ctf) != BT_PLUGIN_FIND_STATUS_OK ||
        bt_graph_add_source_component(graph, bt_plugin_borrow_source_component_class_by_name_const(ctf, "fs"), "source",
                                      params, BT_LOGGING_LEVEL_ERROR, &source) < 0)
        return 2;
    for (uint64_t i = 0; i < bt_component_source_get_output_port_count(source); i++) {
        const bt_component_sink *sink;
        char name[32];
        snprintf(name, sizeof name, "sink%" PRIu64, i);
        if (bt_graph_add_simple_sink_component(graph, name, NULL, consume, NULL, NULL, &sink) < 0 ||
            bt_graph_connect_ports(graph, bt_component_source_borrow_output_port_by_index_const(source, i),
                                   bt_component_sink_borrow_input_port_by_index_const(sink, 0), NULL) < 0)
            return 2;
    }
    const int status = bt_graph_run(graph) == BT_GRAPH_RUN_STATUS_OK ? 0 : 2;
    bt_graph_put_ref(graph);
    bt_value_put_ref(params);
    bt_plugin_put_ref(ctf);
    return status;
}

int main(int argc, char **argv)
{
    struct gw_finder finder = { .on_error = on_error };
    struct gw_error err = { "usage: print-events native|babeltrace FOLDER" };
    if (argc != 3 || gw_finder_search(&finder, argv[2], &err) < 0)
        on_error(NULL, &err);
    int status = 0;
    for (size_t i = 0; i < finder.traces.len && !status; i++) {
        if (strcmp(argv[1], "native") == 0)
            print_natively(&finder.traces.at[i]);
        else
            status = print_with_babeltrace(&finder.traces.at[i]);
    }
    gw_finder_fini(&finder);
    gw_arena_fini(&names);
    free(classes.at);
    return status;
}
