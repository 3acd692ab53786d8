#include "transport/ctf/decoder.h"

#include <inttypes.h>
#include <stdlib.h>

#define PACKET_MAGIC 0xc1fc1fc1u
#define EVENT_SCOPES 4
#define UUID_BYTES 16
#define UUID_DAMAGE_BYTES_MAX 4 /* A UUID that differs in no more is taken for the trace's own, damaged. */

void gw_decoder_init(struct gw_decoder *decoder)
{
    *decoder = (struct gw_decoder){ 0 };
    gw_metadata_init(&decoder->metadata);
}

void gw_decoder_fini(struct gw_decoder *decoder)
{
    for (size_t i = 0; i < decoder->channels.len; i++)
        free(decoder->channels.at[i]->events.at);
    free(decoder->channels.at);
    gw_map_fini(&decoder->channel_of_id);
    gw_metadata_fini(&decoder->metadata);
}

const struct gw_channel *gw_decoder_channel(const struct gw_decoder *decoder, uint64_t id)
{
    const uint32_t index = gw_map_get(&decoder->channel_of_id, id);
    return index == GW_NONE ? NULL : decoder->channels.at[index];
}

static int64_t cycles_to_ns(uint64_t frequency, uint64_t cycles)
{
    const uint64_t seconds = cycles / frequency, rest = cycles % frequency;
    if (seconds >= GW_TIME_MAX / GW_NS_PER_S)
        return GW_TIME_MAX;
    const uint64_t rest_ns = frequency <= UINT64_MAX / GW_NS_PER_S ? rest * GW_NS_PER_S / frequency
                                                                   : (uint64_t)((double)rest * 1e9 / (double)frequency);
    return (int64_t)(seconds * GW_NS_PER_S + rest_ns);
}

static int64_t clamp_time(int64_t ns)
{
    return GW_CLAMP(ns, GW_TIME_MIN + 1, GW_TIME_MAX - 2);
}

int64_t gw_channel_scale_ns(const struct gw_channel *channel, uint64_t cycles)
{
    return clamp_time(channel->offset_ns + cycles_to_ns(channel->clock.frequency, cycles));
}

uint64_t gw_channel_cycles(const struct gw_channel *channel, int64_t time_ns)
{
    const uint64_t frequency = channel->clock.frequency;
    const uint64_t ns = time_ns > channel->offset_ns ? (uint64_t)(time_ns - channel->offset_ns) : 0;
    if (frequency == GW_NS_PER_S)
        return ns;
    const long double rest = (long double)(ns % GW_NS_PER_S) * (long double)frequency / GW_NS_PER_S;
    return ns / GW_NS_PER_S * frequency + (uint64_t)rest + (rest > (long double)(uint64_t)rest);
}

static const struct gw_type *member_type(const struct gw_type *type, const char *name)
{
    for (size_t i = 0; type && i < type->member_count; i++)
        if (strcmp(gw_plain_name(type->members[i].name), name) == 0)
            return type->members[i].type;
    return NULL;
}

int64_t gw_clock_offset_ns(const struct gw_clock *clock)
{
    const int64_t seconds_max = GW_TIME_MAX / GW_NS_PER_S;
    const uint64_t cycles = (uint64_t)clock->offset_cycles;
    return clamp_time(
        GW_CLAMP(clock->offset_s, -seconds_max, seconds_max) * GW_NS_PER_S +
        (clock->offset_cycles < 0 ? -cycles_to_ns(clock->frequency, -cycles) : cycles_to_ns(clock->frequency, cycles)));
}

static void choose_clock(const struct gw_schema *schema, struct gw_channel *channel)
{
    const struct gw_type *begin = member_type(channel->decl.packet_context, "timestamp_begin");
    const char *name = begin && begin->clock ? begin->clock : channel->decl.clock;
    const struct gw_clock *named = name ? gw_schema_find_clock(schema, name) : NULL;
    struct gw_clock *clock = &channel->clock;
    *clock = named ? *named : schema->clocks.len ? schema->clocks.at[0] : (struct gw_clock){ .frequency = GW_NS_PER_S };
    channel->offset_ns = gw_clock_offset_ns(clock);
}

