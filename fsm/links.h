/* Ties each incoherence to the inferred events that repair it: those that take its instance from the state that was
 * believed to one that accepts the recorded event. One event can repair several instances, and many repair none. */
#pragma once

#include "core/alloc.h"
#include "core/map.h"
#include "fsm/finding.h"

#define GW_STEPS_MAX 3 /* A switch moves a CPU and two threads. */

/* Never 0. They are derived from the record alone, so they are the same in every run, and in a store of any format. */
uint64_t gw_incoherence_id(const struct gw_incoherence *incoherence);
uint64_t gw_inferred_id(const struct gw_inferred *inferred);

/* An instance and one of its states, as hashes. The state is 0 if that is not known. */
struct gw_standing {
    uint64_t instance, state;
};

struct gw_standing gw_standing_of(const struct gw_subject *subject, const char *state, const struct gw_datum *detail);

/* The instances that an inferred event moves, each with the state that it leaves. Returns how many. */
size_t gw_inferred_steps(const struct gw_inferred *inferred, struct gw_standing steps[GW_STEPS_MAX]);

/* Adds an instance's next inferred event. One that leaves the believed state again starts the repair anew. */
void gw_links_add(struct gw_links *links, uint64_t id, int64_t time_ns, bool leaves_believed_state);

/* Remembers the last inferred events of a trace. A zeroed one is empty. */
struct gw_linker {
    GW_VECTOR(struct gw_noted_step) ring;
    uint64_t count;
    struct gw_map last_of_instance;
};

/* now_ns is the models' time when they inferred it. */
void gw_linker_note(struct gw_linker *linker, const struct gw_inferred *inferred, int64_t now_ns);

/* Fills in the links of an incoherence that was found at now_ns, once all that was inferred then has been noted. */
void gw_linker_link(const struct gw_linker *linker, struct gw_incoherence *incoherence, int64_t now_ns);
void gw_linker_fini(struct gw_linker *linker);
