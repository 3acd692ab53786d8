#include "transport/ctf/tsdl_types.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

static const struct gw_type *specifier(struct gw_tsdl *tsdl, bool has_declarator);

static const struct gw_type *finish(struct gw_tsdl *tsdl, const struct gw_type *draft)
{
    if (tsdl->lexer.failed)
        return NULL;
    const struct gw_type *type = gw_schema_add_type(tsdl->schema, draft, tsdl->lexer.err);
    if (!type)
        gw_lexer_abort(&tsdl->lexer);
    return type;
}

static const struct gw_type *named(struct gw_tsdl *tsdl, const char *name)
{
    const struct gw_type *type = gw_schema_find_type(tsdl->schema, name);
    if (!type)
        gw_lexer_fail(&tsdl->lexer, "type \"%s\" is not declared", name);
    return tsdl->lexer.failed ? NULL : type;
}

void gw_tsdl_skip_value(struct gw_tsdl *tsdl)
{
    while (tsdl->lexer.kind != GW_TOKEN_END && !gw_lexer_is(&tsdl->lexer, ";"))
        gw_lexer_next(&tsdl->lexer);
}

enum gw_byte_order gw_tsdl_byte_order(struct gw_tsdl *tsdl)
{
    struct gw_lexer *lexer = &tsdl->lexer;
    if (gw_lexer_accept(lexer, "le"))
        return GW_ORDER_LITTLE;
    if (gw_lexer_accept(lexer, "be") || gw_lexer_accept(lexer, "network"))
        return GW_ORDER_BIG;
    if (!gw_lexer_accept(lexer, "native"))
        gw_lexer_unexpected(lexer, "a byte order");
    return GW_ORDER_NATIVE;
}

static uint32_t alignment(struct gw_lexer *lexer)
{
    const uint64_t bits = gw_lexer_take_number(lexer);
    if (!lexer->failed && gw_check_alignment(bits, lexer->err) < 0)
        gw_lexer_abort(lexer);
    return (uint32_t)bits;
}

static uint8_t base_of(const struct gw_lexer *lexer)
{
    if (lexer->kind == GW_TOKEN_NUMBER)
        return lexer->number == 2 || lexer->number == 8 || lexer->number == 16 ? (uint8_t)lexer->number : 0;
    const char letter = lexer->kind == GW_TOKEN_WORD ? lexer->text[0] : 'd';
    return strchr("hxXp", letter) ? 16 : letter == 'o' ? 8 : letter == 'b' ? 2 : 0;
}

static void scalar_attribute(struct gw_tsdl *tsdl, const char *key, struct gw_type *type)
{
    struct gw_lexer *lexer = &tsdl->lexer;
    char word[GW_TSDL_NAME_MAX];
    if (strcmp(key, "size") == 0 || strcmp(key, "exp_dig") == 0 || strcmp(key, "mant_dig") == 0) {
        type->bits = gw_add_saturated(type->bits, gw_lexer_take_number(lexer));
    } else if (strcmp(key, "align") == 0) {
        type->align_bits = alignment(lexer);
    } else if (strcmp(key, "byte_order") == 0) {
        type->order = gw_tsdl_byte_order(tsdl);
    } else if (strcmp(key, "signed") == 0 && lexer->kind == GW_TOKEN_NUMBER) {
        type->is_signed = gw_lexer_take_number(lexer) != 0;
    } else if (strcmp(key, "signed") == 0) {
        gw_lexer_take_path(lexer, word);
        type->is_signed = strcasecmp(word, "true") == 0;
    } else if (strcmp(key, "encoding") == 0) {
        gw_lexer_take_path(lexer, word);
        type->is_char = strcasecmp(word, "none") != 0;
    } else if (strcmp(key, "base") == 0) {
        type->base = base_of(lexer);
        gw_tsdl_skip_value(tsdl);
    } else if (strcmp(key, "map") == 0) {
        gw_lexer_take_path(lexer, word);
        if (strncmp(word, "clock.", 6) == 0)
            type->clock = gw_arena_strndup(&tsdl->schema->arena, word + 6, strcspn(word + 6, "."));
    } else {
        gw_tsdl_skip_value(tsdl);
    }
}

static const struct gw_type *scalar(struct gw_tsdl *tsdl, enum gw_type_kind kind)
{
    struct gw_lexer *lexer = &tsdl->lexer;
    struct gw_type type = { .kind = kind };
    if (kind != GW_TYPE_STRING || gw_lexer_is(lexer, "{")) {
        gw_lexer_expect(lexer, "{");
        while (!lexer->failed && !gw_lexer_accept(lexer, "}")) {
            char key[GW_TSDL_NAME_MAX];
            gw_lexer_take_path(lexer, key);
            gw_lexer_expect(lexer, "=");
            scalar_attribute(tsdl, key, &type);
            gw_lexer_expect(lexer, ";");
        }
    }
    if (kind == GW_TYPE_STRING)
        type = (struct gw_type){ .kind = kind };
    else if (!type.bits || type.bits > (kind == GW_TYPE_REAL ? 128 : 64))
        gw_lexer_fail(lexer, "%s size is %" PRIu64, kind == GW_TYPE_REAL ? "floating point" : "integer", type.bits);
    if (!type.align_bits)
        type.align_bits = type.bits % 8 ? 1 : 8;
    return finish(tsdl, &type);
}

