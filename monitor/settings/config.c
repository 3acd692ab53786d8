#include "monitor/settings/config.h"

#include "core/text.h"
#include "monitor/settings/spelling.h"
#include "monitor/settings/yaml_file.h"

#include <stdlib.h>

struct loader {
    struct gw_arguments *args;
    struct gw_yaml *yaml;
    GW_VECTOR(const void *) seen; /* The options and sections that the file has set. */
};

/* What a key is. */
struct meaning {
    struct gw_given given; /* With no value, and no option unless the key is one. */
    const struct gw_section *section;
    void *settings; /* The section's. */
    bool is_group;
    struct gw_nearest nearest;
};

static bool is_for_command(const struct gw_arguments *args, const struct gw_option *option)
{
    return option->commands & args->command || args->command == GW_FOR_CHECK_CONFIG;
}

static bool matches(struct meaning *meaning, const char *key)
{
    const char *typed = meaning->nearest.typed;
    meaning->is_group |= gw_spelling_starts(key, typed, strlen(typed)) && key[strlen(typed)] == '.';
    gw_nearest_offer(&meaning->nearest, key);
    return gw_spelling_is(typed, key);
}

static struct meaning look_up(const struct gw_arguments *args, const char *key)
{
    struct meaning meaning = { .nearest.typed = key };
    for (const struct gw_owner *owner = args->owners; owner->declaration; owner++) {
        for (const struct gw_option *option = owner->declaration->options; option && option->name; option++)
            if (option->key && matches(&meaning, option->key) &&
                !(meaning.given.option && is_for_command(args, meaning.given.option)))
                meaning.given = (struct gw_given){ option, (char *)args->settings + owner->offset };
        for (const struct gw_section *section = owner->declaration->sections; section && section->key; section++)
            if (matches(&meaning, section->key)) {
                meaning.section = section;
                meaning.settings = (char *)args->settings + owner->offset;
            }
    }
    return meaning;
}

static bool is_overridden(const struct gw_arguments *args, const struct gw_option *option)
{
    for (size_t i = 0; i < args->flags.len; i++)
        if (args->flags.at[i].option == option)
            return true;
    return false;
}

static bool names_a_file(const struct gw_option *option)
{
    return strcmp(option->value, "FILE") == 0 || strcmp(option->value, "PATH") == 0 ||
           strcmp(option->value, "DIR") == 0;
}

static int apply(struct loader *loader, struct gw_given given, const yaml_node_t *node, const char *value)
{
    struct gw_yaml *yaml = loader->yaml;
    const struct gw_option *option = given.option;
    given.value = option->value[0] ? value : "";
    bool is_on = true;
    if ((!option->value[0] && gw_parse_bool(value, &is_on, yaml->err) < 0) ||
        (is_on && gw_given_apply(&given, yaml->err) < 0))
        return GW_YAML_FAIL(yaml, node, "%s", option->key);
    if (is_on)
        *GW_PUSH(loader->args->keys) = given;
    return 0;
}

/* A value that has commas on the command line can be a list in the file. */
static int apply_joined(struct loader *loader, struct gw_given given, const yaml_node_t *node)
{
    struct gw_text joined = { 0 };
    const char *item = "";
    for (size_t i = 0; item && i < gw_yaml_len(node); i++)
        if ((item = gw_yaml_text(loader->yaml, gw_yaml_item(loader->yaml, node, i), given.option->key)))
            gw_text_printf(&joined, "%s%s", i ? "," : "", item);
    const char *value = gw_arena_strdup(&loader->yaml->texts, gw_text_string(&joined));
    free(joined.at);
    return item ? apply(loader, given, node, value) : -1;
}

