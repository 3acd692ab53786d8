#include "monitor/notify/settings.h"

#include "monitor/notify/destination.h"
#include "monitor/notify/paging.h"
#include "monitor/settings/spelling.h"
#include "monitor/settings/yaml_file.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/un.h>
#include <unistd.h>

#define DESTINATIONS_MAX 64
#define LABELS_MAX 64
#define BACKLOG_MAX 100000
#define CHAT (1U << GW_TO_SLACK | 1U << GW_TO_TEAMS | 1U << GW_TO_DISCORD)
#define HTTP (1U << GW_TO_WEBHOOK | 1U << GW_TO_ALERTMANAGER | 1U << GW_TO_PAGERDUTY | CHAT)

/* Each key, and the types of destination that have it. */
#define KEYS(X)                                                   \
    X(TYPE, "type", ~0U)                                          \
    X(NAME, "name", ~0U)                                          \
    X(URL, "url", HTTP)                                           \
    X(COMMAND, "command", 1U << GW_TO_COMMAND)                    \
    X(SOCKET, "socket", 1U << GW_TO_JOURNAL | 1U << GW_TO_SYSLOG) \
    X(TOKEN_FILE, "token_file", HTTP)                             \
    X(CA_FILE, "ca_file", HTTP)                                   \
    X(CERT_FILE, "cert_file", HTTP)                               \
    X(KEY_FILE, "key_file", HTTP)                                 \
    X(MIN_SEVERITY, "min_severity", ~0U)                          \
    X(RULES, "rules", ~0U)                                        \
    X(UPDATES, "updates", ~0U)                                    \
    X(RESEND, "resend", ~0U)                                      \
    X(MIN_FIRING, "min_firing", 1U << GW_TO_ALERTMANAGER)         \
    X(TIMEOUT, "timeout", HTTP | 1U << GW_TO_COMMAND)             \
    X(BACKLOG, "backlog", ~0U)

enum key {
#define X(id, name, types) id,
    KEYS(X)
#undef X
        KEY_COUNT
};

static const char *const keys[] = {
#define X(id, name, types) name,
    KEYS(X)
#undef X
};

static const unsigned types_of_key[] = {
#define X(id, name, types) types,
    KEYS(X)
#undef X
};

static struct gw_destination_settings defaults_of(enum gw_destination_type type)
{
    const bool is_log = type == GW_TO_TERMINAL || type == GW_TO_JOURNAL || type == GW_TO_SYSLOG;
    return (struct gw_destination_settings){ .type = type,
                                             .target = type == GW_TO_JOURNAL     ? "/run/systemd/journal/socket"
                                                       : type == GW_TO_SYSLOG    ? "/dev/log"
                                                       : type == GW_TO_PAGERDUTY ? GW_PAGERDUTY_URL
                                                                                 : NULL,
                                             .min_severity = is_log ? GW_SEVERITY_INFO : GW_SEVERITY_WARNING,
                                             .wants_updates = type == GW_TO_ALERTMANAGER,
                                             .timeout_ms = 10000,
                                             .resend_ms = type == GW_TO_ALERTMANAGER ? 60000 : 0,
                                             .min_firing_ms = type == GW_TO_ALERTMANAGER ? 45000 : 0,
                                             .backlog_max = 1000 };
}

static int check_program(const char *program, struct gw_error *err)
{
    if (strchr(program, '/') && access(program, X_OK) == 0)
        return 0;
    const char *folders = strchr(program, '/') ? "" : getenv("PATH");
    for (const char *at = folders ? folders : "/usr/bin:/bin"; *at; at += *at == ':') {
        const size_t len = strcspn(at, ":");
        char *path = gw_format("%.*s/%s", (int)len, at, program);
        const bool is_there = access(path, X_OK) == 0;
        free(path);
        if (is_there)
            return 0;
        at += len;
    }
    return GW_FAIL(
        err, "there is no program \"%s\" to run%s", program,
        strchr(program, ' ') ? "; no shell splits it, so write a list in the configuration: [program, argument]" : "");
}

