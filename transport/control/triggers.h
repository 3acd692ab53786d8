/* Asks the session daemon to say when a channel's buffers are filling. It only samples them, so this is best effort,
 * and a failure is silent. These calls block: they belong on the worker. */
#pragma once

#include "transport/control/survey.h"

#define GW_TRIGGERS_MAX 256

struct gw_filling {
    char session[GW_LTTNG_NAME_BYTES], channel[GW_LTTNG_NAME_BYTES];
    double share; /* Of the fullest buffer. */
};

/* A zeroed one has none. */
struct gw_triggers {
    struct lttng_notification_channel *notifications;
    GW_VECTOR(struct gw_trigger) set;
    double threshold;
    unsigned named;
    bool has_swept;
};

/* Leaves one trigger for each discarding channel of the wanted sessions. A threshold of 0 leaves none. The first
 * call that finds a daemon also removes the triggers of an earlier gapwatch that was killed. */
void gw_triggers_update(struct gw_triggers *triggers, const struct gw_local_survey *survey, double threshold,
                        gw_session_test *wants, void *ctx);

/* Takes one notification, if there is one waiting. */
bool gw_triggers_poll(struct gw_triggers *triggers, struct gw_filling *filling);

void gw_triggers_fini(struct gw_triggers *triggers); /* Removes them all. */
