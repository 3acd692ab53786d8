#include "transport/ctf/compile.h"

#include "transport/ctf/locate.h"

#include <stdlib.h>

#define WORK_PER_FIELD 16

struct builder {
    GW_VECTOR(struct gw_op) ops;
    GW_VECTOR(struct gw_read) reads; /* Of the open block. */
    struct gw_op block;
    bool has_block;
};

/* A field whose value a register holds, as a length or a tag. */
struct source {
    uint32_t node;
    uint8_t slot;
};

struct compiler {
    struct gw_schema *schema;
    const struct gw_compile_opts *opts;
    struct gw_error *err;
    struct gw_locator locator;
    uint32_t field;
    unsigned hidden; /* Arrays and variants around the current field. */
    GW_VECTOR(struct source) sources;
    uint64_t held[GW_REGISTERS_MAX]; /* Per register, a hash of the nodes that feed it. */
    size_t register_end;
};

static int emit(struct compiler *c, struct builder *b, const char *name, struct gw_spot spot);

static enum gw_field_kind kind_of(const struct gw_type *type)
{
    if (type->kind == GW_TYPE_INTEGER)
        return type->is_signed ? GW_FIELD_SIGNED : GW_FIELD_UNSIGNED;
    if (type->kind == GW_TYPE_REAL && (type->bits == 32 || type->bits == 64))
        return GW_FIELD_REAL;
    if (gw_type_is_text(type))
        return GW_FIELD_TEXT;
    return type->kind == GW_TYPE_ARRAY ? GW_FIELD_ARRAY : GW_FIELD_OTHER;
}

static void list_members(struct gw_field_list *list, const struct gw_type *type, const char *prefix, bool is_context)
{
    for (size_t i = 0; i < type->member_count; i++) {
        const struct gw_type *member = type->members[i].type;
        const char *name = gw_plain_name(type->members[i].name);
        if (prefix) {
            char *path = gw_format("%.256s.%s", prefix, name);
            name = gw_arena_strdup(&list->names, path);
            free(path);
        }
        if (member->kind == GW_TYPE_STRUCT) {
            list_members(list, member, name, is_context);
            continue;
        }
        *GW_PUSH(list->types) = member;
        *GW_PUSH(list->fields) =
            (struct gw_field){ name, kind_of(member), is_context, member->labels, member->label_count };
    }
}

void gw_fields_list(struct gw_field_list *list, const struct gw_scope *scopes, size_t scope_count)
{
    *list = (struct gw_field_list){ 0 };
    for (size_t i = 0; i < scope_count; i++)
        if (scopes[i].type)
            list_members(list, scopes[i].type, NULL, scopes[i].is_context);
}

void gw_fields_fini(struct gw_field_list *list)
{
    free(list->fields.at);
    free(list->types.at);
    gw_arena_fini(&list->names);
}

/* Finds the integer that a sequence or variant refers to, and returns its register, or GW_NO_SLOT on failure. */
static uint8_t claim_source(struct compiler *c, struct gw_spot from)
{
    if (!gw_locate(&c->locator, from)) {
        gw_error_add(c->err, "no integer field \"%s\" comes before the field that refers to it",
                     from.type->reference ? from.type->reference : "");
        return GW_NO_SLOT;
    }
    uint64_t hash = 1;
    for (size_t i = 0; i < c->locator.found.len; i++)
        hash = gw_hash(hash, c->locator.found.at[i].node);
    for (size_t slot = GW_SLOTS_MAX; slot < c->register_end; slot++)
        if (c->held[slot] == hash)
            return (uint8_t)slot;
    if (c->register_end == GW_REGISTERS_MAX) {
        gw_error_add(c->err, "it has more than %d sequences and variants", GW_REGISTERS_MAX - GW_SLOTS_MAX);
        return GW_NO_SLOT;
    }
    for (size_t i = 0; i < c->locator.found.len; i++)
        *GW_PUSH(c->sources) = (struct source){ c->locator.found.at[i].node, (uint8_t)c->register_end };
    c->held[c->register_end] = hash;
    return (uint8_t)c->register_end++;
}

static void close_block(struct compiler *c, struct builder *b)
{
    if (b->has_block && (b->block.bits || b->block.align_bits > 1 || b->reads.len)) {
        b->block.reads = gw_arena_copy(&c->schema->arena, b->reads.at, b->reads.len, sizeof *b->reads.at);
        b->block.count = b->reads.len;
        *GW_PUSH(b->ops) = b->block;
    }
    b->has_block = false;
    b->reads.len = 0;
}

/* Makes room for a field of fixed size, and returns its offset. Offsets within a block are constant for as long as no
 * field needs a stricter alignment than the block's own. */
static uint64_t reserve(struct compiler *c, struct builder *b, uint32_t align_bits, uint64_t bits)
{
    if (b->has_block && !b->block.bits)
        b->block.align_bits = GW_MAX(b->block.align_bits, align_bits);
    if (!b->has_block || align_bits > b->block.align_bits) {
        close_block(c, b);
        b->block = (struct gw_op){ .kind = GW_OP_BLOCK, .align_bits = align_bits };
        b->has_block = true;
    }
    const uint64_t offset = gw_align_up(b->block.bits, align_bits);
    b->block.bits = offset + bits;
    return offset;
}