static int read_command(const struct gw_notify_settings *settings, struct gw_destination_settings *to,
                        struct gw_yaml *yaml, const yaml_node_t *node)
{
    const size_t count = gw_yaml_len(node);
    if (!count || count > GW_COMMAND_WORDS_MAX)
        return GW_YAML_FAIL(yaml, node, "command must have 1 to %d words", GW_COMMAND_WORDS_MAX);
    for (size_t i = 1; i < count; i++) {
        const yaml_node_t *word = gw_yaml_item(yaml, node, i);
        if (word->type != YAML_SCALAR_NODE)
            return GW_YAML_FAIL(yaml, word, "each argument of a command must be a single word or text");
        to->arguments[i - 1] = (const char *)word->data.scalar.value;
    }
    const yaml_node_t *program = gw_yaml_item(yaml, node, 0);
    if (!(to->target = gw_yaml_text(yaml, program, "the program")))
        return -1;
    if (strchr(to->target, '/'))
        to->target = gw_yaml_path(yaml, program, "the program");
    return !settings->will_notify || check_program(to->target, yaml->err) == 0 ? 0
                                                                               : GW_YAML_FAIL(yaml, node, "command");
}

static int check_readable(const struct gw_notify_settings *settings, const char *path, struct gw_error *err)
{
    return !settings->will_notify || access(path, R_OK) == 0
               ? 0
               : GW_FAIL(err, "cannot read \"%s\": %s", path, strerror(errno));
}

static int check_token(const struct gw_notify_settings *settings, const char *path, struct gw_error *err)
{
    if (!settings->will_notify)
        return 0;
    char *token = gw_http_load_token(path, err);
    const int rc = token ? 0 : -1;
    free(token);
    return rc;
}

static int add_rule(struct gw_destination_settings *to, const char *name, struct gw_error *err)
{
    struct gw_nearest nearest = { name };
    for (enum gw_rule rule = 0; rule < GW_RULE_COUNT; rule++) {
        if (gw_spelling_is(name, gw_rule_name(rule))) {
            to->rules |= GW_BIT(rule) | GW_BIT(GW_RULE_TEST);
            return 0;
        }
        gw_nearest_offer(&nearest, gw_rule_name(rule));
    }
    return GW_FAIL(err, "there is no rule \"%s\"; the nearest is \"%s\"", name, nearest.name);
}

static int read_rules(struct gw_destination_settings *to, struct gw_yaml *yaml, const yaml_node_t *node)
{
    for (size_t i = 0; i < gw_yaml_len(node); i++) {
        const yaml_node_t *item = gw_yaml_item(yaml, node, i);
        const char *name = gw_yaml_text(yaml, item, "a rule");
        if (!name)
            return -1;
        if (add_rule(to, name, yaml->err) < 0)
            return GW_YAML_FAIL(yaml, item, "rules");
    }
    return to->rules ? 0 : GW_YAML_FAIL(yaml, node, "rules is empty; leave it out to take every rule");
}

