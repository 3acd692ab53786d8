#include "monitor/model/model.h"

#include "fsm/kernel/machines.h"
#include "fsm/key.h"
#include "monitor/model/guards.h"
#include "monitor/settings/yaml_file.h"

#include <string.h>
#include <strings.h>

#define TEXT_BYTES_MAX (1U << 20)

struct loader {
    struct gw_yaml yaml;
    struct gw_arena *arena;
    struct gw_machine *machine;
    const struct gw_field_name *keys; /* Those of a transition that names none. */
    size_t text_bytes;
};

/* Aliases let a small file stand for a huge model, so texts are counted as they are used. */
static const char *take_text(struct loader *loader, const yaml_node_t *node, const char *what)
{
    const char *text = gw_yaml_text(&loader->yaml, node, what);
    loader->text_bytes += text ? node->data.scalar.length + 1 : 0;
    if (loader->text_bytes <= TEXT_BYTES_MAX)
        return text;
    gw_yaml_error(&loader->yaml, node, "with its aliases written out, the model is larger than %u MiB",
                  TEXT_BYTES_MAX >> 20);
    return NULL;
}

static size_t find_state(const struct gw_machine *machine, const char *name)
{
    size_t state = 0;
    while (state < machine->state_count && strcasecmp(machine->states[state], name) != 0)
        state++;
    return state;
}

static int load_states(struct loader *loader, const yaml_node_t *node)
{
    const size_t count = gw_yaml_len(node);
    if (!count || count > GW_STATES_MAX)
        return GW_YAML_FAIL(&loader->yaml, node, "a model has from 1 to %d states, not %zu", GW_STATES_MAX, count);
    const char **states = gw_arena_alloc(loader->arena, count, sizeof *states);
    loader->machine->states = states;
    for (size_t i = 0; i < count; i++) {
        const yaml_node_t *item = gw_yaml_item(&loader->yaml, node, i);
        const char *name = take_text(loader, item, "a state");
        if (!name)
            return -1;
        if (find_state(loader->machine, name) < i)
            return GW_YAML_FAIL(&loader->yaml, item, "the state \"%s\" is listed twice", name);
        states[loader->machine->state_count++] = gw_arena_strdup(loader->arena, name);
    }
    return 0;
}

static int load_state_set(struct loader *loader, const yaml_node_t *node, bool allows_any, uint64_t *states)
{
    const struct gw_machine *machine = loader->machine;
    for (size_t i = 0; i < gw_yaml_len(node); i++) {
        const yaml_node_t *item = gw_yaml_item(&loader->yaml, node, i);
        const char *name = take_text(loader, item, "a state");
        if (!name)
            return -1;
        const size_t state = find_state(machine, name);
        if (state < machine->state_count)
            *states |= GW_BIT(state);
        else if (allows_any && strcasecmp(name, "any") == 0)
            *states |= machine->state_count == GW_STATES_MAX ? UINT64_MAX : GW_BIT(machine->state_count) - 1;
        else
            return GW_YAML_FAIL(&loader->yaml, item, "the state \"%s\" is not in \"states\"", name);
    }
    return 0;
}

/* A key must have *key_count fields, unless that is 0. */
static int load_keys(struct loader *loader, const yaml_node_t *node, const struct gw_field_name **out,
                     size_t *key_count)
{
    const size_t count = gw_yaml_len(node), expected = *key_count;
    if (!count || count > GW_KEYS_MAX)
        return GW_YAML_FAIL(&loader->yaml, node, "a key has from 1 to %d fields, not %zu", GW_KEYS_MAX, count);
    if (expected && count != expected)
        return GW_YAML_FAIL(&loader->yaml, node, "this key has %zu fields, and the model's has %zu", count, expected);
    struct gw_field_name *keys = gw_arena_alloc(loader->arena, count, sizeof *keys);
    for (size_t i = 0; i < count; i++) {
        const char *name = take_text(loader, gw_yaml_item(&loader->yaml, node, i), "a key");
        if (!name)
            return -1;
        keys[i] = gw_field_name_parse(name, strlen(name), loader->arena);
        if (keys[i].name[0] == '$' && strcmp(name, GW_KEY_THREAD) != 0 && strcmp(name, GW_KEY_CPU) != 0)
            return GW_YAML_FAIL(&loader->yaml, node,
                                "a key has fields, $ctx.NAME, " GW_KEY_THREAD " or " GW_KEY_CPU ", not \"%s\"", name);
    }
    *key_count = count;
    *out = keys;
    return 0;
}

