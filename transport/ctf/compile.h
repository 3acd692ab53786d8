/* Compiles a run of structures, such as an event's contexts and payload, into one decode program. */
#pragma once

#include "transport/ctf/program.h"
#include "transport/ctf/schema.h"

#define GW_HEADER_SLOT_ID 0

struct gw_scope {
    const char *path;           /* How an absolute reference names it, as in `event.fields`. */
    const struct gw_type *type; /* NULL when the trace has no such scope. */
    bool is_context;
};

struct gw_field_list {
    GW_VECTOR(struct gw_field) fields;
    GW_VECTOR(const struct gw_type *) types; /* Of each field. */
    struct gw_arena names;
};

struct gw_compile_opts {
    const struct gw_scope *scopes;
    size_t scope_count;
    const uint32_t *field_of_slot; /* Indexes into what gw_fields_list gives for the same scopes. */
    uint32_t slot_count;
    bool is_event_header; /* Any `id` goes to GW_HEADER_SLOT_ID, and any timestamp to the clock. */
};

/* Lists the fields that can be bound: those outside arrays and variants. */
void gw_fields_list(struct gw_field_list *list, const struct gw_scope *scopes, size_t scope_count);
void gw_fields_fini(struct gw_field_list *list);

/* The program lives in the schema's arena. */
int gw_compile(struct gw_schema *schema, const struct gw_compile_opts *opts, struct gw_program *program,
               struct gw_error *err);
