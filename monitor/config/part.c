/* --config, check-config, and reading the configuration again on SIGHUP. */
#include "monitor/app.h"
#include "monitor/config/load.h"
#include "transport/live/url.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

struct gw_config_service {
    struct gw_app *app;
    uv_signal_t hang_up;
    struct gw_options *reloaded; /* NULL until there has been a reload. */
};

static void free_options(struct gw_options *options)
{
    if (options)
        gw_options_fini(options);
    free(options);
}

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

static enum gw_exit_status check_config(struct gw_options *options)
{
    enum gw_exit_status status = GW_EXIT_CLEAN;
    if (!options->operands.len && !options->config.file) {
        gw_say("usage: gapwatch check-config FILE...");
        return GW_EXIT_FAILED;
    }
    struct gw_text good = { 0 };
    if (options->config.file)
        gw_format_line(&good, &options->output.style, GW_PLAIN, options->config.file->path, " is valid");
    for (size_t i = 0; i < options->operands.len; i++) {
        struct gw_error err = { 0 };
        const char *verdict = check_file(options->operands.at[i], &err);
        if (verdict) {
            gw_format_line(&good, &options->output.style, GW_PLAIN, options->operands.at[i], "%s", verdict);
        } else {
            gw_say("%s", err.text);
            status = GW_EXIT_FAILED;
        }
    }
    fputs(gw_text_string(&good), stdout);
    free(good.at);
    return status;
}

static uint64_t hash_values(const struct gw_options *options, const struct gw_option *option)
{
    uint64_t hash = 0;
    for (size_t i = 0; i < options->config.keys.len; i++) {
        const struct gw_given *given = &options->config.keys.at[i];
        if (given->option == option)
            hash = gw_hash(hash, gw_hash_bytes(given->value, strlen(given->value)));
    }
    return hash;
}

static bool has_same_operands(const struct gw_options *a, const struct gw_options *b)
{
    bool is_same = a->operands.len == b->operands.len;
    for (size_t i = 0; is_same && i < a->operands.len; i++)
        is_same = strcmp(a->operands.at[i], b->operands.at[i]) == 0;
    return is_same;
}

static void say_reloaded(const struct gw_options *started, const struct gw_options *fresh)
{
    struct gw_text waiting = { 0 };
    if (!has_same_operands(started, fresh))
        gw_text_put(&waiting, "sources");
    for (const struct gw_part *const *part = gw_parts; *part; part++)
        for (const struct gw_option *option = (*part)->options; option && option->name; option++)
            if (!option->is_reloadable && hash_values(started, option) != hash_values(fresh, option))
                gw_text_printf(&waiting, "%s%s", waiting.len ? ", " : "", option->key);
    gw_say("reloaded %s%s%s", fresh->config.file->path, waiting.len ? "; these change only with a restart: " : "",
           gw_text_string(&waiting));
    free(waiting.at);
}

static void on_hang_up(uv_signal_t *handle, int number)
{
    (void)number;
    struct gw_config_service *service = handle->data;
    const struct gw_options *started = service->app->options;
    gw_output_reopen(&service->app->output);
    if (!started->config.file)
        return;
    struct gw_options *fresh = GW_NEW(struct gw_options);
    struct gw_error err = { 0 };
    if (gw_options_parse(fresh, started->command, started->argc, started->argv, &err) < 0) {
        gw_say("%s; the old settings stay in force", err.text);
        free_options(fresh);
        return;
    }
    for (const struct gw_part *const *part = gw_parts; *part; part++)
        if ((*part)->reload)
            (*part)->reload(service->app, fresh);
    say_reloaded(started, fresh);
    free_options(service->reloaded);
    service->reloaded = fresh;
}

static int start(struct gw_app *app, struct gw_error *err)
{
    (void)err;
    if (!app->loop)
        return 0;
    struct gw_config_service *service = app->config = GW_NEW(struct gw_config_service);
    service->app = app;
    service->hang_up.data = service;
    uv_signal_init(app->loop, &service->hang_up);
    uv_signal_start(&service->hang_up, on_hang_up, SIGHUP);
    return 0;
}

static void stop(struct gw_app *app)
{
    if (!app->config)
        return;
    uv_close((uv_handle_t *)&app->config->hang_up, NULL);
    signal(SIGHUP, SIG_IGN); /* A log rotation must not cut the last records short. */
}

static bool finish(struct gw_app *app)
{
    if (app->config)
        free_options(app->config->reloaded);
    free(app->config);
    return true;
}

static int read_sources(struct gw_options *options, struct gw_yaml *yaml, const yaml_node_t *node)
{
    const bool is_wanted = options->command == GW_FOR_WATCH && !options->operands.len;
    for (size_t i = 0; i < gw_yaml_len(node); i++) {
        const yaml_node_t *item = gw_yaml_item(yaml, node, i);
        const char *source = gw_yaml_text(yaml, item, "a source");
        struct gw_url url;
        if (!source)
            return -1;
        if (!strstr(source, "://"))
            source = gw_yaml_path(yaml, item, "a source");
        else if (gw_url_parse(source, &url, yaml->err) < 0)
            return GW_YAML_FAIL(yaml, item, "sources");
        if (is_wanted)
            *GW_PUSH(options->operands) = source;
    }
    return 0;
}

static void fini_settings(struct gw_options *options)
{
    if (options->config.file)
        gw_yaml_fini(options->config.file);
    free(options->config.file);
    free(options->config.flags.at);
    free(options->config.keys.at);
}

static const struct gw_command commands[] = {
    { "check-config", "[FILE...]", "Check a configuration with its models, or a model alone.", "", GW_FOR_CHECK_CONFIG,
      check_config },
    { 0 },
};

static const struct gw_option table[] = {
    { "config", "FILE",
      GW_FOR_ANALYSES | GW_FOR_COLLECT | GW_FOR_SERVE | GW_FOR_REPAIR | GW_FOR_EVAL | GW_FOR_CHECK_CONFIG |
          GW_FOR_TEST_ALERT,
      "take settings from a YAML file; flags override it", gw_config_load },
    { 0 },
};

static const struct gw_section sections[] = { { "sources", read_sources }, { 0 } };

const struct gw_part gw_config_part = { commands,       table,        sections,        .fini_settings = fini_settings,
                                        .start = start, .stop = stop, .finish = finish };
