/* The commands that write for other tools. */
#pragma once

#include "monitor/cli/options.h"

enum gw_exit_status gw_repair(struct gw_options *options);
enum gw_exit_status gw_export(struct gw_options *options);
