/* Reads the configuration file into the settings. docs/configuration.md describes it. */
#pragma once

#include "monitor/settings/arguments.h"

/* An option's `apply`, for a gw_arguments. Leaves out the keys that the flags override, and those that are for other
 * commands. An error gives the file, the line and the cause. */
int gw_config_load(void *arguments, const char *path, struct gw_error *err);
