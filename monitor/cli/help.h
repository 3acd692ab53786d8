/* The text of --help: examples first, and then the options in groups. */
#pragma once

#include "monitor/cli/commands.h"

#include <stdio.h>

void gw_help_print_overview(FILE *to);
void gw_help_print_command(const struct gw_command *command);
