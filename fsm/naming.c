#include "fsm/naming.h"

#include "fsm/guard.h"

#include <string.h>

#define KEYS_MAX (1U << 20) /* Past it, new keys get no name. */

void gw_naming_fit(struct gw_fitted_naming *fitted, const struct gw_naming *naming, const struct gw_trace_info *info,
                   const struct gw_event_class *cls, struct gw_binding *binding)
{
    struct gw_error ignored = { 0 };
    if (gw_key_fit(&fitted->key, naming->keys, naming->key_count, info, cls, binding, &ignored) < 0)
        return;
    fitted->is_fitted = true;
    if (strcmp(naming->event, cls->name) != 0)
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

void gw_namer_learn(struct gw_namer *namer, const struct gw_fitted_naming *fitted, const struct gw_event *event)
{
    const struct gw_value *name = &event->slots[fitted->name_slot];
    const uint64_t key = key_of(fitted, event);
    const uint32_t index = gw_names_add(&namer->names, name->text, gw_value_text_len(name));
    if (gw_map_get(&namer->name_of_key, key) != GW_NONE)
        gw_map_remove(&namer->name_of_key, key);
    if (index != GW_NONE && namer->name_of_key.len < KEYS_MAX)
        gw_map_put(&namer->name_of_key, key, index);
}

const char *gw_namer_find(const struct gw_namer *namer, const struct gw_fitted_naming *fitted,
                          const struct gw_event *event)
{
    return gw_names_at(&namer->names, gw_map_get(&namer->name_of_key, key_of(fitted, event)));
}

void gw_namer_fini(struct gw_namer *namer)
{
    gw_names_fini(&namer->names);
    gw_map_fini(&namer->name_of_key);
}
