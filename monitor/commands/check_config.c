#include "monitor/commands/commands.h"
#include "monitor/settings/yaml_file.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

/* No setting has the name of a model's key, so one is enough, and a model that lacks another is told so. */
static bool is_model(const char *path)
{
    struct gw_yaml yaml;
    if (gw_yaml_load(&yaml, path, &(struct gw_error){ 0 }) < 0)
        return false;
    const yaml_node_t *root = yaml_document_get_root_node(&yaml.document);
    bool has_key = false;
    for (const yaml_node_pair_t *pair = root->data.mapping.pairs.start;
         root->type == YAML_MAPPING_NODE && pair < root->data.mapping.pairs.top; pair++) {
        const yaml_node_t *key = yaml_document_get_node(&yaml.document, pair->key);
        const char *name = key->type == YAML_SCALAR_NODE ? (const char *)key->data.scalar.value : "";
        has_key |= strcmp(name, "states") == 0 || strcmp(name, "transitions") == 0;
    }
    gw_yaml_fini(&yaml);
    return has_key;
}

/* Returns what to say of it, or NULL. A pipe can be read only once, so it is taken for a configuration. */
static const char *check_file(const char *path, struct gw_error *err)
{
    struct stat status;
    if (stat(path, &status) == 0 && S_ISREG(status.st_mode) && is_model(path)) {
        struct gw_models models = { 0 };
        const int rc = gw_models_load(&models, path, err);
        gw_models_fini(&models);
        return rc == 0 ? " is a valid model" : NULL;
    }
    struct gw_options checked;
    const char *const words[] = { "--config", path };
    const int rc = gw_options_parse(&checked, GW_FOR_CHECK_CONFIG, GW_COUNT(words), (char **)words, err);
    gw_options_fini(&checked);
    return rc == 0 ? " is valid" : NULL;
}

enum gw_exit_status gw_check_config(struct gw_options *options)
{
    enum gw_exit_status status = GW_EXIT_CLEAN;
    if (!options->args.operands.len && !options->args.file) {
        gw_say("usage: gapwatch check-config FILE...");
        return GW_EXIT_FAILED;
    }
    struct gw_text good = { 0 };
    if (options->args.file)
        gw_format_line(&good, &options->output.style, GW_PLAIN, options->args.file->path, " is valid");
    for (size_t i = 0; i < options->args.operands.len; i++) {
        struct gw_error err = { 0 };
        const char *verdict = check_file(options->args.operands.at[i], &err);
        if (verdict) {
            gw_format_line(&good, &options->output.style, GW_PLAIN, options->args.operands.at[i], "%s", verdict);
        } else {
            gw_say("%s", err.text);
            status = GW_EXIT_FAILED;
        }
    }
    fputs(gw_text_string(&good), stdout);
    free(good.at);
    return status;
}
