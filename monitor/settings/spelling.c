#include "monitor/settings/spelling.h"

#include <ctype.h>
#include <string.h>

#define COMPARED_MAX 64

static int fold(char letter)
{
    return letter == '-' || letter == ' ' ? '_' : tolower((uint8_t)letter);
}

bool gw_spelling_starts(const char *text, const char *name, size_t len)
{
    for (size_t i = 0; i < len; i++)
        if (!text[i] || fold(text[i]) != fold(name[i]))
            return false;
    return true;
}

bool gw_spelling_is(const char *text, const char *name)
{
    return strlen(text) == strlen(name) && gw_spelling_starts(text, name, strlen(name));
}

static size_t edit_distance(const char *a, const char *b, size_t b_len_max)
{
    const size_t a_len = strnlen(a, COMPARED_MAX), b_len = strnlen(b, GW_MIN(b_len_max, COMPARED_MAX));
    size_t row[COMPARED_MAX + 1];
    for (size_t k = 0; k <= b_len; k++)
        row[k] = k;
    for (size_t i = 0; i < a_len; i++) {
        size_t diagonal = row[0]++;
        for (size_t k = 0; k < b_len; k++) {
            const size_t replaced = diagonal + (fold(a[i]) != fold(b[k]));
            diagonal = row[k + 1];
            row[k + 1] = GW_MIN(replaced, GW_MIN(row[k], diagonal) + 1);
        }
    }
    return row[b_len];
}

static const char *last_word(const char *name)
{
    const char *dot = strrchr(name, '.');
    return dot ? dot + 1 : name;
}

static void consider(struct gw_nearest *nearest, const char *name, size_t len, size_t distance)
{
    if (!nearest->name || distance < nearest->distance)
        *nearest = (struct gw_nearest){ nearest->typed, name, (int)len, distance };
}

void gw_nearest_offer(struct gw_nearest *nearest, const char *name)
{
    const size_t len = strlen(name);
    for (size_t end = 1; end <= len; end++)
        if (name[end] == '.' || !name[end])
            consider(nearest, name, end, 2 * edit_distance(nearest->typed, name, end));
    /* A key that is spelled right may be indented wrong. */
    consider(nearest, name, len, 2 * edit_distance(last_word(nearest->typed), last_word(name), len) + 3);
}
