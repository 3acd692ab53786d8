#include "monitor/commands/traced.h"

#include "monitor/process/spawn.h"

#include <stdlib.h>
#include <unistd.h>

/* A command that was told to end has not failed, however it takes that. Ctrl-C may reach it before it reaches us. */
static void on_ended(uv_process_t *process, int64_t status, int signal)
{
    struct gw_traced *traced = process->data;
    if (signal && !traced->is_told_to_end)
        gw_say("%s was ended by signal %d", traced->name, signal);
    else if (status)
        gw_say("%s exited with status %d", traced->name, (int)status);
    traced->has_failed = !traced->is_told_to_end && (status || (signal && signal != SIGINT));
    traced->is_running = false;
    traced->has_exited = true;
    uv_close((uv_handle_t *)process, NULL);
}

int gw_traced_run(struct gw_traced *traced, const struct gw_app *app, struct gw_error *err)
{
    const struct gw_options *options = app->options;
    char **argv = memcpy(gw_alloc(options->args.operands.len + 1, sizeof *argv), options->args.operands.at,
                         options->args.operands.len * sizeof *argv);
    /* With --json, standard output holds only records. */
    uv_stdio_container_t files[] = { { UV_INHERIT_FD, .data.fd = STDIN_FILENO },
                                     { UV_INHERIT_FD,
                                       .data.fd = options->output.is_json ? STDERR_FILENO : STDOUT_FILENO },
                                     { UV_INHERIT_FD, .data.fd = STDERR_FILENO } };
    traced->name = argv[0];
    traced->process.data = traced;
    const int rc = gw_spawn(
        app->loop, &traced->process,
        &(uv_process_options_t){
            .exit_cb = on_ended, .file = argv[0], .args = argv, .stdio_count = GW_COUNT(files), .stdio = files });
    free(argv);
    traced->is_running = rc == 0;
    if (rc == 0)
        return 0;
    uv_close((uv_handle_t *)&traced->process, NULL);
    return GW_FAIL(err, "cannot run \"%s\": %s", traced->name, uv_strerror(rc));
}

void gw_traced_end(struct gw_traced *traced)
{
    traced->is_told_to_end = true;
    if (traced->is_running)
        uv_process_kill(&traced->process, SIGTERM);
}

void gw_traced_abandon(struct gw_traced *traced)
{
    gw_traced_end(traced);
    if (traced->is_running)
        uv_close((uv_handle_t *)&traced->process, NULL);
}
