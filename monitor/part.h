/* A part of the program: the commands and options that it adds, and what it does beside an analysis. */
#pragma once

#include "core/error.h"

struct gw_app;
struct gw_options;
struct gw_yaml;
struct yaml_node_s;

enum gw_exit_status { GW_EXIT_CLEAN, GW_EXIT_FOUND, GW_EXIT_FAILED };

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

    GW_FOR_LIVE = GW_FOR_WATCH | GW_FOR_RECORD,
    GW_FOR_ANALYSES = GW_FOR_LIVE | GW_FOR_ANALYZE,
    GW_FOR_SERVICES = GW_FOR_LIVE | GW_FOR_COLLECT,
};

struct gw_command {
    const char *name, *operands, *summary, *details; /* Operands in brackets are optional. */
    enum gw_command_bit bit;
    /* Says on standard error what went wrong. */
    enum gw_exit_status (*run)(struct gw_options *options);
};

/* Two options may have one name if they are for different commands. */
struct gw_option {
    const char *name, *value; /* The value's placeholder, or "" for a flag. */
    unsigned commands;
    const char *help;
    int (*apply)(struct gw_options *options, const char *value, struct gw_error *err); /* value outlives options. */
    /* Where the configuration file has it: "horizon", or "store.max_size" in a section. NULL if it cannot. There, a
     * relative FILE, PATH or DIR is taken from the file's folder. */
    const char *key;
    bool is_list;       /* It can be repeated. */
    bool is_reloadable; /* Its part takes a new value on SIGHUP. */
};

/* A key of the configuration file whose contents are more than an option. It is read for every command that takes a
 * configuration, before the flags are applied, and its part takes it anew on SIGHUP. */
struct gw_section {
    const char *key;
    /* The file's texts outlive options. Errors go through gw_yaml_error. */
    int (*read)(struct gw_options *options, struct gw_yaml *yaml, const struct yaml_node_s *node);
};

/* Any member may be left out. Each table ends with a zeroed row. */
struct gw_part {
    const struct gw_command *commands;
    const struct gw_option *options;
    const struct gw_section *sections;
    void (*init_settings)(struct gw_options *options);                       /* Sets defaults that are not zero. */
    int (*check_settings)(struct gw_options *options, struct gw_error *err); /* Once all are known. */
    void (*fini_settings)(struct gw_options *options);

    /* Before any source is read. Does nothing unless the options ask for the part. */
    int (*start)(struct gw_app *app, struct gw_error *err);
    void (*tick)(struct gw_app *app, uint64_t now_ms); /* Five times a second, if there is a loop. */
    /* After SIGHUP, with a configuration that has passed its checks. It lives until the next reload has returned. */
    void (*reload)(struct gw_app *app, const struct gw_options *fresh);
    /* These two follow even a failed start, or none. stop comes after the last record: the part closes its handles,
     * at once or within a bounded time. finish comes once the loop has run out, and returns false if output was lost.
     */
    void (*stop)(struct gw_app *app);
    bool (*finish)(struct gw_app *app);
};

/* To end a message about a command, option or key that is not known. */
#ifdef GW_FEATURES_LEFT_OUT
#define GW_UNKNOWN_HINT "; this gapwatch was built without " GW_FEATURES_LEFT_OUT
#else
#define GW_UNKNOWN_HINT ""
#endif

/* In the order in which they start, and ended by NULL. They stop in the same order, and finish in the reverse. */
extern const struct gw_part *const gw_parts[];

extern const struct gw_part gw_analysis_part, gw_config_part, gw_store_part, gw_query_part, gw_export_part,
    gw_alert_part, gw_control_part, gw_web_part, gw_top_part, gw_fleet_part, gw_manual_part;