static void add_op(struct compiler *c, struct builder *b, struct gw_op op)
{
    close_block(c, b);
    *GW_PUSH(b->ops) = op;
}

static struct gw_program finish(struct compiler *c, struct builder *b)
{
    close_block(c, b);
    const struct gw_program program = { gw_arena_copy(&c->schema->arena, b->ops.at, b->ops.len, sizeof *b->ops.at),
                                        b->ops.len };
    free(b->ops.at);
    free(b->reads.at);
    return program;
}

/* Compiles an array's item or a variant's option. */
static int emit_body(struct compiler *c, struct gw_frame around, const char *name, struct gw_spot spot,
                     struct gw_program *body)
{
    struct builder inner = { 0 };
    c->locator.frames[c->locator.depth++] = around;
    c->hidden++;
    const int rc = emit(c, &inner, name, spot);
    c->hidden--;
    c->locator.depth--;
    *body = finish(c, &inner);
    return rc;
}

static uint32_t header_roles(const struct compiler *c, const char *name, const struct gw_type *type)
{
    if (!c->opts->is_event_header || type->kind != GW_TYPE_INTEGER)
        return 0;
    if (c->schema->version == 2)
        return type->roles;
    return (uint32_t)(strcmp(name, "id") == 0) << GW_ROLE_EVENT_ID |
           (uint32_t)(name[0] && (type->clock || strcmp(name, "timestamp") == 0)) << GW_ROLE_TIME;
}

/* Adds the read once for each thing that needs the field's value. */
static void add_reads(struct compiler *c, struct builder *b, const char *name, struct gw_spot spot, struct gw_read read)
{
    const uint32_t roles = header_roles(c, name, spot.type);
    if (roles >> GW_ROLE_EVENT_ID & 1)
        read.slot = GW_HEADER_SLOT_ID;
    if (read.slot != GW_NO_SLOT)
        *GW_PUSH(b->reads) = read;
    c->schema->work += c->sources.len / WORK_PER_FIELD;
    for (size_t i = 0; i < c->sources.len; i++) {
        read.slot = c->sources.at[i].slot;
        if (c->sources.at[i].node == spot.node)
            *GW_PUSH(b->reads) = read;
    }
    read.kind = GW_READ_CLOCK;
    if (roles >> GW_ROLE_TIME & 1)
        *GW_PUSH(b->reads) = read;
}

static void emit_fixed(struct compiler *c, struct builder *b, const char *name, struct gw_spot spot, uint8_t slot)
{
    const struct gw_type *type = spot.type;
    struct gw_read read = {
        .offset_bits = reserve(c, b, type->align_bits, type->bits),
        .size = type->kind == GW_TYPE_ARRAY ? type->length : type->bits,
        .slot = slot,
        .is_signed = type->is_signed,
        .big_endian = type->order == GW_ORDER_NATIVE ? c->schema->big_endian : type->order == GW_ORDER_BIG,
        .is_reversed = type->is_reversed,
    };
    const bool on_byte = b->block.align_bits >= 8 && read.offset_bits % 8 == 0;
    if (type->kind == GW_TYPE_INTEGER)
        read.kind = on_byte && !read.big_endian && !read.is_reversed ? GW_READ_WORD : GW_READ_BITS;
    else if (type->kind == GW_TYPE_ARRAY)
        read.kind = gw_type_is_text(type) ? GW_READ_TEXT : GW_READ_LENGTH;
    else
        read.kind = GW_READ_REAL;
    read.mask = gw_extend(UINT64_MAX, read.size, false);
    read.sign = read.is_signed ? read.mask ^ read.mask >> 1 : 0;
    add_reads(c, b, name, spot, read);
}

static void emit_varint(struct compiler *c, struct builder *b, const char *name, struct gw_spot spot, uint8_t slot)
{
    close_block(c, b);
    add_reads(c, b, name, spot, (struct gw_read){ .slot = slot, .is_signed = spot.type->is_signed });
    add_op(c, b,
           (struct gw_op){ .kind = GW_OP_VARINT,
                           .align_bits = 8,
                           .count = b->reads.len,
                           .reads = gw_arena_copy(&c->schema->arena, b->reads.at, b->reads.len, sizeof *b->reads.at) });
}

static int emit_struct(struct compiler *c, struct builder *b, struct gw_spot spot)
{
    reserve(c, b, spot.type->align_bits, 0);
    struct gw_frame *frame = &c->locator.frames[c->locator.depth++];
    uint32_t node = spot.node + 1;
    int rc = 0;
    for (*frame = (struct gw_frame){ spot, 0 }; rc == 0 && frame->member < spot.type->member_count; frame->member++) {
        const struct gw_member *member = &spot.type->members[frame->member];
        rc = emit(c, b, member->name, (struct gw_spot){ member->type, node });
        node += member->type->nodes;
    }
    c->locator.depth--;
    return rc;
}

