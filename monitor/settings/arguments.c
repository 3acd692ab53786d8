#include "monitor/settings/arguments.h"

#include "core/clock.h"
#include "monitor/settings/spelling.h"
#include "monitor/settings/yaml_file.h"

#include <stdlib.h>

static int refuse_option(const struct gw_arguments *args, const char *word, size_t len, struct gw_error *err)
{
    struct gw_nearest nearest = { word + strspn(word, "-") };
    GW_EACH_OPTION (option, args->owners)
        if (option->commands & args->command)
            gw_nearest_offer(&nearest, option->name);
    return GW_FAIL(err,
                   "this command has no option %.*s; the nearest is --%s, and --help lists them all" GW_UNKNOWN_HINT,
                   (int)len, word, nearest.name);
}

/* Without a value, and without an option if there is none. */
static struct gw_given find_option(const struct gw_arguments *args, const char *name, size_t len)
{
    GW_EACH_OPTION (option, args->owners)
        if (option->commands & args->command && strlen(option->name) == len && strncmp(option->name, name, len) == 0)
            return (struct gw_given){ option, (char *)args->settings + owner->offset };
    return (struct gw_given){ 0 };
}

/* Takes the option at argv[*at], and its value. An abbreviation is refused: a later option could make it ambiguous. */
static int take_option(struct gw_arguments *args, int *at, struct gw_error *err)
{
    char **argv = args->argv;
    const char *word = strcmp(argv[*at], "-h") == 0 ? "--help" : argv[*at];
    const size_t len = strcspn(word, "=");
    struct gw_given given = word[1] == '-' ? find_option(args, word + 2, len - 2) : (struct gw_given){ 0 };
    const struct gw_option *option = given.option;
    if (!option)
        return refuse_option(args, word, len, err);
    if (!option->value[0] && word[len])
        return GW_FAIL(err, "--%s takes no value", option->name);
    if (option->value[0] && !word[len] && *at + 1 == args->argc)
        return GW_FAIL(err, "--%s needs a value: --%s %s", option->name, option->name, option->value);
    given.value = !option->value[0] ? "" : word[len] ? word + len + 1 : argv[++*at];
    *GW_PUSH(args->flags) = given;
    return 0;
}

/* The configuration comes first, wherever its flag stands. */
static int apply_flags(struct gw_arguments *args, struct gw_error *err)
{
    const struct gw_option *config = find_option(args, "config", strlen("config")).option;
    for (size_t i = 0; i < args->flags.len; i++) {
        const struct gw_given *flag = &args->flags.at[i];
        if (flag->option == config && args->file)
            return GW_FAIL(err, "--config can be given only once");
        if (config && flag->option == config && gw_given_apply(flag, err) < 0)
            return -1;
    }
    for (size_t i = 0; i < args->flags.len; i++) {
        const struct gw_given *flag = &args->flags.at[i];
        if (flag->option != config && gw_given_apply(flag, err) < 0)
            return GW_FAIL(err, "--%s", flag->option->name);
    }
    return 0;
}

int gw_given_apply(const struct gw_given *given, struct gw_error *err)
{
    const struct gw_option *option = given->option;
    void *member = (char *)given->settings + option->offset;
    return option->apply ? option->apply(member, given->value, err)
                         : gw_parse_count(given->value, option->count_min, option->count_max, member, err);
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
    GW_EACH_OPTION (option, args->owners) {
        if (option->apply != gw_add_text)
            continue;
        gw_texts *texts = (gw_texts *)((char *)args->settings + owner->offset + option->offset);
        free(texts->at);
        texts->at = NULL; /* Two options may share it. */
    }
    if (args->file)
        gw_yaml_fini(args->file);
    free(args->file);
    free(args->flags.at);
    free(args->keys.at);
    free(args->operands.at);
}

int gw_set_flag(void *member, const char *value, struct gw_error *err)
{
    (void)value, (void)err;
    *(bool *)member = true;
    return 0;
}

int gw_set_text(void *member, const char *value, struct gw_error *err)
{
    (void)err;
    *(const char **)member = value;
    return 0;
}

int gw_add_text(void *member, const char *value, struct gw_error *err)
{
    (void)err;
    *GW_PUSH(*(gw_texts *)member) = value;
    return 0;
}

int gw_set_duration(void *member, const char *value, struct gw_error *err)
{
    return gw_parse_duration(value, member, err);
}

int gw_set_size(void *member, const char *value, struct gw_error *err)
{
    return gw_parse_size(value, member, err);
}

int gw_set_share(void *member, const char *value, struct gw_error *err)
{
    return gw_parse_share(value, member, err);
}

int gw_set_moment(void *member, const char *value, struct gw_error *err)
{
    return gw_parse_moment(value, gw_wall_clock_ns(), member, err);
}