/* Recognises `id`, then a variant whose first choice is a lone timestamp, in the compiled header. */
static struct gw_short_header find_short_header(const struct gw_program *header)
{
    const struct gw_short_header none = { 0 };
    if (header->op_count != 2 || header->ops[0].kind != GW_OP_BLOCK || header->ops[1].kind != GW_OP_VARIANT)
        return none;
    const struct gw_op *id = &header->ops[0], *variant = &header->ops[1];
    if (id->align_bits != 8 || id->count != 2 || id->reads[0].kind != GW_READ_WORD || id->reads[0].is_signed ||
        id->reads[0].slot != GW_HEADER_SLOT_ID || id->reads[0].size != id->bits ||
        id->reads[1].slot != variant->source || !variant->count || variant->choices[0].low != 0 ||
        variant->choices[0].body.op_count != 1)
        return none;
    const struct gw_op *time = variant->choices[0].body.ops;
    const uint64_t bits = id->bits + time->bits;
    if (time->kind != GW_OP_BLOCK || time->count != 1 || time->reads[0].kind != GW_READ_CLOCK ||
        time->reads[0].big_endian || time->reads[0].is_reversed || time->reads[0].size != time->bits ||
        time->align_bits > 8 || id->bits % time->align_bits || bits > 64 || bits % 8)
        return none;
    return (struct gw_short_header){ .bits = bits,
                                     .id_mask = GW_BIT(id->bits) - 1,
                                     .id_end = variant->choices[0].high + 1,
                                     .time_mask = GW_BIT(time->bits) - 1,
                                     .time_shift = (unsigned)id->bits };
}

static uint32_t find_packet_field(const struct gw_schema *schema, const struct gw_field_list *list, unsigned slot)
{
    static const char *const names[GW_PACKET_SLOT_COUNT] = {
        "magic",        "stream_id",   "stream_instance_id", "timestamp_begin",  "timestamp_end",
        "content_size", "packet_size", "packet_seq_num",     "events_discarded", "cpu_id",
    };
    const bool has_role = schema->version == 2 && slot != GW_PACKET_CPU;
    for (uint32_t i = 0; i < list->fields.len; i++) {
        const struct gw_field *field = &list->fields.at[i];
        if (field->kind <= GW_FIELD_SIGNED && field->is_context == (slot >= GW_PACKET_BEGIN) &&
            (has_role ? list->types.at[i]->roles >> slot & 1 : strcmp(field->name, names[slot]) == 0))
            return i;
    }
    return GW_NONE;
}

/* Compiles the packet header, and after it the channel's packet context. Sets what the channel says of its packets. */
static int compile_packet(struct gw_schema *schema, struct gw_channel *channel, struct gw_error *err)
{
    const struct gw_scope scopes[] = { { "trace.packet.header", schema->packet_header, false },
                                       { "stream.packet.context", channel->decl.packet_context, true } };
    struct gw_field_list list;
    gw_fields_list(&list, scopes, GW_COUNT(scopes));
    schema->work += GW_PACKET_SLOT_COUNT * list.fields.len + list.names.bytes / 4;
    uint32_t field_of_slot[GW_PACKET_SLOT_COUNT];
    for (unsigned slot = 0; slot < GW_PACKET_SLOT_COUNT; slot++) {
        field_of_slot[slot] = find_packet_field(schema, &list, slot);
        channel->packet_fields |= (uint32_t)(field_of_slot[slot] != GW_NONE) << slot;
    }
    const uint32_t discarded = field_of_slot[GW_PACKET_DISCARDED];
    channel->discarded_bits =
        discarded != GW_NONE && list.types.at[discarded]->bits ? (unsigned)list.types.at[discarded]->bits : 64;
    gw_fields_fini(&list);
    const struct gw_compile_opts opts = { scopes, GW_COUNT(scopes), field_of_slot, GW_PACKET_SLOT_COUNT, false };
    return gw_compile(schema, &opts, &channel->packet, err);
}

static int compile_packet_header(struct gw_decoder *decoder, struct gw_error *err)
{
    struct gw_channel bare = { 0 };
    if (compile_packet(&decoder->metadata.schema, &bare, err) < 0)
        return GW_FAIL(err, "the packet header");
    decoder->packet_header = bare.packet;
    decoder->header_fields = bare.packet_fields;
    return 0;
}

