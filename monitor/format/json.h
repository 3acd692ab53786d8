/* Writes JSON. Each call adds `key` as it stands, then a value, so `key` carries the punctuation: GW_KEY("name"),
 * "{\"name\":", "," or "". A NULL text, a negative number where said, and the id 0 become null. */
#pragma once

#include "core/text.h"

/* Every member but the first of its object. */
#define GW_KEY(name) ",\"" name "\":"

GW_INLINE void gw_json_string(struct gw_text *out, const char *key, const char *value, size_t len_max)
{
    gw_text_put(out, key);
    if (value)
        gw_text_json_string(out, value, len_max);
    else
        gw_text_put(out, "null");
}

GW_INLINE void gw_json_name(struct gw_text *out, const char *key, const char *value)
{
    gw_json_string(out, key, value, SIZE_MAX);
}

GW_INLINE void gw_json_int(struct gw_text *out, const char *key, int64_t value)
{
    gw_text_put(out, key);
    gw_text_signed(out, value);
}

GW_INLINE void gw_json_count(struct gw_text *out, const char *key, uint64_t count, bool is_known)
{
    gw_text_put(out, key);
    if (is_known)
        gw_text_unsigned(out, count);
    else
        gw_text_put(out, "null");
}

GW_INLINE void gw_json_unless_negative(struct gw_text *out, const char *key, int64_t value)
{
    gw_json_count(out, key, (uint64_t)value, value >= 0);
}

GW_INLINE void gw_json_cpu(struct gw_text *out, uint32_t cpu)
{
    gw_json_count(out, GW_KEY("cpu"), cpu, cpu != GW_NONE);
}

static inline void gw_json_bool(struct gw_text *out, const char *key, bool value)
{
    gw_text_put(out, key);
    gw_text_put(out, value ? "true" : "false");
}

static inline void gw_json_id(struct gw_text *out, const char *key, uint64_t id)
{
    char digits[16];
    for (size_t i = 0; i < sizeof digits; i++)
        digits[i] = "0123456789abcdef"[id >> (60 - 4 * i) & 15];
    gw_json_string(out, key, id ? digits : NULL, sizeof digits);
}

/* `json` is a value that is JSON already. */
static inline void gw_json_raw(struct gw_text *out, const char *key, const char *json)
{
    gw_text_put(out, key);
    gw_text_put(out, json ? json : "null");
}
