#include "transport/ctf/ctf2.h"

#include "transport/ctf/ctf2_types.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

#define UUID_BYTES 16

static const struct gw_type *scope(struct gw_ctf2 *parser, const json_t *fragment, const char *key)
{
    const struct gw_type *type = json_object_get(fragment, key) ? gw_ctf2_type(parser, fragment, key) : NULL;
    if (type && type->kind != GW_TYPE_STRUCT)
        gw_ctf2_fail(parser, "\"%s\" must be a structure", key);
    return type;
}

/* The last key is the one that drafts of the specification have. */
static const char *either_key(const json_t *object, const char *key, const char *draft_key)
{
    return json_object_get(object, key) ? key : draft_key;
}

static const char *text_of(struct gw_ctf2 *parser, const json_t *object, const char *key)
{
    return gw_ctf2_keep(parser, json_object_get(object, key));
}

static const char *read_uuid(struct gw_ctf2 *parser, const json_t *fragment)
{
    const json_t *bytes = gw_ctf2_get(parser, fragment, "uuid", JSON_ARRAY);
    if (json_array_size(bytes) != UUID_BYTES)
        return NULL;
    char text[40], *out = text;
    for (size_t i = 0; i < UUID_BYTES; i++)
        out += snprintf(out, 4, "%s%02x", i >= 4 && i <= 10 && i % 2 == 0 ? "-" : "",
                        (uint8_t)json_integer_value(json_array_get(bytes, i)));
    return gw_arena_strdup(&parser->schema->arena, text);
}

static void read_preamble(struct gw_ctf2 *parser, const json_t *fragment)
{
    const uint64_t version = gw_ctf2_number(parser, fragment, "version", 0);
    const char *extension = json_object_iter_key(json_object_iter(json_object_get(fragment, "extensions")));
    if (version != 2)
        gw_ctf2_fail(parser, "this is CTF %" PRIu64 ", and gapwatch reads 1.8 and 2", version);
    if (extension)
        gw_ctf2_fail(parser, "it needs the extensions of \"%.64s\", which gapwatch does not have", extension);
    parser->schema->info.uuid = read_uuid(parser, fragment);
    parser->schema->has_trace |= !parser->failed;
}

static int small_number(const json_t *environment, const char *key)
{
    const json_t *value = json_object_get(environment, key);
    return json_is_integer(value) ? (int)GW_MIN((uint64_t)json_integer_value(value), INT_MAX) : -1;
}

static void read_trace(struct gw_ctf2 *parser, const json_t *fragment)
{
    struct gw_trace_info *info = &parser->schema->info;
    const json_t *environment = gw_ctf2_get(parser, fragment, "environment", JSON_OBJECT);
    const struct gw_type *header = scope(parser, fragment, "packet-header-field-class");
    if (parser->failed || parser->schema->streams.len)
        return;
    parser->schema->packet_header = header;
    info->uuid = info->uuid ? info->uuid : text_of(parser, fragment, "uid");
    info->hostname = text_of(parser, environment, "hostname");
    info->session = text_of(parser, environment, "trace_name");
    info->created = text_of(parser, environment, "trace_creation_datetime");
    info->repaired_by = text_of(parser, environment, "repaired_by");
    info->domain = text_of(parser, environment, "domain");
    info->kernel_release = text_of(parser, environment, "kernel_release");
    info->tracer_name = text_of(parser, environment, "tracer_name");
    info->buffer_id = small_number(environment, "tracer_buffering_id");
    info->word_bits = small_number(environment, "architecture_bit_width");
    info->tracer_major = small_number(environment, "tracer_major");
    info->tracer_minor = small_number(environment, "tracer_minor");
    info->tracer_patch = small_number(environment, "tracer_patchlevel");
    for (void *at = json_object_iter((json_t *)environment); at;
         at = json_object_iter_next((json_t *)environment, at)) {
        const json_t *value = json_object_iter_value(at);
        if (json_is_string(value) || json_is_integer(value))
            gw_schema_add_entry(parser->schema, json_object_iter_key(at), json_string_value(value),
                                json_integer_value(value));
    }
}

