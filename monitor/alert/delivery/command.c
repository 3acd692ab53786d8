/* Runs a program for each notice, with no shell, and gives it the record on standard input. */
#include "monitor/alert/delivery/destination.h"

#include "monitor/output/words.h"

#include <stdlib.h>
#include <unistd.h>

#define ATTEMPTS_MAX 3

/* Freed when its last handle has closed. */
struct run {
    struct gw_destination *destination;
    struct gw_notice *notice;
    uv_process_t process;
    uv_pipe_t input;
    uv_timer_t timeout;
    uv_write_t write;
    unsigned handles;
    bool has_timed_out;
};

static void on_closed(uv_handle_t *handle)
{
    struct run *run = handle->data;
    if (--run->handles)
        return;
    gw_notice_release(run->notice);
    free(run);
}

static void close_handle(void *handle)
{
    if (!uv_is_closing(handle))
        uv_close(handle, on_closed);
}

static void close_run(struct run *run)
{
    run->destination->line = NULL;
    close_handle(&run->process);
    close_handle(&run->input);
    close_handle(&run->timeout);
}

/* A program may well exit without reading, so only its status counts. */
static void on_written(uv_write_t *write, int status)
{
    (void)status;
    close_handle(write->handle);
}

static void on_ended(uv_process_t *process, int64_t status, int signal)
{
    struct run *run = process->data;
    const struct gw_destination_settings *settings = &run->destination->settings;
    struct gw_error err = { 0 };
    if (signal && run->has_timed_out)
        gw_error_add(&err, "%s took over %s, and was killed", settings->target,
                     gw_words_duration((int64_t)settings->timeout_ms * GW_NS_PER_MS).text);
    else if (signal || status)
        gw_error_add(&err, "%s ended with %s %d", settings->target, signal ? "signal" : "status",
                     signal ? signal : (int)status);
    close_run(run);
    gw_destination_done(run->destination, err.text[0] ? GW_TRY_AGAIN : GW_DELIVERED, err.text);
}

/* It leads a process group, so what it has started ends with it. */
static void kill_run(struct run *run)
{
    uv_kill(-run->process.pid, SIGKILL);
}

static void on_timeout(uv_timer_t *timer)
{
    struct run *run = timer->data;
    run->has_timed_out = true;
    kill_run(run);
}

static int spawn(struct run *run)
{
    const struct gw_destination_settings *settings = &run->destination->settings;
    const char *words[1 + GW_COMMAND_WORDS_MAX] = { settings->target };
    memcpy(words + 1, settings->arguments, sizeof settings->arguments);
    /* Standard output holds records, so the program's goes to standard error. */
    uv_stdio_container_t stdio[] = {
        { UV_CREATE_PIPE | UV_READABLE_PIPE, .data.stream = (uv_stream_t *)&run->input },
        { UV_INHERIT_FD, .data.fd = STDERR_FILENO },
        { UV_INHERIT_FD, .data.fd = STDERR_FILENO },
    };
    return uv_spawn(run->destination->loop, &run->process,
                    &(uv_process_options_t){ .exit_cb = on_ended,
                                             .file = settings->target,
                                             .args = (char **)words,
                                             .flags = UV_PROCESS_DETACHED,
                                             .stdio_count = GW_COUNT(stdio),
                                             .stdio = stdio });
}

static void send_to_command(struct gw_destination *destination)
{
    struct run *run = destination->line = GW_NEW(struct run);
    run->destination = destination;
    run->notice = gw_notice_keep(destination->batch[0]);
    run->handles = 3;
    run->process.data = run->input.data = run->timeout.data = run;
    uv_pipe_init(destination->loop, &run->input, 0);
    uv_timer_init(destination->loop, &run->timeout);
    const int status = spawn(run);
    if (status < 0) {
        struct gw_error err = { 0 };
        gw_error_add(&err, "cannot run %s: %s", destination->settings.target, uv_strerror(status));
        close_run(run);
        gw_destination_done(destination, GW_TRY_AGAIN, err.text);
        return;
    }
    const uv_buf_t record = uv_buf_init(run->notice->json, (unsigned)strlen(run->notice->json));
    if (uv_write(&run->write, (uv_stream_t *)&run->input, &record, 1, on_written) < 0)
        close_handle(&run->input);
    uv_timer_start(&run->timeout, on_timeout, destination->settings.timeout_ms, 0);
}

static void on_abandoned(uv_process_t *process, int64_t status, int signal)
{
    (void)status, (void)signal;
    close_handle(process);
}

/* The process's handle stays until it has been reaped. */
static void abandon(struct gw_destination *destination)
{
    struct run *run = destination->line;
    if (!run)
        return;
    kill_run(run);
    run->process.exit_cb = on_abandoned;
    close_handle(&run->input);
    close_handle(&run->timeout);
}

const struct gw_carrier gw_command_carrier = { 1, ATTEMPTS_MAX, send_to_command, abandon };
