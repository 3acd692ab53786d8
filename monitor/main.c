#include "monitor/commands/commands.h"

#include <signal.h>
#include <stdio.h>
#include <time.h>

static const struct command {
    const char *name, *operands, *summary, *details;
    enum gw_command_bit bit;
    enum gw_exit_status (*run)(struct gw_options *options);
} commands[] = {
    { "watch", "URL...", "Follow live sessions through lttng-relayd.",
      "net://HOST[:PORT] is all of a relay's sessions, present and future.\n"
      "net://HOST[:PORT]/host/HOSTNAME/SESSION is one.\n\n",
      GW_FOR_WATCH, gw_watch },
    { "analyze", "PATH...", "Analyse the traces under some folders.", "", GW_FOR_ANALYZE, gw_analyze },
    { "eval", "TRACE...", "Measure how well repair does on a trace that lost nothing.",
      "Runs of 1, 3 and 10 events are taken out and repaired, with each strategy. Precision is the share of\n"
      "inferred events that were right, and recall the share of missing events that were found. The trace is\n"
      "not changed. Real overflows mostly lose far more events at once, and are repaired less well.\n\n",
      GW_FOR_EVAL, gw_eval },
    { "list", "URL", "List a relay's sessions.", "", GW_FOR_LIST, gw_list },
};

static void print_usage(FILE *to)
{
    fputs("gapwatch counts what an LTTng session lost, and repairs its timeline.\n\n", to);
    for (const struct command *command = commands; command < commands + GW_COUNT(commands); command++)
        fprintf(to, "  gapwatch %s %-*s %s\n", command->name, (int)(16 - strlen(command->name)), command->operands,
                command->summary);
    fputs("\n\"gapwatch COMMAND --help\" lists a command's options.\n"
          "Exit status: 0 nothing lost or incoherent; 1 something was; 2 bad usage or unreadable input.\n",
          to);
}

static enum gw_exit_status run(const struct command *command, int argc, char **argv)
{
    struct gw_options options;
    struct gw_error err = { 0 };
    enum gw_exit_status status = GW_EXIT_FAILED;
    if (gw_options_parse(&options, command->bit, argc, argv, &err) < 0) {
        gw_say("%s", err.text);
    } else if (options.wants_help) {
        printf("usage: gapwatch %s [OPTIONS] %s\n\n%s\n\n%s", command->name, command->operands, command->summary,
               command->details);
        gw_options_print_help(command->bit);
        status = GW_EXIT_CLEAN;
    } else if (!options.operands.len) {
        gw_say("usage: gapwatch %s [OPTIONS] %s; --help says more", command->name, command->operands);
    } else {
        status = command->run(&options);
    }
    gw_options_fini(&options);
    return status;
}

int main(int argc, char **argv)
{
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    tzset();
    if (argc < 2) {
        print_usage(stderr);
        return GW_EXIT_FAILED;
    }
    for (const struct command *command = commands; command < commands + GW_COUNT(commands); command++)
        if (strcmp(argv[1], command->name) == 0)
            return (int)run(command, argc - 2, argv + 2);
    if (strcmp(argv[1], "--version") == 0) {
        puts("gapwatch " GW_VERSION);
    } else if (strcmp(argv[1], "--help") == 0 || strcmp(argv[1], "-h") == 0 || strcmp(argv[1], "help") == 0) {
        print_usage(stdout);
    } else {
        gw_say("there is no command \"%s\"; \"gapwatch --help\" lists the commands", argv[1]);
        return GW_EXIT_FAILED;
    }
    return GW_EXIT_CLEAN;
}
