#include "monitor/cli/help.h"

#include <fnmatch.h>
#include <string.h>

#define ANY_COMMAND UINT32_MAX

const struct gw_example gw_examples[] = {
    { GW_FOR_RECORD, true, "Trace this host until Ctrl-C, and see at once if events are lost", "record" },
    { GW_FOR_RECORD, false, "Trace a program's own events, and keep the trace",
      "record --no-kernel --trace-dir trace -- ./server" },
    { GW_FOR_WATCH, true, "Follow every live session of the relay on this host", "watch net://localhost" },
    { GW_FOR_WATCH, false, "Keep the timeline, and post alerts to Slack",
      "watch net://localhost --store night.db --slack https://hooks.slack.com/services/SECRET" },
    { GW_FOR_WATCH, false, "On the traced host, get lost scheduler events back",
      "watch net://localhost --recover scheduler" },
    { GW_FOR_WATCH, false, "Alert when a thread is late", "watch net://localhost --limit 'wakeup:cyclictest<1ms'" },
#ifdef GW_HAS_WEB
    { GW_FOR_WATCH, false, "Show it in a browser, and serve metrics", "watch net://localhost --listen 9464" },
#endif
    { GW_FOR_ANALYZE, true, "Say what a finished trace lost", "analyze ~/lttng-traces/night" },
    { GW_FOR_ANALYZE, false, "Exit with 0 only if these 30 seconds lost at most 0.1%",
      "analyze ~/lttng-traces/night --from 03:12:00 --to 03:12:30 --max-loss 0.1%" },
    { GW_FOR_ANALYZE, false, "Keep the timeline, for query, export and serve",
      "analyze ~/lttng-traces/night --store night.db" },
    { GW_FOR_ANALYZE, false, "Fill its gaps from a flight recorder's snapshots",
      "analyze ~/lttng-traces/night --recorder ~/lttng-traces/snapshots" },
    { GW_FOR_WHY, true, "Explain the longest wait of a thread", "why ~/lttng-traces/night --comm cyclictest" },
    { GW_FOR_WHY, false, "Explain the wait that an alert names", "why night.db --tid 4242 --at 03:12:00.5" },
    { GW_FOR_WHY, false, "Explain the slowest fsync", "why night.db --of syscall --name fsync" },
    { GW_FOR_STATS, false, "See how long threads waited after a wake-up, and when it was worst",
      "stats night.db --slowest 5" },
    { GW_FOR_STATS, false, "Time the system calls of one program", "stats night.db --of syscall --comm cyclictest" },
    { GW_FOR_CHECK, false, "Fail a CI job if events were lost or a thread was late",
      "check ~/lttng-traces/night --limit 'wakeup:cyclictest<1ms'" },
    { GW_FOR_CHECK, false, "Compare with an earlier run", "check night.db --baseline earlier.db" },
    { GW_FOR_RESIZE, false, "Double every sub-buffer", "resize night" },
    { GW_FOR_RESIZE, false, "Use the sizes that the advice gave", "resize night --subbuf-size 1M --num-subbuf 8" },
    { GW_FOR_EVAL, false, "See how far repairs of your workload can be trusted", "eval ~/lttng-traces/lossless" },
    { GW_FOR_LIST, false, "See what the relay on this host offers", "list net://localhost" },
    { GW_FOR_CHECK_CONFIG, false, "Check before a restart or a SIGHUP", "check-config /etc/gapwatch/gapwatch.yaml" },
    { GW_FOR_CHECK_CONFIG, false, "Check a model of your own", "check-config my-model.yaml" },
    { GW_FOR_TEST_ALERT, false, "See whether a webhook and the journal take an alert",
      "test-alert --webhook http://localhost:8080/alerts --journal" },
    { GW_FOR_TEST_ALERT, false, "Try a Slack channel", "test-alert --slack https://hooks.slack.com/services/SECRET" },
    { GW_FOR_QUERY, false, "Show what was lost, and the alerts", "query night.db" },
    { GW_FOR_QUERY, false, "Show what a thread was doing, and whether that is certain",
      "query night.db --tid 4242 --at 03:12:00.5" },
    { GW_FOR_QUERY, false, "Find a program's worst wake-up latency", "query night.db --latency --comm cyclictest" },
    { GW_FOR_EXPORT, false, "Write a minute for ui.perfetto.dev",
      "export night.db --format perfetto --output night.pftrace --from 03:12 --to 03:13" },
    { GW_FOR_REPAIR, false, "Make a copy for Trace Compass", "repair ~/lttng-traces/night --output repaired" },
    { GW_FOR_SERVE, false, "Print a link to the store's page", "serve night.db" },
    { GW_FOR_TOP, false, "Look at a gapwatch on this host that has --listen 9464", "top 9464" },
    { GW_FOR_COLLECT, false, "Gather what all hosts publish", "collect nats://localhost --store fleet.db" },
    { GW_FOR_GENERATE, false, "Read the man page", "generate man | man -l -" },
    { 0 },
};

