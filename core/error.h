/* An error as a chain of causes, outermost first: `cannot load "metadata": line 212: integer size is 0`. */
#pragma once

#include "core/base.h"

#include <stdarg.h>

struct gw_error {
    char text[1024]; /* Empty while there is no error. */
};

/* Puts a cause in front of those already there. */
void gw_error_add(struct gw_error *err, const char *format, ...) GW_PRINTF(2, 3);
void gw_error_vadd(struct gw_error *err, const char *format, va_list args) GW_PRINTF(2, 0);

/* Adds a cause and yields -1, for `return GW_FAIL(err, ...)`. */
#define GW_FAIL(err, ...) (gw_error_add(err, __VA_ARGS__), -1)
