/* The files of page/, which embed.py compiles into the program. */
#pragma once

#include <stddef.h>

struct gw_asset {
    const char *path, *type;
    const unsigned char *bytes;
    size_t len;
};

extern const struct gw_asset gw_assets[]; /* Ended by a zeroed row. */
