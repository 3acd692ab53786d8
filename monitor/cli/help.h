/* The text of --help: examples first, and then the options in groups. */
#pragma once

#include "monitor/cli/commands.h"

#include <stdio.h>

struct gw_example {
    enum gw_command_bit command;
    bool is_in_overview;
    const char *what, *words; /* The words follow "gapwatch". */
};

extern const struct gw_example gw_examples[]; /* Ends with a zeroed one. */

void gw_help_print_overview(FILE *to);
void gw_help_print_command(const struct gw_command *command);
