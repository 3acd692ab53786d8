#include "monitor/settings/yaml_file.h"

#include "core/file.h"
#include "core/text.h"
#include "monitor/settings/spelling.h"

#include <stdlib.h>

#define FILE_BYTES_MAX (1u << 20)
#define DEPTH_MAX 16
#define ANCHORS_MAX 1024

/* An editor on Windows may have saved it in a legacy code page. That only shows in comments and names. Text that was
 * pasted from a web page has no-break spaces. */
static void make_utf8(struct gw_text *text, const char *bytes, size_t len)
{
    const bool is_utf16 = len >= 2 && (memcmp(bytes, "\xff\xfe", 2) == 0 || memcmp(bytes, "\xfe\xff", 2) == 0);
    for (size_t at = 0, size; at < len; at += GW_MAX(size, 1)) {
        const uint8_t byte = (uint8_t)bytes[at];
        size = is_utf16 ? len : gw_utf8_len(bytes + at, len - at);
        if (size == 2 && !is_utf16 && memcmp(bytes + at, "\xc2\xa0", 2) == 0)
            gw_text_put(text, " ");
        else if (size)
            gw_text_add(text, bytes + at, size);
        else if (byte >= 0xa0)
            gw_text_add(text, (const char[]){ (char)(0xc0 | byte >> 6), (char)(0x80 | (byte & 0x3f)) }, 2);
        else
            gw_text_put(text, "\xef\xbf\xbd");
    }
}

static int parser_error(const struct gw_yaml *yaml, const yaml_parser_t *parser, const char *text)
{
    if (!parser->problem)
        return GW_FAIL(yaml->err, "%s: out of memory", yaml->path);
    size_t line = parser->problem_mark.line;
    for (size_t i = 0; parser->error == YAML_READER_ERROR && i < parser->problem_offset; i++)
        line += text[i] == '\n';
    const int next = parser->buffer.pointer ? *parser->buffer.pointer : 0;
    if (next == '\t')
        return GW_FAIL(yaml->err, "%s:%zu: YAML is indented with spaces, and this is a tab", yaml->path, line + 1);
    if (next == '`')
        return GW_FAIL(yaml->err, "%s:%zu: backticks are Markdown, not YAML; take them out", yaml->path, line + 1);
    return GW_FAIL(yaml->err, "%s:%zu: %s%s%s", yaml->path, line + 1, parser->problem, parser->context ? " " : "",
                   parser->context ? parser->context : "");
}

/* libyaml's time grows with the square of the depth and of the anchors, so both are checked before a tree is built. */
static int check_shape(const struct gw_yaml *yaml, yaml_parser_t *parser, const char *text)
{
    int depth = 0, documents = 0, anchors = 0;
    for (yaml_event_type_t type = YAML_NO_EVENT; type != YAML_STREAM_END_EVENT;) {
        yaml_event_t event;
        if (!yaml_parser_parse(parser, &event))
            return parser_error(yaml, parser, text);
        type = event.type;
        const size_t line = event.start_mark.line + 1;
        const bool opens = type == YAML_SEQUENCE_START_EVENT || type == YAML_MAPPING_START_EVENT;
        anchors += (opens || type == YAML_SCALAR_EVENT) && event.data.scalar.anchor;
        yaml_event_delete(&event);
        documents += opens && !depth;
        depth += opens - (type == YAML_SEQUENCE_END_EVENT || type == YAML_MAPPING_END_EVENT);
        if (depth > DEPTH_MAX || anchors > ANCHORS_MAX)
            return GW_FAIL(yaml->err, "%s:%zu: nested more than %d deep, or more than %d anchors", yaml->path, line,
                           DEPTH_MAX, ANCHORS_MAX);
        if (documents > 1)
            return GW_FAIL(yaml->err, "%s:%zu: a second document starts here; give it a file of its own", yaml->path,
                           line);
    }
    return 0;
}

static int build(struct gw_yaml *yaml, yaml_parser_t *parser, const char *text)
{
    return yaml_parser_load(parser, &yaml->document) ? 0 : parser_error(yaml, parser, text);
}

int gw_yaml_load_or_empty(struct gw_yaml *yaml, const char *path, struct gw_error *err)
{
    *yaml = (struct gw_yaml){ .path = path, .err = err };
    size_t len;
    char *bytes = gw_file_load(path, FILE_BYTES_MAX, &len, err);
    if (!bytes)
        return GW_FAIL(err, "cannot read \"%s\"", path);
    struct gw_text text = { 0 };
    make_utf8(&text, bytes, len);
    free(bytes);
    int rc = 0;
    for (int pass = 0; pass < 2 && rc == 0; pass++) {
        yaml_parser_t parser;
        if (!yaml_parser_initialize(&parser)) {
            rc = GW_FAIL(err, "out of memory");
            break;
        }
        yaml_parser_set_input_string(&parser, (const unsigned char *)gw_text_string(&text), text.len);
        rc = pass ? build(yaml, &parser, text.at) : check_shape(yaml, &parser, text.at);
        yaml_parser_delete(&parser);
    }
    free(text.at);
    return rc;
}