/* Takes the name in `struct name`, if there is one, as the key that the type is filed under. */
static bool tag(struct gw_tsdl *tsdl, const char *keyword, char key[GW_TSDL_NAME_MAX])
{
    struct gw_lexer *lexer = &tsdl->lexer;
    if (lexer->kind != GW_TOKEN_WORD)
        return false;
    snprintf(key, GW_TSDL_NAME_MAX, "%s %.*s", keyword, (int)GW_MIN(lexer->len, 400), lexer->text);
    gw_lexer_next(lexer);
    return true;
}

static const struct gw_type *enumeration(struct gw_tsdl *tsdl)
{
    struct gw_lexer *lexer = &tsdl->lexer;
    char key[GW_TSDL_NAME_MAX];
    const bool has_tag = tag(tsdl, "enum", key);
    if (has_tag && !gw_lexer_is(lexer, ":") && !gw_lexer_is(lexer, "{"))
        return named(tsdl, key);
    const struct gw_type *base = gw_lexer_accept(lexer, ":") ? gw_tsdl_type(tsdl) : named(tsdl, "int");
    if (!base || base->kind != GW_TYPE_INTEGER) {
        gw_lexer_fail(lexer, "an enumeration must be based on an integer");
        return NULL;
    }

    GW_VECTOR(struct gw_label) labels = { 0 };
    uint64_t next = 0;
    gw_lexer_expect(lexer, "{");
    while (!lexer->failed && !gw_lexer_is(lexer, "}")) {
        struct gw_label label = { gw_lexer_take_text(lexer, &tsdl->schema->arena), next, next };
        if (gw_lexer_accept(lexer, "="))
            label.low = label.high = gw_lexer_take_number(lexer);
        if (gw_lexer_accept(lexer, "..."))
            label.high = gw_lexer_take_number(lexer);
        next = label.high + 1;
        *GW_PUSH(labels) = label;
        if (labels.len > 65536)
            gw_lexer_fail(lexer, "an enumeration has more than 65536 labels");
        if (!gw_lexer_accept(lexer, ","))
            break;
    }
    gw_lexer_expect(lexer, "}");
    struct gw_type draft = *base;
    draft.labels = gw_arena_copy(&tsdl->schema->arena, labels.at, labels.len, sizeof *labels.at);
    draft.label_count = labels.len;
    free(labels.at);
    const struct gw_type *type = finish(tsdl, &draft);
    if (type && has_tag)
        gw_schema_name_type(tsdl->schema, key, type);
    return type;
}

/* Wraps a type in the `[length]` suffixes that come next. The first one is the outermost. */
static const struct gw_type *dimensions(struct gw_tsdl *tsdl, const struct gw_type *element)
{
    struct gw_lexer *lexer = &tsdl->lexer;
    struct gw_type arrays[GW_TYPE_DEPTH_MAX];
    size_t count = 0;
    for (; count < GW_COUNT(arrays) && gw_lexer_accept(lexer, "["); count++) {
        arrays[count] = (struct gw_type){ .kind = GW_TYPE_ARRAY };
        if (lexer->kind == GW_TOKEN_NUMBER)
            arrays[count].length = gw_lexer_take_number(lexer);
        else
            arrays[count].reference = gw_lexer_take_text(lexer, &tsdl->schema->arena);
        gw_lexer_expect(lexer, "]");
    }
    while (element && count--) {
        arrays[count].element = element;
        element = finish(tsdl, &arrays[count]);
    }
    return element;
}

static struct gw_member declarator(struct gw_tsdl *tsdl, const struct gw_type *type)
{
    const char *name = gw_lexer_take_text(&tsdl->lexer, &tsdl->schema->arena);
    return (struct gw_member){ name, dimensions(tsdl, type) };
}

static void members(struct gw_tsdl *tsdl, struct gw_type *draft)
{
    struct gw_lexer *lexer = &tsdl->lexer;
    GW_VECTOR(struct gw_member) found = { 0 };
    gw_lexer_expect(lexer, "{");
    while (!lexer->failed && !gw_lexer_accept(lexer, "}")) {
        if (gw_tsdl_accept_alias(tsdl))
            continue;
        const struct gw_type *type = specifier(tsdl, true);
        while (!lexer->failed && !gw_lexer_is(lexer, ";")) {
            *GW_PUSH(found) = declarator(tsdl, type);
            if (found.len > GW_TYPE_NODES_MAX)
                gw_lexer_fail(lexer, "a type has more than %d fields", GW_TYPE_NODES_MAX);
            if (!gw_lexer_accept(lexer, ","))
                break;
        }
        gw_lexer_expect(lexer, ";");
    }
    draft->members = gw_arena_copy(&tsdl->schema->arena, found.at, found.len, sizeof *found.at);
    draft->member_count = found.len;
    free(found.at);
}

