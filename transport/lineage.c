/* A sink sees each event class once, however many of a trace's heirs declare it. */
#include "transport/stream.h"

#include <stdlib.h>

struct known_class {
    struct gw_binding binding;
    uint32_t channel; /* As the sink knows it. */
};

struct gw_lineage {
    struct gw_sink sink;
    GW_VECTOR(struct known_class) classes;
    struct gw_map class_of_signature;
    GW_VECTOR(struct gw_trace *) left; /* Only their decoders remain. */
    size_t members;
};

static uint64_t signature_of(const char *name, const struct gw_field *fields, size_t count)
{
    uint64_t hash = gw_hash_bytes(name, strlen(name));
    for (size_t i = 0; i < count; i++)
        hash = gw_hash(gw_hash(hash, 2 * fields[i].kind + fields[i].is_context),
                       gw_hash_bytes(fields[i].name, strlen(fields[i].name)));
    return hash;
}

static void learn(struct gw_lineage *lineage, uint64_t signature, const struct gw_binding *binding, uint32_t channel)
{
    const uint32_t index = gw_map_get(&lineage->class_of_signature, signature);
    if (index != GW_NONE && lineage->classes.at[index].binding.wanted)
        return;
    gw_map_put(&lineage->class_of_signature, signature, (uint32_t)lineage->classes.len);
    *GW_PUSH(lineage->classes) = (struct known_class){ binding ? *binding : (struct gw_binding){ 0 }, channel };
}

static void learn_channel(struct gw_lineage *lineage, const struct gw_decoder *decoder,
                          const struct gw_channel *channel)
{
    for (uint64_t id = 0; id < channel->events.len; id++) {
        if (!gw_channel_declares(channel, id))
            continue;
        struct gw_field_list list;
        gw_decoder_fields(decoder, channel, id, &list);
        learn(lineage, signature_of(channel->events.at[id].name, list.fields.at, list.fields.len),
              channel->events.at[id].binding, channel->index);
        gw_fields_fini(&list);
    }
}

void gw_lineage_join(struct gw_trace *trace, struct gw_trace *heir)
{
    if (!trace->lineage) {
        trace->lineage = GW_NEW(struct gw_lineage);
        *trace->lineage = (struct gw_lineage){ trace->sink, .members = 1 };
        for (size_t i = 0; i < trace->decoder.channels.len; i++)
            learn_channel(trace->lineage, &trace->decoder, trace->decoder.channels.at[i]);
    }
    heir->lineage = trace->lineage;
    heir->lineage->members++;
    heir->inheritance.is_bound_alike = true;
}

/* A copy of a session can number its channels in another order. As in the sink, an event that is enabled in two of them
 * is followed in the first. */
static void bind_alike(void *ctx, const struct gw_event_class *cls, struct gw_binding *binding)
{
    struct gw_trace *heir = ctx;
    struct gw_lineage *lineage = heir->lineage;
    struct gw_map *channels = &heir->inheritance.channels;
    const uint64_t signature = signature_of(cls->name, cls->fields, cls->field_count);
    const uint64_t name = gw_hash_bytes(cls->name, strlen(cls->name));
    if (gw_map_get(channels, name) == GW_NONE)
        gw_map_put(channels, name, cls->channel);
    if (gw_map_get(channels, name) != cls->channel)
        return;
    const uint32_t index = gw_map_get(&lineage->class_of_signature, signature);
    if (index != GW_NONE) {
        *binding = lineage->classes.at[index].binding;
        gw_map_put(channels, cls->channel, lineage->classes.at[index].channel);
        return;
    }
    struct gw_event_class known = *cls;
    known.channel = gw_map_get(channels, cls->channel) == GW_NONE ? cls->channel : gw_map_get(channels, cls->channel);
    lineage->sink.bind(lineage->sink.ctx, &known, binding);
    learn(lineage, signature, binding, known.channel);
}

struct gw_sink gw_lineage_binder(struct gw_trace *heir)
{
    return (struct gw_sink){ heir, bind_alike };
}

void gw_lineage_leave(struct gw_trace *trace)
{
    struct gw_lineage *lineage = trace->lineage;
    gw_map_fini(&trace->inheritance.channels);
    *GW_PUSH(lineage->left) = trace;
    if (--lineage->members)
        return;
    for (size_t i = 0; i < lineage->left.len; i++) {
        gw_decoder_fini(&lineage->left.at[i]->decoder);
        free(lineage->left.at[i]);
    }
    gw_map_fini(&lineage->class_of_signature);
    free(lineage->classes.at);
    free(lineage->left.at);
    free(lineage);
}
