/* `gapwatch top`: what another gapwatch serves, in a terminal. */
#pragma once

#include "monitor/records/exit_status.h"
#include "monitor/top/settings.h"

enum gw_exit_status gw_top(const struct gw_top_settings *settings, const char *url);
