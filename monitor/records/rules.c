#include "monitor/records/rules.h"

#include "monitor/settings/spelling.h"

#include <stdlib.h>
#include <string.h>

#define RELAPSES_TOLERATED 1

#define THRESHOLD(rule)                                                    \
    ((rule) == GW_RULE_LOSS_SUSTAINED       ? 10   /* Events a second. */  \
     : (rule) == GW_RULE_RELAY_DISK_FILLING ? 0.9  /* The share in use. */ \
     : (rule) == GW_RULE_BUFFERS_FILLING    ? 0.75 /* The same. */         \
     : (rule) == GW_RULE_MONITOR_BEHIND     ? 10   /* Seconds of lag. */   \
                                            : 0)

const struct gw_rules *gw_rules_default(void)
{
    /* By default a loss's own alert tells what it corrupted, so that one incident is one notification. */
    static const struct gw_rules rules = { {
#define X(id, name, level, hold, quiet)                      \
    { .is_enabled = GW_RULE_##id != GW_RULE_STATE_CORRUPTED, \
      .severity = GW_SEVERITY_##level,                       \
      .hold_ms = UINT64_C(1000) * (hold),                    \
      .quiet_ms = UINT64_C(1000) * (quiet),                  \
      .threshold = THRESHOLD(GW_RULE_##id) },
        GW_RULES(X)
#undef X
    } };
    return &rules;
}

void gw_rules_copy(struct gw_rules *to, const struct gw_rules *from)
{
    gw_rules_fini(to);
    memcpy(to->of, from->of, sizeof to->of);
    for (size_t i = 0; i < from->programs.len; i++)
        *GW_PUSH(to->programs) = gw_strdup(from->programs.at[i]);
}

void gw_rules_fini(struct gw_rules *rules)
{
    for (size_t i = 0; i < rules->programs.len; i++)
        free(rules->programs.at[i]);
    free(rules->programs.at);
    memset(&rules->programs, 0, sizeof rules->programs);
}

void gw_relapses_note(struct gw_relapses *relapses, uint64_t pause_ms)
{
    *relapses = pause_ms > GW_RELAPSE_PAUSE_MS_MAX
                    ? (struct gw_relapses){ 0 }
                    : (struct gw_relapses){ relapses->count + 1, GW_MAX(relapses->pause_ms, pause_ms) };
}

uint64_t gw_relapses_quiet_ms(const struct gw_relapses *relapses, const struct gw_rule_settings *rule)
{
    return GW_MAX(rule->quiet_ms, relapses->count > RELAPSES_TOLERATED ? relapses->pause_ms * 3 / 2 : 0);
}

const char *gw_rule_name(enum gw_rule rule)
{
    static const char *const names[] = {
#define X(id, name, severity, hold, quiet) name,
        GW_RULES(X)
#undef X
    };
    return names[rule];
}

const char *gw_severity_name(enum gw_severity severity)
{
    static const char *const names[] = { "info", "warning", "critical" };
    return names[severity];
}

enum gw_rule gw_rule_find(const char *name)
{
    enum gw_rule rule = 0;
    while (rule < GW_RULE_COUNT && strcmp(gw_rule_name(rule), name) != 0)
        rule++;
    return rule;
}

enum gw_severity gw_severity_find(const char *name)
{
    enum gw_severity severity = 0;
    while (severity < GW_SEVERITY_COUNT && strcmp(gw_severity_name(severity), name) != 0)
        severity++;
    return severity;
}

int gw_parse_severity(const char *text, enum gw_severity *severity, struct gw_error *err)
{
    for (*severity = 0; *severity < GW_SEVERITY_COUNT; ++*severity)
        if (gw_spelling_is(text, gw_severity_name(*severity)))
            return 0;
    return GW_FAIL(err, "\"%s\" is not info, warning or critical", text);
}
