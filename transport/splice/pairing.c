#include "transport/splice/pairing.h"

#include "transport/stream.h"

#include <stdlib.h>

struct gw_pairing *gw_pairing_new(struct gw_decoder *decoder, const struct gw_channel *channel,
                                  struct gw_recorded_trace *recorded, const struct gw_channel *recorded_channel)
{
    struct gw_pairing *pairing = GW_NEW(struct gw_pairing);
    const char *context = gw_print_context(channel, recorded_channel);
    pairing->recorded = recorded;
    pairing->printers[GW_SIDE_TRACE] = (struct gw_printer){ decoder, channel, context };
    pairing->printers[GW_SIDE_RECORDER] = (struct gw_printer){ &recorded->trace->decoder, recorded_channel, context };
    pairing->shift_ns = gw_add_ns(channel->offset_ns, -recorded_channel->offset_ns);
    recorded->users++;
    return pairing;
}

void gw_pairing_free(struct gw_pairing *pairing)
{
    pairing->recorded->users--;
    for (size_t id = 0; id < pairing->class_of_id[GW_SIDE_TRACE].len; id++)
        free(pairing->class_of_id[GW_SIDE_TRACE].at[id]);
    for (size_t side = 0; side < GW_SIDES; side++) {
        gw_printer_fini(&pairing->printers[side]);
        free(pairing->class_of_id[side].at);
    }
    free(pairing);
}

/* Of its name and payload. Two programs can each declare an event of one name. */
static uint64_t signature_of(const struct gw_printer *printer, uint32_t id)
{
    const char *name = printer->channel->events.at[id].name;
    uint64_t hash = gw_hash_bytes(name, strlen(name));
    struct gw_field_list list;
    gw_decoder_fields(printer->decoder, printer->channel, id, &list);
    for (const struct gw_field *field = list.fields.at; field && field < list.fields.at + list.fields.len; field++)
        if (!field->is_context)
            hash = gw_hash(gw_hash(hash, field->kind), gw_hash_bytes(field->name, strlen(field->name)));
    gw_fields_fini(&list);
    return hash;
}

/* Fails if the recorder lacks a context that the sink reads. */
static bool rebind(const struct gw_pairing *pairing, struct gw_shared_class *shared)
{
    const struct gw_printer *ours = &pairing->printers[GW_SIDE_TRACE], *theirs = &pairing->printers[GW_SIDE_RECORDER];
    const struct gw_binding *bound = ours->channel->events.at[shared->ids[GW_SIDE_TRACE]].binding;
    if (!bound)
        return true;
    struct gw_binding binding = *bound;
    struct gw_field_list lists[GW_SIDES];
    for (size_t side = 0; side < GW_SIDES; side++)
        gw_decoder_fields(pairing->printers[side].decoder, pairing->printers[side].channel, shared->ids[side],
                          &lists[side]);
    const struct gw_event_class recorded = { .fields = lists[GW_SIDE_RECORDER].fields.at,
                                             .field_count = lists[GW_SIDE_RECORDER].fields.len };
    bool has_all = true;
    for (uint32_t slot = 0; slot < binding.slot_count; slot++) {
        if (binding.field_of_slot[slot] == GW_NONE)
            continue;
        const struct gw_field *field = &lists[GW_SIDE_TRACE].fields.at[binding.field_of_slot[slot]];
        const uint32_t index = binding.field_of_slot[slot] =
            gw_event_class_find(&recorded, field->name, field->is_context);
        has_all &= index != GW_NONE && recorded.fields[index].kind == field->kind;
    }
    for (size_t side = 0; side < GW_SIDES; side++)
        gw_fields_fini(&lists[side]);
    shared->models = binding.models;
    return has_all &&
           gw_decoder_compile(theirs->decoder, theirs->channel, shared->ids[GW_SIDE_RECORDER], &binding, &shared->code,
                              &(struct gw_error){ 0 }) == 0 &&
           !shared->code.rereads_header;
}

static bool is_unpaired(const struct gw_pairing *pairing, enum gw_side side, uint32_t id)
{
    const struct gw_channel *channel = pairing->printers[side].channel;
    return gw_channel_declares(channel, id) && !pairing->class_of_id[side].at[id] &&
           !gw_print_is_statedump(channel->events.at[id].name);
}

static bool pair(struct gw_pairing *pairing, uint32_t id, uint32_t recorded_id)
{
    struct gw_shared_class *shared = GW_NEW(struct gw_shared_class);
    *shared = (struct gw_shared_class){ .ids = { id, recorded_id }, .code.handler = GW_NONE };
    if (recorded_id == GW_NONE || pairing->class_of_id[GW_SIDE_RECORDER].at[recorded_id] || !rebind(pairing, shared)) {
        free(shared);
        return false;
    }
    pairing->class_of_id[GW_SIDE_TRACE].at[id] = pairing->class_of_id[GW_SIDE_RECORDER].at[recorded_id] = shared;
    pairing->shared_count++;
    return true;
}

void gw_pairing_update(struct gw_pairing *pairing)
{
    bool has_news = false;
    for (size_t side = 0; side < GW_SIDES; side++) {
        const struct gw_printer *printer = &pairing->printers[side];
        has_news |= pairing->declared[side] != printer->decoder->events_done;
        pairing->declared[side] = printer->decoder->events_done;
        while (pairing->class_of_id[side].len < printer->channel->events.len)
            *GW_PUSH(pairing->class_of_id[side]) = NULL;
    }
    if (!has_news)
        return;
    struct gw_map recorded_ids = { 0 };
    for (uint32_t id = 0; id < pairing->class_of_id[GW_SIDE_RECORDER].len; id++)
        if (is_unpaired(pairing, GW_SIDE_RECORDER, id))
            gw_map_put(&recorded_ids, signature_of(&pairing->printers[GW_SIDE_RECORDER], id), id);
    const struct gw_printer *ours = &pairing->printers[GW_SIDE_TRACE];
    pairing->models = ours->channel->models;
    pairing->has_all = true;
    for (uint32_t id = 0; id < pairing->class_of_id[GW_SIDE_TRACE].len; id++) {
        if (!is_unpaired(pairing, GW_SIDE_TRACE, id) ||
            pair(pairing, id, gw_map_get(&recorded_ids, signature_of(ours, id))))
            continue;
        pairing->has_all = false;
        if (ours->channel->events.at[id].binding)
            pairing->models &= ~ours->channel->events.at[id].binding->models;
    }
    gw_map_fini(&recorded_ids);
}
