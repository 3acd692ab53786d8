/* Reads the configuration again on SIGHUP. */
#include "monitor/app/app.h"
#include "monitor/settings/yaml_file.h"

#include <stdlib.h>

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

static uint64_t hash_values(const struct gw_options *options, const struct gw_option *option)
{
    uint64_t hash = 0;
    for (size_t i = 0; i < options->args.keys.len; i++) {
        const struct gw_given *given = &options->args.keys.at[i];
        if (given->option == option)
            hash = gw_hash(hash, gw_hash_bytes(given->value, strlen(given->value)));
    }
    return hash;
}

static bool has_same_operands(const struct gw_options *a, const struct gw_options *b)
{
    bool is_same = a->args.operands.len == b->args.operands.len;
    for (size_t i = 0; is_same && i < a->args.operands.len; i++)
        is_same = strcmp(a->args.operands.at[i], b->args.operands.at[i]) == 0;
    return is_same;
}

static void say_reloaded(const struct gw_options *started, const struct gw_options *fresh)
{
    struct gw_text waiting = { 0 };
    if (!has_same_operands(started, fresh))
        gw_text_put(&waiting, "sources");
    GW_EACH_OPTION (option, gw_owners)
        if (!option->is_reloadable && hash_values(started, option) != hash_values(fresh, option))
            gw_text_printf(&waiting, "%s%s", waiting.len ? ", " : "", option->key);
    gw_say("reloaded %s%s%s", fresh->args.file->path, waiting.len ? "; these change only with a restart: " : "",
           gw_text_string(&waiting));
    free(waiting.at);
}

/* Sessions that are being watched stay so. */
static void reload_patterns(struct gw_options *options, const struct gw_options *fresh)
{
    options->includes.len = options->excludes.len = 0;
    for (size_t i = 0; i < fresh->includes.len; i++)
        *GW_PUSH(options->includes) = fresh->includes.at[i];
    for (size_t i = 0; i < fresh->excludes.len; i++)
        *GW_PUSH(options->excludes) = fresh->excludes.at[i];
}

static void on_hang_up(uv_signal_t *handle, int number)
{
    (void)number;
    struct gw_config_service *service = handle->data;
    const struct gw_options *started = service->app->options;
    gw_output_reopen(&service->app->output);
    if (!started->args.file)
        return;
    struct gw_options *fresh = GW_NEW(struct gw_options);
    struct gw_error err = { 0 };
    if (gw_options_parse(fresh, started->args.command, started->args.argc, started->args.argv, &err) < 0) {
        gw_say("%s; the old settings stay in force", err.text);
        free_options(fresh);
        return;
    }
    for (const struct gw_part *const *part = gw_parts; *part; part++)
        if ((*part)->reload)
            (*part)->reload(service->app, fresh);
    reload_patterns(service->app->options, fresh);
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

const struct gw_part gw_reload_part = { .start = start, .stop = stop, .finish = finish };