static int read_option(struct loader *loader, struct gw_given given, const yaml_node_t *node)
{
    const struct gw_option *option = given.option;
    struct gw_yaml *yaml = loader->yaml;
    if (!is_for_command(loader->args, option) || is_overridden(loader->args, option))
        return 0;
    if (strstr(option->value, ",..."))
        return apply_joined(loader, given, node);
    if (!option->is_list && gw_yaml_len(node) > 1)
        return GW_YAML_FAIL(yaml, node, "%s takes one value, and this is a list", option->key);
    for (size_t i = 0; i < gw_yaml_len(node); i++) {
        const yaml_node_t *item = gw_yaml_item(yaml, node, i);
        const char *value = (names_a_file(option) ? gw_yaml_path : gw_yaml_text)(yaml, item, option->key);
        if (!value || apply(loader, given, item, value) < 0)
            return -1;
    }
    return 0;
}

static int note_seen(struct loader *loader, const void *setting, const char *key, const yaml_node_t *where)
{
    for (size_t i = 0; i < loader->seen.len; i++)
        if (loader->seen.at[i] == setting)
            return GW_YAML_FAIL(loader->yaml, where, "\"%s\" is given twice", key);
    *GW_PUSH(loader->seen) = setting;
    return 0;
}

static const char *join_keys(struct loader *loader, const char *group, const char *name)
{
    char *joined = gw_format("%s%s%.100s", group, group[0] ? "." : "", name);
    const char *key = gw_arena_strdup(&loader->yaml->texts, joined);
    free(joined);
    return key;
}

static int read_group(struct loader *loader, const char *group, const yaml_node_t *node);

static int read_key(struct loader *loader, const char *key, const yaml_node_t *where, const yaml_node_t *node)
{
    struct meaning meaning = look_up(loader->args, key);
    if (!meaning.given.option && !meaning.section && !meaning.is_group)
        return GW_YAML_FAIL(loader->yaml, where, "there is no setting \"%s\"; the nearest is \"%.*s\"" GW_UNKNOWN_HINT,
                            key, meaning.nearest.len, meaning.nearest.name);
    if (gw_yaml_is_null(node))
        return 0;
    if (meaning.section)
        return note_seen(loader, meaning.section, key, where) < 0
                   ? -1
                   : meaning.section->read(meaning.settings, loader->yaml, node);
    if (meaning.is_group && node->type == YAML_MAPPING_NODE)
        return read_group(loader, key, node);
    /* `store: FILE` reads like the flag. */
    const struct gw_given given =
        meaning.given.option ? meaning.given : look_up(loader->args, join_keys(loader, key, "path")).given;
    if (!given.option)
        return GW_YAML_FAIL(loader->yaml, node, "%s must be a set of settings, indented under it", key);
    return note_seen(loader, given.option, key, where) < 0 ? -1 : read_option(loader, given, node);
}

static int read_group(struct loader *loader, const char *group, const yaml_node_t *node)
{
    struct gw_yaml *yaml = loader->yaml;
    for (const yaml_node_pair_t *pair = node->data.mapping.pairs.start; pair < node->data.mapping.pairs.top; pair++) {
        const yaml_node_t *key = yaml_document_get_node(&yaml->document, pair->key);
        const char *name = gw_yaml_text(yaml, key, "a setting's name");
        if (!name || read_key(loader, join_keys(loader, group, name), key,
                              yaml_document_get_node(&yaml->document, pair->value)) < 0)
            return -1;
    }
    return 0;
}

int gw_config_load(void *arguments, const char *path, struct gw_error *err)
{
    struct gw_arguments *args = arguments;
    struct loader loader = { args, GW_NEW(struct gw_yaml) };
    if (gw_yaml_load_or_empty(loader.yaml, path, err) < 0) {
        free(loader.yaml);
        return -1;
    }
    args->file = loader.yaml;
    const yaml_node_t *root = yaml_document_get_root_node(&loader.yaml->document);
    if (!root || gw_yaml_is_null(root))
        return 0;
    if (root->type != YAML_MAPPING_NODE)
        return GW_YAML_FAIL(loader.yaml, root, "a configuration is a set of settings, such as \"horizon: 2s\"");
    const int rc = read_group(&loader, "", root);
    free(loader.seen.at);
    return rc;
}
