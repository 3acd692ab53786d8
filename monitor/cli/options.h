/* The command line. One table gives the parser and the help. */
#pragma once

#include "monitor/cli/values.h"
#include "monitor/model/model.h"
#include "monitor/source/source.h"

enum gw_command_bit { GW_FOR_WATCH = 1, GW_FOR_ANALYZE = 2, GW_FOR_LIST = 4, GW_FOR_EVAL = 8 };

struct gw_options {
    GW_VECTOR(const char *) operands, includes, excludes, comms;
    GW_VECTOR(int64_t) tids;
    struct gw_output_opts output;
    struct gw_analysis analysis; /* Without its output and its window. */
    struct gw_models models;
    struct gw_moment from, to;
    bool until_end, from_now, wants_help;
};

/* argv starts after the command's name. Call gw_options_fini whether or not this fails. */
int gw_options_parse(struct gw_options *options, enum gw_command_bit command, int argc, char **argv,
                     struct gw_error *err);
void gw_options_fini(struct gw_options *options);
void gw_options_print_help(enum gw_command_bit command);
