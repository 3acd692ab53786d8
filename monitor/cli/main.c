#include "monitor/app/options.h"
#include "monitor/cli/help.h"
#include "monitor/output/diagnostics.h"
#include "monitor/process/spawn.h"
#include "transport/control/helper.h"

#include <fcntl.h>
#include <jansson.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>
#include <uv.h>

static enum gw_exit_status run(const struct gw_command *command, int argc, char **argv)
{
    struct gw_options options;
    struct gw_error err = { 0 };
    enum gw_exit_status status = GW_EXIT_FAILED;
    if (gw_options_parse(&options, command->bit, argc, argv, &err) < 0) {
        gw_say("%s", err.text);
    } else if (options.wants_help) {
        gw_help_print_command(command);
        status = GW_EXIT_CLEAN;
    } else if (!options.args.operands.len && command->operands[0] && command->operands[0] != '[') {
        gw_say("usage: gapwatch %s [OPTIONS] %s; --help says more", command->name, command->operands);
    } else {
        status = command->run(&options);
    }
    gw_options_fini(&options);
    gw_diagnostics_finish();
    return status;
}

/* Or the store or a socket would get the number of a stream that was closed, and its lines. Writes to these fail. */
static void fill_closed_streams(void)
{
    int fd;
    while ((fd = open("/dev/null", O_RDONLY)) >= 0 && fd <= STDERR_FILENO)
        continue;
    if (fd >= 0)
        close(fd);
}

int main(int argc, char **argv)
{
    fill_closed_streams();
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    gw_make_files_private();
    if (argc && strcmp(argv[0], GW_HELPER_NAME) == 0)
        return gw_helper_main(argv[1]);
    tzset();
    uv_replace_allocator(gw_malloc, gw_realloc, gw_alloc, free);
    json_set_alloc_funcs(gw_malloc, free);
    if (argc < 2) {
        gw_help_print_overview(stderr);
        return GW_EXIT_FAILED;
    }
    for (const struct gw_command *command = gw_commands; command->name; command++)
        if (strcmp(argv[1], command->name) == 0)
            return (int)run(command, argc - 2, argv + 2);
    if (strcmp(argv[1], "--version") == 0) {
        puts("gapwatch " GW_VERSION "\nfeatures: " GW_FEATURES);
    } else if (strcmp(argv[1], "--help") == 0 || strcmp(argv[1], "-h") == 0 || strcmp(argv[1], "help") == 0) {
        gw_help_print_overview(stdout);
    } else {
        gw_say("there is no command \"%s\"; \"gapwatch --help\" lists the commands" GW_UNKNOWN_HINT, argv[1]);
        return GW_EXIT_FAILED;
    }
    return GW_EXIT_CLEAN;
}
