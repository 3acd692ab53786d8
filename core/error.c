#include "core/error.h"

#include <stdio.h>
#include <string.h>

void gw_error_vadd(struct gw_error *err, const char *format, va_list args)
{
    const struct gw_error inner = *err;
    /* The innermost cause says most, so a long path must not push it out. */
    vsnprintf(err->text, GW_MAX(sizeof err->text - strlen(inner.text), 130) - 2, format, args);
    if (inner.text[0]) {
        const size_t len = strlen(err->text);
        snprintf(err->text + len, sizeof err->text - len, ": %.*s", (int)(sizeof err->text - len - 3), inner.text);
    }
}

void gw_error_add(struct gw_error *err, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    gw_error_vadd(err, format, args);
    va_end(args);
}
