#include "monitor/cli/options.h"

#include "monitor/settings/spelling.h"

#include <stdlib.h>

static int refuse_option(enum gw_command_bit command, const char *word, size_t len, struct gw_error *err)
{
    struct gw_nearest nearest = { word + strspn(word, "-") };
    for (const struct gw_part *const *part = gw_parts; *part; part++)
        for (const struct gw_option *option = (*part)->options; option && option->name; option++)
            if (option->commands & command)
                gw_nearest_offer(&nearest, option->name);
    return GW_FAIL(err,
                   "this command has no option %.*s; the nearest is --%s, and --help lists them all" GW_UNKNOWN_HINT,
                   (int)len, word, nearest.name);
}

static const struct gw_option *find_option(enum gw_command_bit command, const char *name, size_t len)
{
    for (const struct gw_part *const *part = gw_parts; *part; part++)
        for (const struct gw_option *option = (*part)->options; option && option->name; option++)
            if (option->commands & command && strlen(option->name) == len && strncmp(option->name, name, len) == 0)
                return option;
    return NULL;
}

/* Takes the option at argv[*at], and its value. An abbreviation is refused: a later option could make it ambiguous. */
static int take_option(struct gw_options *options, int argc, char **argv, int *at, struct gw_error *err)
{
    const char *word = strcmp(argv[*at], "-h") == 0 ? "--help" : argv[*at];
    const size_t len = strcspn(word, "=");
    const struct gw_option *option = word[1] == '-' ? find_option(options->command, word + 2, len - 2) : NULL;
    if (!option)
        return refuse_option(options->command, word, len, err);
    if (!option->value[0] && word[len])
        return GW_FAIL(err, "--%s takes no value", option->name);
    if (option->value[0] && !word[len] && *at + 1 == argc)
        return GW_FAIL(err, "--%s needs a value: --%s %s", option->name, option->name, option->value);
    const char *value = !option->value[0] ? "" : word[len] ? word + len + 1 : argv[++*at];
    *GW_PUSH(options->config.flags) = (struct gw_given){ option, value };
    return 0;
}

/* The configuration comes first, wherever its flag stands. */
static int apply_flags(struct gw_options *options, struct gw_error *err)
{
    const struct gw_option *config = find_option(options->command, "config", strlen("config"));
    for (size_t i = 0; i < options->config.flags.len; i++) {
        const struct gw_given *flag = &options->config.flags.at[i];
        if (flag->option == config && options->config.file)
            return GW_FAIL(err, "--config can be given only once");
        if (config && flag->option == config && config->apply(options, flag->value, err) < 0)
            return -1;
    }
    for (size_t i = 0; i < options->config.flags.len; i++) {
        const struct gw_given *flag = &options->config.flags.at[i];
        if (flag->option != config && flag->option->apply(options, flag->value, err) < 0)
            return GW_FAIL(err, "--%s", flag->option->name);
    }
    return 0;
}

int gw_options_parse(struct gw_options *options, enum gw_command_bit command, int argc, char **argv,
                     struct gw_error *err)
{
    *options = (struct gw_options){ command, argc, argv };
    for (const struct gw_part *const *part = gw_parts; *part; part++)
        if ((*part)->init_settings)
            (*part)->init_settings(options);
    bool has_options = true;
    for (int at = 0; at < argc; at++) {
        if (has_options && strcmp(argv[at], "--") == 0)
            has_options = false;
        else if (!has_options || argv[at][0] != '-')
            *GW_PUSH(options->operands) = argv[at];
        else if (take_option(options, argc, argv, &at, err) < 0)
            return -1;
    }
    if (apply_flags(options, err) < 0)
        return -1;
    for (const struct gw_part *const *part = gw_parts; *part && !options->wants_help; part++)
        if ((*part)->check_settings && (*part)->check_settings(options, err) < 0)
            return -1;
    return 0;
}

void gw_options_fini(struct gw_options *options)
{
    for (const struct gw_part *const *part = gw_parts; *part; part++)
        if ((*part)->fini_settings)
            (*part)->fini_settings(options);
    free(options->operands.at);
}
