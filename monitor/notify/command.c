/* Runs a program for each notice, with no shell, and gives it the record on standard input. */
#include "monitor/notify/destination.h"

#include "monitor/format/words.h"
#include "monitor/process/spawn.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#define ATTEMPTS_MAX 3
#define LINE_BYTES 1024
#define READS_MAX 64 /* At a time. That empties a pipe. */

/* Freed when its last handle has closed. */
struct run {
    struct gw_destination *destination;
    struct gw_notice *notice;
    uv_process_t process;
    uv_pipe_t input;
    uv_poll_t output;
    int output_fd; /* -1 if it could not be made. */
    char line[LINE_BYTES];
    size_t line_len;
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
    if (run->output_fd >= 0)
        close(run->output_fd);
    gw_notice_release(run->notice);
    free(run);
}

static void close_handle(void *handle)
{
    if (!uv_is_closing(handle))
        uv_close(handle, on_closed);
}

static void say_line(struct run *run)
{
    if (run->line_len)
        gw_say("%s: %.*s", run->destination->settings.name, (int)run->line_len, run->line);
    run->line_len = 0;
}

/* Returns false once there can be no more. */
static bool pass_output_on(struct run *run)
{
    char bytes[LINE_BYTES];
    ssize_t len = 1;
    for (unsigned reads = 0; reads < READS_MAX && (len = read(run->output_fd, bytes, sizeof bytes)) > 0; reads++) {
        for (const char *at = bytes; at < bytes + len; at++) {
            if (*at != '\n')
                run->line[run->line_len++] = *at;
            if (*at == '\n' || run->line_len == sizeof run->line)
                say_line(run);
        }
    }
    return len > 0 || (len < 0 && errno == EAGAIN);
}

static void on_output(uv_poll_t *poll, int status, int events)
{
    (void)events;
    if (status < 0 || !pass_output_on(poll->data))
        uv_poll_stop(poll);
}

static void close_output(struct run *run)
{
    if (run->output_fd < 0)
        return;
    pass_output_on(run);
    say_line(run);
    close_handle(&run->output);
}

static void close_run(struct run *run)
{
    close_output(run);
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

static int spawn(struct run *run, int output_fd)
{
    const struct gw_destination_settings *settings = &run->destination->settings;
    const char *words[1 + GW_COMMAND_WORDS_MAX] = { settings->target };
    memcpy(words + 1, settings->arguments, sizeof settings->arguments);
    uv_stdio_container_t stdio[] = {
        { UV_CREATE_PIPE | UV_READABLE_PIPE, .data.stream = (uv_stream_t *)&run->input },
        { UV_INHERIT_FD, .data.fd = output_fd },
        { UV_INHERIT_FD, .data.fd = output_fd },
    };
    return gw_spawn(run->destination->loop, &run->process,
                    &(uv_process_options_t){ .exit_cb = on_ended,
                                             .file = settings->target,
                                             .args = (char **)words,
                                             .flags = UV_PROCESS_DETACHED,
                                             .stdio_count = GW_COUNT(stdio),
                                             .stdio = stdio });
}

/* What the program prints becomes gapwatch's own diagnostics, so a standard error that is stuck cannot stop it. Without
 * a pipe, -1 makes the spawn fail. */
static int spawn_with_pipe(struct run *run)
{
    int ends[2] = { -1, -1 };
    const int piped = uv_pipe(ends, UV_NONBLOCK_PIPE, 0);
    run->output_fd = ends[0];
    if (piped == 0) {
        run->handles++;
        run->output.data = run;
        uv_poll_init(run->destination->loop, &run->output, run->output_fd);
        uv_poll_start(&run->output, UV_READABLE, on_output);
    }
    const int status = spawn(run, ends[1]);
    if (piped == 0)
        close(ends[1]);
    return piped < 0 ? piped : status;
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
    const int status = spawn_with_pipe(run);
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
    close_output(run);
    close_handle(&run->input);
    close_handle(&run->timeout);
}

const struct gw_carrier gw_command_carrier = { 1, ATTEMPTS_MAX, send_to_command, abandon };
