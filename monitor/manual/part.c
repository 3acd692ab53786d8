#include "monitor/cli/options.h"
#include "monitor/manual/manual.h"

#include <errno.h>
#include <stdio.h>

static enum gw_exit_status generate(struct gw_options *options)
{
    const char *what = options->operands.len == 1 ? options->operands.at[0] : "";
    if (strcmp(what, "man") == 0) {
        gw_manual_print_man();
    } else if (strcmp(what, "bash") == 0) {
        gw_manual_print_bash();
    } else {
        gw_say("generate takes one word: man or bash");
        return GW_EXIT_FAILED;
    }
    if (fflush(stdout) == 0 && !ferror(stdout))
        return GW_EXIT_CLEAN;
    gw_say("cannot write to standard output: %s", strerror(errno));
    return GW_EXIT_FAILED;
}

static const struct gw_command commands[] = {
    { "generate", "man|bash", "Print the man page, or the completion for bash.", "", GW_FOR_GENERATE, generate },
    { 0 },
};

const struct gw_part gw_manual_part = { commands };