static const struct gw_type *compound(struct gw_tsdl *tsdl, enum gw_type_kind kind)
{
    struct gw_lexer *lexer = &tsdl->lexer;
    char key[GW_TSDL_NAME_MAX];
    const bool has_tag = tag(tsdl, kind == GW_TYPE_STRUCT ? "struct" : "variant", key);
    struct gw_type draft = { .kind = kind };
    if (kind == GW_TYPE_VARIANT && gw_lexer_accept(lexer, "<")) {
        draft.reference = gw_lexer_take_text(lexer, &tsdl->schema->arena);
        gw_lexer_expect(lexer, ">");
    }
    if (has_tag && !gw_lexer_is(lexer, "{")) {
        const struct gw_type *known = named(tsdl, key);
        if (!known || !draft.reference)
            return known;
        draft.members = known->members;
        draft.member_count = known->member_count;
        return finish(tsdl, &draft);
    }
    members(tsdl, &draft);
    if (kind == GW_TYPE_STRUCT && gw_lexer_accept(lexer, "align")) {
        gw_lexer_expect(lexer, "(");
        draft.align_bits = alignment(lexer);
        gw_lexer_expect(lexer, ")");
    }
    const struct gw_type *type = finish(tsdl, &draft);
    if (type && has_tag)
        gw_schema_name_type(tsdl->schema, key, type);
    return type;
}

/* An alias can have several words, as in `unsigned long`. Before a declarator, the last word is the field's name. */
static void alias_name(struct gw_lexer *lexer, bool has_declarator, char name[GW_TSDL_NAME_MAX])
{
    size_t len = 0;
    while (lexer->kind == GW_TOKEN_WORD && len + lexer->len + 2 < GW_TSDL_NAME_MAX) {
        const struct gw_lexer word = *lexer;
        gw_lexer_next(lexer);
        if (has_declarator && lexer->kind != GW_TOKEN_WORD && !lexer->failed) {
            *lexer = word;
            break;
        }
        if (len)
            name[len++] = ' ';
        memcpy(name + len, word.text, word.len);
        len += word.len;
    }
    name[len] = '\0';
    if (!len)
        gw_lexer_unexpected(lexer, "a type");
}

static const struct gw_type *specifier(struct gw_tsdl *tsdl, bool has_declarator)
{
    struct gw_lexer *lexer = &tsdl->lexer;
    const struct gw_type *type = NULL;
    gw_lexer_accept(lexer, "const");
    if (++tsdl->depth > GW_TYPE_DEPTH_MAX) {
        gw_lexer_fail(lexer, "types are nested more than %d deep", GW_TYPE_DEPTH_MAX);
    } else if (gw_lexer_accept(lexer, "integer")) {
        type = scalar(tsdl, GW_TYPE_INTEGER);
    } else if (gw_lexer_accept(lexer, "floating_point")) {
        type = scalar(tsdl, GW_TYPE_REAL);
    } else if (gw_lexer_accept(lexer, "string")) {
        type = scalar(tsdl, GW_TYPE_STRING);
    } else if (gw_lexer_accept(lexer, "enum")) {
        type = enumeration(tsdl);
    } else if (gw_lexer_accept(lexer, "struct")) {
        type = compound(tsdl, GW_TYPE_STRUCT);
    } else if (gw_lexer_accept(lexer, "variant")) {
        type = compound(tsdl, GW_TYPE_VARIANT);
    } else {
        char name[GW_TSDL_NAME_MAX];
        alias_name(lexer, has_declarator, name);
        type = named(tsdl, name);
    }
    tsdl->depth--;
    return type;
}

const struct gw_type *gw_tsdl_type(struct gw_tsdl *tsdl)
{
    return specifier(tsdl, false);
}

bool gw_tsdl_accept_alias(struct gw_tsdl *tsdl)
{
    struct gw_lexer *lexer = &tsdl->lexer;
    char name[GW_TSDL_NAME_MAX];
    struct gw_member alias = { .name = name };
    if (gw_lexer_accept(lexer, "typealias")) {
        alias.type = dimensions(tsdl, specifier(tsdl, false));
        gw_lexer_expect(lexer, ":=");
        alias_name(lexer, false, name);
    } else if (gw_lexer_accept(lexer, "typedef")) {
        alias = declarator(tsdl, specifier(tsdl, true));
    } else {
        return false;
    }
    gw_lexer_expect(lexer, ";");
    if (!lexer->failed)
        gw_schema_name_type(tsdl->schema, alias.name, alias.type);
    return true;
}
