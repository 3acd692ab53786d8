#include "transport/ctf/tsdl.h"

#include "transport/ctf/tsdl_types.h"

#include <limits.h>
#include <string.h>

enum block { BLOCK_TRACE, BLOCK_ENV, BLOCK_CLOCK, BLOCK_STREAM, BLOCK_EVENT, BLOCK_CALLSITE };

/* One attribute that a block can have, and where its value goes. */
struct attribute {
    enum block block;
    const char *key;
    const char **text;
    uint64_t *number;
    int *small;
    const struct gw_type **type;
    bool *flag;
};

static void take_value(struct gw_tsdl *tsdl, const struct attribute *attribute)
{
    struct gw_lexer *lexer = &tsdl->lexer;
    const bool is_text = lexer->kind == GW_TOKEN_STRING || lexer->kind == GW_TOKEN_WORD;
    if (attribute->text && is_text) {
        *attribute->text = gw_lexer_take_text(lexer, &tsdl->schema->arena);
    } else if (attribute->number) {
        *attribute->number = gw_lexer_take_number(lexer);
    } else if (attribute->small && !is_text) {
        const uint64_t number = gw_lexer_take_number(lexer);
        *attribute->small = (int)GW_MIN(number, INT_MAX);
    } else {
        if (attribute->flag)
            *attribute->flag = is_text ? lexer->len && strchr("tT", lexer->text[0]) : lexer->number != 0;
        gw_tsdl_skip_value(tsdl);
    }
}

/* Takes a copy of the lexer, so the value is still to be read. One that is neither a text nor a number is left out. */
static void note_entry(struct gw_schema *schema, struct gw_lexer lexer, const char *key)
{
    struct gw_error ignored = { 0 };
    struct gw_arena arena = { 0 };
    lexer.err = &ignored;
    const char *text = lexer.kind == GW_TOKEN_STRING ? gw_lexer_take_text(&lexer, &arena) : NULL;
    const uint64_t number = text ? 0 : gw_lexer_take_number(&lexer);
    if (!lexer.failed)
        gw_schema_add_entry(schema, key, text, (int64_t)number);
    gw_arena_fini(&arena);
}

static void take_attribute(struct gw_tsdl *tsdl, enum block block, const struct attribute *attributes, size_t count)
{
    struct gw_lexer *lexer = &tsdl->lexer;
    char key[GW_TSDL_NAME_MAX];
    gw_lexer_take_path(lexer, key);
    const struct attribute *attribute = &(struct attribute){ 0 };
    for (size_t i = 0; i < count; i++)
        if (attributes[i].block == block && strcmp(attributes[i].key, key) == 0)
            attribute = &attributes[i];

    if (gw_lexer_accept(lexer, ":=")) {
        const struct gw_type *type = gw_tsdl_type(tsdl);
        if (type && attribute->type && type->kind != GW_TYPE_STRUCT)
            gw_lexer_fail(lexer, "%s must be a structure", key);
        else if (attribute->type)
            *attribute->type = type;
    } else {
        gw_lexer_expect(lexer, "=");
        if (block == BLOCK_ENV)
            note_entry(tsdl->schema, *lexer, key);
        if (block == BLOCK_TRACE && strcmp(key, "byte_order") == 0)
            tsdl->schema->big_endian = gw_tsdl_byte_order(tsdl) == GW_ORDER_BIG;
        else
            take_value(tsdl, attribute);
    }
    gw_lexer_expect(lexer, ";");
}

