/* A session's rules for user space, read from its saved form. Listing them would be simpler, but lttng-sessiond 2.13.9
 * crashes when it lists a rule that has exclusions. This blocks: it belongs on the worker. */
#pragma once

#include "transport/control/survey.h"

/* Fills in the rules of the session's user-space channels. The daemon writes the file, so it must see the same
 * $RUNTIME_DIRECTORY, or else $TMPDIR or /tmp. */
int gw_saved_rules_read(struct gw_local_session *session, struct gw_error *err);