static void read_clock(struct gw_ctf2 *parser, const json_t *fragment)
{
    const json_t *offset =
        gw_ctf2_get(parser, fragment, either_key(fragment, "offset-from-origin", "offset"), JSON_OBJECT);
    const char *name = text_of(parser, fragment, either_key(fragment, "id", "name"));
    const struct gw_clock clock = { name ? name : "",
                                    gw_ctf2_number(parser, fragment, "frequency", 0),
                                    (int64_t)gw_ctf2_number(parser, offset, "seconds", 0),
                                    (int64_t)gw_ctf2_number(parser, offset, "cycles", 0),
                                    text_of(parser, fragment, "uid"),
                                    text_of(parser, fragment, "description"),
                                    (uint64_t)json_integer_value(json_object_get(fragment, "precision")),
                                    json_is_string(json_object_get(fragment, "origin")) };
    parser->failed = parser->failed || gw_schema_add_clock(parser->schema, &clock, parser->err) < 0;
}

static void read_stream(struct gw_ctf2 *parser, const json_t *fragment)
{
    struct gw_stream_decl stream = { .id = gw_ctf2_number(parser, fragment, "id", 0) };
    stream.clock =
        text_of(parser, fragment, either_key(fragment, "default-clock-class-id", "default-clock-class-name"));
    stream.packet_context = scope(parser, fragment, "packet-context-field-class");
    stream.event_header = scope(parser, fragment, "event-record-header-field-class");
    stream.event_context = scope(parser, fragment, "event-record-common-context-field-class");
    if (stream.clock && !gw_schema_find_clock(parser->schema, stream.clock))
        gw_ctf2_fail(parser, "the clock \"%.64s\" is not declared", stream.clock);
    if (!parser->failed)
        *GW_PUSH(parser->schema->streams) = stream;
}

static int log_level_of(const char *name)
{
    static const char *const levels[] = { "emergency",      "alert",         "critical",     "error",
                                          "warning",        "notice",        "info",         "debug:system",
                                          "debug:program",  "debug:process", "debug:module", "debug:unit",
                                          "debug:function", "debug:line",    "debug" };
    for (size_t i = 0; name && i < GW_COUNT(levels); i++)
        if (strcmp(name, levels[i]) == 0)
            return (int)i;
    return -1;
}

static void read_event(struct gw_ctf2 *parser, const json_t *fragment)
{
    const char *name = text_of(parser, fragment, "name");
    struct gw_event_decl event = { name ? name : "", gw_ctf2_number(parser, fragment, "id", 0),
                                   gw_ctf2_number(parser, fragment, "data-stream-class-id", 0) };
    const json_t *hints = json_object_get(json_object_get(fragment, "attributes"), "babeltrace.org,2020");
    event.emf_uri = text_of(parser, hints, "emf-uri");
    event.log_level = log_level_of(json_string_value(json_object_get(hints, "log-level")));
    event.context = scope(parser, fragment, "specific-context-field-class");
    event.fields = scope(parser, fragment, "payload-field-class");
    if (parser->failed)
        gw_error_add(parser->err, "event \"%.256s\"", event.name);
    else
        *GW_PUSH(parser->schema->events) = event;
}

static void read_alias(struct gw_ctf2 *parser, const json_t *fragment)
{
    const char *name = gw_ctf2_word(parser, fragment, "name");
    const struct gw_type *type = gw_ctf2_type(parser, fragment, "field-class");
    if (type)
        gw_schema_name_type(parser->schema, name, type);
}

static void read_fragment(struct gw_ctf2 *parser, const json_t *fragment)
{
    static const struct {
        const char *kind;
        void (*read)(struct gw_ctf2 *parser, const json_t *fragment);
    } readers[] = {
        { "preamble", read_preamble },        { "trace-class", read_trace },        { "clock-class", read_clock },
        { "data-stream-class", read_stream }, { "event-record-class", read_event }, { "field-class-alias", read_alias },
    };
    const char *kind = gw_ctf2_word(parser, fragment, "type");
    size_t at = 0;
    while (at < GW_COUNT(readers) && strcmp(kind, readers[at].kind) != 0)
        at++;
    if (at == GW_COUNT(readers))
        gw_ctf2_fail(parser, "\"%.64s\" is not a type of fragment", kind);
    else if (at && !parser->schema->has_trace)
        gw_ctf2_fail(parser, "the first fragment must be a preamble");
    else
        readers[at].read(parser, fragment);
}

int gw_ctf2_parse(struct gw_schema *schema, const char *text, size_t len, unsigned line, struct gw_error *err)
{
    struct gw_ctf2 parser = { .schema = schema, .err = err };
    for (; len && (uint8_t)*text <= ' '; len--)
        line += *text++ == '\n';
    json_t *fragment = gw_ctf2_load(&parser, text, len);
    if (fragment)
        read_fragment(&parser, fragment);
    json_decref(fragment);
    return parser.failed ? GW_FAIL(err, "the fragment at line %u", line) : 0;
}
