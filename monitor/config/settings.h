#pragma once

#include "monitor/part.h"
#include "monitor/settings/yaml_file.h"

/* An option and its value, from the command line or from the file. */
struct gw_given {
    const struct gw_option *option;
    const char *value;
};

struct gw_config_settings {
    struct gw_yaml *file; /* NULL without one. It holds the texts that other settings point to. */
    GW_VECTOR(struct gw_given) flags, keys;
};
