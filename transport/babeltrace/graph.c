#include "transport/babeltrace/graph.h"

#include "core/file.h"

#include <stdio.h>
#include <string.h>

static struct gw_bt_graph *graph_of(bt_self_message_iterator *iterator)
{
    return bt_self_component_get_data(bt_self_message_iterator_borrow_component(iterator));
}

static bt_component_class_initialize_method_status add_ports(bt_self_component_filter *self,
                                                             bt_self_component_filter_configuration *config,
                                                             const bt_value *params, void *data)
{
    (void)config, (void)params;
    const struct gw_bt_graph *graph = data;
    bt_self_component_set_data(bt_self_component_filter_as_self_component(self), data);
    for (size_t i = 0; i < graph->port_count; i++) {
        char name[32];
        snprintf(name, sizeof name, "in%zu", i);
        gw_bt_check(bt_self_component_filter_add_input_port(self, name, NULL, NULL));
    }
    gw_bt_check(bt_self_component_filter_add_output_port(self, "out", NULL, NULL));
    return BT_COMPONENT_CLASS_INITIALIZE_METHOD_STATUS_OK;
}

static bt_message_iterator_class_initialize_method_status open_lanes(bt_self_message_iterator *self,
                                                                     bt_self_message_iterator_configuration *config,
                                                                     bt_self_component_port_output *port)
{
    (void)config, (void)port;
    struct gw_bt_graph *graph = graph_of(self);
    gw_bt_lanes_open(&graph->lanes, graph->found, self, graph->port_count);
    graph->on_start(graph->ctx);
    return BT_MESSAGE_ITERATOR_CLASS_INITIALIZE_METHOD_STATUS_OK;
}

static void close_lanes(bt_self_message_iterator *self)
{
    gw_bt_lanes_fini(&graph_of(self)->lanes);
}

static bt_message_iterator_class_next_method_status
next(bt_self_message_iterator *self, bt_message_array_const messages, uint64_t room, uint64_t *count)
{
    const struct gw_bt_graph *graph = graph_of(self);
    *count = graph->on_next(graph->ctx, messages, (size_t)room);
    return *count                             ? BT_MESSAGE_ITERATOR_CLASS_NEXT_METHOD_STATUS_OK
           : gw_bt_lanes_first(&graph->lanes) ? BT_MESSAGE_ITERATOR_CLASS_NEXT_METHOD_STATUS_AGAIN
                                              : BT_MESSAGE_ITERATOR_CLASS_NEXT_METHOD_STATUS_END;
}

static bt_graph_simple_sink_component_consume_func_status pull(bt_message_iterator *iterator, void *data)
{
    (void)data;
    bt_message_array_const messages;
    uint64_t count;
    const bt_message_iterator_next_status status = bt_message_iterator_next(iterator, &messages, &count);
    for (uint64_t i = 0; status == BT_MESSAGE_ITERATOR_NEXT_STATUS_OK && i < count; i++)
        bt_message_put_ref(messages[i]);
    return (bt_graph_simple_sink_component_consume_func_status)status;
}

static int add_source(struct gw_bt_graph *graph, const bt_plugin *ctf, const bt_component_source **source)
{
    bt_value *params = gw_bt_made(bt_value_map_create()), *inputs;
    gw_bt_check(bt_value_map_insert_empty_array_entry(params, "inputs", &inputs));
    for (size_t i = 0; i < graph->found->folders.len; i++)
        gw_bt_check(bt_value_array_append_string_element(inputs, graph->found->folders.at[i]));
    const int rc =
        bt_graph_add_source_component(graph->graph, bt_plugin_borrow_source_component_class_by_name_const(ctf, "fs"),
                                      "source", params, BT_LOGGING_LEVEL_NONE, source);
    bt_value_put_ref(params);
    return rc;
}

static int add_filter(struct gw_bt_graph *graph, const bt_component_source *source, const bt_component_filter **filter)
{
    bt_message_iterator_class *iterator = gw_bt_made(bt_message_iterator_class_create(next));
    bt_message_iterator_class_set_initialize_method(iterator, open_lanes);
    bt_message_iterator_class_set_finalize_method(iterator, close_lanes);
    bt_component_class_filter *cls = gw_bt_made(bt_component_class_filter_create("gapwatch", iterator));
    bt_component_class_filter_set_initialize_method(cls, add_ports);
    graph->port_count = (size_t)bt_component_source_get_output_port_count(source);
    int rc = bt_graph_add_filter_component_with_initialize_method_data(graph->graph, cls, "gapwatch", NULL, graph,
                                                                       BT_LOGGING_LEVEL_NONE, filter);
    bt_component_class_filter_put_ref(cls);
    bt_message_iterator_class_put_ref(iterator);
    for (size_t i = 0; rc == 0 && i < graph->port_count; i++)
        rc = bt_graph_connect_ports(graph->graph, bt_component_source_borrow_output_port_by_index_const(source, i),
                                    bt_component_filter_borrow_input_port_by_index_const(*filter, i), NULL);
    return rc;
}

static bool is_ctf2(const struct gw_found_trace *found)
{
    struct gw_error ignored = { 0 };
    char start[64];
    return gw_file_read(found->metadata, 0, start, sizeof start, &ignored) == 0 &&
           (start[0] == '\x1e' || memmem(start, sizeof start, "\x1e{", 2));
}

int gw_bt_graph_open(struct gw_bt_graph *graph, struct gw_error *err)
{
    const bt_plugin *ctf;
    if (bt_plugin_find("ctf", BT_TRUE, BT_FALSE, BT_TRUE, BT_TRUE, BT_FALSE, &ctf) != BT_PLUGIN_FIND_STATUS_OK) {
        gw_bt_take_error(err);
        return GW_FAIL(err, "cannot find libbabeltrace2's \"ctf\" plugin; set BABELTRACE_PLUGIN_PATH to its folder");
    }
    const bt_component_source *source;
    const bt_component_filter *filter;
    const bt_component_sink *sink;
    graph->graph = gw_bt_made(bt_graph_create(0));
    const bool is_built =
        add_source(graph, ctf, &source) == 0 && add_filter(graph, source, &filter) == 0 &&
        bt_graph_add_simple_sink_component(graph->graph, "sink", NULL, pull, NULL, NULL, &sink) == 0 &&
        bt_graph_connect_ports(graph->graph, bt_component_filter_borrow_output_port_by_index_const(filter, 0),
                               bt_component_sink_borrow_input_port_by_index_const(sink, 0), NULL) == 0;
    if (!is_built) {
        gw_bt_take_error(err);
        gw_error_add(err, "libbabeltrace2 %u.%u cannot open \"%s\"%s", bt_version_get_major(), bt_version_get_minor(),
                     graph->found->folders.at[0], is_ctf2(graph->found) ? ", which is CTF 2" : "");
    }
    bt_plugin_put_ref(ctf);
    return is_built ? 0 : -1;
}

int gw_bt_graph_run(struct gw_bt_graph *graph, struct gw_error *err)
{
    const bt_graph_run_status status = bt_graph_run(graph->graph);
    if (status >= 0)
        return status == BT_GRAPH_RUN_STATUS_AGAIN;
    gw_bt_take_error(err);
    return GW_FAIL(err, "libbabeltrace2 has failed");
}

void gw_bt_graph_fini(struct gw_bt_graph *graph)
{
    bt_graph_put_ref(graph->graph);
    graph->graph = NULL;
}
