/* The key that names an instance of a user's model: some of an event's fields, the thread that made the event, or its
 * CPU. */
#pragma once

#include "core/error.h"
#include "fsm/finding.h"

#define GW_KEY_THREAD "$thread"
#define GW_KEY_CPU "$cpu"

enum gw_key_origin {
    GW_KEY_FROM_SLOT,
    GW_KEY_FROM_CPU,
    GW_KEY_FROM_SCHEDULE, /* The thread on the event's CPU, which is known only as the event leaves the window. */
};

/* Where one event class has a key. */
struct gw_fitted_key {
    size_t count;
    struct gw_key_part {
        enum gw_key_origin origin;
        enum gw_field_kind kind;
        uint32_t slot;
    } parts[GW_KEYS_MAX];
    uint32_t namespace_slot; /* Of the context `pid_ns`, if a part is an id that containers reuse. Else GW_NONE. */
    bool lacks_namespace;    /* There is such a part, and no such context. */
    bool needs_schedule;
};

/* The values of a key's parts. Texts are borrowed. */
struct gw_key {
    size_t count;
    struct gw_datum parts[GW_KEYS_MAX];
    uint64_t namespace; /* 0 if it need not be told. */
};

/* The index of the first part that is a thread, or a CPU. SIZE_MAX if there is none. */
size_t gw_key_find_thread(const struct gw_field_name *names, size_t count);
size_t gw_key_find_cpu(const struct gw_field_name *names, size_t count);

int gw_key_fit(struct gw_fitted_key *fitted, const struct gw_field_name *names, size_t count,
               const struct gw_trace_info *info, const struct gw_event_class *cls, struct gw_binding *binding,
               struct gw_error *err);

/* A part from the schedule is left as GW_NO_TID. */
void gw_key_read(struct gw_key *key, const struct gw_fitted_key *fitted, const struct gw_event *event);
uint64_t gw_key_hash(const struct gw_key *key);

/* Its parts, and after them the whole key as records show it, with their texts, in one allocation. */
struct gw_datum *gw_key_copy(const struct gw_key *key);
