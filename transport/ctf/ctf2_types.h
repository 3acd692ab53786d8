/* CTF 2's field classes, as the schema's types. */
#pragma once

#include "transport/ctf/ctf2_json.h"

/* The field class, or the alias of one, under a key. NULL on error. */
const struct gw_type *gw_ctf2_type(struct gw_ctf2 *parser, const json_t *object, const char *key);
