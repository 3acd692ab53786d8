/* Names as people type them: case does not matter, and a dash or a space can stand for an underscore. */
#pragma once

#include "core/base.h"

/* Whether text starts with the first len bytes of name. */
bool gw_spelling_starts(const char *text, const char *name, size_t len);
bool gw_spelling_is(const char *text, const char *name);

/* Finds the name that a wrong one was most likely meant to be. Set `typed`, and offer each name. */
struct gw_nearest {
    const char *typed, *name;
    int len; /* Of the name: a key with dots is cut to the depth of what was typed, if that is nearer. */
    size_t distance;
};

void gw_nearest_offer(struct gw_nearest *nearest, const char *name);