/* `field: value` and `field: [values]` are short for `==` and `in`. */
static int load_equality(struct loader *loader, const yaml_node_pair_t *pair, struct gw_guard_list *list)
{
    const yaml_node_t *key = yaml_document_get_node(&loader->yaml.document, pair->key);
    const yaml_node_t *node = yaml_document_get_node(&loader->yaml.document, pair->value);
    const char *field = take_text(loader, key, "a field");
    const size_t count = gw_yaml_len(node);
    if (!field)
        return -1;
    if (list->len == GW_GUARDS_MAX || !count || count > GW_GUARD_VALUES_MAX)
        return GW_YAML_FAIL(&loader->yaml, key, "a transition has at most %d guards, each with 1 to %d values",
                            GW_GUARDS_MAX, GW_GUARD_VALUES_MAX);
    struct gw_literal *values = gw_arena_alloc(loader->arena, count, sizeof *values);
    for (size_t i = 0; i < count; i++) {
        const yaml_node_t *item = gw_yaml_item(&loader->yaml, node, i);
        const char *text = take_text(loader, item, "a value");
        if (!text)
            return -1;
        values[i] = gw_literal_parse(text, strlen(text), loader->arena);
    }
    list->at[list->len++] =
        (struct gw_guard){ gw_field_name_parse(field, strlen(field), loader->arena), GW_TEST_IN, values, count };
    return 0;
}

static int load_guards(struct loader *loader, const yaml_node_t *node, struct gw_transition *transition)
{
    struct gw_guard_list list = { .len = 0 };
    for (size_t i = 0; i < gw_yaml_len(node); i++) {
        const yaml_node_t *item = gw_yaml_item(&loader->yaml, node, i);
        if (item->type == YAML_MAPPING_NODE) {
            for (const yaml_node_pair_t *pair = item->data.mapping.pairs.start; pair < item->data.mapping.pairs.top;
                 pair++)
                if (load_equality(loader, pair, &list) < 0)
                    return -1;
            continue;
        }
        struct gw_error cause = { 0 };
        const char *text = take_text(loader, item, "a guard");
        if (!text)
            return -1;
        if (gw_guards_parse(text, loader->arena, &list, &cause) < 0)
            return GW_YAML_FAIL(&loader->yaml, item, "%s", cause.text);
    }
    transition->guards = gw_arena_copy(loader->arena, list.at, list.len, sizeof *list.at);
    transition->guard_count = list.len;
    return 0;
}

static bool have_same_keys(const struct gw_machine *machine, const struct gw_transition *a,
                           const struct gw_transition *b)
{
    for (size_t i = 0; i < machine->key_count; i++)
        if (strcmp(a->keys[i].name, b->keys[i].name) != 0)
            return false;
    return true;
}

static int check_against_earlier(struct loader *loader, const yaml_node_t *node, const struct gw_transition *transition)
{
    uint64_t taken = 0;
    for (const struct gw_transition *other = loader->machine->transitions; other < transition; other++) {
        if (strcmp(other->event, transition->event) != 0)
            continue;
        if (!have_same_keys(loader->machine, other, transition))
            return GW_YAML_FAIL(&loader->yaml, node, "%s has another key on line %u", other->event, other->line);
        taken |= other->guard_count ? 0 : other->from;
        if (!(transition->from & ~taken))
            return GW_YAML_FAIL(&loader->yaml, node,
                                "this transition can never fire: the one on line %u takes %s from the "
                                "same state first; give that one a guard",
                                other->line, other->event);
    }
    return 0;
}

static int load_transition(struct loader *loader, const yaml_node_t *node, struct gw_transition *transition)
{
    enum { EVENT, FROM, TO, WHEN, KEY, COUNT };
    static const char *const keys[COUNT] = { "event", "from", "to", "when", "key" };
    const yaml_node_t *values[COUNT];
    if (gw_yaml_fields(&loader->yaml, node, "a transition", keys, COUNT, WHEN, values) < 0)
        return -1;
    const char *event = take_text(loader, values[EVENT], "\"event\"");
    uint64_t to = 0;
    transition->keys = loader->keys;
    if (!event || load_state_set(loader, values[FROM], true, &transition->from) < 0 ||
        load_state_set(loader, values[TO], false, &to) < 0 || load_guards(loader, values[WHEN], transition) < 0 ||
        (values[KEY] && load_keys(loader, values[KEY], &transition->keys, &loader->machine->key_count) < 0))
        return -1;
    if (!transition->from || gw_yaml_len(values[TO]) != 1)
        return GW_YAML_FAIL(&loader->yaml, node, "a transition goes from one state or more to exactly one");
    if (strchr(event, '*'))
        return GW_YAML_FAIL(&loader->yaml, values[EVENT], "\"%.100s\" is a pattern; give each event a transition",
                            event);
    transition->event = gw_arena_strdup(loader->arena, event);
    transition->to = (uint8_t)__builtin_ctzll(to);
    transition->line = (unsigned)node->start_mark.line + 1;
    return check_against_earlier(loader, node, transition);
}