static int add_channel(struct gw_decoder *decoder, const struct gw_stream_decl *decl, struct gw_error *err)
{
    struct gw_schema *schema = &decoder->metadata.schema;
    if (gw_decoder_channel(decoder, decl->id))
        return 0;
    if (decoder->channels.len == GW_CHANNELS_MAX)
        return GW_FAIL(err, "the trace has more than %d channels", GW_CHANNELS_MAX);
    if (!decoder->channels.len && compile_packet_header(decoder, err) < 0)
        return -1;
    struct gw_channel *channel = gw_arena_alloc(&schema->arena, 1, sizeof *channel);
    channel->decl = *decl;
    channel->index = (uint32_t)decoder->channels.len;
    const struct gw_scope scope = { "stream.event.header", decl->event_header, false };
    const struct gw_compile_opts opts = { .scopes = &scope, .scope_count = 1, .is_event_header = true };
    if (compile_packet(schema, channel, err) < 0 || gw_compile(schema, &opts, &channel->event_header, err) < 0)
        return GW_FAIL(err, "stream %" PRIu64, decl->id);

    channel->short_header = find_short_header(&channel->event_header);
    choose_clock(schema, channel);
    schema->info.has_cpu |= gw_channel_has(channel, GW_PACKET_CPU);
    schema->info.lacks_counter |= !gw_channel_has(channel, GW_PACKET_DISCARDED);
    gw_map_put(&decoder->channel_of_id, decl->id, channel->index);
    *GW_PUSH(decoder->channels) = channel;
    return 0;
}

static bool is_spent(const struct gw_schema *schema)
{
    struct gw_error ignored;
    ignored.text[0] = '\0';
    return gw_schema_check_limits(schema, &ignored) < 0;
}

bool gw_decoder_is_refused(const struct gw_decoder *decoder)
{
    return decoder->metadata.pass.is_refused || is_spent(&decoder->metadata.schema);
}

/* Keeps the first fault of several. Past the schema's limits, nothing more is tried. */
static bool goes_on(const struct gw_schema *schema, int *rc, const struct gw_error *cause, struct gw_error *err)
{
    if (*rc == 0)
        *rc = GW_FAIL(err, "%s", cause->text);
    return !is_spent(schema);
}

int gw_decoder_feed(struct gw_decoder *decoder, const void *bytes, size_t len, struct gw_error *err)
{
    struct gw_schema *schema = &decoder->metadata.schema;
    int rc = gw_metadata_feed(&decoder->metadata, bytes, len, err);
    /* In CTF 1.8, a trace with a single stream class need not declare it. */
    if (!schema->streams.len && schema->events.len && schema->version == 1)
        *GW_PUSH(schema->streams) = (struct gw_stream_decl){ 0 };
    while (decoder->streams_done < schema->streams.len) {
        struct gw_error cause = { 0 };
        if (add_channel(decoder, &schema->streams.at[decoder->streams_done++], &cause) < 0 &&
            !goes_on(schema, &rc, &cause, err))
            decoder->streams_done = schema->streams.len;
    }
    return rc;
}

static void find_plain_form(struct gw_event_code *code)
{
    const struct gw_op *block = code->program.ops;
    code->is_plain = code->program.op_count == 0;
    if (code->program.op_count != 1 || block->kind != GW_OP_BLOCK || block->align_bits != 8 || block->bits % 8)
        return;
    for (size_t i = 0; i < block->count; i++)
        if (block->reads[i].kind != GW_READ_WORD && block->reads[i].kind != GW_READ_TEXT)
            return;
    code->is_plain = true;
    code->plain_bits = block->bits;
    code->reads = block->reads;
    code->read_count = (uint32_t)block->count;
}

