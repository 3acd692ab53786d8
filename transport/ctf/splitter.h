/* Finds where each top-level declaration of a metadata text ends. It looks at every byte once, however the text is cut.
 */
#pragma once

#include "core/base.h"

#define GW_CTF2_SEPARATOR '\x1e'

/* A zeroed one is at the start of a declaration. */
struct gw_splitter {
    unsigned state;
    long depth;
    unsigned lines;
    size_t values;    /* No fewer than the JSON values so far. */
    bool has_content; /* More than blanks and comments. */
    bool is_whole;
};

/* Each takes bytes until the declaration is whole, and returns how many it took. */
size_t gw_split_tsdl(struct gw_splitter *splitter, const char *text, size_t len);
size_t gw_split_json(struct gw_splitter *splitter, const char *text, size_t len);
