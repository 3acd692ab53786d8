/* Tokens of TSDL, the text of CTF 1.8 metadata. After a first error, the lexer yields only GW_TOKEN_END. */
#pragma once

#include "core/alloc.h"
#include "core/error.h"

#define GW_TSDL_NAME_MAX 1024

enum gw_token_kind { GW_TOKEN_END, GW_TOKEN_WORD, GW_TOKEN_NUMBER, GW_TOKEN_STRING, GW_TOKEN_SIGN };

struct gw_lexer {
    const char *at, *end;
    unsigned line;
    bool failed;
    struct gw_error *err;
    /* The current token. A string's text keeps its escapes and lacks its quotes. */
    enum gw_token_kind kind;
    const char *text;
    size_t len;
    uint64_t number;
};

void gw_lexer_init(struct gw_lexer *lexer, const char *text, size_t len, unsigned line, struct gw_error *err);
void gw_lexer_next(struct gw_lexer *lexer);
void gw_lexer_fail(struct gw_lexer *lexer, const char *format, ...) GW_PRINTF(2, 3);
void gw_lexer_abort(struct gw_lexer *lexer); /* For a cause that is already in the error. */
void gw_lexer_unexpected(struct gw_lexer *lexer, const char *expected);

bool gw_lexer_is(const struct gw_lexer *lexer, const char *text); /* A word or a sign. */
bool gw_lexer_accept(struct gw_lexer *lexer, const char *text);
void gw_lexer_expect(struct gw_lexer *lexer, const char *text);

/* Each takes the current token, and any that belong with it. */
uint64_t gw_lexer_take_number(struct gw_lexer *lexer); /* A negative one comes in two's complement. */
void gw_lexer_take_path(struct gw_lexer *lexer, char path[GW_TSDL_NAME_MAX]);   /* Words joined by dots. */
const char *gw_lexer_take_text(struct gw_lexer *lexer, struct gw_arena *arena); /* A string or a path. */
