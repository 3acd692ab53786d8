/* Loads users' models. docs/models.md describes the format. */
#pragma once

#include "core/alloc.h"
#include "core/error.h"
#include "fsm/tracker.h"

/* A zeroed one is empty. */
struct gw_models {
    const struct gw_machine *machines[GW_USER_MODELS_MAX];
    size_t count;
    struct gw_arena arena;
};

/* An error gives the file, the line and the cause. */
int gw_models_load(struct gw_models *models, const char *path, struct gw_error *err);
void gw_models_fini(struct gw_models *models);