static void take_block(struct gw_tsdl *tsdl, enum block block)
{
    struct gw_lexer *lexer = &tsdl->lexer;
    struct gw_schema *schema = tsdl->schema;
    struct gw_clock clock = { .name = "", .frequency = GW_NS_PER_S };
    struct gw_stream_decl stream = { 0 };
    struct gw_event_decl event = { .stream_id = schema->streams.len ? schema->streams.at[0].id : 0, .log_level = -1 };
    const struct attribute attributes[] = {
        { BLOCK_EVENT, "name", .text = &event.name },
        { BLOCK_EVENT, "id", .number = &event.id },
        { BLOCK_EVENT, "stream_id", .number = &event.stream_id },
        { BLOCK_EVENT, "context", .type = &event.context },
        { BLOCK_EVENT, "fields", .type = &event.fields },
        { BLOCK_EVENT, "loglevel", .small = &event.log_level },
        { BLOCK_EVENT, "model.emf.uri", .text = &event.emf_uri },
        { BLOCK_STREAM, "id", .number = &stream.id },
        { BLOCK_STREAM, "packet.context", .type = &stream.packet_context },
        { BLOCK_STREAM, "event.header", .type = &stream.event_header },
        { BLOCK_STREAM, "event.context", .type = &stream.event_context },
        { BLOCK_CLOCK, "name", .text = &clock.name },
        { BLOCK_CLOCK, "freq", .number = &clock.frequency },
        { BLOCK_CLOCK, "offset_s", .number = (uint64_t *)&clock.offset_s },
        { BLOCK_CLOCK, "offset", .number = (uint64_t *)&clock.offset_cycles },
        { BLOCK_CLOCK, "uuid", .text = &clock.uuid },
        { BLOCK_CLOCK, "description", .text = &clock.description },
        { BLOCK_CLOCK, "precision", .number = &clock.precision },
        { BLOCK_CLOCK, "absolute", .flag = &clock.is_absolute },
        { BLOCK_TRACE, "uuid", .text = &schema->info.uuid },
        { BLOCK_TRACE, "packet.header", .type = &schema->packet_header },
        { BLOCK_ENV, "hostname", .text = &schema->info.hostname },
        { BLOCK_ENV, "host", .text = &schema->info.hostname }, /* As perf names these two. */
        { BLOCK_ENV, "release", .text = &schema->info.kernel_release },
        { BLOCK_ENV, "trace_name", .text = &schema->info.session },
        { BLOCK_ENV, "trace_creation_datetime", .text = &schema->info.created },
        { BLOCK_ENV, "repaired_by", .text = &schema->info.repaired_by },
        { BLOCK_ENV, "domain", .text = &schema->info.domain },
        { BLOCK_ENV, "kernel_release", .text = &schema->info.kernel_release },
        { BLOCK_ENV, "tracer_name", .text = &schema->info.tracer_name },
        { BLOCK_ENV, "tracer_buffering_id", .small = &schema->info.buffer_id },
        { BLOCK_ENV, "architecture_bit_width", .small = &schema->info.word_bits },
        { BLOCK_ENV, "tracer_major", .small = &schema->info.tracer_major },
        { BLOCK_ENV, "tracer_minor", .small = &schema->info.tracer_minor },
        { BLOCK_ENV, "tracer_patchlevel", .small = &schema->info.tracer_patch },
    };

    gw_lexer_expect(lexer, "{");
    while (!lexer->failed && !gw_lexer_accept(lexer, "}"))
        if (!gw_tsdl_accept_alias(tsdl))
            take_attribute(tsdl, block, attributes, GW_COUNT(attributes));
    if (block == BLOCK_EVENT && !event.name)
        gw_lexer_fail(lexer, "an event has no name");
    if (block == BLOCK_CLOCK && !lexer->failed && gw_schema_add_clock(schema, &clock, lexer->err) < 0)
        gw_lexer_abort(lexer);
    if (lexer->failed)
        return;

    schema->has_trace |= block == BLOCK_TRACE;
    if (block == BLOCK_STREAM)
        *GW_PUSH(schema->streams) = stream;
    else if (block == BLOCK_EVENT)
        *GW_PUSH(schema->events) = event;
}

int gw_tsdl_parse(struct gw_schema *schema, const char *text, size_t len, unsigned line, struct gw_error *err)
{
    static const char *const keywords[] = { "trace", "env", "clock", "stream", "event", "callsite" };
    struct gw_tsdl tsdl = { .schema = schema };
    gw_lexer_init(&tsdl.lexer, text, len, line, err);
    while (tsdl.lexer.kind != GW_TOKEN_END) {
        if (gw_tsdl_accept_alias(&tsdl))
            continue;
        size_t block = 0;
        while (block < GW_COUNT(keywords) && !gw_lexer_accept(&tsdl.lexer, keywords[block]))
            block++;
        if (block < GW_COUNT(keywords))
            take_block(&tsdl, (enum block)block);
        else
            gw_tsdl_type(&tsdl);
        gw_lexer_expect(&tsdl.lexer, ";");
    }
    return tsdl.lexer.failed ? -1 : 0;
}