static int set(const struct gw_notify_settings *settings, struct gw_destination_settings *to, enum key key,
               const char *value, struct gw_error *err)
{
    uint64_t count = 0;
    int rc;
    switch (key) {
    case NAME:
        for (size_t i = 0; i < settings->destinations.len; i++)
            if (settings->destinations.at[i].name && strcmp(settings->destinations.at[i].name, value) == 0)
                return GW_FAIL(err, "another destination is called \"%s\"", value);
        to->name = value;
        return 0;
    case URL:
        return gw_http_check_url(to->target = value, err);
    case SOCKET:
        to->target = value;
        return strlen(value) < sizeof((struct sockaddr_un){ 0 }.sun_path)
                   ? 0
                   : GW_FAIL(err, "the path is too long for a socket");
    case TOKEN_FILE:
        return check_token(settings, to->token_file = value, err);
    case CA_FILE:
        return check_readable(settings, to->ca_file = value, err);
    case CERT_FILE:
        return check_readable(settings, to->cert_file = value, err);
    case KEY_FILE:
        return check_readable(settings, to->key_file = value, err);
    case MIN_SEVERITY:
        return gw_parse_severity(value, &to->min_severity, err);
    case UPDATES:
        return gw_parse_bool(value, &to->wants_updates, err);
    case RESEND:
        /* Alertmanager lets an alert lapse unless it is sent again. */
        return gw_parse_ms(value, to->type != GW_TO_ALERTMANAGER && strtod(value, NULL) <= 0 ? 0 : 1000, &to->resend_ms,
                           err);
    case MIN_FIRING:
        return gw_parse_ms(value, 0, &to->min_firing_ms, err);
    case TIMEOUT:
        return gw_parse_ms(value, 100, &to->timeout_ms, err);
    default:
        rc = gw_parse_count(value, 1, BACKLOG_MAX, &count, err);
        to->backlog_max = (size_t)count;
        return rc;
    }
}

static int read_key(const struct gw_notify_settings *settings, struct gw_destination_settings *to, enum key key,
                    struct gw_yaml *yaml, const yaml_node_t *node)
{
    if (!(types_of_key[key] >> to->type & 1))
        return GW_YAML_FAIL(yaml, node, "a destination of type %s has no \"%s\"", gw_destination_type_name(to->type),
                            keys[key]);
    if (key == COMMAND)
        return read_command(settings, to, yaml, node);
    if (key == RULES)
        return read_rules(to, yaml, node);
    const char *value = (key >= SOCKET && key <= KEY_FILE ? gw_yaml_path : gw_yaml_text)(yaml, node, keys[key]);
    if (!value)
        return -1;
    return set(settings, to, key, value, yaml->err) == 0 ? 0 : GW_YAML_FAIL(yaml, node, "%s", keys[key]);
}

/* Returns the type, or -1. */
static int read_type(struct gw_yaml *yaml, const yaml_node_t *node)
{
    struct gw_nearest nearest = { gw_yaml_text(yaml, node, "a destination's type") };
    if (!nearest.typed)
        return -1;
    for (enum gw_destination_type type = 0; type < GW_TO_COUNT; type++) {
        if (gw_spelling_is(nearest.typed, gw_destination_type_name(type)) ||
            (type == GW_TO_JOURNAL && gw_spelling_is(nearest.typed, "journald")) ||
            (type == GW_TO_SLACK && gw_spelling_is(nearest.typed, "mattermost")))
            return (int)type;
        gw_nearest_offer(&nearest, gw_destination_type_name(type));
    }
    return GW_YAML_FAIL(yaml, node, "there is no type of destination \"%.100s\"; the nearest is \"%s\"", nearest.typed,
                        nearest.name);
}

static int add(struct gw_notify_settings *settings, const struct gw_destination_settings *to, struct gw_error *err)
{
    if (settings->destinations.len == DESTINATIONS_MAX)
        return GW_FAIL(err, "there can be at most %d destinations", DESTINATIONS_MAX);
    *GW_PUSH(settings->destinations) = *to;
    return 0;
}

