/* Asks the session daemon to say when a channel's buffers are filling. It only samples them, so this is best effort,
 * and a failure is silent. These calls block: they belong on the worker. */
#pragma once

#include "transport/control/survey.h"

#define GW_TRIGGERS_MAX 256
#define GW_FILLINGS_MAX 16

struct gw_filling {
    char session[GW_LTTNG_NAME_BYTES], channel[GW_LTTNG_NAME_BYTES];
    double share; /* Of the fullest buffer. */
};

struct gw_trigger_target {
    char session[GW_LTTNG_NAME_BYTES], channel[GW_LTTNG_NAME_BYTES];
    bool is_kernel;
    double threshold;
};

/* Leaves one trigger for each target. The first call also removes those of an earlier helper that was killed. */
void gw_triggers_set(const struct gw_trigger_target *targets, size_t count);

/* Takes the notifications that are waiting, and returns how many. */
size_t gw_triggers_poll(struct gw_filling fillings[GW_FILLINGS_MAX]);

void gw_triggers_remove_all(void); /* In the helper. */
