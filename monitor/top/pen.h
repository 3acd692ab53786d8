/* Writes lines into a band of the terminal. Whatever the text, it stays text, and stays in its place. */
#pragma once

#include "core/base.h"

/* Nothing depends on colour alone. */
enum gw_attr {
    GW_ATTR_PLAIN,
    GW_ATTR_FAINT,
    GW_ATTR_STRONG,
    GW_ATTR_BAR,
    GW_ATTR_GOOD,
    GW_ATTR_DOUBT,
    GW_ATTR_BAD,
    GW_ATTR_DATA
};

/* Lines outside the band are counted and not drawn, so a pen with no height measures. */
struct gw_pen {
    int top, height, width;
    int skipped; /* Lines scrolled off the top. */
    int lines;   /* Begun so far. */
    int x;
};

void gw_pen_setup(void); /* Once curses has started. */

void gw_pen_line(struct gw_pen *pen); /* Begins one. */
void gw_pen_print(struct gw_pen *pen, enum gw_attr attr, const char *format, ...) GW_PRINTF(3, 4);

/* A column, and the space after it. As in printf, a negative width aligns to the left. */
void gw_pen_cell(struct gw_pen *pen, enum gw_attr attr, int width, const char *text);

/* Goes on over further lines, which begin under where it began. The last of lines_max is cut. */
void gw_pen_wrap(struct gw_pen *pen, enum gw_attr attr, const char *text, int lines_max);

/* Fills the line, and ends it with the text if that fits. */
void gw_pen_finish(struct gw_pen *pen, enum gw_attr attr, const char *text);

/* The first where the terminal takes UTF-8, and else the second. */
const char *gw_glyph(const char *unicode, const char *ascii);