static int read_destination(struct gw_notify_settings *settings, struct gw_yaml *yaml, const yaml_node_t *node)
{
    const yaml_node_t *values[KEY_COUNT] = { [TYPE] = node };
    if (node->type != YAML_SCALAR_NODE && gw_yaml_fields(yaml, node, "a destination", keys, KEY_COUNT, 1, values) < 0)
        return -1;
    const int type = read_type(yaml, values[TYPE]);
    if (type < 0)
        return -1;
    struct gw_destination_settings to = defaults_of((enum gw_destination_type)type);
    for (enum key key = NAME; key < KEY_COUNT; key++)
        if (values[key] && read_key(settings, &to, key, yaml, values[key]) < 0)
            return -1;
    if (!to.target && to.type != GW_TO_TERMINAL)
        return GW_YAML_FAIL(yaml, node, "a destination of type %s needs \"%s\"", gw_destination_type_name(to.type),
                            keys[to.type == GW_TO_COMMAND ? COMMAND : URL]);
    if (to.type == GW_TO_PAGERDUTY && !to.token_file)
        return GW_YAML_FAIL(yaml, node,
                            "a destination of type pagerduty needs \"token_file\", which holds its integration key");
    if (to.key_file && !to.cert_file)
        return GW_YAML_FAIL(yaml, values[KEY_FILE], "key_file needs cert_file");
    return add(settings, &to, yaml->err) == 0 ? 0 : GW_YAML_FAIL(yaml, node, "alerts.destinations");
}

static int read_destinations(void *ctx, struct gw_yaml *yaml, const yaml_node_t *node)
{
    struct gw_notify_settings *settings = ctx;
    for (size_t i = 0; i < gw_yaml_len(node); i++)
        if (read_destination(settings, yaml, gw_yaml_item(yaml, node, i)) < 0)
            return -1;
    return 0;
}

/* The first flag of a type takes the place of the file's destinations of that type. target may be NULL. */
static int add_flag(struct gw_notify_settings *settings, enum gw_destination_type type, const char *target,
                    struct gw_error *err)
{
    struct gw_destination_settings to = defaults_of(type);
    to.is_from_flag = true;
    if (target &&
        (type == GW_TO_COMMAND ? check_program(to.target = target, err)
                               : set(settings, &to, type == GW_TO_PAGERDUTY ? TOKEN_FILE : URL, target, err)) < 0)
        return -1;
    size_t kept = 0;
    for (size_t i = 0; i < settings->destinations.len; i++)
        if (settings->destinations.at[i].type != type || settings->destinations.at[i].is_from_flag)
            settings->destinations.at[kept++] = settings->destinations.at[i];
    settings->destinations.len = kept;
    return add(settings, &to, err);
}

static bool is_taken(const struct gw_notify_settings *settings, const char *name)
{
    for (size_t i = 0; i < settings->destinations.len; i++)
        if (settings->destinations.at[i].name && strcmp(settings->destinations.at[i].name, name) == 0)
            return true;
    return false;
}

/* Never after its URL, which may hold a secret. */
void gw_name_destinations(struct gw_notify_settings *settings)
{
    for (size_t i = 0; i < settings->destinations.len; i++) {
        struct gw_destination_settings *to = &settings->destinations.at[i];
        for (int number = 1; !to->name; number++) {
            const char *type = gw_destination_type_name(to->type);
            char *name = number > 1 ? gw_format("%s-%d", type, number) : gw_strdup(type);
            to->name = is_taken(settings, name) ? NULL : gw_arena_strdup(&settings->texts, name);
            free(name);
        }
    }
}

