#include "monitor/alert/settings.h"

#include "monitor/settings/spelling.h"
#include "monitor/settings/yaml_file.h"

#include <stdlib.h>
#include <string.h>

#define RESOLVE_MS_MIN 1000

enum key { ENABLED, SEVERITY, HOLD, RESOLVE_AFTER, THRESHOLD, PROGRAMS, KEY_COUNT };

static const char *const keys[KEY_COUNT] = { "enabled", "severity", "hold", "resolve_after", "threshold", "programs" };

static int parse_rate(const char *text, double *rate, struct gw_error *err)
{
    char *unit;
    *rate = strtod(text, &unit);
    if (unit != text && *rate >= 0 && *rate < 1e18 && (!*unit || strcmp(unit, "/s") == 0))
        return 0;
    return GW_FAIL(err, "\"%s\" is not a number of events a second, such as 100", text);
}

static int parse_threshold(enum gw_rule rule, const char *text, double *threshold, struct gw_error *err)
{
    uint64_t whole = 0;
    int rc;
    if (rule == GW_RULE_LOSS_SUSTAINED)
        return parse_rate(text, threshold, err);
    if (rule == GW_RULE_RELAY_DISK_FILLING || rule == GW_RULE_BUFFERS_FILLING)
        return gw_parse_share(text, threshold, err);
    if (rule == GW_RULE_MONITOR_BEHIND)
        rc = gw_parse_ms(text, 1, &whole, err);
    else if (gw_rule_counts_findings(rule))
        rc = gw_parse_count(text, 0, INT64_MAX, &whole, err);
    else
        rc = GW_FAIL(err, "this rule has none; \"hold\" says how long it waits");
    *threshold = (double)whole / (rule == GW_RULE_MONITOR_BEHIND ? 1000 : 1);
    return rc;
}

static int set(struct gw_rules *rules, enum gw_rule rule, enum key key, const char *value, struct gw_error *err)
{
    struct gw_rule_settings *settings = &rules->of[rule];
    switch (key) {
    case ENABLED:
        return gw_parse_bool(value, &settings->is_enabled, err);
    case SEVERITY:
        return gw_parse_severity(value, &settings->severity, err);
    case HOLD:
        return gw_parse_ms(value, 0, &settings->hold_ms, err);
    case RESOLVE_AFTER:
        /* With none, each gap would be an incident of its own. */
        return gw_parse_ms(value, gw_rule_counts_findings(rule) ? RESOLVE_MS_MIN : 0, &settings->quiet_ms, err);
    case THRESHOLD:
        return parse_threshold(rule, value, &settings->threshold, err);
    default:
        if (rule != GW_RULE_STATE_CORRUPTED)
            return GW_FAIL(err, "only state_corrupted has them");
        *GW_PUSH(rules->programs) = gw_strdup(value);
        return 0;
    }
}

/* Naming a rule turns it on, unless it is then turned off. */
static void note_named(struct gw_rule_settings *settings)
{
    settings->is_enabled |= !settings->is_configured;
    settings->is_configured = true;
}

static int read_rule(struct gw_rules *rules, enum gw_rule rule, struct gw_yaml *yaml, const yaml_node_t *node)
{
    const char *name = gw_rule_name(rule);
    const yaml_node_t *values[KEY_COUNT] = { [ENABLED] = node };
    if (node->type != YAML_SCALAR_NODE && gw_yaml_fields(yaml, node, name, keys, KEY_COUNT, 0, values) < 0)
        return -1;
    note_named(&rules->of[rule]);
    for (enum key key = 0; key < KEY_COUNT; key++) {
        for (size_t i = 0; i < (key == PROGRAMS ? gw_yaml_len(values[key]) : values[key] != NULL); i++) {
            const yaml_node_t *item = key == PROGRAMS ? gw_yaml_item(yaml, values[key], i) : values[key];
            const char *value = gw_yaml_text(yaml, item, keys[key]);
            if (!value)
                return -1;
            if (set(rules, rule, key, value, yaml->err) < 0)
                return GW_YAML_FAIL(yaml, item, "%s.%s", name, keys[key]);
        }
    }
    return 0;
}

static void list_rules(const char *names[GW_RULE_COUNT])
{
    for (enum gw_rule rule = 0; rule < GW_RULE_COUNT; rule++)
        names[rule] = gw_rule_name(rule);
}

static int read_rules(void *ctx, struct gw_yaml *yaml, const yaml_node_t *node)
{
    struct gw_alert_settings *settings = ctx;
    const char *names[GW_RULE_COUNT];
    const yaml_node_t *values[GW_RULE_COUNT];
    list_rules(names);
    if (gw_yaml_fields(yaml, node, "alerts.rules", names, GW_RULE_COUNT, 0, values) < 0)
        return -1;
    for (enum gw_rule rule = 0; rule < GW_RULE_COUNT; rule++)
        if (values[rule] && read_rule(&settings->rules, rule, yaml, values[rule]) < 0)
            return -1;
    return 0;
}

/* Returns its index, or -1. */
static int choose(const char *typed, const char *const *names, int count, const char *what, struct gw_error *err)
{
    struct gw_nearest nearest = { typed };
    for (int i = 0; i < count; i++) {
        if (gw_spelling_is(typed, names[i]))
            return i;
        gw_nearest_offer(&nearest, names[i]);
    }
    return GW_FAIL(err, "there is no %s \"%s\"; the nearest is \"%s\"", what, typed, nearest.name);
}

/* RULE.KEY=VALUE */
static int add_rule_flag(void *ctx, const char *flag, struct gw_error *err)
{
    struct gw_alert_settings *settings = ctx;
    char *name = gw_arena_strdup(&settings->texts, flag), *value = strchr(name, '=');
    if (!value || !value[1])
        return GW_FAIL(err, "\"%s\" is not like events_lost.threshold=100 or incoherence=off", flag);
    *value++ = 0;
    char *key_name = strchr(name, '.');
    if (key_name)
        *key_name++ = 0;
    const char *names[GW_RULE_COUNT];
    list_rules(names);
    const int rule = choose(name, names, GW_RULE_COUNT, "rule", err);
    const int key = rule < 0 ? -1 : key_name ? choose(key_name, keys, KEY_COUNT, "setting", err) : ENABLED;
    if (key < 0)
        return -1;
    if (key == PROGRAMS && !settings->has_program_flag)
        gw_rules_fini(&settings->rules);
    settings->has_program_flag |= key == PROGRAMS;
    note_named(&settings->rules.of[rule]);
    return set(&settings->rules, (enum gw_rule)rule, (enum key)key, value, err) == 0
               ? 0
               : GW_FAIL(err, "%s.%s", name, keys[key]);
}

static const struct gw_option table[] = {
    { "rule", "RULE.KEY=VALUE", GW_FOR_ANALYSES | GW_FOR_COLLECT,
      "change an alert rule, as in events_lost.threshold=100", add_rule_flag, NULL, true },
    { 0 },
};

static const struct gw_section sections[] = { { "alerts.rules", read_rules }, { 0 } };

static void init(void *ctx, enum gw_command_bit command)
{
    (void)command;
    struct gw_alert_settings *settings = ctx;
    gw_rules_copy(&settings->rules, gw_rules_default());
}

static void fini(void *ctx)
{
    struct gw_alert_settings *settings = ctx;
    gw_rules_fini(&settings->rules);
    gw_arena_fini(&settings->texts);
}

const struct gw_declaration gw_alert_declaration = {
    .options = table, .sections = sections, .init = init, .fini = fini
};
