#include "monitor/answers/stats/settings.h"

#include "monitor/settings/spelling.h"

#define TOLERANCE_DEFAULT 0.15

static int set_by(void *ctx, const char *value, struct gw_error *err)
{
    static const char *const names[] = { [GW_BY_THREAD] = "thread", "name", "key" };
    struct gw_stats_settings *settings = ctx;
    for (settings->by = GW_BY_THREAD; settings->by <= GW_BY_KEY; settings->by++)
        if (gw_spelling_is(value, names[settings->by]))
            return 0;
    return GW_FAIL(err, "\"%s\" is not thread, name or key", value);
}

static int add_limit(void *ctx, const char *value, struct gw_error *err)
{
    return gw_limits_add(&((struct gw_stats_settings *)ctx)->limits, value, err);
}

#define FIELD(member) GW_PLAIN_OPTION(struct gw_stats_settings, member)
#define COUNT(member, min, max) GW_COUNT_OPTION(struct gw_stats_settings, member, min, max)

static const struct gw_option table[] = {
    { "of", "WHAT", GW_FOR_STATS, "wakeup (the default), first_run, syscall, irq, softirq, or a model", FIELD(of) },
    { "by", "thread|name|key", GW_FOR_STATS, "how to group (wake-ups by thread, the rest by name)", set_by },
    { "name", "PATTERN", GW_FOR_STATS | GW_FOR_CHECK, "only these system calls, interrupts, or states of a model",
      FIELD(name) },
    { "top", "COUNT", GW_FOR_STATS, "at most so many groups, the longest stay first (a table: 10)",
      COUNT(top, 1, UINT32_MAX) },
    { "slowest", "COUNT", GW_FOR_STATS, "list the slowest, and those that a gap may hide",
      COUNT(slowest, 1, GW_SLOWEST_MAX) },
    { "histogram", "", GW_FOR_STATS, "draw each group's histogram", FIELD(has_histograms) },
    { "limit", "LIMIT", GW_FOR_ANALYSES, "alert when this does not hold, as in 'wakeup:cyclictest<1ms'", add_limit,
      "limits", true },
    { "limit", "LIMIT", GW_FOR_CHECK, "require this, as in 'wakeup:cyclictest<1ms'", add_limit, "limits", true },
    { "min-events", "COUNT", GW_FOR_CHECK, "require so many events (1)", COUNT(events_min, 1, INT64_MAX) },
    { "baseline", "INPUT", GW_FOR_CHECK, "require that nothing is slower than in this earlier run", FIELD(baselines),
      NULL, true },
    { "of", "WHAT", GW_FOR_CHECK, "compare only this: wakeup, syscall, irq, softirq, or a model", FIELD(of) },
    { "tolerance", "SHARE", GW_FOR_CHECK, "how much slower than the baseline still passes (15%)", FIELD(tolerance) },
    { 0 },
};

static void init(void *ctx, enum gw_command_bit command)
{
    (void)command;
    *(struct gw_stats_settings *)ctx = (struct gw_stats_settings){ .events_min = 1, .tolerance = TOLERANCE_DEFAULT };
}

static void fini(void *ctx)
{
    struct gw_stats_settings *settings = ctx;
    gw_limits_fini(&settings->limits);
}

const struct gw_declaration gw_stats_declaration = { .options = table, .init = init, .fini = fini };