int gw_yaml_load(struct gw_yaml *yaml, const char *path, struct gw_error *err)
{
    if (gw_yaml_load_or_empty(yaml, path, err) < 0)
        return -1;
    if (yaml_document_get_root_node(&yaml->document))
        return 0;
    gw_yaml_fini(yaml);
    return GW_FAIL(err, "%s:1: the file is empty", path);
}

void gw_yaml_fini(struct gw_yaml *yaml)
{
    gw_arena_fini(&yaml->texts);
    yaml_document_delete(&yaml->document);
}

void gw_yaml_error(struct gw_yaml *yaml, const yaml_node_t *node, const char *format, ...)
{
    va_list args;
    va_start(args, format);
    gw_error_vadd(yaml->err, format, args);
    va_end(args);
    gw_error_add(yaml->err, "%s:%zu", yaml->path, node->start_mark.line + 1);
}

const char *gw_yaml_text(struct gw_yaml *yaml, const yaml_node_t *node, const char *what)
{
    if (node->type == YAML_SCALAR_NODE && node->data.scalar.length)
        return (const char *)node->data.scalar.value;
    gw_yaml_error(yaml, node, "%s must be a single word or text", what);
    return NULL;
}

const char *gw_yaml_path(struct gw_yaml *yaml, const yaml_node_t *node, const char *what)
{
    const char *name = gw_yaml_text(yaml, node, what), *slash = strrchr(yaml->path, '/'), *home = getenv("HOME");
    if (!name || name[0] == '/')
        return name;
    char *path = home && strncmp(name, "~/", 2) == 0
                     ? gw_format("%s%s", home, name + 1)
                     : gw_format("%.*s%s", slash ? (int)(slash + 1 - yaml->path) : 0, yaml->path, name);
    name = gw_arena_strdup(&yaml->texts, path);
    free(path);
    return name;
}

bool gw_yaml_is_null(const yaml_node_t *node)
{
    const char *text = (const char *)node->data.scalar.value;
    return node->type == YAML_SCALAR_NODE && node->data.scalar.style == YAML_PLAIN_SCALAR_STYLE &&
           (!text[0] || strcmp(text, "~") == 0 || gw_spelling_is(text, "null"));
}

static int refuse_key(struct gw_yaml *yaml, const yaml_node_t *key, const char *what, const char *const *keys,
                      size_t count)
{
    struct gw_text known = { 0 };
    struct gw_nearest nearest = { (const char *)key->data.scalar.value };
    for (size_t i = 0; i < count; i++) {
        gw_text_printf(&known, "%s%s", i ? ", " : "", keys[i]);
        gw_nearest_offer(&nearest, keys[i]);
    }
    gw_yaml_error(yaml, key, "%s has no setting \"%.100s\"; it has %s; the nearest is \"%s\"", what, nearest.typed,
                  gw_text_string(&known), nearest.name);
    free(known.at);
    return -1;
}

int gw_yaml_fields(struct gw_yaml *yaml, const yaml_node_t *node, const char *what, const char *const *keys,
                   size_t count, size_t required, const yaml_node_t **values)
{
    if (node->type != YAML_MAPPING_NODE)
        return GW_YAML_FAIL(yaml, node, "%s must be a set of settings, such as \"%s: ...\"", what, keys[0]);
    uint64_t given = 0;
    for (size_t i = 0; i < count; i++)
        values[i] = NULL;
    for (const yaml_node_pair_t *pair = node->data.mapping.pairs.start; pair < node->data.mapping.pairs.top; pair++) {
        const yaml_node_t *key = yaml_document_get_node(&yaml->document, pair->key);
        const yaml_node_t *value = yaml_document_get_node(&yaml->document, pair->value);
        const char *name = gw_yaml_text(yaml, key, "a setting's name");
        if (!name)
            return -1;
        size_t at = 0;
        while (at < count && !gw_spelling_is(name, keys[at]))
            at++;
        if (at == count)
            return refuse_key(yaml, key, what, keys, count);
        if (given >> at & 1)
            return GW_YAML_FAIL(yaml, key, "\"%s\" is given twice", name);
        given |= GW_BIT(at);
        values[at] = gw_yaml_is_null(value) ? NULL : value;
    }
    for (size_t i = 0; i < required; i++)
        if (!values[i])
            return GW_YAML_FAIL(yaml, node, "%s needs \"%s\"", what, keys[i]);
    return 0;
}

size_t gw_yaml_len(const yaml_node_t *node)
{
    if (!node || node->type != YAML_SEQUENCE_NODE)
        return node != NULL;
    return (size_t)(node->data.sequence.items.top - node->data.sequence.items.start);
}

const yaml_node_t *gw_yaml_item(struct gw_yaml *yaml, const yaml_node_t *node, size_t index)
{
    return node->type == YAML_SEQUENCE_NODE
               ? yaml_document_get_node(&yaml->document, node->data.sequence.items.start[index])
               : node;
}
