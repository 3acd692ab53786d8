/* Gives the instances of a user's model the names that the trace has for them. See gw_naming. */
#pragma once

#include "fsm/key.h"
#include "fsm/names.h"

/* Where one event class has the fields. It is left zeroed if the class lacks any, and its instances go unnamed. */
struct gw_fitted_naming {
    bool is_fitted, gives_name;
    struct gw_fitted_key key;
    uint32_t name_slot;
    uint32_t address_slot, size_slot; /* GW_NONE unless binaries are named. The first is then a start, or an address. */
};

struct gw_binary {
    uint64_t start, size;
    uint32_t name, earlier; /* The one that was loaded before it, under the same key. */
};

/* A zeroed one is empty. */
struct gw_namer {
    struct gw_names names;
    struct gw_map name_of_key;
    GW_VECTOR(struct gw_binary) binaries;
    struct gw_map last_binary_of_key;
};

void gw_naming_fit(struct gw_fitted_naming *fitted, const struct gw_naming *naming, const struct gw_trace_info *info,
                   const struct gw_event_class *cls, struct gw_binding *binding);

void gw_namer_learn(struct gw_namer *namer, const struct gw_fitted_naming *fitted, const struct gw_event *event);

/* NULL if there is none. The text lasts as long as the namer. */
const char *gw_namer_find(struct gw_namer *namer, const struct gw_fitted_naming *fitted, const struct gw_event *event);
void gw_namer_fini(struct gw_namer *namer);
