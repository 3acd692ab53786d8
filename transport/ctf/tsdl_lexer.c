#include "transport/ctf/tsdl_lexer.h"

#include <ctype.h>
#include <stdio.h>
#include <string.h>

static bool starts(const char *at, const char *end, const char *prefix)
{
    const size_t len = strlen(prefix);
    return (size_t)(end - at) >= len && memcmp(at, prefix, len) == 0;
}

/* The end of the comment that starts at `at`: `at` itself if none does, and NULL if it is not closed. */
static const char *comment_end(const char *at, const char *end)
{
    if (starts(at, end, "//"))
        return memchr(at, '\n', (size_t)(end - at));
    if (!starts(at, end, "/*"))
        return at;
    const char *close = memmem(at + 2, (size_t)(end - at - 2), "*/", 2);
    return close ? close + 2 : NULL;
}

/* The closing quote of the string that opens at `at`, or NULL. */
static const char *string_end(const char *at, const char *end)
{
    for (at++; at < end; at++) {
        if (*at == '"')
            return at;
        at += *at == '\\' && at + 1 < end;
    }
    return NULL;
}

void gw_lexer_abort(struct gw_lexer *lexer)
{
    if (!lexer->failed)
        gw_error_add(lexer->err, "line %u", lexer->line);
    lexer->failed = true;
    lexer->kind = GW_TOKEN_END;
}

void gw_lexer_fail(struct gw_lexer *lexer, const char *format, ...)
{
    if (lexer->failed)
        return;
    va_list args;
    va_start(args, format);
    gw_error_vadd(lexer->err, format, args);
    va_end(args);
    gw_lexer_abort(lexer);
}

void gw_lexer_unexpected(struct gw_lexer *lexer, const char *expected)
{
    if (lexer->kind == GW_TOKEN_END)
        gw_lexer_fail(lexer, "expected %s, but the text ends", expected);
    else
        gw_lexer_fail(lexer, "expected %s, found \"%.*s\"", expected, (int)GW_MIN(lexer->len, 40), lexer->text);
}

static void skip_blanks(struct gw_lexer *lexer)
{
    while (lexer->at < lexer->end) {
        const char *at = lexer->at;
        const char *after = !*at || isspace((uint8_t)*at) ? at + 1 : *at == '/' ? comment_end(at, lexer->end) : at;
        if (after == at)
            return;
        for (lexer->at = after ? after : lexer->end; at < lexer->at; at++)
            lexer->line += *at == '\n';
    }
}

static void read_number(struct gw_lexer *lexer)
{
    const char *at = lexer->text, *end = lexer->at;
    const unsigned base = starts(at, end, "0x") || starts(at, end, "0X") ? 16 : *at == '0' ? 8 : 10;
    lexer->number = 0;
    while (end > at && strchr("uUlL", end[-1]))
        end--;
    for (at += base == 16 ? 2 : 0; at < end; at++) {
        const unsigned digit = (unsigned)(isdigit((uint8_t)*at) ? *at - '0' : tolower((uint8_t)*at) - 'a' + 10);
        if (digit >= base || __builtin_mul_overflow(lexer->number, base, &lexer->number) ||
            __builtin_add_overflow(lexer->number, digit, &lexer->number)) {
            gw_lexer_unexpected(lexer, "a number of at most 64 bits");
            return;
        }
    }
}

void gw_lexer_next(struct gw_lexer *lexer)
{
    if (lexer->failed)
        return;
    skip_blanks(lexer);
    const char *at = lexer->text = lexer->at;
    if (at == lexer->end) {
        lexer->kind = GW_TOKEN_END;
    } else if (*at == '"') {
        const char *close = string_end(at, lexer->end);
        if (!close) {
            gw_lexer_fail(lexer, "a string is not closed");
            return;
        }
        lexer->kind = GW_TOKEN_STRING;
        lexer->text++;
        lexer->len = (size_t)(close - lexer->text);
        lexer->at = close + 1;
        return;
    } else if (isalnum((uint8_t)*at) || *at == '_') {
        lexer->kind = isdigit((uint8_t)*at) ? GW_TOKEN_NUMBER : GW_TOKEN_WORD;
        while (lexer->at < lexer->end && (isalnum((uint8_t)*lexer->at) || *lexer->at == '_'))
            lexer->at++;
    } else {
        lexer->kind = GW_TOKEN_SIGN;
        lexer->at += starts(at, lexer->end, "...") ? 3 : starts(at, lexer->end, ":=") ? 2 : 1;
    }
    lexer->len = (size_t)(lexer->at - at);
    if (lexer->kind == GW_TOKEN_NUMBER)
        read_number(lexer);
}

void gw_lexer_init(struct gw_lexer *lexer, const char *text, size_t len, unsigned line, struct gw_error *err)
{
    *lexer = (struct gw_lexer){ .at = text, .end = text + len, .line = line, .err = err };
    gw_lexer_next(lexer);
}

bool gw_lexer_is(const struct gw_lexer *lexer, const char *text)
{
    return (lexer->kind == GW_TOKEN_WORD || lexer->kind == GW_TOKEN_SIGN) && lexer->text[0] == text[0] &&
           strlen(text) == lexer->len && memcmp(lexer->text, text, lexer->len) == 0;
}

bool gw_lexer_accept(struct gw_lexer *lexer, const char *text)
{
    const bool found = gw_lexer_is(lexer, text);
    if (found)
        gw_lexer_next(lexer);
    return found;
}

void gw_lexer_expect(struct gw_lexer *lexer, const char *text)
{
    if (gw_lexer_accept(lexer, text))
        return;
    char quoted[16];
    snprintf(quoted, sizeof quoted, "\"%s\"", text);
    gw_lexer_unexpected(lexer, quoted);
}

uint64_t gw_lexer_take_number(struct gw_lexer *lexer)
{
    const bool negative = gw_lexer_accept(lexer, "-");
    gw_lexer_accept(lexer, "+");
    if (lexer->kind != GW_TOKEN_NUMBER) {
        gw_lexer_unexpected(lexer, "a number");
        return 0;
    }
    const uint64_t number = lexer->number;
    gw_lexer_next(lexer);
    return negative ? -number : number;
}

void gw_lexer_take_path(struct gw_lexer *lexer, char path[GW_TSDL_NAME_MAX])
{
    size_t len = 0;
    path[0] = '\0';
    do {
        if (lexer->kind != GW_TOKEN_WORD || len + lexer->len + 2 > GW_TSDL_NAME_MAX) {
            gw_lexer_unexpected(lexer, lexer->kind == GW_TOKEN_WORD ? "a shorter name" : "a name");
            return;
        }
        if (len)
            path[len++] = '.';
        memcpy(path + len, lexer->text, lexer->len);
        len += lexer->len;
        path[len] = '\0';
        gw_lexer_next(lexer);
    } while (gw_lexer_accept(lexer, "."));
}

const char *gw_lexer_take_text(struct gw_lexer *lexer, struct gw_arena *arena)
{
    if (lexer->kind != GW_TOKEN_STRING) {
        char path[GW_TSDL_NAME_MAX];
        gw_lexer_take_path(lexer, path);
        return gw_arena_strdup(arena, path);
    }
    char *text = gw_arena_alloc(arena, lexer->len + 1, 1), *out = text;
    for (size_t i = 0; i < lexer->len; i++) {
        char c = lexer->text[i];
        if (c == '\\') {
            c = lexer->text[++i];
            c = (char)(c == 'n' ? '\n' : c == 't' ? '\t' : c == 'r' ? '\r' : c);
        }
        *out++ = c;
    }
    gw_lexer_next(lexer);
    return text;
}
