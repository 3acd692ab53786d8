/* Reads a command line, and the configuration that it names, into the settings that their owners declare. */
#pragma once

#include "monitor/settings/declaration.h"

/* An option and its value, from the command line or from the file. */
struct gw_given {
    const struct gw_option *option;
    void *settings; /* Its owner's. */
    const char *value;
};

/* The caller sets the first five members, and zeroes the rest and the settings. */
struct gw_arguments {
    enum gw_command_bit command;
    int argc;
    char **argv; /* After the command's name. */
    const struct gw_owner *owners;
    void *settings;

    GW_VECTOR(const char *) operands;
    struct gw_yaml *file; /* NULL without one. It holds the texts that settings point to. */
    GW_VECTOR(struct gw_given) flags, keys;
};

/* Call gw_arguments_fini whether or not this fails. */
int gw_arguments_parse(struct gw_arguments *args, struct gw_error *err);
void gw_arguments_fini(struct gw_arguments *args);

int gw_given_apply(const struct gw_given *given, struct gw_error *err);
