#include "transport/ctf/splitter.h"

enum state { CODE, STRING, ESCAPE, SLASH, LINE_COMMENT, BLOCK_COMMENT, STAR };

static enum state in_string(enum state state, char c)
{
    return state == ESCAPE ? STRING : c == '\\' ? ESCAPE : c == '"' ? CODE : STRING;
}

static enum state in_comment(enum state state, char c)
{
    if (state == LINE_COMMENT)
        return c == '\n' ? CODE : LINE_COMMENT;
    return c == '*' ? STAR : c == '/' && state == STAR ? CODE : BLOCK_COMMENT;
}

static enum state in_code(struct gw_splitter *splitter, char c, char end)
{
    splitter->has_content |= (uint8_t)c > ' ';
    splitter->depth += (c == '{') - (c == '}');
    splitter->is_whole = c == end && splitter->depth <= 0;
    return c == '"' ? STRING : CODE;
}

size_t gw_split_tsdl(struct gw_splitter *splitter, const char *text, size_t len)
{
    enum state state = splitter->state;
    size_t at = 0;
    while (at < len && !splitter->is_whole) {
        const char c = text[at++];
        splitter->lines += c == '\n';
        if (state == STRING || state == ESCAPE)
            state = in_string(state, c);
        else if (state > SLASH)
            state = in_comment(state, c);
        else if (c == '/')
            state = state == SLASH ? LINE_COMMENT : SLASH;
        else
            state = c == '*' && state == SLASH ? BLOCK_COMMENT : in_code(splitter, c, ';');
    }
    splitter->state = state;
    return at;
}

/* A fragment ends at its closing brace: the next separator comes only with the next fragment, perhaps hours later. */
size_t gw_split_json(struct gw_splitter *splitter, const char *text, size_t len)
{
    enum state state = splitter->state;
    size_t at = 0;
    while (at < len && !splitter->is_whole) {
        const char c = text[at++];
        splitter->lines += c == '\n';
        splitter->values += state == CODE && (c == ',' || c == '[' || c == '{');
        if (c == GW_CTF2_SEPARATOR)
            splitter->is_whole = splitter->has_content;
        else
            state = state == CODE ? in_code(splitter, c, '}') : in_string(state, c);
    }
    splitter->state = state;
    return at;
}
