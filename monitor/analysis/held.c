#include "monitor/analysis/held.h"

#include "monitor/analysis/copies.h"

#include <stdlib.h>

struct gw_held_record {
    enum gw_record_type type;
    union {
        struct gw_incoherence incoherence;
        struct gw_inferred inferred;
    };
};

void gw_held_flush(struct gw_held *held)
{
    if (!held->records.len)
        return;
    for (size_t i = 0; i < held->records.len; i++) {
        struct gw_held_record *record = &held->records.at[i];
        if (record->type == GW_OUT_INCOHERENCE)
            gw_linker_link(&held->linker, &record->incoherence, held->now_ns);
        held->give(held->ctx, record->type, &record->incoherence);
    }
    held->records.len = 0;
    gw_arena_fini(&held->arena);
    held->arena = (struct gw_arena){ 0 };
}

static void move_to(struct gw_held *held, int64_t now_ns)
{
    if (now_ns != held->now_ns)
        gw_held_flush(held);
    held->now_ns = now_ns;
}

void gw_held_incoherence(struct gw_held *held, const struct gw_incoherence *incoherence, int64_t now_ns)
{
    move_to(held, now_ns);
    struct gw_held_record *record = GW_PUSH(held->records);
    *record = (struct gw_held_record){ GW_OUT_INCOHERENCE, .incoherence = *incoherence };
    gw_keep_incoherence(&held->arena, &record->incoherence);
}

void gw_held_inferred(struct gw_held *held, const struct gw_inferred *inferred, int64_t now_ns, bool is_repeat)
{
    move_to(held, now_ns);
    gw_linker_note(&held->linker, inferred, now_ns);
    if (is_repeat)
        return;
    if (!held->records.len) {
        held->give(held->ctx, GW_OUT_INFERRED, inferred);
        return;
    }
    struct gw_held_record *record = GW_PUSH(held->records);
    *record = (struct gw_held_record){ GW_OUT_INFERRED, .inferred = *inferred };
    gw_keep_inferred(&held->arena, &record->inferred);
}

void gw_held_fini(struct gw_held *held)
{
    gw_linker_fini(&held->linker);
    gw_arena_fini(&held->arena);
    free(held->records.at);
}
