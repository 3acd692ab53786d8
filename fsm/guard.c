#include "fsm/guard.h"

#include <string.h>

uint32_t gw_bind_field(const struct gw_event_class *cls, const struct gw_field_name *name, struct gw_binding *binding,
                       struct gw_error *err)
{
    uint32_t field = gw_event_class_find(cls, name->name, name->is_context);
    if (field == GW_NONE)
        field = gw_event_class_find(cls, name->name, true);
    if (field == GW_NONE) {
        gw_error_add(err,
                     "the event %s has no %s \"%s\"; correct the name, or add a context with "
                     "\"lttng add-context -u -t %s\"",
                     cls->name, name->is_context ? "context" : "field or context", name->name, name->name);
        return GW_NONE;
    }
    if (cls->fields[field].kind > GW_FIELD_TEXT) {
        gw_error_add(err, "the field \"%s\" of %s is neither a number nor a text", name->name, cls->name);
        return GW_NONE;
    }
    uint32_t slot = 0;
    while (slot < binding->slot_count && binding->field_of_slot[slot] != field)
        slot++;
    if (slot == GW_SLOTS_MAX) {
        gw_error_add(err, "the models read more than %d fields of %s", GW_SLOTS_MAX, cls->name);
        return GW_NONE;
    }
    binding->field_of_slot[slot] = field;
    binding->slot_count = GW_MAX(binding->slot_count, slot + 1);
    return slot;
}

static int fit_number(const struct gw_literal *literal, const struct gw_field *field, struct gw_value *value,
                      struct gw_error *err)
{
    *value = literal->number;
    if (literal->kind == GW_FIELD_TEXT)
        return GW_FAIL(err, "\"%s\" is a number, and \"%s\" is not%s", field->name, literal->text,
                       field->label_count ? " one of its labels" : "");
    if (field->kind == GW_FIELD_REAL && literal->kind != GW_FIELD_REAL)
        value->real = literal->kind == GW_FIELD_SIGNED ? (double)literal->number.i : (double)literal->number.u;
    else if (field->kind != literal->kind && (literal->kind == GW_FIELD_REAL || literal->number.i < 0))
        return GW_FAIL(err, "\"%s\" is %s integer, and cannot hold %s", field->name,
                       field->kind == GW_FIELD_SIGNED ? "a signed" : "an unsigned", literal->text);
    return 0;
}

/* A label of an enumeration comes before a number, and can stand for several ranges. Returns how many it added, or -1.
 */
static int fit_literal(const struct gw_literal *literal, const struct gw_field *field, struct gw_value_range *ranges,
                       struct gw_error *err)
{
    if (field->kind == GW_FIELD_TEXT) {
        ranges->low = ranges->high = (struct gw_value){ .text = literal->text, .len = strlen(literal->text) };
        return 1;
    }
    int count = 0;
    for (size_t i = 0; i < field->label_count; i++)
        if (strcmp(field->labels[i].name, literal->text) == 0)
            ranges[count++] = (struct gw_value_range){ { .u = field->labels[i].low }, { .u = field->labels[i].high } };
    if (count)
        return count;
    if (fit_number(literal, field, &ranges->low, err) < 0)
        return -1;
    ranges->high = ranges->low;
    return 1;
}

int gw_guard_fit(const struct gw_guard *guard, const struct gw_event_class *cls, struct gw_binding *binding,
                 struct gw_arena *arena, struct gw_fitted_guard *fitted, struct gw_error *err)
{
    const uint32_t slot = gw_bind_field(cls, &guard->field, binding, err);
    if (slot == GW_NONE)
        return -1;
    const struct gw_field *field = &cls->fields[binding->field_of_slot[slot]];
    if (guard->test == GW_TEST_MASK && field->kind > GW_FIELD_SIGNED)
        return GW_FAIL(err, "\"%s\" is not an integer, so it has no bits to test", field->name);
    size_t room = guard->value_count;
    for (size_t i = 0; i < guard->value_count; i++)
        for (size_t k = 0; k < field->label_count; k++)
            room += strcmp(field->labels[k].name, guard->values[i].text) == 0;
    struct gw_value_range *ranges = gw_arena_alloc(arena, room, sizeof *ranges);
    *fitted = (struct gw_fitted_guard){ slot, field->kind, guard->test, ranges, 0 };
    for (size_t i = 0; i < guard->value_count; i++) {
        const int added = fit_literal(&guard->values[i], field, ranges + fitted->range_count, err);
        if (added < 0)
            return -1;
        fitted->range_count += (size_t)added;
    }
    return 0;
}

static int compare(enum gw_field_kind kind, const struct gw_value *value, const struct gw_value *constant)
{
    if (kind == GW_FIELD_TEXT) {
        const size_t len = gw_value_text_len(value);
        const int order = memcmp(value->text, constant->text, (size_t)GW_MIN(len, constant->len));
        return order ? order : GW_ORDER(len, constant->len);
    }
    if (kind == GW_FIELD_REAL)
        return GW_ORDER(value->real, constant->real);
    return kind == GW_FIELD_SIGNED ? GW_ORDER(value->i, constant->i) : GW_ORDER(value->u, constant->u);
}

bool gw_guard_holds(const struct gw_fitted_guard *guard, const struct gw_value *slots)
{
    const struct gw_value *value = &slots[guard->slot];
    const struct gw_value_range *range = guard->ranges;
    if (guard->kind == GW_FIELD_REAL && __builtin_isnan(value->real))
        return guard->test == GW_TEST_NOT_IN;
    switch (guard->test) {
    case GW_TEST_IN:
    case GW_TEST_NOT_IN:
        for (; range < guard->ranges + guard->range_count; range++)
            if (compare(guard->kind, value, &range->low) >= 0 && compare(guard->kind, value, &range->high) <= 0)
                return guard->test == GW_TEST_IN;
        return guard->test == GW_TEST_NOT_IN;
    case GW_TEST_LESS:
        return compare(guard->kind, value, &range->low) < 0;
    case GW_TEST_AT_MOST:
        return compare(guard->kind, value, &range->high) <= 0;
    case GW_TEST_MORE:
        return compare(guard->kind, value, &range->high) > 0;
    case GW_TEST_AT_LEAST:
        return compare(guard->kind, value, &range->low) >= 0;
    case GW_TEST_MASK:
        break;
    }
    return (value->u & range->low.u) != 0;
}
