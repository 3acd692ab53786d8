/* How a part declares its settings. The parser, the help, the configuration's keys and the man page are made from it.
 */
#pragma once

#include "core/alloc.h"
#include "monitor/settings/values.h"

#include <stddef.h>

struct gw_yaml;
struct yaml_node_s;

enum gw_command_bit {
    GW_FOR_WATCH = 1 << 0,
    GW_FOR_ANALYZE = 1 << 1,
    GW_FOR_LIST = 1 << 2,
    GW_FOR_EVAL = 1 << 3,
    GW_FOR_QUERY = 1 << 4,
    GW_FOR_EXPORT = 1 << 5,
    GW_FOR_REPAIR = 1 << 6,
    GW_FOR_SERVE = 1 << 7,
    GW_FOR_TOP = 1 << 8,
    GW_FOR_RECORD = 1 << 9,
    GW_FOR_COLLECT = 1 << 10,
    GW_FOR_CHECK_CONFIG = 1 << 11,
    GW_FOR_GENERATE = 1 << 12,
    GW_FOR_TEST_ALERT = 1 << 13,
    GW_FOR_RESIZE = 1 << 14,
    GW_FOR_WHY = 1 << 16,
    GW_FOR_STATS = 1 << 17,
    GW_FOR_CHECK = 1 << 18,

    GW_FOR_LIVE = GW_FOR_WATCH | GW_FOR_RECORD,
    GW_FOR_ANALYSES = GW_FOR_LIVE | GW_FOR_ANALYZE,
    GW_FOR_SERVICES = GW_FOR_LIVE | GW_FOR_COLLECT,
    GW_FOR_READERS = GW_FOR_QUERY | GW_FOR_EXPORT,
    GW_FOR_INPUTS = GW_FOR_WHY | GW_FOR_STATS | GW_FOR_CHECK, /* They take a store or a trace folder. */
};

/* Two options may have one name if they are for different commands. */
struct gw_option {
    const char *name, *value; /* The value's placeholder, or "" for a flag. */
    unsigned commands;
    const char *help;
    int (*apply)(void *settings, const char *value, struct gw_error *err); /* value outlives them. */
    /* Where the configuration file has it: "horizon", or "store.max_size" in a section. NULL if it cannot. There, a
     * relative FILE, PATH or DIR is taken from the file's folder. */
    const char *key;
    bool is_list;                  /* It can be repeated. */
    bool is_reloadable;            /* Its part takes a new value on SIGHUP. */
    size_t offset;                 /* Into the settings, of what apply is given. */
    uint64_t count_min, count_max; /* With no apply, that is a uint64_t, and takes a whole number in this range. */
};

/* A key of the configuration file whose contents are more than an option. It is read for every command that takes a
 * configuration, before the flags are applied, and its part takes it anew on SIGHUP. */
struct gw_section {
    const char *key;
    /* The file's texts outlive the settings. Errors go through gw_yaml_error. */
    int (*read)(void *settings, struct gw_yaml *yaml, const struct yaml_node_s *node);
};

/* The values of an option that can be repeated. gw_arguments_fini frees it. */
typedef GW_VECTOR(const char *) gw_texts;

/* Each of these stands in the place of `apply`, for an option that only sets one member. In a plain one the member's
 * type says how the value is read: an int64_t is a duration, a uint64_t a size, and a double a share. */
#define GW_OPTION(type, member, function) .offset = offsetof(type, member), .apply = function
#define GW_COUNT_OPTION(type, member, min, max) .count_min = min, .count_max = max, GW_OPTION(type, member, NULL)
// clang-format off
#define GW_PLAIN_OPTION(type, member)                   \
    GW_OPTION(type, member, _Generic(((type *)0)->member, \
        bool: gw_set_flag,                              \
        const char *: gw_set_text,                      \
        gw_texts: gw_add_text,                          \
        int64_t: gw_set_duration,                       \
        uint64_t: gw_set_size,                          \
        double: gw_set_share,                           \
        struct gw_moment: gw_set_moment))
// clang-format on

typedef int gw_setter(void *member, const char *value, struct gw_error *err);
gw_setter gw_set_flag, gw_set_text, gw_add_text, gw_set_duration, gw_set_size, gw_set_share, gw_set_moment;

/* Any member may be left out. Each table ends with a zeroed row. */
struct gw_declaration {
    const struct gw_option *options;
    const struct gw_section *sections;
    void (*init)(void *settings, enum gw_command_bit command); /* Sets defaults that are not zero. */
    void (*fini)(void *settings);
};

/* A declaration, and the place of its settings among all. A list of these ends with a zeroed row. */
struct gw_owner {
    const struct gw_declaration *declaration;
    size_t offset;
};

/* Goes through all options, with `owner` as the owner of each. */
#define GW_EACH_OPTION(option, owners)                                       \
    for (const struct gw_owner *owner = owners; owner->declaration; owner++) \
        for (const struct gw_option *option = owner->declaration->options; option && option->name; option++)

/* To end a message about a command, option or key that is not known. */
#ifdef GW_FEATURES_LEFT_OUT
#define GW_UNKNOWN_HINT "; this gapwatch was built without " GW_FEATURES_LEFT_OUT
#else
#define GW_UNKNOWN_HINT ""
#endif
