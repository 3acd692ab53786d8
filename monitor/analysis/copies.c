#include "monitor/analysis/copies.h"

const char *gw_keep_comm(struct gw_arena *arena, const char *comm)
{
    return comm ? gw_arena_copy(arena, comm, GW_COMM_BYTES, 1) : NULL;
}

static void keep_datum(struct gw_arena *arena, struct gw_datum *datum)
{
    if (datum->kind == GW_FIELD_TEXT)
        datum->value.text = gw_arena_strndup(arena, datum->value.text, gw_value_text_len(&datum->value));
}

static void keep_subject(struct gw_arena *arena, struct gw_subject *subject)
{
    subject->comm = gw_keep_comm(arena, subject->comm);
    keep_datum(arena, &subject->key);
}

void gw_keep_incoherence(struct gw_arena *arena, struct gw_incoherence *copy)
{
    keep_subject(arena, &copy->subject);
    keep_datum(arena, &copy->detail);
}

void gw_keep_inferred(struct gw_arena *arena, struct gw_inferred *copy)
{
    struct gw_datum *fields = gw_arena_copy(arena, copy->fields, copy->field_count, sizeof *fields);
    copy->fields = fields;
    keep_subject(arena, &copy->subject);
    for (size_t i = 0; i < copy->field_count; i++)
        keep_datum(arena, &fields[i]);
}
