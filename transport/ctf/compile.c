#include "transport/ctf/compile.h"

#include <stdlib.h>

/* A structure that is being compiled, with how many of its members come before the current one. */
struct frame {
    const struct gw_type *type;
    size_t done;
};

struct builder {
    GW_VECTOR(struct gw_op) ops;
    GW_VECTOR(struct gw_read) reads; /* Of the open block. */
    struct gw_op block;
    bool has_block;
};

struct compiler {
    struct gw_schema *schema;
    const struct gw_compile_opts *opts;
    struct gw_error *err;
    struct frame frames[GW_TYPE_DEPTH_MAX + 1];
    size_t depth, scope;
    uint32_t field;
    unsigned hidden;                                   /* Arrays and variants around the current field. */
    const struct gw_member *sources[GW_REGISTERS_MAX]; /* Per register, the length or tag that it holds. */
    size_t source_end;
};

static int emit(struct compiler *c, struct builder *b, const struct gw_member *member, const struct gw_type *type);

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
        if (member->kind == GW_TYPE_STRUCT)
            list_members(list, member, name, is_context);
        else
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
    gw_arena_fini(&list->names);
}

/* Follows a dotted path from the first `count` members of a structure. */
static const struct gw_member *descend(const struct gw_type *type, size_t count, const char *path)
{
    const size_t len = strcspn(path, ".");
    while (count--) {
        const struct gw_member *member = &type->members[count];
        const char *name = strlen(member->name) == len + 1 ? gw_plain_name(member->name) : member->name;
        if (strncmp(name, path, len) != 0 || name[len])
            continue;
        if (!path[len])
            return member;
        if (member->type->kind == GW_TYPE_STRUCT)
            return descend(member->type, member->type->member_count, path + len + 1);
    }
    return NULL;
}

static const struct gw_member *resolve(const struct compiler *c, const char *path)
{
    const struct gw_member *found = NULL;
    for (size_t i = c->depth; !found && i--;)
        found = descend(c->frames[i].type, c->frames[i].done, path);
    for (size_t i = c->scope + 1; !found && i--;) {
        const struct gw_scope *scope = &c->opts->scopes[i];
        const size_t len = strlen(scope->path);
        if (scope->type && strncmp(path, scope->path, len) == 0 && path[len] == '.')
            found = descend(scope->type, scope->type->member_count, path + len + 1);
        else if (scope->type && i < c->scope)
            found = descend(scope->type, scope->type->member_count, path);
    }
    return found;
}

static uint8_t register_of(const struct compiler *c, const struct gw_member *member)
{
    for (size_t i = GW_SLOTS_MAX; member && i < c->source_end; i++)
        if (c->sources[i] == member)
            return (uint8_t)i;
    return GW_NO_SLOT;
}

