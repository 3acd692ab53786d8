#include "transport/ctf/print.h"

#include <stdlib.h>

struct gw_print_code {
    struct gw_event_code code;
    bool is_compiled;
    uint64_t seed;
    uint32_t slot_count;
    uint8_t kinds[GW_SLOTS_MAX];
};

void gw_printer_fini(struct gw_printer *printer)
{
    for (size_t i = 0; i < printer->code_of_id.len; i++)
        free(printer->code_of_id.at[i]);
    free(printer->code_of_id.at);
}

static struct gw_print_code *compile(const struct gw_printer *printer, uint64_t id)
{
    struct gw_print_code *print = GW_NEW(struct gw_print_code);
    const char *name = printer->channel->events.at[id].name;
    struct gw_binding binding = { 0 };
    struct gw_field_list list;
    gw_decoder_fields(printer->decoder, printer->channel, id, &list);
    for (uint32_t i = 0; i < list.fields.len && binding.slot_count < GW_SLOTS_MAX; i++) {
        const struct gw_field *field = &list.fields.at[i];
        const bool counts = !field->is_context || (printer->context && strcmp(field->name, printer->context) == 0);
        if (counts && field->kind != GW_FIELD_OTHER) {
            print->kinds[binding.slot_count] = (uint8_t)field->kind;
            binding.field_of_slot[binding.slot_count++] = i;
        }
    }
    gw_fields_fini(&list);
    print->seed = gw_hash_bytes(name, strlen(name));
    print->slot_count = binding.slot_count;
    print->is_compiled = gw_decoder_compile(printer->decoder, printer->channel, id, &binding, &print->code,
                                            &(struct gw_error){ 0 }) == 0;
    return print;
}

bool gw_printer_read(struct gw_printer *printer, struct gw_cursor *cursor, uint64_t *print)
{
    const uint64_t id = cursor->id;
    if (!gw_channel_declares(printer->channel, id))
        return false;
    while (printer->code_of_id.len <= id)
        *GW_PUSH(printer->code_of_id) = NULL;
    if (!printer->code_of_id.at[id])
        printer->code_of_id.at[id] = compile(printer, id);
    const struct gw_print_code *code = printer->code_of_id.at[id];
    struct gw_value slots[GW_REGISTERS_MAX];
    if (!code->is_compiled || !gw_cursor_body_as(cursor, &code->code, slots))
        return false;
    *print = code->seed;
    for (uint32_t i = 0; i < code->slot_count; i++)
        *print = code->kinds[i] == GW_FIELD_ARRAY ? gw_hash(*print, slots[i].len)
                                                  : gw_value_hash(*print, code->kinds[i], &slots[i]);
    return true;
}

static bool has_context(const struct gw_channel *channel, const char *name)
{
    const struct gw_type *context = channel->decl.event_context;
    for (size_t i = 0; context && i < context->member_count; i++)
        if (strcmp(gw_plain_name(context->members[i].name), name) == 0)
            return true;
    return false;
}

const char *gw_print_context(const struct gw_channel *one, const struct gw_channel *other)
{
    static const char *const names[] = { "tid", "vtid", "pthread_id", "pid", "vpid" };
    for (size_t i = 0; i < GW_COUNT(names); i++)
        if (has_context(one, names[i]) && has_context(other, names[i]))
            return names[i];
    return NULL;
}

bool gw_print_is_statedump(const char *name)
{
    static const char kernel[] = "lttng_statedump_", user[] = "lttng_ust_statedump:";
    return strncmp(name, kernel, sizeof kernel - 1) == 0 || strncmp(name, user, sizeof user - 1) == 0;
}
