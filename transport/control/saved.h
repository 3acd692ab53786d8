/* Reads a session's channels, rules and trackers from what `lttng save` writes. Listing them would not do: for
 * channels the daemon asks the consumer, and lttng-sessiond 2.13.9 crashes on a rule that has exclusions. */
#pragma once

#include "transport/control/survey.h"

int gw_saved_read(struct gw_local_session *session, const char *xml, size_t len, struct gw_error *err);
