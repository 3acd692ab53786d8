/* Text that came from a trace, a relay or a user, made safe for JSON and for a terminal. */
#pragma once

#include "core/alloc.h"

#include <string.h>

/* A growing run of bytes. A zeroed one is empty; free(text.at) releases it. */
struct gw_text {
    char *at;
    size_t len, cap;
};

/* Returns where `len` more bytes can go. */
GW_INLINE char *gw_text_room(struct gw_text *text, size_t len)
{
    if (GW_UNLIKELY(text->cap - text->len <= len))
        GW_RESERVE(*text, text->len + len + 1);
    return text->at + text->len;
}

GW_INLINE void gw_text_add(struct gw_text *text, const char *bytes, size_t len)
{
    memcpy(gw_text_room(text, len), bytes, len);
    text->len += len;
}

GW_INLINE void gw_text_put(struct gw_text *text, const char *string)
{
    gw_text_add(text, string, strlen(string));
}

void gw_text_printf(struct gw_text *text, const char *format, ...) GW_PRINTF(2, 3);
const char *gw_text_string(struct gw_text *text); /* Valid until the text changes. */

void gw_text_unsigned(struct gw_text *text, uint64_t number);
void gw_text_signed(struct gw_text *text, int64_t number);

/* Both stop at a NUL or after len_max bytes, and turn invalid UTF-8 into U+FFFD. */
void gw_text_json_string(struct gw_text *text, const char *bytes, size_t len_max);
void gw_text_printable(struct gw_text *text, const char *bytes, size_t len_max); /* Spells out control characters. */

/* The length of the valid UTF-8 sequence at the start of the bytes, or 0. */
size_t gw_utf8_len(const char *bytes, size_t len);

/* A diagnostic, on standard error. Any thread may call it. */
void gw_say(const char *format, ...) GW_PRINTF(1, 2);
void gw_say_through(void (*write_lines)(const char *lines, size_t len)); /* Before there is a second caller. */

/* A line on a terminal's standard error that the next one replaces. Clear it before writing anything else. */
void gw_show_status(const char *format, ...) GW_PRINTF(1, 2);
void gw_clear_status(void);