/* An option belongs to the first group that has a pattern for its name. */
static const struct group {
    const char *heading;
    unsigned commands;
    const char *patterns[16];
} groups[] = {
    { "Everyday options",
      GW_FOR_ANALYSES | GW_FOR_COLLECT,
      { "json", "verbose", "quiet", "store", "listen", "slack", "webhook", "config", "until-end", "from", "to",
        "max-loss", "no-kernel", "userspace", "trace-dir" } },
    { "Questions", GW_FOR_QUERY, { "top-cpu", "latency", "loss-free", "min-length", "totals" } },
    { "What to explain", GW_FOR_WHY, { "comm", "tid", "worst", "at", "from", "to", "of", "name", "events*" } },
    { "What to show", GW_FOR_STATS, { "of", "by", "top", "slowest", "histogram" } },
    { "Conditions", GW_FOR_CHECK, { "limit", "max-loss", "min-events", "baseline", "of", "tolerance" } },
    { "Which part of the input", GW_FOR_INPUTS, { "from", "to", "comm", "tid", "name", "source", "trace" } },
    { "For a trace folder", GW_FOR_INPUTS, { "recorder", "model", "strategy", "partial", "horizon" } },
    { "What to change", GW_FOR_RESIZE, { "channel", "*subbuf*", "read-timer", "live" } },
    { "What to write", GW_FOR_EXPORT | GW_FOR_REPAIR, { "format", "output", "min-confidence" } },
    { "Which records",
      GW_FOR_QUERY | GW_FOR_EXPORT,
      { "from", "to", "at", "comm", "tid", "records", "source", "trace", "model", "cpu", "certainty" } },
    { "What to read", GW_FOR_WATCH, { "include", "exclude", "from-now", "max-lag" } },
    { "The session",
      GW_FOR_RECORD,
      { "session", "no-syscalls", "trace-size", "relay-ports", "*subbuf*", "read-timer", "live" } },
    { "Alerts",
      GW_FOR_ANALYSES | GW_FOR_COLLECT,
      { "limit", "incident*", "rule", "alert*", "journal", "syslog", "teams", "discord", "pagerduty" } },
    { "Output and the log", GW_FOR_ANALYSES | GW_FOR_COLLECT, { "records", "comm", "tid", "output*" } },
    { "The store", ANY_COMMAND, { "store-*", "relay-dir" } },
    { "Models and repair", GW_FOR_ANALYSES | GW_FOR_REPAIR, { "model", "strategy", "partial", "horizon", "period" } },
    { "Recovering and preventing loss", ANY_COMMAND, { "recover*", "recorder", "auto-resize" } },
    { "The session daemon", ANY_COMMAND, { "*counters", "no-sessiond", "tracing-group", "*statedump*" } },
    { "The web page", GW_FOR_SERVICES, { "token-file", "allow-host" } },
    { "A fleet", ANY_COMMAND, { "publish*", "host-name", "heartbeat", "share", "bus*" } },
    { "Other options", ANY_COMMAND, { "*" } },
};

static const struct group *group_of(const struct gw_option *option, enum gw_command_bit command)
{
    for (const struct group *group = groups;; group++)
        for (const char *const *pattern = group->patterns; group->commands & command && *pattern; pattern++)
            if (fnmatch(*pattern, option->name, 0) == 0)
                return group;
}

/* Returns whether it has any option. */
static bool print_group(const struct group *group, enum gw_command_bit command, const char *heading)
{
    bool has_any = false;
    GW_EACH_OPTION (option, gw_owners) {
        if (!(option->commands & command) || group_of(option, command) != group)
            continue;
        if (!has_any)
            printf("\n%s:\n", heading);
        has_any = true;
        printf("  --%s %-*s %s%s\n", option->name, (int)(24 - strlen(option->name)), option->value, option->help,
               option->is_list ? "; can be repeated" : "");
    }
    return has_any;
}

/* With no command, those of the overview. */
static void print_examples(FILE *to, enum gw_command_bit command)
{
    fputs("\nExamples:\n", to);
    for (const struct gw_example *example = gw_examples; example->what; example++)
        if (command ? example->command == command : example->is_in_overview)
            fprintf(to, "  # %s\n  $ gapwatch %s\n", example->what, example->words);
}

void gw_help_print_overview(FILE *to)
{
    fputs("gapwatch counts what an LTTng session lost, and repairs its timeline.\n", to);
    print_examples(to, 0);
    fputs("\nCommands:\n", to);
    for (const struct gw_command *command = gw_commands; command->name; command++)
        fprintf(to, "  gapwatch %s %-*s %s\n", command->name, (int)(22 - strlen(command->name)), command->operands,
                command->summary);
    fputs("\n\"gapwatch COMMAND --help\" has more examples, and the command's options.\n"
          "Exit status: 0 clean; 1 damaged or unverifiable; 2 bad usage or unreadable input.\n",
          to);
}

void gw_help_print_command(const struct gw_command *command)
{
    printf("usage: gapwatch %s [OPTIONS] %s\n\n%s\n", command->name, command->operands, command->summary);
    print_examples(stdout, command->bit);
    if (command->details[0])
        printf("\n%.*s", (int)strlen(command->details) - 1, command->details); /* It ends with an empty line. */
    bool has_any = false;
    for (const struct group *group = groups; group < groups + GW_COUNT(groups); group++) {
        const bool is_only = !has_any && group == &groups[GW_COUNT(groups) - 1];
        has_any |= print_group(group, command->bit, is_only ? "Options" : group->heading);
    }
}
