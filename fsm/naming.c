#include "fsm/naming.h"

#include "fsm/guard.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define KEYS_MAX (1U << 20)     /* Past it, new keys get no name. */
#define BINARIES_TRIED_MAX 1024 /* The latest of one key. */

static uint32_t bind_number(const struct gw_event_class *cls, const struct gw_field_name *name,
                            struct gw_binding *binding)
{
    const uint32_t slot = name->name ? gw_bind_field(cls, name, binding, &(struct gw_error){ 0 }) : GW_NONE;
    return slot != GW_NONE && cls->fields[binding->field_of_slot[slot]].kind <= GW_FIELD_SIGNED ? slot : GW_NONE;
}

void gw_naming_fit(struct gw_fitted_naming *fitted, const struct gw_naming *naming, const struct gw_trace_info *info,
                   const struct gw_event_class *cls, struct gw_binding *binding)
{
    struct gw_error ignored = { 0 };
    if (gw_key_fit(&fitted->key, naming->keys, naming->key_count, info, cls, binding, &ignored) < 0)
        return;
    const bool is_giver = strcmp(naming->event, cls->name) == 0;
    fitted->address_slot = bind_number(cls, is_giver ? &naming->start : &naming->address, binding);
    fitted->size_slot = is_giver ? bind_number(cls, &naming->size, binding) : GW_NONE;
    fitted->is_fitted =
        !naming->address.name || (fitted->address_slot != GW_NONE && (!is_giver || fitted->size_slot != GW_NONE));
    if (!is_giver || !fitted->is_fitted)
        return;
    fitted->name_slot = gw_bind_field(cls, &naming->name, binding, &ignored);
    fitted->gives_name =
        fitted->name_slot != GW_NONE && cls->fields[binding->field_of_slot[fitted->name_slot]].kind == GW_FIELD_TEXT;
}

static uint64_t key_of(const struct gw_fitted_naming *fitted, const struct gw_event *event)
{
    struct gw_key key;
    gw_key_read(&key, &fitted->key, event);
    return gw_key_hash(&key);
}

static void learn_binary(struct gw_namer *namer, const struct gw_fitted_naming *fitted, const struct gw_event *event)
{
    const struct gw_value *path = &event->slots[fitted->name_slot];
    const size_t len = gw_value_text_len(path);
    const char *slash = memrchr(path->text, '/', len), *file = slash ? slash + 1 : path->text;
    const uint64_t key = key_of(fitted, event);
    const struct gw_binary binary = { event->slots[fitted->address_slot].u, event->slots[fitted->size_slot].u,
                                      gw_names_add(&namer->names, file, len - (size_t)(file - path->text)),
                                      gw_map_get(&namer->last_binary_of_key, key) };
    /* With no room, those that it may have replaced must go too. */
    if (namer->binaries.len == KEYS_MAX && binary.earlier != GW_NONE)
        gw_map_remove(&namer->last_binary_of_key, key);
    if (namer->binaries.len == KEYS_MAX)
        return;
    gw_map_put(&namer->last_binary_of_key, key, (uint32_t)namer->binaries.len);
    *GW_PUSH(namer->binaries) = binary;
}

/* As addr2line takes it, and the same in every run. */
static uint32_t name_address(struct gw_namer *namer, uint64_t key, uint64_t address)
{
    uint32_t at = gw_map_get(&namer->last_binary_of_key, key);
    for (size_t tried = 1; at != GW_NONE && address - namer->binaries.at[at].start >= namer->binaries.at[at].size;
         tried++)
        at = tried < BINARIES_TRIED_MAX ? namer->binaries.at[at].earlier : GW_NONE;
    if (at == GW_NONE || namer->binaries.at[at].name == GW_NONE)
        return GW_NONE;
    const struct gw_binary *binary = &namer->binaries.at[at];
    char text[GW_NAME_BYTES_MAX + 20];
    snprintf(text, sizeof text, "%s+0x%" PRIx64, gw_names_at(&namer->names, binary->name), address - binary->start);
    return gw_names_add(&namer->names, text, strlen(text));
}

void gw_namer_learn(struct gw_namer *namer, const struct gw_fitted_naming *fitted, const struct gw_event *event)
{
    if (fitted->address_slot != GW_NONE) {
        learn_binary(namer, fitted, event);
        return;
    }
    const struct gw_value *name = &event->slots[fitted->name_slot];
    const uint64_t key = key_of(fitted, event);
    const uint32_t index = gw_names_add(&namer->names, name->text, gw_value_text_len(name));
    if (gw_map_get(&namer->name_of_key, key) != GW_NONE)
        gw_map_remove(&namer->name_of_key, key);
    if (index != GW_NONE && namer->name_of_key.len < KEYS_MAX)
        gw_map_put(&namer->name_of_key, key, index);
}

const char *gw_namer_find(struct gw_namer *namer, const struct gw_fitted_naming *fitted, const struct gw_event *event)
{
    const uint64_t key = key_of(fitted, event);
    const uint32_t index = fitted->address_slot == GW_NONE
                               ? gw_map_get(&namer->name_of_key, key)
                               : name_address(namer, key, event->slots[fitted->address_slot].u);
    return gw_names_at(&namer->names, index);
}

void gw_namer_fini(struct gw_namer *namer)
{
    gw_names_fini(&namer->names);
    gw_map_fini(&namer->name_of_key);
    gw_map_fini(&namer->last_binary_of_key);
    free(namer->binaries.at);
}
