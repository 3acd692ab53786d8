#pragma once

#include "monitor/part.h"

/* Whether the session daemon is being asked why a session has ended. An alert may follow. */
bool gw_control_is_checking(const struct gw_app *app);

enum gw_exit_status gw_record(struct gw_options *options);
enum gw_exit_status gw_watch_counters(struct gw_options *options);
