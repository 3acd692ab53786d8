#include "monitor/store/chunk/dictionary.h"

#include <stdlib.h>

void gw_dictionary_init(struct gw_dictionary *dictionary)
{
    *dictionary = (struct gw_dictionary){ .head.has_repeats = true };
    *GW_PUSH(dictionary->head.strings) = NULL;
}

void gw_dictionary_fini(struct gw_dictionary *dictionary)
{
    free(dictionary->form_bytes.at);
    gw_head_fini(&dictionary->head);
    gw_map_fini(&dictionary->string_of_hash);
    gw_map_fini(&dictionary->form_of_hash);
    gw_arena_fini(&dictionary->arena);
}

uint32_t gw_dictionary_string(struct gw_dictionary *dictionary, const char *text, size_t len_max)
{
    if (!text)
        return 0;
    const size_t len = strnlen(text, len_max);
    const uint64_t hash = gw_hash_bytes(text, len);
    uint32_t index = gw_map_get(&dictionary->string_of_hash, hash);
    const char *found = index == GW_NONE ? NULL : dictionary->head.strings.at[index];
    if (found && strncmp(found, text, len) == 0 && !found[len])
        return index;
    index = (uint32_t)dictionary->head.strings.len;
    *GW_PUSH(dictionary->head.strings) = gw_arena_strndup(&dictionary->arena, text, len);
    gw_map_put(&dictionary->string_of_hash, hash, index);
    dictionary->bytes += len;
    return index;
}

void gw_put_value(struct gw_text *out, enum gw_field_kind kind, const struct gw_value *value)
{
    gw_put_unsigned(out, kind);
    if (gw_kind_is_number(kind))
        gw_put_signed(out, value->i);
    else if (kind == GW_FIELD_TEXT)
        gw_put_bytes(out, value->text, strnlen(value->text, (size_t)value->len));
}

void gw_put_datum(struct gw_text *out, struct gw_dictionary *dictionary, const struct gw_datum *datum)
{
    gw_put_unsigned(out, gw_dictionary_name(dictionary, datum->name));
    gw_put_value(out, datum->kind, &datum->value);
}

void gw_put_subject(struct gw_text *out, struct gw_dictionary *dictionary, const struct gw_subject *subject,
                    uint32_t cpu)
{
    gw_put_unsigned(out, gw_dictionary_name(dictionary, subject->model));
    gw_put_signed(out, subject->tid);
    gw_put_unsigned(out, cpu + 1U);
    gw_put_bytes(out, subject->comm, subject->comm ? strnlen(subject->comm, GW_COMM_BYTES) : 0);
    gw_put_datum(out, dictionary, &subject->key);
}

uint32_t gw_dictionary_form(struct gw_dictionary *dictionary, const struct gw_form *form)
{
    const struct gw_datum *detail = &form->detail;
    const uint32_t state = gw_dictionary_name(dictionary, form->state),
                   name = gw_dictionary_name(dictionary, detail->name);
    const uint32_t text = detail->kind == GW_FIELD_TEXT
                              ? gw_dictionary_string(dictionary, detail->value.text, (size_t)detail->value.len)
                              : 0;
    const uint32_t own_name = gw_dictionary_name(dictionary, form->name), bits = form->traits << 2 | form->certainty;
    const uint64_t hash = gw_hash(gw_hash(gw_hash(1, (uint64_t)state << 32 | name), (uint64_t)own_name << 32 | text),
                                  (uint64_t)detail->kind << 32 | bits);
    uint32_t index = gw_map_get(&dictionary->form_of_hash, hash);
    if (index != GW_NONE)
        return index;
    const char *const *strings = dictionary->head.strings.at;
    struct gw_form kept = { strings[state],
                            { strings[name], detail->kind, { .text = strings[text], .len = SIZE_MAX } },
                            form->certainty,
                            form->traits,
                            strings[own_name] };
    gw_form_measure(&kept);
    index = (uint32_t)dictionary->head.forms.len;
    *GW_PUSH(dictionary->head.forms) = kept;
    dictionary->bytes += sizeof kept;
    gw_map_put(&dictionary->form_of_hash, hash, index);
    gw_put_unsigned(&dictionary->form_bytes, state);
    gw_put_unsigned(&dictionary->form_bytes, bits);
    gw_put_unsigned(&dictionary->form_bytes, name);
    gw_put_value(&dictionary->form_bytes, detail->kind, &kept.detail.value);
    if (own_name)
        gw_put_unsigned(&dictionary->form_bytes, own_name);
    return index;
}

void gw_put_dictionary(struct gw_text *out, const struct gw_dictionary *dictionary)
{
    const struct gw_head *head = &dictionary->head;
    gw_put_unsigned(out, head->strings.len - 1);
    for (size_t i = 1; i < head->strings.len; i++)
        gw_put_bytes(out, head->strings.at[i], strlen(head->strings.at[i]));
    gw_put_unsigned(out, head->forms.len);
    if (head->forms.len)
        gw_text_add(out, dictionary->form_bytes.at, dictionary->form_bytes.len);
}
