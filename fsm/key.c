#include "fsm/key.h"

#include "fsm/guard.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#define TEXT_BYTES_MAX 256 /* Shown. All of a longer text still tells instances apart. */

static bool is_named(const struct gw_field_name *field, const char *name)
{
    return strcmp(field->name, name) == 0;
}

size_t gw_key_find_thread(const struct gw_field_name *names, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (is_named(&names[i], GW_KEY_THREAD) || is_named(&names[i], "vtid") || is_named(&names[i], "tid"))
            return i;
    return SIZE_MAX;
}

size_t gw_key_find_cpu(const struct gw_field_name *names, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (is_named(&names[i], GW_KEY_CPU))
            return i;
    return SIZE_MAX;
}

static bool has_context(const struct gw_event_class *cls, const char *name)
{
    const uint32_t field = gw_event_class_find(cls, name, true);
    return field != GW_NONE && cls->fields[field].kind <= GW_FIELD_SIGNED;
}

/* The field that a part is read from. Its name is NULL for a part that has none. */
static struct gw_field_name field_of(const struct gw_field_name *name, const struct gw_trace_info *info,
                                     const struct gw_event_class *cls)
{
    if (!is_named(name, GW_KEY_THREAD))
        return is_named(name, GW_KEY_CPU) ? (struct gw_field_name){ 0 } : *name;
    if (has_context(cls, "tid"))
        return (struct gw_field_name){ "tid", true };
    return (struct gw_field_name){ gw_trace_may_be_kernel(info) ? NULL : "vtid", true };
}

int gw_key_fit(struct gw_fitted_key *fitted, const struct gw_field_name *names, size_t count,
               const struct gw_trace_info *info, const struct gw_event_class *cls, struct gw_binding *binding,
               struct gw_error *err)
{
    *fitted = (struct gw_fitted_key){ .count = count, .namespace_slot = GW_NONE };
    bool is_virtual = false;
    for (size_t i = 0; i < count; i++) {
        const struct gw_field_name field = field_of(&names[i], info, cls);
        struct gw_key_part *part = &fitted->parts[i];
        if (field.name) {
            part->slot = gw_bind_field(cls, &field, binding, err);
            if (part->slot == GW_NONE)
                return -1;
            part->kind = cls->fields[binding->field_of_slot[part->slot]].kind;
            is_virtual |= is_named(&field, "vtid") || is_named(&field, "vpid");
        } else if (info->has_cpu) {
            part->origin = is_named(&names[i], GW_KEY_CPU) ? GW_KEY_FROM_CPU : GW_KEY_FROM_SCHEDULE;
            part->kind = GW_FIELD_SIGNED;
            fitted->needs_schedule |= part->origin == GW_KEY_FROM_SCHEDULE;
        } else {
            return GW_FAIL(err, "the key has %s, and the trace does not say which CPU an event is from", names[i].name);
        }
    }
    /* Containers that run as one user share its buffers, and each numbers its threads from 1. */
    fitted->lacks_namespace = is_virtual && !has_context(cls, "pid_ns");
    if (!is_virtual || fitted->lacks_namespace)
        return 0;
    fitted->namespace_slot = gw_bind_field(cls, &(struct gw_field_name){ "pid_ns", true }, binding, err);
    return fitted->namespace_slot == GW_NONE ? -1 : 0;
}

void gw_key_read(struct gw_key *key, const struct gw_fitted_key *fitted, const struct gw_event *event)
{
    key->count = fitted->count;
    key->namespace = fitted->namespace_slot == GW_NONE ? 0 : event->slots[fitted->namespace_slot].u;
    for (size_t i = 0; i < fitted->count; i++) {
        const struct gw_key_part *part = &fitted->parts[i];
        key->parts[i] = part->origin == GW_KEY_FROM_SLOT
                            ? (struct gw_datum){ "key", part->kind, event->slots[part->slot], NULL }
                            : gw_datum_int("key", part->origin == GW_KEY_FROM_CPU ? (int64_t)event->cpu : GW_NO_TID);
    }
}

uint64_t gw_key_hash(const struct gw_key *key)
{
    uint64_t hash = key->namespace ? gw_hash(0, key->namespace) : 0;
    for (size_t i = 0; i < key->count; i++)
        hash = gw_value_hash(hash, key->parts[i].kind, &key->parts[i].value);
    return hash;
}

/* A key of several parts is shown as their values with slashes between. */
static size_t join(const struct gw_datum *parts, size_t count, uint64_t namespace, char *text, size_t size)
{
    size_t len = 0;
    for (size_t i = 0; i < count; i++) {
        const char *slash = i ? "/" : "";
        const struct gw_value *value = &parts[i].value;
        if (parts[i].kind == GW_FIELD_TEXT)
            len += (size_t)snprintf(text + len, size - len, "%s%.*s", slash, (int)value->len, value->text);
        else if (parts[i].kind == GW_FIELD_REAL)
            len += (size_t)snprintf(text + len, size - len, "%s%g", slash, value->real);
        else if (parts[i].kind == GW_FIELD_SIGNED)
            len += (size_t)snprintf(text + len, size - len, "%s%" PRId64, slash, value->i);
        else
            len += (size_t)snprintf(text + len, size - len, "%s%" PRIu64, slash, value->u);
    }
    return namespace ? len + (size_t)snprintf(text + len, size - len, "@%" PRIu64, namespace) : len;
}

struct gw_datum *gw_key_copy(const struct gw_key *key)
{
    const size_t count = key->count;
    struct gw_datum parts[GW_KEYS_MAX + 1] = { [0] = gw_datum_none("key") };
    char joined[(GW_KEYS_MAX + 1) * (TEXT_BYTES_MAX + 2)];
    for (size_t i = 0; i < count; i++) {
        parts[i] = key->parts[i];
        parts[i].value.len =
            parts[i].kind == GW_FIELD_TEXT ? GW_MIN(gw_value_text_len(&parts[i].value), TEXT_BYTES_MAX) : 0;
    }
    parts[count] = count > 1 || key->namespace
                       ? gw_datum_text("key", joined, join(parts, count, key->namespace, joined, sizeof joined))
                       : parts[0];
    size_t bytes = (count + 1) * sizeof *parts;
    for (size_t i = 0; i <= count; i++)
        bytes += (size_t)parts[i].value.len;
    struct gw_datum *copy = memcpy(gw_alloc(bytes, 1), parts, (count + 1) * sizeof *parts);
    char *text = (char *)(copy + count + 1);
    for (size_t i = 0; i <= count; text += copy[i++].value.len)
        if (parts[i].kind == GW_FIELD_TEXT && parts[i].value.text)
            copy[i].value.text = memcpy(text, parts[i].value.text, (size_t)parts[i].value.len);
    return copy;
}
