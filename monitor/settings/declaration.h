/* How a part declares its settings. The parser, the help, the configuration's keys and the man page are made from it.
 */
#pragma once

#include "core/alloc.h"
#include "core/error.h"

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
    bool is_list;       /* It can be repeated. */
    bool is_reloadable; /* Its part takes a new value on SIGHUP. */
    size_t offset;      /* Into the settings, of what apply is given. */
};

/* A key of the configuration file whose contents are more than an option. It is read for every command that takes a
 * configuration, before the flags are applied, and its part takes it anew on SIGHUP. */
struct gw_section {
    const char *key;
    /* The file's texts outlive the settings. Errors go through gw_yaml_error. */
    int (*read)(void *settings, struct gw_yaml *yaml, const struct yaml_node_s *node);
};

/* In the place of `apply`, for an option that only sets a bool or keeps its text. */
#define GW_PLAIN_OPTION(type, member) \
    .offset = offsetof(type, member), .apply = _Generic(((type *)0)->member, bool: gw_set_flag, const char *: gw_set_text)

int gw_set_flag(void *flag, const char *value, struct gw_error *err);
int gw_set_text(void *text, const char *value, struct gw_error *err);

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

/* To end a message about a command, option or key that is not known. */
#ifdef GW_FEATURES_LEFT_OUT
#define GW_UNKNOWN_HINT "; this gapwatch was built without " GW_FEATURES_LEFT_OUT
#else
#define GW_UNKNOWN_HINT ""
#endif
