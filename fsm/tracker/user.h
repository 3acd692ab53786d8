/* Binds a user's machine to a trace's events, and keeps one instance of it for each key. */
#pragma once

#include "core/map.h"
#include "fsm/kernel/kernel.h"

struct gw_user;

/* kernel is NULL in a trace of user space. */
struct gw_user *gw_user_new(struct gw_context *context, const struct gw_kernel *kernel,
                            const struct gw_machine *machine, uint32_t index);
void gw_user_free(struct gw_user *user);

/* Returns the index that gw_user_read takes, or GW_NONE if the model has no use for the class. */
uint32_t gw_user_bind(struct gw_user *user, const struct gw_event_class *cls, struct gw_binding *binding);

/* An event enters the window, and later leaves it. */
void gw_user_read(struct gw_user *user, uint32_t index, const struct gw_event *event);
void gw_user_expect_edge(struct gw_user *user, const struct gw_hole *hole, bool is_end);
void gw_user_take(struct gw_user *user, const struct gw_record *record);
void gw_user_take_edge(struct gw_user *user, const struct gw_edge *edge);

void gw_user_start_sweep(struct gw_user *user);
bool gw_user_sweep(struct gw_user *user, size_t budget); /* Returns whether the sweep is done. */
void gw_user_finish(struct gw_user *user);
void gw_user_status(struct gw_user *user, struct gw_model_status *status);