static int check_label(const struct gw_notify_settings *settings, const char *name, struct gw_error *err)
{
    static const char *const own[] = { "alertname", "service", "severity", "source", "subject", "replayed" };
    if (name[strspn(name, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_0123456789")] ||
        strspn(name, "0123456789"))
        return GW_FAIL(err, "\"%.100s\" must be letters, digits and underscores, with no digit first", name);
    for (size_t i = 0; i < GW_COUNT(own); i++)
        if (strcmp(name, own[i]) == 0)
            return GW_FAIL(err, "gapwatch sets \"%s\" itself", name);
    for (size_t i = 0; i < settings->labels.len; i++)
        if (strcmp(name, settings->labels.at[i].name) == 0)
            return GW_FAIL(err, "\"%s\" is given twice", name);
    return settings->labels.len < LABELS_MAX ? 0 : GW_FAIL(err, "there can be at most %d", LABELS_MAX);
}

static int read_labels(void *ctx, struct gw_yaml *yaml, const yaml_node_t *node)
{
    struct gw_notify_settings *settings = ctx;
    if (node->type != YAML_MAPPING_NODE)
        return GW_YAML_FAIL(yaml, node, "alerts.labels must be names with values, such as \"team: kernel\"");
    for (const yaml_node_pair_t *pair = node->data.mapping.pairs.start; pair < node->data.mapping.pairs.top; pair++) {
        const yaml_node_t *key = yaml_document_get_node(&yaml->document, pair->key);
        const yaml_node_t *value = yaml_document_get_node(&yaml->document, pair->value);
        struct gw_alert_label label = { gw_yaml_text(yaml, key, "a label's name") };
        if (label.name && gw_yaml_is_null(value))
            continue;
        if (!label.name || !(label.value = gw_yaml_text(yaml, value, "a label's value")))
            return -1;
        if (check_label(settings, label.name, yaml->err) < 0)
            return GW_YAML_FAIL(yaml, key, "alerts.labels");
        *GW_PUSH(settings->labels) = label;
    }
    return 0;
}

#define NOTIFIERS (GW_FOR_SERVICES | GW_FOR_TEST_ALERT)

#define FLAG(function, type, has_value)                                     \
    static int function(void *ctx, const char *value, struct gw_error *err) \
    {                                                                       \
        return add_flag(ctx, type, (has_value) ? value : NULL, err);        \
    }

FLAG(add_webhook, GW_TO_WEBHOOK, true)
FLAG(add_alertmanager, GW_TO_ALERTMANAGER, true)
FLAG(add_slack, GW_TO_SLACK, true)
FLAG(add_teams, GW_TO_TEAMS, true)
FLAG(add_discord, GW_TO_DISCORD, true)
FLAG(add_pagerduty, GW_TO_PAGERDUTY, true)
FLAG(add_command, GW_TO_COMMAND, true)
FLAG(add_journal, GW_TO_JOURNAL, false)
FLAG(add_syslog, GW_TO_SYSLOG, false)

static const struct gw_option table[] = {
    { "webhook", "URL", NOTIFIERS, "post alerts there, as JSON", add_webhook, NULL, true },
    { "alertmanager", "URL", NOTIFIERS, "send alerts to this Alertmanager", add_alertmanager, NULL, true },
    { "slack", "URL", NOTIFIERS, "post alerts to this webhook of Slack or Mattermost", add_slack, NULL, true },
    { "teams", "URL", NOTIFIERS, "post alerts to this workflow of Microsoft Teams", add_teams, NULL, true },
    { "discord", "URL", NOTIFIERS, "post alerts to this webhook of Discord", add_discord, NULL, true },
    { "pagerduty", "FILE", NOTIFIERS, "page through PagerDuty, with the key in this file", add_pagerduty, NULL, true },
    { "alert-command", "PROGRAM", NOTIFIERS, "run it with each alert on standard input", add_command, NULL, true },
    { "journal", "", NOTIFIERS, "send alerts to systemd's journal", add_journal },
    { "syslog", "", NOTIFIERS, "send alerts to syslog", add_syslog },
    { 0 },
};

static const struct gw_section sections[] = {
    { "alerts.destinations", read_destinations },
    { "alerts.labels", read_labels },
    { 0 },
};

/* A command that only reads a trace may be run by someone who cannot read the service's secrets. */
static void init(void *ctx, enum gw_command_bit command)
{
    struct gw_notify_settings *settings = ctx;
    settings->will_notify = command & (NOTIFIERS | GW_FOR_CHECK_CONFIG);
}

static void fini(void *ctx)
{
    struct gw_notify_settings *settings = ctx;
    free(settings->destinations.at);
    free(settings->labels.at);
    gw_arena_fini(&settings->texts);
}

const struct gw_declaration gw_notify_declaration = {
    .options = table, .sections = sections, .init = init, .fini = fini
};