static void note_size(struct gw_channel *channel, const struct gw_event_decl *decl, const struct gw_binding *binding)
{
    const uint64_t text_bytes = binding->text_bytes_max ? binding->text_bytes_max : GW_TEXT_BYTES_DEFAULT;
    const uint64_t bits = gw_align_up(gw_type_bits_max(channel->decl.event_header, text_bytes), 8) +
                          gw_type_bits_max(channel->decl.event_context, text_bytes) +
                          gw_type_bits_max(decl->context, text_bytes) + gw_type_bits_max(decl->fields, text_bytes);
    channel->any_bits_max = GW_MAX(channel->any_bits_max, bits);
    if (binding->is_scheduler)
        channel->scheduler_bits_max = GW_MAX(channel->scheduler_bits_max, bits);
    channel->models |= binding->models;
    for (unsigned model = 0; model < GW_MODELS_MAX; model++)
        if (binding->models >> model & 1)
            channel->model_bits_max[model] = GW_MAX(channel->model_bits_max[model], bits);
}

/* scopes[0] is the event's header, which only the rare event that refers to it needs. */
static int compile_event(struct gw_schema *schema, const struct gw_scope *scopes, size_t scope_count,
                         struct gw_binding binding, struct gw_event_code *code, struct gw_error *err)
{
    code->is_declared = true;
    code->handler = binding.wanted ? binding.handler : GW_NONE;
    for (uint32_t slot = 0; slot < binding.slot_count; slot++) {
        if (binding.field_of_slot[slot] == GW_NONE)
            continue;
        code->first_slot = code->slot_span ? code->first_slot : (uint16_t)slot;
        code->slot_span = (uint16_t)(slot + 1 - code->first_slot);
    }
    struct gw_compile_opts opts = { scopes + 1, scope_count - 1, binding.field_of_slot, binding.slot_count, false };
    struct gw_error without_header = { 0 };
    if (gw_compile(schema, &opts, &code->program, &without_header) == 0) {
        find_plain_form(code);
        return 0;
    }
    struct gw_field_list header;
    gw_fields_list(&header, scopes, 1);
    for (uint32_t slot = 0; slot < binding.slot_count; slot++)
        if (binding.field_of_slot[slot] != GW_NONE)
            binding.field_of_slot[slot] += (uint32_t)header.fields.len;
    gw_fields_fini(&header);
    opts.scopes = scopes;
    opts.scope_count = scope_count;
    code->rereads_header = true;
    return gw_compile(schema, &opts, &code->program, err);
}

static void list_scopes(const struct gw_channel *channel, const struct gw_event_decl *decl,
                        struct gw_scope scopes[EVENT_SCOPES])
{
    scopes[0] = (struct gw_scope){ "stream.event.header", channel->decl.event_header, false };
    scopes[1] = (struct gw_scope){ "stream.event.context", channel->decl.event_context, true };
    scopes[2] = (struct gw_scope){ "event.context", decl->context, true };
    scopes[3] = (struct gw_scope){ "event.fields", decl->fields, false };
}

void gw_decoder_fields(const struct gw_decoder *decoder, const struct gw_channel *channel, uint64_t id,
                       struct gw_field_list *list)
{
    struct gw_scope scopes[EVENT_SCOPES];
    list_scopes(channel, &decoder->metadata.schema.events.at[channel->events.at[id].decl], scopes);
    gw_fields_list(list, scopes + 1, EVENT_SCOPES - 1);
}

int gw_decoder_compile(struct gw_decoder *decoder, const struct gw_channel *channel, uint64_t id,
                       const struct gw_binding *binding, struct gw_event_code *code, struct gw_error *err)
{
    struct gw_scope scopes[EVENT_SCOPES];
    list_scopes(channel, &decoder->metadata.schema.events.at[channel->events.at[id].decl], scopes);
    *code = (struct gw_event_code){ 0 };
    return compile_event(&decoder->metadata.schema, scopes, EVENT_SCOPES, *binding, code, err);
}

/* Regenerated metadata declares everything a second time. */
static int declare_again(struct gw_event_code *code, const struct gw_event_decl *decl, struct gw_error *err)
{
    if (strcmp(code->name, decl->name) == 0)
        return 0;
    *code = (struct gw_event_code){ .is_declared = true, .is_ambiguous = true, .name = code->name };
    return GW_FAIL(err, "its id %" PRIu64 " is also that of the event \"%.256s\"", decl->id, code->name);
}

