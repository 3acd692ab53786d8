#include "monitor/settings/arguments.h"

#include "monitor/settings/spelling.h"
#include "monitor/settings/yaml_file.h"

#include <stdlib.h>

static int refuse_option(const struct gw_arguments *args, const char *word, size_t len, struct gw_error *err)
{
    struct gw_nearest nearest = { word + strspn(word, "-") };
    for (const struct gw_owner *owner = args->owners; owner->declaration; owner++)
        for (const struct gw_option *option = owner->declaration->options; option && option->name; option++)
            if (option->commands & args->command)
                gw_nearest_offer(&nearest, option->name);
    return GW_FAIL(err,
                   "this command has no option %.*s; the nearest is --%s, and --help lists them all" GW_UNKNOWN_HINT,
                   (int)len, word, nearest.name);
}

static const struct gw_option *find_option(const struct gw_arguments *args, const char *name, size_t len)
{
    for (const struct gw_owner *owner = args->owners; owner->declaration; owner++)
        for (const struct gw_option *option = owner->declaration->options; option && option->name; option++)
            if (option->commands & args->command && strlen(option->name) == len &&
                strncmp(option->name, name, len) == 0)
                return option;
    return NULL;
}

/* Takes the option at argv[*at], and its value. An abbreviation is refused: a later option could make it ambiguous. */
static int take_option(struct gw_arguments *args, int *at, struct gw_error *err)
{
    char **argv = args->argv;
    const char *word = strcmp(argv[*at], "-h") == 0 ? "--help" : argv[*at];
    const size_t len = strcspn(word, "=");
    const struct gw_option *option = word[1] == '-' ? find_option(args, word + 2, len - 2) : NULL;
    if (!option)
        return refuse_option(args, word, len, err);
    if (!option->value[0] && word[len])
        return GW_FAIL(err, "--%s takes no value", option->name);
    if (option->value[0] && !word[len] && *at + 1 == args->argc)
        return GW_FAIL(err, "--%s needs a value: --%s %s", option->name, option->name, option->value);
    const char *value = !option->value[0] ? "" : word[len] ? word + len + 1 : argv[++*at];
    *GW_PUSH(args->flags) = (struct gw_given){ option, value };
    return 0;
}

/* The configuration comes first, wherever its flag stands. */
static int apply_flags(struct gw_arguments *args, struct gw_error *err)
{
    const struct gw_option *config = find_option(args, "config", strlen("config"));
    for (size_t i = 0; i < args->flags.len; i++) {
        const struct gw_given *flag = &args->flags.at[i];
        if (flag->option == config && args->file)
            return GW_FAIL(err, "--config can be given only once");
        if (config && flag->option == config && gw_arguments_apply(args, config, flag->value, err) < 0)
            return -1;
    }
    for (size_t i = 0; i < args->flags.len; i++) {
        const struct gw_given *flag = &args->flags.at[i];
        if (flag->option != config && gw_arguments_apply(args, flag->option, flag->value, err) < 0)
            return GW_FAIL(err, "--%s", flag->option->name);
    }
    return 0;
}

int gw_arguments_apply(struct gw_arguments *args, const struct gw_option *option, const char *value,
                       struct gw_error *err)
{
    for (const struct gw_owner *owner = args->owners; owner->declaration; owner++)
        for (const struct gw_option *own = owner->declaration->options; own && own->name; own++)
            if (own == option)
                return option->apply((char *)args->settings + owner->offset + option->offset, value, err);
    return GW_FAIL(err, "no part declares it");
}

int gw_arguments_parse(struct gw_arguments *args, struct gw_error *err)
{
    for (const struct gw_owner *owner = args->owners; owner->declaration; owner++)
        if (owner->declaration->init)
            owner->declaration->init((char *)args->settings + owner->offset, args->command);
    bool has_options = true;
    for (int at = 0; at < args->argc; at++) {
        if (has_options && strcmp(args->argv[at], "--") == 0)
            has_options = false;
        else if (!has_options || args->argv[at][0] != '-')
            *GW_PUSH(args->operands) = args->argv[at];
        else if (take_option(args, &at, err) < 0)
            return -1;
    }
    return apply_flags(args, err);
}

void gw_arguments_fini(struct gw_arguments *args)
{
    for (const struct gw_owner *owner = args->owners; owner->declaration; owner++)
        if (owner->declaration->fini)
            owner->declaration->fini((char *)args->settings + owner->offset);
    if (args->file)
        gw_yaml_fini(args->file);
    free(args->file);
    free(args->flags.at);
    free(args->keys.at);
    free(args->operands.at);
}

int gw_set_flag(void *flag, const char *value, struct gw_error *err)
{
    (void)value, (void)err;
    *(bool *)flag = true;
    return 0;
}

int gw_set_text(void *text, const char *value, struct gw_error *err)
{
    (void)err;
    *(const char **)text = value;
    return 0;
}
