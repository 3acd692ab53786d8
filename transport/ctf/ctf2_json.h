/* The properties of CTF 2's JSON objects. Only the first error is kept, and after it the values mean nothing. */
#pragma once

#include "transport/ctf/schema.h"

#include <jansson.h>

struct gw_ctf2 {
    struct gw_schema *schema;
    struct gw_error *err;
    bool failed;
    unsigned depth;
};

void gw_ctf2_fail(struct gw_ctf2 *parser, const char *format, ...) GW_PRINTF(2, 3);

/* NULL on failure. Integers past INT64_MAX come in two's complement. */
json_t *gw_ctf2_load(struct gw_ctf2 *parser, const char *text, size_t len);

/* NULL if the property is absent. One of another type is an error. */
json_t *gw_ctf2_get(struct gw_ctf2 *parser, const json_t *object, const char *key, json_type type);
json_t *gw_ctf2_need(struct gw_ctf2 *parser, const json_t *object, const char *key, json_type type);

uint64_t gw_ctf2_number(struct gw_ctf2 *parser, const json_t *object, const char *key, uint64_t otherwise);
const char *gw_ctf2_word(struct gw_ctf2 *parser, const json_t *object, const char *key); /* Needed. "" on failure. */
const char *gw_ctf2_keep(struct gw_ctf2 *parser, const json_t *text); /* In the schema. NULL unless it is a string. */