static int add_event(struct gw_decoder *decoder, const struct gw_event_decl *decl, const struct gw_sink *sink,
                     struct gw_error *err)
{
    const uint32_t index = gw_map_get(&decoder->channel_of_id, decl->stream_id);
    if (index == GW_NONE)
        return GW_FAIL(err, "its stream %" PRIu64 " is not declared", decl->stream_id);
    struct gw_channel *channel = decoder->channels.at[index];
    if (decl->id >= GW_EVENT_ID_MAX - (decoder->event_ids - channel->events.len))
        return GW_FAIL(err, "its id %" PRIu64 " is past the limit of %u for all channels together", decl->id,
                       GW_EVENT_ID_MAX);
    if (decl->id < channel->events.len && channel->events.at[decl->id].is_declared)
        return declare_again(&channel->events.at[decl->id], decl, err);

    struct gw_scope scopes[EVENT_SCOPES];
    list_scopes(channel, decl, scopes);
    struct gw_field_list list;
    struct gw_binding binding = { 0 };
    gw_fields_list(&list, scopes + 1, GW_COUNT(scopes) - 1);
    decoder->metadata.schema.work += list.fields.len + list.names.bytes / 4;
    sink->bind(sink->ctx, &(struct gw_event_class){ decl->name, index, list.fields.at, list.fields.len }, &binding);
    uint64_t text_slots = 0;
    for (uint32_t slot = 0; slot < binding.slot_count; slot++)
        if (binding.field_of_slot[slot] != GW_NONE && list.fields.at[binding.field_of_slot[slot]].kind == GW_FIELD_TEXT)
            text_slots |= GW_BIT(slot);
    gw_fields_fini(&list);

    struct gw_event_code code = {
        .text_slots = text_slots,
        .name = decl->name,
        .binding = binding.wanted ? gw_arena_copy(&decoder->metadata.schema.arena, &binding, 1, sizeof binding) : NULL,
        .decl = (size_t)(decl - decoder->metadata.schema.events.at),
    };
    if (compile_event(&decoder->metadata.schema, scopes, GW_COUNT(scopes), binding, &code, err) < 0)
        return -1;
    /* The short way does not note where a header began. */
    channel->short_header.bits = code.rereads_header ? 0 : channel->short_header.bits;
    code.short_bytes = code.is_plain ? (channel->short_header.bits + code.plain_bits) / 8 : 0;
    note_size(channel, decl, &binding);
    for (; channel->events.len <= decl->id; decoder->event_ids++)
        *GW_PUSH(channel->events) = (struct gw_event_code){ 0 };
    channel->events.at[decl->id] = code;
    return 0;
}

int gw_decoder_bind(struct gw_decoder *decoder, const struct gw_sink *sink, struct gw_error *err)
{
    const struct gw_schema *schema = &decoder->metadata.schema;
    int rc = 0;
    while (decoder->events_done < schema->events.len) {
        const struct gw_event_decl *decl = &schema->events.at[decoder->events_done++];
        struct gw_error cause = { 0 };
        if (add_event(decoder, decl, sink, &cause) == 0)
            continue;
        gw_error_add(&cause, "event \"%.256s\"", decl->name);
        if (!goes_on(schema, &rc, &cause, err))
            decoder->events_done = schema->events.len;
    }
    return rc;
}

/* In bytes. SIZE_MAX if packets have no UUID at a fixed place. */
static size_t uuid_offset(const struct gw_type *header)
{
    uint64_t bits = 0;
    for (size_t i = 0; header && i < header->member_count && header->members[i].type->is_fixed; i++) {
        const struct gw_type *type = header->members[i].type;
        bits = gw_align_up(bits, type->align_bits);
        if (strcmp(gw_plain_name(header->members[i].name), "uuid") == 0 && type->bits == 8 * UUID_BYTES)
            return (size_t)(bits / 8);
        bits += type->bits;
    }
    return SIZE_MAX;
}

