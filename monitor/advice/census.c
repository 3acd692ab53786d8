#include "monitor/advice/census.h"

#include "transport/ctf/compile.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#define EVENTS_PER_PACKET_MAX 4096
#define PROGRAM_BYTES 32

enum slot { SLOT_PROCNAME, SLOT_PREV_COMM, SLOT_NEXT_COMM, SLOT_PID, SLOT_TID, SLOT_COUNT };

struct gw_sampled_channel {
    GW_VECTOR(struct gw_event_code) codes; /* By id, each compiled when first met. handler has a bit per bound slot. */
    struct gw_map decl_of_id;
};

/* Whose events they are. In a kernel trace without contexts, the first switch also names those before it. */
struct actor {
    char name[PROGRAM_BYTES];
    uint64_t events, bytes;
    int64_t switch_ns; /* The last, or 0. */
};

static void count(struct gw_census_rows *names, const char *name, uint64_t events, uint64_t bytes)
{
    const uint64_t hash = gw_hash_bytes(name, strlen(name));
    uint32_t row = gw_map_get(&names->row_of_hash, hash);
    if (row == GW_NONE) {
        if (!name[0] || !events || names->rows.len == GW_CENSUS_NAMES_MAX)
            return;
        gw_map_put(&names->row_of_hash, hash, row = (uint32_t)names->rows.len);
        *GW_PUSH(names->rows) = (struct gw_busy){ 0 };
        snprintf(names->rows.at[row].name, GW_ADVICE_NAME_BYTES, "%s", name);
    }
    names->rows.at[row].events += events;
    names->rows.at[row].bytes += bytes;
}

static void learn_events(struct gw_sampler *sampler, const struct gw_decoder *decoder)
{
    const struct gw_schema *schema = &decoder->metadata.schema;
    while (sampler->channels.len < decoder->channels.len)
        *GW_PUSH(sampler->channels) = (struct gw_sampled_channel){ 0 };
    for (; sampler->events_known < schema->events.len; sampler->events_known++) {
        const struct gw_event_decl *decl = &schema->events.at[sampler->events_known];
        const struct gw_channel *channel = gw_decoder_channel(decoder, decl->stream_id);
        struct gw_map *map = channel ? &sampler->channels.at[channel->index].decl_of_id : NULL;
        if (map && gw_map_get(map, decl->id) == GW_NONE)
            gw_map_put(map, decl->id, (uint32_t)sampler->events_known);
    }
}

static uint32_t bind(const struct gw_event_class *cls, uint32_t field_of_slot[SLOT_COUNT])
{
    static const char *const names[SLOT_COUNT][2] = {
        { "procname" }, { "prev_comm" }, { "next_comm" }, { "pid", "vpid" }, { "tid", "vtid" }
    };
    uint32_t bound = 0;
    for (unsigned slot = 0; slot < SLOT_COUNT; slot++) {
        const bool is_context = slot != SLOT_PREV_COMM && slot != SLOT_NEXT_COMM;
        uint32_t field = gw_event_class_find(cls, names[slot][0], is_context);
        if (field == GW_NONE && names[slot][1])
            field = gw_event_class_find(cls, names[slot][1], true);
        const bool fits =
            field != GW_NONE && (is_context || strcmp(cls->name, "sched_switch") == 0) &&
            (slot < SLOT_PID ? cls->fields[field].kind == GW_FIELD_TEXT : cls->fields[field].kind <= GW_FIELD_SIGNED);
        field_of_slot[slot] = fits ? field : GW_NONE;
        bound |= (uint32_t)fits << slot;
    }
    return bound;
}

static void compile(struct gw_sampler *sampler, const struct gw_schema *schema, const struct gw_channel *channel,
                    const struct gw_event_decl *decl, struct gw_event_code *code)
{
    const struct gw_scope scopes[] = { { "stream.event.context", channel->decl.event_context, true },
                                       { "event.context", decl->context, true },
                                       { "event.fields", decl->fields, false } };
    struct gw_field_list list;
    uint32_t field_of_slot[SLOT_COUNT];
    gw_fields_list(&list, scopes, GW_COUNT(scopes));
    code->handler =
        bind(&(struct gw_event_class){ decl->name, channel->index, list.fields.at, list.fields.len }, field_of_slot);
    gw_fields_fini(&list);
    /* The trace's own schema is not ours to add to. */
    struct gw_schema scratch = *schema;
    scratch.arena = sampler->arena;
    const struct gw_compile_opts opts = { scopes, GW_COUNT(scopes), field_of_slot, SLOT_COUNT, false };
    code->is_declared = gw_compile(&scratch, &opts, &code->program, &(struct gw_error){ 0 }) == 0;
    sampler->arena = scratch.arena;
}

static void become(struct gw_census *census, struct actor *actor, const char *name, size_t len)
{
    len = GW_MIN(len, PROGRAM_BYTES - 1);
    if (strncmp(actor->name, name, len) == 0 && !actor->name[len])
        return;
    if (actor->name[0]) {
        count(&census->programs, actor->name, actor->events, actor->bytes);
        actor->events = actor->bytes = 0;
    }
    memcpy(actor->name, name, len);
    actor->name[len] = '\0';
}

