/* Parses the text of CTF 1.8 metadata. */
#pragma once

#include "transport/ctf/schema.h"

/* Adds whole top-level declarations to the schema. The text starts on `line`. On failure the declarations before the
 * faulty one stay. */
int gw_tsdl_parse(struct gw_schema *schema, const char *text, size_t len, unsigned line, struct gw_error *err);
