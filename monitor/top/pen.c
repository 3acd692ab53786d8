#include "monitor/top/pen.h"

#include "core/text.h"

#include <curses.h>
#include <langinfo.h>
#include <stdarg.h>
#include <stdlib.h>
#include <wchar.h>

#define LINE_BYTES 2048

static const struct {
    attr_t attributes;
    short colour;
} attrs[] = {
    [GW_ATTR_FAINT] = { A_DIM },
    [GW_ATTR_STRONG] = { A_BOLD },
    [GW_ATTR_BAR] = { A_REVERSE },
    [GW_ATTR_GOOD] = { A_BOLD, COLOR_GREEN },
    [GW_ATTR_DOUBT] = { A_NORMAL, COLOR_YELLOW },
    [GW_ATTR_BAD] = { A_BOLD, COLOR_RED },
    [GW_ATTR_DATA] = { A_NORMAL, COLOR_CYAN },
};

static bool has_colour, has_utf8;

void gw_pen_setup(void)
{
    const char *refusal = getenv("NO_COLOR");
    has_utf8 = strcmp(nl_langinfo(CODESET), "UTF-8") == 0;
    has_colour = !(refusal && refusal[0]) && has_colors() && start_color() == OK && use_default_colors() == OK;
    for (size_t i = 0; has_colour && i < GW_COUNT(attrs); i++)
        if (attrs[i].colour)
            init_pair((short)i, attrs[i].colour, -1);
}

const char *gw_glyph(const char *unicode, const char *ascii)
{
    return has_utf8 ? unicode : ascii;
}

/* One character of printable UTF-8. */
struct letter {
    size_t len;
    int width;
    bool is_shown; /* Else a question mark stands for it. */
};

static struct letter letter_at(const char *text)
{
    const size_t len = gw_utf8_len(text, strnlen(text, 4));
    wchar_t wide = 0;
    const int width = len == 1                                                          ? 1
                      : has_utf8 && mbrtowc(&wide, text, len, &(mbstate_t){ 0 }) == len ? wcwidth(wide)
                                                                                        : -1;
    return (struct letter){ GW_MAX(len, 1), GW_MAX(width, 1), width > 0 };
}

/* How many bytes fit in so many columns, and how many columns they take. */
static size_t fit(const char *text, int columns, int *width)
{
    size_t len = 0;
    for (*width = 0; text[len];) {
        const struct letter letter = letter_at(text + len);
        if (*width + letter.width > columns)
            break;
        *width += letter.width;
        len += letter.len;
    }
    return len;
}

static void draw(struct gw_pen *pen, enum gw_attr attr, const char *text, size_t len)
{
    const int row = pen->lines - 1 - pen->skipped;
    attr_set(attrs[attr].attributes, (short)(has_colour && attrs[attr].colour ? attr : 0), NULL);
    for (const char *at = text; at < text + len;) {
        const struct letter letter = letter_at(at);
        if (row >= 0 && row < pen->height && pen->x + letter.width <= pen->width)
            mvaddnstr(pen->top + row, pen->x, letter.is_shown ? at : "?", letter.is_shown ? (int)letter.len : 1);
        pen->x += letter.width;
        at += letter.len;
    }
}

static void pad(struct gw_pen *pen, enum gw_attr attr, int x)
{
    while (pen->x < x)
        draw(pen, attr, " ", 1);
}

static void draw_within(struct gw_pen *pen, enum gw_attr attr, const char *text, int columns)
{
    int width;
    const size_t len = fit(text, columns, &width);
    const char *mark = text[len] && columns > 0 ? gw_glyph("…", ">") : "";
    draw(pen, attr, text, mark[0] ? fit(text, columns - 1, &width) : len);
    draw(pen, attr, mark, strlen(mark));
}

static char *printable(const char *text, size_t len_max)
{
    struct gw_text clean = { 0 };
    gw_text_printable(&clean, text, len_max);
    gw_text_string(&clean);
    return clean.at;
}

void gw_pen_line(struct gw_pen *pen)
{
    pen->lines++;
    pen->x = 0;
}

void gw_pen_print(struct gw_pen *pen, enum gw_attr attr, const char *format, ...)
{
    char text[LINE_BYTES];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    char *clean = printable(text, sizeof text);
    draw_within(pen, attr, clean, pen->width - pen->x);
    free(clean);
}

void gw_pen_cell(struct gw_pen *pen, enum gw_attr attr, int width, const char *text)
{
    char *clean = printable(text, LINE_BYTES);
    const int end = pen->x + abs(width);
    int taken;
    fit(clean, abs(width), &taken);
    pad(pen, attr, width > 0 ? end - taken : 0);
    draw_within(pen, attr, clean, GW_MIN(end, pen->width) - pen->x);
    pad(pen, attr, end + 1);
    free(clean);
}

void gw_pen_wrap(struct gw_pen *pen, enum gw_attr attr, const char *text, int lines_max)
{
    char *clean = printable(text, SIZE_MAX);
    const int indent = pen->x, columns = pen->width - indent;
    const char *rest = clean;
    int width;
    for (size_t len; --lines_max > 0 && (len = fit(rest, columns, &width)) && rest[len];) {
        const char *space = memrchr(rest + 1, ' ', len);
        draw(pen, attr, rest, space ? (size_t)(space - rest) : len);
        rest = space ? space + 1 : rest + len;
        gw_pen_line(pen);
        pen->x = indent;
    }
    draw_within(pen, attr, rest, columns);
    free(clean);
}

void gw_pen_finish(struct gw_pen *pen, enum gw_attr attr, const char *text)
{
    char *clean = printable(text, LINE_BYTES);
    int width;
    const size_t len = fit(clean, pen->width - pen->x - 1, &width);
    pad(pen, attr, pen->width - (clean[len] ? 0 : width));
    draw(pen, attr, clean, clean[len] ? 0 : len);
    free(clean);
}