static void attribute(struct gw_census *census, struct actor *actor, uint32_t bound, const struct gw_value *slots,
                      uint64_t bytes)
{
    const enum slot slot = bound ? (enum slot)__builtin_ctz(bound) : SLOT_COUNT;
    if (slot <= SLOT_PREV_COMM) {
        become(census, actor, slots[slot].text, gw_value_text_len(&slots[slot]));
    } else if ((slot == SLOT_PID || slot == SLOT_TID) && (!actor->name[0] || strchr(actor->name, ' '))) {
        char name[PROGRAM_BYTES];
        snprintf(name, sizeof name, "%s %" PRId64, slot == SLOT_PID ? "process" : "thread", slots[slot].i);
        become(census, actor, name, strlen(name));
    }
    actor->events++;
    actor->bytes += bytes;
    if (slot == SLOT_PREV_COMM && bound >> SLOT_NEXT_COMM & 1)
        become(census, actor, slots[SLOT_NEXT_COMM].text, gw_value_text_len(&slots[SLOT_NEXT_COMM]));
}

static void note_switch(struct gw_census *census, struct actor *actor, const struct gw_value *prev_comm,
                        int64_t time_ns)
{
    static const char idle[] = "swapper";
    const int64_t ns = actor->switch_ns ? GW_MAX(time_ns - actor->switch_ns, 0) : 0;
    census->scheduled_ns = gw_add_ns(census->scheduled_ns, ns);
    if (prev_comm->len >= sizeof idle - 1 && memcmp(prev_comm->text, idle, sizeof idle - 1) == 0)
        census->idle_ns = gw_add_ns(census->idle_ns, ns);
    actor->switch_ns = time_ns;
}

void gw_census_take(struct gw_census *census, struct gw_sampler *sampler, const struct gw_decoder *decoder,
                    const struct gw_packet *packet)
{
    const struct gw_schema *schema = &decoder->metadata.schema;
    learn_events(sampler, decoder);
    struct gw_channel twin = *packet->info.channel; /* With our programs for its events. */
    struct gw_sampled_channel *ours = &sampler->channels.at[twin.index];
    while (ours->codes.len < twin.events.len)
        *GW_PUSH(ours->codes) = (struct gw_event_code){ 0 };
    twin.events.at = ours->codes.at;

    struct gw_cursor cursor = { 0 };
    struct gw_error err = { 0 };
    struct gw_value slots[GW_REGISTERS_MAX] = { 0 };
    struct actor actor = { 0 };
    gw_cursor_open(&cursor, packet, &err);
    cursor.channel = &twin;
    uint64_t from_bits = cursor.reader.at_bits;
    for (size_t i = 0; i < EVENTS_PER_PACKET_MAX && gw_cursor_header(&cursor) == GW_STEP_EVENT; i++) {
        const uint32_t index = gw_map_get(&ours->decl_of_id, cursor.id);
        if (index == GW_NONE || cursor.id >= twin.events.len)
            break;
        if (!ours->codes.at[cursor.id].is_declared)
            compile(sampler, schema, &twin, &schema->events.at[index], &ours->codes.at[cursor.id]);
        const struct gw_event_code *code = gw_cursor_body_slow(&cursor, slots);
        if (!code)
            break;
        const uint64_t bytes = cursor.reader.at_bits / 8 - from_bits / 8;
        from_bits = cursor.reader.at_bits;
        count(&census->events, schema->events.at[index].name, 1, bytes);
        attribute(census, &actor, code->handler, slots, bytes);
        if (code->handler >> SLOT_PREV_COMM & 1)
            note_switch(census, &actor, &slots[SLOT_PREV_COMM], cursor.time_ns);
        census->event_count++;
        census->bytes += bytes;
    }
    count(&census->programs, actor.name, actor.events, actor.bytes);
    gw_cursor_fini(&cursor);
}

static void add_names(struct gw_census_rows *sum, const struct gw_census_rows *more)
{
    for (size_t i = 0; i < more->rows.len; i++)
        count(sum, more->rows.at[i].name, more->rows.at[i].events, more->rows.at[i].bytes);
}

void gw_census_add(struct gw_census *sum, const struct gw_census *more)
{
    add_names(&sum->events, &more->events);
    add_names(&sum->programs, &more->programs);
    sum->event_count += more->event_count;
    sum->bytes += more->bytes;
    sum->scheduled_ns = gw_add_ns(sum->scheduled_ns, more->scheduled_ns);
    sum->idle_ns = gw_add_ns(sum->idle_ns, more->idle_ns);
}

size_t gw_census_top(const struct gw_census *census, const struct gw_census_rows *names,
                     struct gw_busy top[GW_ADVICE_TOP])
{
    size_t found = 0;
    for (size_t i = 0; census->bytes && i < names->rows.len; i++) {
        struct gw_busy row = names->rows.at[i];
        row.share = (double)row.bytes / (double)census->bytes;
        if (row.share < 0.01 || (found == GW_ADVICE_TOP && top[found - 1].bytes >= row.bytes))
            continue;
        size_t at = found < GW_ADVICE_TOP ? found++ : found - 1;
        for (; at && top[at - 1].bytes < row.bytes; at--)
            top[at] = top[at - 1];
        top[at] = row;
    }
    return found;
}

void gw_census_fini(struct gw_census *census)
{
    free(census->events.rows.at);
    free(census->programs.rows.at);
    gw_map_fini(&census->events.row_of_hash);
    gw_map_fini(&census->programs.row_of_hash);
    *census = (struct gw_census){ 0 };
}

void gw_sampler_fini(struct gw_sampler *sampler)
{
    for (size_t i = 0; i < sampler->channels.len; i++) {
        free(sampler->channels.at[i].codes.at);
        gw_map_fini(&sampler->channels.at[i].decl_of_id);
    }
    free(sampler->channels.at);
    gw_arena_fini(&sampler->arena);
}