static int load_naming(struct loader *loader, const yaml_node_t *node)
{
    enum { EVENT, NAME, KEY, ADDRESS, START, SIZE, COUNT };
    static const char *const keys[COUNT] = { "event", "name", "key", "address", "start", "size" };
    const yaml_node_t *values[COUNT];
    if (gw_yaml_fields(&loader->yaml, node, "\"names\"", keys, COUNT, KEY, values) < 0)
        return -1;
    if (values[ADDRESS] ? !values[START] || !values[SIZE] : !values[KEY] || values[START] || values[SIZE])
        return GW_YAML_FAIL(&loader->yaml, node,
                            "\"names\" needs \"key\", or all of \"address\", \"start\" and \"size\"");
    struct gw_naming *naming = gw_arena_alloc(loader->arena, 1, sizeof *naming);
    const char *event = take_text(loader, values[EVENT], "\"event\"");
    const char *name = event ? take_text(loader, values[NAME], "\"name\"") : NULL;
    if (!name || (values[KEY] && load_keys(loader, values[KEY], &naming->keys, &naming->key_count) < 0))
        return -1;
    struct gw_field_name *const numbers[] = { &naming->address, &naming->start, &naming->size };
    for (size_t i = 0; values[ADDRESS] && i < GW_COUNT(numbers); i++) {
        const char *field = take_text(loader, values[ADDRESS + i], keys[ADDRESS + i]);
        if (!field)
            return -1;
        *numbers[i] = gw_field_name_parse(field, strlen(field), loader->arena);
    }
    naming->event = gw_arena_strdup(loader->arena, event);
    naming->name = gw_field_name_parse(name, strlen(name), loader->arena);
    loader->machine->naming = naming;
    return 0;
}

static bool is_name_taken(const struct gw_models *models, const char *name)
{
    for (size_t i = 0; i < GW_KERNEL_MODELS + models->count; i++)
        if (strcmp((i < GW_KERNEL_MODELS ? &gw_kernel_machines[i] : models->machines[i - GW_KERNEL_MODELS])->name,
                   name) == 0)
            return true;
    return false;
}

static int load_machine(struct loader *loader, const struct gw_models *models)
{
    enum { NAME, KEY, STATES, TRANSITIONS, FINAL, NAMES, DESCRIPTION, COUNT };
    static const char *const keys[COUNT] = { "name", "key", "states", "transitions", "final", "names", "description" };
    const yaml_node_t *values[COUNT];
    struct gw_machine *machine = loader->machine;
    if (gw_yaml_fields(&loader->yaml, yaml_document_get_root_node(&loader->yaml.document), "a model", keys, COUNT,
                       FINAL, values) < 0)
        return -1;
    const char *name = take_text(loader, values[NAME], "\"name\"");
    if (!name || load_keys(loader, values[KEY], &loader->keys, &machine->key_count) < 0 ||
        load_states(loader, values[STATES]) < 0 || load_state_set(loader, values[FINAL], false, &machine->final) < 0 ||
        (values[NAMES] && load_naming(loader, values[NAMES]) < 0))
        return -1;
    if (is_name_taken(models, name))
        return GW_YAML_FAIL(&loader->yaml, values[NAME], "another model is named \"%s\"", name);
    machine->name = gw_arena_strdup(loader->arena, name);

    const size_t count = gw_yaml_len(values[TRANSITIONS]);
    if (!count || count > GW_TRANSITIONS_MAX)
        return GW_YAML_FAIL(&loader->yaml, values[TRANSITIONS], "a model has from 1 to %d transitions, not %zu",
                            GW_TRANSITIONS_MAX, count);
    struct gw_transition *transitions = gw_arena_alloc(loader->arena, count, sizeof *transitions);
    machine->transitions = transitions;
    machine->transition_count = count;
    for (size_t i = 0; i < count; i++)
        if (load_transition(loader, gw_yaml_item(&loader->yaml, values[TRANSITIONS], i), &transitions[i]) < 0)
            return -1;
    return 0;
}

int gw_models_load(struct gw_models *models, const char *path, struct gw_error *err)
{
    if (models->count == GW_USER_MODELS_MAX)
        return GW_FAIL(err, "%s: there can be at most %d models", path, GW_USER_MODELS_MAX);
    struct loader loader = { .arena = &models->arena,
                             .machine = gw_arena_alloc(&models->arena, 1, sizeof *loader.machine) };
    loader.machine->file = gw_arena_strdup(&models->arena, path);
    if (gw_yaml_load(&loader.yaml, path, err) < 0)
        return -1;
    const int rc = load_machine(&loader, models);
    gw_yaml_fini(&loader.yaml);
    if (rc == 0)
        models->machines[models->count++] = loader.machine;
    return rc;
}

void gw_models_fini(struct gw_models *models)
{
    gw_arena_fini(&models->arena);
}
