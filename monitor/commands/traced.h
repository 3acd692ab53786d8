/* The command that `record` runs while it traces. */
#pragma once

#include "monitor/app/app.h"

/* A zeroed one has not been run. */
struct gw_traced {
    uv_process_t process;
    const char *name;
    bool is_running, is_told_to_end, has_exited, has_failed;
};

int gw_traced_run(struct gw_traced *traced, const struct gw_app *app, struct gw_error *err); /* The operands. */
void gw_traced_end(struct gw_traced *traced);                                                /* Only asks. */
void gw_traced_abandon(struct gw_traced *traced); /* Asks, and leaves the loop. */
