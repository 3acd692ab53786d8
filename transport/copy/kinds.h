/* The event classes of a decoder, each with the layout that it has in a copy. */
#pragma once

#include "transport/copy/declare.h"

struct gw_kind {
    const struct gw_channel *channel;
    struct gw_event_decl decl;
    struct gw_layout layout;
    const struct gw_node *prev_tid, *next_tid; /* Of a switch. Otherwise both are NULL. */
    unsigned marks;                            /* A bit for each gw_mark_kind that the copy has a class for. */
};

/* One that is zeroed but for its decoder is empty. */
struct gw_kinds {
    const struct gw_decoder *decoder;
    GW_VECTOR(struct gw_kind *) list;
    struct gw_map of_id, of_name;
    size_t events_done;
};

/* One event, in a copy's form. */
struct gw_copied_event {
    uint64_t id, cycles;
    int64_t prev_tid, next_tid; /* -1 unless it is a switch. */
    const char *body;
    size_t len;
};

void gw_kinds_update(struct gw_kinds *kinds); /* Takes in the classes that the decoder has gained. */
void gw_kinds_fini(struct gw_kinds *kinds);

/* NULL if the channel has none. */
struct gw_kind *gw_kinds_named(const struct gw_kinds *kinds, const struct gw_channel *channel, const char *name);
struct gw_kind *gw_kinds_find(const struct gw_kinds *kinds, const struct gw_channel *channel, uint64_t id);

/* Describes a body that the kind's layout has just made. */
struct gw_copied_event gw_kind_event(const struct gw_kind *kind, uint64_t cycles, const struct gw_text *body);

static inline uint64_t gw_kind_id(const struct gw_kind *kind, enum gw_mark_kind mark)
{
    return mark * kind->channel->events.len + kind->decl.id;
}
