/* A guard, fitted to the field of one event class. */
#pragma once

#include "core/alloc.h"
#include "core/error.h"
#include "fsm/machine.h"

struct gw_value_range {
    struct gw_value low, high; /* A text has only `low`. */
};

struct gw_fitted_guard {
    uint32_t slot;
    enum gw_field_kind kind;
    enum gw_test test;
    const struct gw_value_range *ranges;
    size_t range_count;
};

/* Finds a field, and gives it a slot in the binding unless it has one. Returns the slot, or GW_NONE. */
uint32_t gw_bind_field(const struct gw_event_class *cls, const struct gw_field_name *name, struct gw_binding *binding,
                       struct gw_error *err);

int gw_guard_fit(const struct gw_guard *guard, const struct gw_event_class *cls, struct gw_binding *binding,
                 struct gw_arena *arena, struct gw_fitted_guard *fitted, struct gw_error *err);
bool gw_guard_holds(const struct gw_fitted_guard *guard, const struct gw_value *slots);
