/* `gapwatch top`: what another gapwatch serves, in a terminal. */
#pragma once

#include "monitor/cli/options.h"

enum gw_exit_status gw_top(struct gw_options *options);
