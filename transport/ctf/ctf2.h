/* Parses the JSON fragments of CTF 2 metadata. */
#pragma once

#include "transport/ctf/schema.h"

/* Adds one fragment, whose text starts on `line`, to the schema. */
int gw_ctf2_parse(struct gw_schema *schema, const char *text, size_t len, unsigned line, struct gw_error *err);