/* Finds the integer that a sequence or variant refers to, and gives it a register. */
static const struct gw_member *claim_source(struct compiler *c, const struct gw_type *type)
{
    const struct gw_member *source = type->reference ? resolve(c, type->reference) : NULL;
    if (!source || source->type->kind != GW_TYPE_INTEGER) {
        gw_error_add(c->err, "no integer field \"%s\" comes before the field that refers to it",
                     type->reference ? type->reference : "");
        return NULL;
    }
    if (register_of(c, source) == GW_NO_SLOT) {
        if (c->source_end == GW_REGISTERS_MAX) {
            gw_error_add(c->err, "it has more than %d sequences and variants", GW_REGISTERS_MAX - GW_SLOTS_MAX);
            return NULL;
        }
        c->sources[c->source_end++] = source;
    }
    return source;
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

static int emit_body(struct compiler *c, const struct gw_member *member, const struct gw_type *type,
                     struct gw_program *body)
{
    struct builder inner = { 0 };
    c->hidden++;
    const int rc = emit(c, &inner, member, type);
    c->hidden--;
    *body = finish(c, &inner);
    return rc;
}

static void emit_fixed(struct compiler *c, struct builder *b, const struct gw_member *member,
                       const struct gw_type *type, uint8_t slot)
{
    struct gw_read read = {
        .offset_bits = reserve(c, b, type->align_bits, type->bits),
        .size = type->kind == GW_TYPE_ARRAY ? type->length : type->bits,
        .is_signed = type->is_signed,
        .big_endian = type->order == GW_ORDER_NATIVE ? c->schema->big_endian : type->order == GW_ORDER_BIG,
    };
    const bool on_byte = b->block.align_bits >= 8 && read.offset_bits % 8 == 0;
    if (type->kind == GW_TYPE_INTEGER)
        read.kind = on_byte && !read.big_endian ? GW_READ_WORD : GW_READ_BITS;
    else if (type->kind == GW_TYPE_ARRAY)
        read.kind = gw_type_is_text(type) ? GW_READ_TEXT : GW_READ_LENGTH;
    else
        read.kind = GW_READ_REAL;

    const bool in_header = c->opts->is_event_header && member && type->kind == GW_TYPE_INTEGER;
    const uint8_t slots[] = { in_header && strcmp(member->name, "id") == 0 ? GW_HEADER_SLOT_ID : slot,
                              register_of(c, member) };
    for (size_t i = 0; i < GW_COUNT(slots); i++) {
        read.slot = slots[i];
        if (read.slot != GW_NO_SLOT)
            *GW_PUSH(b->reads) = read;
    }
    if (in_header && (type->clock || strcmp(member->name, "timestamp") == 0)) {
        read.kind = GW_READ_CLOCK;
        *GW_PUSH(b->reads) = read;
    }
}

static int emit_struct(struct compiler *c, struct builder *b, const struct gw_type *type)
{
    reserve(c, b, type->align_bits, 0);
    struct frame *frame = &c->frames[c->depth++];
    int rc = 0;
    for (*frame = (struct frame){ type, 0 }; rc == 0 && frame->done < type->member_count; frame->done++)
        rc = emit(c, b, &type->members[frame->done], type->members[frame->done].type);
    c->depth--;
    return rc;
}

static int emit_array(struct compiler *c, struct builder *b, const struct gw_type *type, uint8_t slot)
{
    struct gw_op op = { .kind = type->element->is_fixed ? GW_OP_SEQUENCE : GW_OP_LOOP,
                        .align_bits = type->align_bits,
                        .bits = type->element->bits,
                        .length = type->length,
                        .slot = slot };
    const struct gw_member *source = NULL;
    if (type->reference && !(source = claim_source(c, type)))
        return -1;
    op.source = register_of(c, source);
    if (op.kind == GW_OP_LOOP && emit_body(c, NULL, type->element, &op.body) < 0)
        return -1;
    add_op(c, b, op);
    return 0;
}

static int emit_variant(struct compiler *c, struct builder *b, const struct gw_type *type)
{
    const struct gw_member *source = claim_source(c, type);
    if (!source)
        return -1;
    GW_VECTOR(struct gw_choice) choices = { 0 };
    int rc = 0;
    for (size_t i = 0; rc == 0 && i < type->member_count; i++) {
        const struct gw_member *option = &type->members[i];
        struct gw_program body;
        rc = emit_body(c, option, option->type, &body);
        for (size_t k = 0; k < source->type->label_count; k++) {
            const struct gw_label *label = &source->type->labels[k];
            if (strcmp(gw_plain_name(label->name), gw_plain_name(option->name)) == 0)
                *GW_PUSH(choices) = (struct gw_choice){ label->low, label->high, body };
        }
    }
    add_op(c, b,
           (struct gw_op){ .kind = GW_OP_VARIANT,
                           .align_bits = 1,
                           .source = register_of(c, source),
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

static int emit(struct compiler *c, struct builder *b, const struct gw_member *member, const struct gw_type *type)
{
    if (c->schema->arena.bytes > GW_SCHEMA_BYTES_MAX)
        return GW_FAIL(c->err, "the declarations need more than %u MiB", GW_SCHEMA_BYTES_MAX >> 20);
    if (type->kind == GW_TYPE_STRUCT)
        return emit_struct(c, b, type);
    const uint8_t slot = next_slot(c, type);
    if (type->is_fixed)
        emit_fixed(c, b, member, type, slot);
    else if (type->kind == GW_TYPE_STRING)
        add_op(c, b, (struct gw_op){ .kind = GW_OP_STRING, .align_bits = 8, .slot = slot });
    else
        return type->kind == GW_TYPE_ARRAY ? emit_array(c, b, type, slot) : emit_variant(c, b, type);
    return 0;
}

static int compile_once(struct compiler *c, struct gw_program *program)
{
    struct builder builder = { 0 };
    int rc = 0;
    c->field = 0;
    for (c->scope = 0; rc == 0 && c->scope < c->opts->scope_count; c->scope++)
        if (c->opts->scopes[c->scope].type)
            rc = emit_struct(c, &builder, c->opts->scopes[c->scope].type);
    *program = finish(c, &builder);
    return rc;
}

int gw_compile(struct gw_schema *schema, const struct gw_compile_opts *opts, struct gw_program *program,
               struct gw_error *err)
{
    struct compiler c = { .schema = schema, .opts = opts, .err = err, .source_end = GW_SLOTS_MAX };
    if (compile_once(&c, program) < 0)
        return -1;
    /* A length is only known to be one after it has been passed, so a second pass adds the reads of lengths. */
    return c.source_end == GW_SLOTS_MAX ? 0 : compile_once(&c, program);
}
