#include "transport/ctf/kept.h"

#include "core/invariant.h"

#include <stdlib.h>

void gw_kept_events_init(struct gw_kept_events *kept, const struct gw_decoder *decoder, size_t cap)
{
    size_t span_max = 0;
    *kept = (struct gw_kept_events){ .cap = cap };
    for (size_t i = 0; i < decoder->channels.len; i++) {
        const struct gw_channel *channel = decoder->channels.at[i];
        for (size_t id = 0; id < channel->events.len; id++) {
            const struct gw_event_code *code = &channel->events.at[id];
            if (!code->slot_span)
                continue;
            gw_map_put(&kept->code_of_handler, code->handler, (uint32_t)kept->codes.len);
            *GW_PUSH(kept->codes) = code;
            span_max = GW_MAX(span_max, code->slot_span);
        }
    }
    kept->events = gw_alloc(cap, sizeof *kept->events);
    kept->values = gw_alloc(cap * span_max + GW_SPARE_VALUES, sizeof *kept->values);
}

void gw_kept_events_fini(struct gw_kept_events *kept)
{
    free(kept->events);
    free(kept->values);
    free(kept->codes.at);
    gw_map_fini(&kept->code_of_handler);
}

void gw_kept_events_add(struct gw_kept_events *kept, const struct gw_event *events, size_t count,
                        struct gw_arena *texts)
{
    GW_ASSERT(count <= kept->cap - kept->len);
    struct gw_event *copy = kept->events + kept->len;
    struct gw_value *values = kept->values + GW_SLOTS_MAX + kept->value_count;
    for (const struct gw_event *event = events; event < events + count; event++, copy++) {
        const uint32_t index = gw_map_get(&kept->code_of_handler, event->handler);
        *copy = (struct gw_event){ event->time_ns, event->handler, event->cpu, kept->values };
        if (index == GW_NONE)
            continue;
        const struct gw_event_code *code = kept->codes.at[index];
        struct gw_value *slots = values - code->first_slot;
        for (size_t i = 0; i < code->slot_span; i++)
            *values++ = event->slots[code->first_slot + i];
        for (uint64_t left = code->text_slots; left; left &= left - 1) {
            struct gw_value *text = &slots[__builtin_ctzll(left)];
            text->text = gw_arena_copy(texts, text->text, (size_t)text->len, 1);
        }
        copy->slots = slots;
    }
    kept->len += count;
    kept->value_count = (size_t)(values - kept->values) - GW_SLOTS_MAX;
}
