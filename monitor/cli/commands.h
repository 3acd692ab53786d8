/* The table of commands. */
#pragma once

#include "monitor/app/options.h"
#include "monitor/records/exit_status.h"

struct gw_command {
    const char *name, *operands, *summary, *details; /* Operands in brackets are optional. */
    enum gw_command_bit bit;
    /* Says on standard error what went wrong. */
    enum gw_exit_status (*run)(struct gw_options *options);
};

extern const struct gw_command gw_commands[]; /* Ends with a zeroed row. */
