#include "monitor/model/guards.h"

#include <ctype.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#define CONTEXT_PREFIX "$ctx."
#define SIGNS "=!<>&|,[]() \t\r\n"

struct gw_literal gw_literal_parse(const char *text, size_t len, struct gw_arena *arena)
{
    struct gw_literal literal = { .kind = GW_FIELD_TEXT, .text = gw_arena_strndup(arena, text, len) };
    const char *start = literal.text, *digits = start + (*start == '-' || *start == '+');
    if (strcasecmp(start, "true") == 0 || strcasecmp(start, "false") == 0)
        return (struct gw_literal){ GW_FIELD_UNSIGNED, { .u = tolower((uint8_t)*start) == 't' }, start };
    if (!isdigit((uint8_t)digits[*digits == '.']))
        return literal;
    char *end;
    const int base = strncasecmp(digits, "0x", 2) == 0 ? 16 : 10;
    errno = 0;
    if (*start == '-')
        literal.number.i = strtoll(start, &end, base);
    else
        literal.number.u = strtoull(start, &end, base);
    if (!*end && !errno) {
        literal.kind = *start == '-' ? GW_FIELD_SIGNED : GW_FIELD_UNSIGNED;
        return literal;
    }
    literal.number.real = strtod(start, &end);
    literal.kind = *end ? GW_FIELD_TEXT : GW_FIELD_REAL;
    return literal;
}

struct gw_field_name gw_field_name_parse(const char *text, size_t len, struct gw_arena *arena)
{
    const size_t skip = len > strlen(CONTEXT_PREFIX) && strncmp(text, CONTEXT_PREFIX, strlen(CONTEXT_PREFIX)) == 0
                            ? strlen(CONTEXT_PREFIX)
                            : 0;
    return (struct gw_field_name){ gw_arena_strndup(arena, text + skip, len - skip), skip != 0 };
}

static bool accept(const char **at, const char *token)
{
    const char *start = *at + strspn(*at, " \t\r\n");
    const size_t len = strlen(token);
    if (strncmp(start, token, len) != 0 || (len && isalpha((uint8_t)*token) && !strchr(SIGNS, start[len])))
        return false;
    *at = start + len;
    return true;
}

static int take_literal(const char **at, struct gw_arena *arena, struct gw_literal *literal, struct gw_error *err)
{
    const bool is_quoted = accept(at, "\"") || accept(at, "'");
    if (!is_quoted)
        accept(at, "");
    const char quote[] = { (char)(is_quoted ? (*at)[-1] : 0), 0 };
    const size_t len = strcspn(*at, is_quoted ? quote : SIGNS);
    if (is_quoted ? !(*at)[len] : !len)
        return GW_FAIL(err, is_quoted ? "a quote is not closed" : "a value is missing");
    *literal = gw_literal_parse(*at, len, arena);
    *at += len + is_quoted;
    return 0;
}

static int take_values(const char **at, bool is_list, struct gw_arena *arena, struct gw_guard *guard,
                       struct gw_error *err)
{
    struct gw_literal values[GW_GUARD_VALUES_MAX];
    if (is_list && !accept(at, "["))
        return GW_FAIL(err, "\"in\" needs a list, as in [1, 2]");
    do {
        if (guard->value_count == GW_GUARD_VALUES_MAX)
            return GW_FAIL(err, "a list has more than %d values", GW_GUARD_VALUES_MAX);
        if (take_literal(at, arena, &values[guard->value_count++], err) < 0)
            return -1;
    } while (is_list && accept(at, ","));
    if (is_list && !accept(at, "]"))
        return GW_FAIL(err, "a list is not closed with \"]\"");
    guard->values = gw_arena_copy(arena, values, guard->value_count, sizeof *values);
    return 0;
}

static int take_guard(const char **at, struct gw_arena *arena, struct gw_guard *guard, struct gw_error *err)
{
    static const struct {
        const char *token;
        enum gw_test test;
    } tests[] = { { "in", GW_TEST_IN },     { "not in", GW_TEST_NOT_IN }, { "==", GW_TEST_IN },
                  { "!=", GW_TEST_NOT_IN }, { "<=", GW_TEST_AT_MOST },    { ">=", GW_TEST_AT_LEAST },
                  { "<", GW_TEST_LESS },    { ">", GW_TEST_MORE },        { "&", GW_TEST_MASK },
                  { "=", GW_TEST_IN } };
    accept(at, "");
    const size_t len = strcspn(*at, SIGNS);
    if (!len)
        return GW_FAIL(err, "a field's name is missing");
    *guard = (struct gw_guard){ .field = gw_field_name_parse(*at, len, arena) };
    *at += len;
    for (size_t i = 0; i < GW_COUNT(tests); i++) {
        if (accept(at, tests[i].token)) {
            guard->test = tests[i].test;
            return take_values(at, isalpha((uint8_t)tests[i].token[0]), arena, guard, err);
        }
    }
    return GW_FAIL(err, "\"%s\" must be followed by ==, !=, <, <=, >, >=, &, in or not in", guard->field.name);
}

int gw_guards_parse(const char *text, struct gw_arena *arena, struct gw_guard_list *list, struct gw_error *err)
{
    const char *at = text;
    do {
        if (list->len == GW_GUARDS_MAX)
            return GW_FAIL(err, "a transition has more than %d guards", GW_GUARDS_MAX);
        if (take_guard(&at, arena, &list->at[list->len++], err) < 0)
            return GW_FAIL(err, "in the guard \"%.100s\"", text);
    } while (accept(&at, "&&") || accept(&at, "and"));
    if (accept(&at, "||") || accept(&at, "or"))
        return GW_FAIL(err, "a guard cannot have \"or\"; use \"in [...]\", or a second transition");
    accept(&at, "");
    return *at ? GW_FAIL(err, "the guard \"%.100s\" goes on with \"%.40s\"; put a text with spaces in quotes", text, at)
               : 0;
}
