/* cmocka, with what it needs included first, and a few helpers. */
#pragma once

#include "core/base.h"

#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

static inline void assert_contains(const char *text, const char *part)
{
    if (!strstr(text, part))
        fail_msg("\"%s\" is not in \"%s\"", part, text);
}

/* Runs a test once for each row of a table, under the row's name. A row starts with its name. */
static inline int run_rows(const char *group, CMUnitTestFunction test, const void *rows, size_t count, size_t size)
{
    struct CMUnitTest tests[128];
    if (count > GW_COUNT(tests))
        abort();
    for (size_t i = 0; i < count; i++) {
        const char *const *row = (const char *const *)((const char *)rows + i * size);
        tests[i] = (struct CMUnitTest){ .name = *row, .test_func = test, .initial_state = (void *)row };
    }
    return _cmocka_run_group_tests(group, tests, count, NULL, NULL);
}

#define RUN_ROWS(test, rows) run_rows(#rows, test, rows, GW_COUNT(rows), sizeof((rows)[0]))
