#include "monitor/cli/commands.h"
#include "monitor/cli/help.h"
#include "monitor/cli/manual.h"
#include "monitor/cli/paths.h"

#include <stdio.h>
#include <string.h>

static const char head[] = ".TH GAPWATCH 1 \"\" \"gapwatch " GW_VERSION "\" \"User Commands\"\n"
                           ".nh\n.ad l\n"
                           ".SH NAME\n"
                           "gapwatch \\- count what an LTTng session lost, alert on it, and repair its timeline\n"
                           ".SH SYNOPSIS\n";

static const char description[] =
    ".B gapwatch \\-\\-version\n"
    ".SH DESCRIPTION\n"
    "gapwatch reads LTTng traces, live from a relay or from disk. It counts the events that the tracer lost, follows\n"
    "the state of each thread, and raises alerts. Each stretch of its timeline says whether it is certain or "
    "inferred.\n"
    ".PP\n"
    "Records go to standard output, and diagnostics to standard error. An option that has a key can also be set in\n"
    "the file given with \\fB\\-\\-config\\fR, where a dot in the key stands for nesting.\n"
    ".SH COMMANDS\n";

static const char tail[] = ".SH EXIT STATUS\n"
                           ".TP\n.B 0\nThe verdict is clean, the loss is within \\fB\\-\\-max\\-loss\\fR or wholly "
                           "recovered, or a signal stopped \\fBwatch\\fR.\n"
                           ".TP\n.B 1\nThe verdict is damaged or unverifiable.\n"
                           ".TP\n.B 2\nBad usage, input that could not be read in full, or output that was lost.\n"
                           ".SH FILES\n"
                           ".TP\n.I " GW_SYSCONFDIR "/gapwatch/gapwatch.yaml\nThe configuration of gapwatch.service.\n"
                           ".TP\n.I " GW_DATADIR "/gapwatch/models/\nModels for \\fB\\-\\-model\\fR.\n"
                           ".TP\n.I " GW_DATADIR "/doc/gapwatch/\nThe manual. Start with README.md.\n"
                           ".SH SEE ALSO\n"
                           ".BR lttng (1),\n.BR lttng\\-relayd (8),\n.BR babeltrace2 (1)\n";

/* Help is wrapped for a terminal. A line that starts with a space, or follows a full stop, starts a line here too. */
static void print_text(const char *text)
{
    for (const char *at = text; *at; at++) {
        if (*at != ' ' && (at == text || at[-1] == '\n'))
            fputs(*at == '\n' ? ".PP" : "\\&", stdout);
        if (*at == '-')
            fputs("\\-", stdout);
        else if (*at == '\\')
            fputs("\\e", stdout);
        else if (*at == '\'')
            fputs("\\(aq", stdout);
        else if (*at == '\n' && !at[strspn(at, "\n")])
            break;
        else if (*at == '\n' && at > text && at[1] != '\n' && at[-1] == '.')
            fputs("\n.br\n", stdout);
        else
            putchar(*at);
    }
}

static void print_between(const char *before, const char *text, const char *after)
{
    fputs(before, stdout);
    print_text(text);
    fputs(after, stdout);
}

static void print_option(const struct gw_option *option)
{
    print_between(".TP\n\\fB\\-\\-", option->name, "\\fR");
    if (option->value[0])
        print_between(" \\fI", option->value, "\\fR");
    print_between("\n", option->help, option->is_list ? "; can be repeated\n" : "\n");
    if (option->key)
        print_between("(key: \\fB", option->key, "\\fR)\n");
}

static void print_synopsis(const struct gw_command *command)
{
    print_between("\\fBgapwatch ", command->name, "\\fR [\\fIOPTIONS\\fR] ");
    print_between("\\fI", command->operands, "\\fR\n.br\n");
}

static void print_command(const struct gw_command *command)
{
    print_between(".SS ", command->name, " ");
    print_between("", command->operands, "\n");
    print_between("", command->summary, "\n");
    for (const struct gw_example *example = gw_examples; example->what; example++) {
        if (example->command == command->bit) {
            print_between(".PP\n", example->what, ":\n");
            print_between(".RS\n\\fBgapwatch ", example->words, "\\fR\n.RE\n");
        }
    }
    if (command->details[0])
        print_between(".PP\n", command->details, "\n");
    GW_EACH_OPTION (option, gw_owners)
        if (option->commands & command->bit)
            print_option(option);
}

static void print_each_command(void (*print)(const struct gw_command *command))
{
    for (const struct gw_command *command = gw_commands; command->name; command++)
        print(command);
}

void gw_manual_print_man(void)
{
    fputs(head, stdout);
    print_each_command(print_synopsis);
    fputs(description, stdout);
    print_each_command(print_command);
    fputs(tail, stdout);
}
