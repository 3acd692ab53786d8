/* Reads the configuration file into the options. docs/configuration.md describes it. */
#pragma once

#include "monitor/cli/options.h"

/* Leaves out the keys that options->config.flags override, and those that are for other commands. An error gives the
 * file, the line and the cause. */
int gw_config_load(struct gw_options *options, const char *path, struct gw_error *err);
