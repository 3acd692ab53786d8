/* Reads the guards of a user's model, such as `status == 0 and kind in [read, write]`. */
#pragma once

#include "core/alloc.h"
#include "core/error.h"
#include "fsm/machine.h"

#define GW_GUARDS_MAX 16 /* Per transition. */
#define GW_GUARD_VALUES_MAX 256

struct gw_guard_list {
    struct gw_guard at[GW_GUARDS_MAX];
    size_t len;
};

/* Adds the guards in a text to the list. What they refer to lives in the arena. */
int gw_guards_parse(const char *text, struct gw_arena *arena, struct gw_guard_list *list, struct gw_error *err);

/* Quotes play no part: the field decides whether the constant is a number or a text. */
struct gw_literal gw_literal_parse(const char *text, size_t len, struct gw_arena *arena);

/* `NAME`, or `$ctx.NAME` as in LTTng's filters. */
struct gw_field_name gw_field_name_parse(const char *text, size_t len, struct gw_arena *arena);
