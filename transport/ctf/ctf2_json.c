#include "transport/ctf/ctf2_json.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define WIDE_DIGITS 19 /* The fewest that a number past INT64_MAX has. */

void gw_ctf2_fail(struct gw_ctf2 *parser, const char *format, ...)
{
    if (parser->failed)
        return;
    va_list args;
    va_start(args, format);
    gw_error_vadd(parser->err, format, args);
    va_end(args);
    parser->failed = true;
}

/* jansson refuses integers past INT64_MAX, and the ranges of a 64-bit enumeration have them. */
static char *with_signed_numbers(const char *text, size_t *len)
{
    char *plain = memcpy(gw_alloc(*len + 1, 1), text, *len), *copy = gw_alloc(*len + *len / WIDE_DIGITS + 2, 1);
    char *out = copy;
    bool in_string = false;
    for (const char *at = plain, *end = plain + *len; at < end;) {
        const size_t digits = in_string ? 0 : strspn(at, "0123456789");
        errno = 0;
        const uint64_t number =
            digits >= WIDE_DIGITS && at > plain && !strchr("-.", at[-1]) ? strtoull(at, NULL, 10) : 0;
        const size_t step = digits ? digits : in_string && *at == '\\' && at + 1 < end ? 2 : 1;
        if (number > INT64_MAX && !errno)
            out += snprintf(out, digits + 2, "%" PRId64, (int64_t)number);
        else
            out = mempcpy(out, at, step);
        in_string ^= *at == '"';
        at += step;
    }
    free(plain);
    *len = (size_t)(out - copy);
    return copy;
}

json_t *gw_ctf2_load(struct gw_ctf2 *parser, const char *text, size_t len)
{
    json_error_t error;
    json_t *value = json_loadb(text, len, 0, &error);
    if (!value && json_error_code(&error) == json_error_numeric_overflow) {
        char *copy = with_signed_numbers(text, &len);
        value = json_loadb(copy, len, 0, &error);
        free(copy);
    }
    if (!value)
        gw_ctf2_fail(parser, "it is not JSON: %s", error.text);
    return value;
}

json_t *gw_ctf2_get(struct gw_ctf2 *parser, const json_t *object, const char *key, json_type type)
{
    static const char *const names[] = { [JSON_OBJECT] = "an object",
                                         [JSON_ARRAY] = "an array",
                                         [JSON_STRING] = "a string",
                                         [JSON_INTEGER] = "an integer" };
    json_t *value = json_object_get(object, key);
    if (!value || json_typeof(value) == type)
        return value;
    gw_ctf2_fail(parser, "\"%s\" must be %s", key, names[type]);
    return NULL;
}

json_t *gw_ctf2_need(struct gw_ctf2 *parser, const json_t *object, const char *key, json_type type)
{
    json_t *value = gw_ctf2_get(parser, object, key, type);
    if (!value)
        gw_ctf2_fail(parser, "\"%s\" is missing", key);
    return value;
}

uint64_t gw_ctf2_number(struct gw_ctf2 *parser, const json_t *object, const char *key, uint64_t otherwise)
{
    const json_t *value = gw_ctf2_get(parser, object, key, JSON_INTEGER);
    return value ? (uint64_t)json_integer_value(value) : otherwise;
}

const char *gw_ctf2_word(struct gw_ctf2 *parser, const json_t *object, const char *key)
{
    const json_t *value = gw_ctf2_need(parser, object, key, JSON_STRING);
    return value ? json_string_value(value) : "";
}

const char *gw_ctf2_keep(struct gw_ctf2 *parser, const json_t *text)
{
    return json_is_string(text) ? gw_arena_strdup(&parser->schema->arena, json_string_value(text)) : NULL;
}
