#include "transport/copy/kinds.h"

#include <stdlib.h>

static uint64_t id_key(const struct gw_channel *channel, uint64_t id)
{
    return (uint64_t)channel->index * GW_EVENT_ID_MAX + id;
}

static uint64_t name_key(const struct gw_channel *channel, const char *name)
{
    return gw_hash(gw_hash_bytes(name, strlen(name)), channel->index);
}

static struct gw_kind *kind_at(const struct gw_kinds *kinds, uint32_t index)
{
    return index == GW_NONE ? NULL : kinds->list.at[index];
}

struct gw_kind *gw_kinds_named(const struct gw_kinds *kinds, const struct gw_channel *channel, const char *name)
{
    return kind_at(kinds, gw_map_get(&kinds->of_name, name_key(channel, name)));
}

struct gw_kind *gw_kinds_find(const struct gw_kinds *kinds, const struct gw_channel *channel, uint64_t id)
{
    return kind_at(kinds, gw_map_get(&kinds->of_id, id_key(channel, id)));
}

static void add(struct gw_kinds *kinds, const struct gw_channel *channel, const struct gw_event_decl *decl)
{
    gw_map_put(&kinds->of_id, id_key(channel, decl->id), (uint32_t)kinds->list.len);
    gw_map_put(&kinds->of_name, name_key(channel, decl->name), (uint32_t)kinds->list.len);
    struct gw_kind *kind = *GW_PUSH(kinds->list) = GW_NEW(struct gw_kind);
    *kind = (struct gw_kind){ channel, *decl, .marks = 1U << GW_MARK_NONE };
    gw_layout_of_event(&kind->layout, &kinds->decoder->metadata.schema, channel, decl);
    const struct gw_node *prev_tid = gw_node_member(kind->layout.scopes[GW_SCOPE_PAYLOAD], "prev_tid");
    const struct gw_node *next_tid = gw_node_member(kind->layout.scopes[GW_SCOPE_PAYLOAD], "next_tid");
    if (prev_tid && next_tid && strcmp(decl->name, "sched_switch") == 0) {
        kind->prev_tid = prev_tid;
        kind->next_tid = next_tid;
    }
}

void gw_kinds_update(struct gw_kinds *kinds)
{
    while (kinds->events_done < kinds->decoder->events_done) {
        const struct gw_event_decl *decl = &kinds->decoder->metadata.schema.events.at[kinds->events_done++];
        const struct gw_channel *channel = gw_decoder_channel(kinds->decoder, decl->stream_id);
        /* The decoder has the name of the one declaration that it compiled. */
        if (channel && decl->id < channel->events.len && channel->events.at[decl->id].name == decl->name)
            add(kinds, channel, decl);
    }
}

void gw_kinds_fini(struct gw_kinds *kinds)
{
    for (size_t i = 0; i < kinds->list.len; i++) {
        gw_layout_fini(&kinds->list.at[i]->layout);
        free(kinds->list.at[i]);
    }
    free(kinds->list.at);
    gw_map_fini(&kinds->of_id);
    gw_map_fini(&kinds->of_name);
}

struct gw_copied_event gw_kind_event(const struct gw_kind *kind, uint64_t cycles, const struct gw_text *body)
{
    return (struct gw_copied_event){ .id = kind->decl.id,
                                     .cycles = cycles,
                                     .prev_tid = kind->prev_tid ? (int64_t)kind->prev_tid->value : -1,
                                     .next_tid = kind->next_tid ? (int64_t)kind->next_tid->value : -1,
                                     .body = body->len ? body->at : "",
                                     .len = body->len };
}