bool gw_decoder_is_foreign(const struct gw_decoder *decoder, const uint8_t *data, size_t len)
{
    const struct gw_schema *schema = &decoder->metadata.schema;
    const size_t offset = uuid_offset(schema->packet_header);
    const char *text = schema->info.uuid;
    uint32_t magic;
    if (!text || strlen(text) != 2 * UUID_BYTES + 4 || len < UUID_BYTES || offset > len - UUID_BYTES)
        return false;
    memcpy(&magic, data, sizeof magic);
    unsigned differing = 0;
    for (size_t i = 0; i < UUID_BYTES; i++, text += 2) {
        text += *text == '-' && (i == 4 || i == 6 || i == 8 || i == 10);
        differing += strtoul((char[]){ text[0], text[1], '\0' }, NULL, 16) != data[offset + i];
    }
    return (magic == PACKET_MAGIC || magic == __builtin_bswap32(PACKET_MAGIC)) && differing > UUID_DAMAGE_BYTES_MAX;
}

static enum gw_decode_status invalid(struct gw_error *err, const char *what, uint64_t value)
{
    gw_error_add(err, "the packet's %s is %#" PRIx64, what, value);
    return GW_DECODE_INVALID;
}

enum gw_decode_status gw_decoder_read_packet(const struct gw_decoder *decoder, const uint8_t *data, size_t len,
                                             uint64_t rest_bytes, struct gw_packet_info *info, struct gw_error *err)
{
    struct gw_value slots[GW_REGISTERS_MAX] = { [GW_PACKET_MAGIC].u = PACKET_MAGIC, [GW_PACKET_CPU].u = GW_NONE };
    struct gw_reader reader = { .data = data, .limit_bits = 8 * (uint64_t)len };
    slots[GW_PACKET_STREAM_ID].u = decoder->channels.len ? decoder->channels.at[0]->decl.id : 0;
    slots[GW_PACKET_SIZE].u = 8 * rest_bytes;
    enum gw_decode_status result = gw_program_run(&decoder->packet_header, &reader, slots);
    if (result == GW_DECODE_SHORT)
        return result;
    if ((uint32_t)slots[GW_PACKET_MAGIC].u != PACKET_MAGIC)
        return invalid(err, "magic number", slots[GW_PACKET_MAGIC].u);
    const struct gw_channel *channel = gw_decoder_channel(decoder, slots[GW_PACKET_STREAM_ID].u);
    if (!channel)
        return invalid(err, "stream id, which the metadata does not declare,", slots[GW_PACKET_STREAM_ID].u);
    reader.at_bits = 0;
    result = gw_program_run(&channel->packet, &reader, slots);
    if (result != GW_DECODE_OK)
        return result == GW_DECODE_SHORT ? result : invalid(err, "invalid variant tag, at bit offset,", reader.at_bits);

    const uint64_t cpu = slots[GW_PACKET_CPU].u;
    *info = (struct gw_packet_info){
        .channel = channel,
        .header_bits = reader.at_bits,
        .packet_bits = slots[GW_PACKET_SIZE].u,
        .content_bits =
            slots[gw_channel_has(channel, GW_PACKET_CONTENT_SIZE) ? GW_PACKET_CONTENT_SIZE : GW_PACKET_SIZE].u,
        .begin_cycles = slots[GW_PACKET_BEGIN].u,
        .end_cycles = GW_MAX(slots[GW_PACKET_BEGIN].u, slots[GW_PACKET_END].u),
        .instance = slots[GW_PACKET_INSTANCE].u,
        .sequence = slots[GW_PACKET_SEQUENCE].u,
        .discarded = gw_extend(slots[GW_PACKET_DISCARDED].u, channel->discarded_bits, false),
        .cpu = cpu < GW_CPUS_MAX ? (uint32_t)cpu : GW_NONE,
    };
    info->begin_ns = gw_channel_ns(channel, info->begin_cycles);
    info->end_ns = gw_channel_ns(channel, info->end_cycles);
    if (!info->packet_bits || info->packet_bits % 8 || info->packet_bits / 8 > GW_PACKET_BYTES_MAX)
        return invalid(err, "size in bits, which must be whole bytes and at most 1 GiB,", info->packet_bits);
    if (info->content_bits < info->header_bits || info->content_bits > info->packet_bits)
        return invalid(err, "content size in bits", info->content_bits);
    return GW_DECODE_OK;
}