static int emit_array(struct compiler *c, struct builder *b, struct gw_spot spot, uint8_t slot)
{
    const struct gw_type *type = spot.type;
    struct gw_op op = { .kind = type->element->is_fixed ? GW_OP_SEQUENCE : GW_OP_LOOP,
                        .align_bits = type->element->align_bits,
                        .bits = type->element->bits,
                        .length = type->length,
                        .slot = slot,
                        .source = type->reference ? claim_source(c, spot) : GW_NO_SLOT };
    if (type->reference && op.source == GW_NO_SLOT)
        return -1;
    if (op.kind == GW_OP_LOOP &&
        emit_body(c, (struct gw_frame){ spot, 0 }, "", (struct gw_spot){ type->element, spot.node + 1 }, &op.body) < 0)
        return -1;
    if (type->align_bits > op.align_bits)
        reserve(c, b, type->align_bits, 0);
    add_op(c, b, op);
    return 0;
}

static int emit_variant(struct compiler *c, struct builder *b, struct gw_spot spot)
{
    const uint8_t source = claim_source(c, spot);
    if (source == GW_NO_SLOT)
        return -1;
    const struct gw_type *tag = c->locator.found.at[0].type;
    const size_t label_count = spot.type->location ? 0 : tag->label_count;
    GW_VECTOR(struct gw_choice) choices = { 0 };
    uint32_t node = spot.node + 1;
    int rc = 0;
    for (size_t i = 0; rc == 0 && i < spot.type->member_count; node += spot.type->members[i++].type->nodes) {
        const struct gw_member *option = &spot.type->members[i];
        struct gw_program body;
        rc = emit_body(c, (struct gw_frame){ spot, i }, option->name, (struct gw_spot){ option->type, node }, &body);
        const size_t before = choices.len;
        for (size_t k = 0; k < option->range_count; k++)
            *GW_PUSH(choices) = (struct gw_choice){ option->ranges[k].low, option->ranges[k].high, body };
        for (size_t k = 0; k < label_count; k++)
            if (strcmp(gw_plain_name(tag->labels[k].name), gw_plain_name(option->name)) == 0)
                *GW_PUSH(choices) = (struct gw_choice){ tag->labels[k].low, tag->labels[k].high, body };
        c->schema->work += label_count + 2 * WORK_PER_FIELD * (choices.len - before);
    }
    add_op(c, b,
           (struct gw_op){ .kind = GW_OP_VARIANT,
                           .align_bits = 1,
                           .source = source,
                           .count = choices.len,
                           .choices = gw_arena_copy(&c->schema->arena, choices.at, choices.len, sizeof *choices.at) });
    free(choices.at);
    return rc;
}

static uint8_t next_slot(struct compiler *c, const struct gw_type *type)
{
    if (c->hidden)
        return GW_NO_SLOT;
    const uint32_t field = c->field++;
    for (uint32_t slot = 0; slot < c->opts->slot_count && kind_of(type) != GW_FIELD_OTHER; slot++)
        if (c->opts->field_of_slot[slot] == field)
            return (uint8_t)slot;
    return GW_NO_SLOT;
}

static int emit(struct compiler *c, struct builder *b, const char *name, struct gw_spot spot)
{
    const struct gw_type *type = spot.type;
    c->schema->work += WORK_PER_FIELD;
    if (gw_schema_check_limits(c->schema, c->err) < 0)
        return -1;
    if (type->kind == GW_TYPE_STRUCT)
        return emit_struct(c, b, spot);
    const uint8_t slot = next_slot(c, type);
    if (type->is_fixed)
        emit_fixed(c, b, name, spot, slot);
    else if (type->kind == GW_TYPE_INTEGER)
        emit_varint(c, b, name, spot, slot);
    else if (type->kind == GW_TYPE_STRING)
        add_op(c, b, (struct gw_op){ .kind = GW_OP_STRING, .align_bits = 8, .bits = type->bits, .slot = slot });
    else
        return type->kind == GW_TYPE_ARRAY ? emit_array(c, b, spot, slot) : emit_variant(c, b, spot);
    return 0;
}

static int compile_once(struct compiler *c, struct gw_program *program)
{
    struct gw_locator *locator = &c->locator;
    struct builder builder = { 0 };
    int rc = 0;
    c->field = 0;
    for (locator->scope = 0; rc == 0 && locator->scope < c->opts->scope_count; locator->scope++)
        if (locator->scopes[locator->scope].type)
            rc = emit_struct(c, &builder, gw_scope_spot(locator->scopes, locator->scope));
    *program = finish(c, &builder);
    return rc;
}

int gw_compile(struct gw_schema *schema, const struct gw_compile_opts *opts, struct gw_program *program,
               struct gw_error *err)
{
    struct compiler c = { .schema = schema,
                          .opts = opts,
                          .err = err,
                          .locator = { .scopes = opts->scopes, .work = &schema->work },
                          .register_end = GW_SLOTS_MAX };
    int rc = compile_once(&c, program);
    /* A length is only known to be one after it has been passed, so a second pass adds the reads of lengths. */
    if (rc == 0 && c.sources.len)
        rc = compile_once(&c, program);
    free(c.sources.at);
    free(c.locator.found.at);
    return rc;
}
