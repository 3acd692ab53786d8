/* `gapwatch record`: makes a relay and a live session, watches it while a command runs, and takes both away again. */
#include "monitor/commands/watch.h"
#include "monitor/control/commands.h"
#include "monitor/control/own_relay.h"
#include "monitor/control/service.h"
#include "monitor/spawn.h"
#include "transport/control/recording.h"

#include <stdlib.h>
#include <unistd.h>

#define STEP_PATIENCE_MS 60000
#define END_PATIENCE_MS 20000

enum step { AWAITING_RELAY, CREATING, ATTACHING, RECORDING, ENDING, DRAINING, OVER };

/* It stays allocated if the worker is still held up by the daemon at the end. */
struct record {
    struct gw_job job;
    struct gw_recording_plan plan; /* These three are the worker's while the step is CREATING or ENDING. */
    struct gw_recording recording;
    struct gw_error err;

    struct gw_app *app;
    struct gw_worker *worker;
    enum step step;
    uint64_t step_ms;
    bool is_leaving, has_failed, is_stopped, is_command_running, has_terminal;
    char *name;
    GW_VECTOR(const char *) user_events;
    struct gw_own_relay relay;
    struct gw_watcher *watcher;
    uv_process_t command;
};

static void go_to(struct record *record, enum step step)
{
    record->step = step;
    record->step_ms = uv_now(record->app->loop);
}

static void fail(struct record *record, const struct gw_error *err)
{
    gw_say("%s", err->text);
    record->has_failed = record->is_leaving = true;
}

static void end_session(struct gw_job *job)
{
    struct record *record = (struct record *)job;
    record->err.text[0] = '\0';
    gw_recording_end(&record->recording, record->name, &record->err);
}

static void on_session_ended(struct gw_job *job)
{
    struct record *record = (struct record *)job;
    if (record->err.text[0])
        fail(record, &record->err);
    go_to(record, record->has_failed ? OVER : DRAINING);
}

static void begin_ending(struct record *record)
{
    record->app->is_ending_session = true;
    go_to(record, ENDING);
    record->job = (struct gw_job){ end_session, on_session_ended };
    gw_worker_submit(record->worker, &record->job);
}

static void create_session(struct gw_job *job)
{
    struct record *record = (struct record *)job;
    gw_recording_start(&record->recording, &record->plan, &record->err);
}

static void on_session_created(struct gw_job *job)
{
    struct record *record = (struct record *)job;
    if (record->recording.without_kernel.text[0])
        gw_say("recording user space only: %s", record->recording.without_kernel.text);
    char host[UV_MAXHOSTNAMESIZE] = "";
    uv_os_gethostname(host, &(size_t){ sizeof host });
    char *url = gw_format("net://127.0.0.1:%u/host/%s/%s", record->relay.ports[GW_PORT_LIVE], host, record->name);
    if (record->err.text[0] || (!record->is_stopped && gw_watcher_add(record->watcher, url, &record->err) < 0))
        fail(record, &record->err);
    free(url);
    if (record->has_failed || record->is_stopped)
        begin_ending(record);
    else
        go_to(record, ATTACHING);
}

static void on_command_exit(uv_process_t *command, int64_t status, int signal)
{
    struct record *record = command->data;
    const char *name = record->app->options->operands.at[0];
    if (signal && !record->is_leaving)
        gw_say("%s was ended by signal %d", name, signal);
    else if (status)
        gw_say("%s exited with status %d", name, (int)status);
    record->is_command_running = false;
    record->is_leaving = true;
    uv_close((uv_handle_t *)command, NULL);
}

static void run_command(struct record *record)
{
    const struct gw_options *options = record->app->options;
    char **argv = memcpy(gw_alloc(options->operands.len + 1, sizeof *argv), options->operands.at,
                         options->operands.len * sizeof *argv);
    /* With --json, standard output holds only records. */
    uv_stdio_container_t files[] = { { UV_INHERIT_FD, .data.fd = STDIN_FILENO },
                                     { UV_INHERIT_FD,
                                       .data.fd = options->output.is_json ? STDERR_FILENO : STDOUT_FILENO },
                                     { UV_INHERIT_FD, .data.fd = STDERR_FILENO } };
    record->command.data = record;
    const int rc = gw_spawn(record->app->loop, &record->command,
                            &(uv_process_options_t){ .exit_cb = on_command_exit,
                                                     .file = argv[0],
                                                     .args = argv,
                                                     .stdio_count = GW_COUNT(files),
                                                     .stdio = files });
    record->is_command_running = rc == 0;
    if (rc < 0) {
        uv_close((uv_handle_t *)&record->command, NULL);
        gw_error_add(&record->err, "cannot run \"%s\": %s", argv[0], uv_strerror(rc));
        fail(record, &record->err);
    }
    free(argv);
}

static void await_relay(struct record *record, bool is_late)
{
    struct gw_error err = { 0 };
    int rc = gw_own_relay_poll(&record->relay, &err);
    if (rc == 0 && is_late)
        rc = GW_FAIL(&err, "no relay listens on all of ports %u, %u and %u", record->relay.ports[0],
                     record->relay.ports[1], record->relay.ports[2]);
    if (rc < 0)
        fail(record, &err);
    if (record->is_leaving) {
        go_to(record, OVER);
    } else if (rc > 0) {
        go_to(record, CREATING);
        record->job = (struct gw_job){ create_session, on_session_created };
        gw_worker_submit(record->worker, &record->job);
    }
}

/* Nothing is run or ended before the viewer is attached, since the relay forgets a session that has none. */
static void await_viewer(struct record *record, bool is_late)
{
    if (gw_watcher_attached(record->watcher)) {
        go_to(record, RECORDING);
        gw_say("recording the session %s%s", record->name,
               record->app->options->operands.len ? "" : "; Ctrl-C ends it");
        if (record->app->options->operands.len && !record->is_leaving)
            run_command(record);
    } else if (is_late) {
        gw_error_add(&record->err, "the session %s has not appeared on its relay", record->name);
        fail(record, &record->err);
        begin_ending(record);
    }
}

static void tick(void *ctx)
{
    struct record *record = ctx;
    const bool is_late = uv_now(record->app->loop) - record->step_ms > STEP_PATIENCE_MS;
    struct gw_error err = { 0 };
    gw_watcher_tick(record->watcher);
    if (record->step == AWAITING_RELAY)
        await_relay(record, is_late);
    else if (record->step == ATTACHING)
        await_viewer(record, is_late);
    else if (record->step == RECORDING && gw_own_relay_poll(&record->relay, &err) < 0)
        fail(record, &err);
    else if (record->step == RECORDING && record->is_leaving && (!record->is_command_running || record->has_failed))
        begin_ending(record);
    /* Someone else has destroyed the session, or the terminal has hung up: SIGHUP alone means a reload. */
    if (record->step == RECORDING &&
        (gw_watcher_is_done(record->watcher) || (record->has_terminal && !isatty(STDERR_FILENO))))
        record->is_leaving = true;
}

static bool on_signal(void *ctx)
{
    struct record *record = ctx;
    record->is_leaving = true;
    if (record->is_command_running)
        uv_process_kill(&record->command, SIGTERM);
    return true;
}

static bool is_done(void *ctx)
{
    const struct record *record = ctx;
    return record->step == OVER || (record->step == DRAINING && gw_watcher_is_done(record->watcher));
}

static void plan(struct record *record, const struct gw_options *options)
{
    const struct gw_control_settings *settings = &options->control;
    for (size_t i = 0; i < settings->user_events.len; i++)
        *GW_PUSH(record->user_events) = settings->user_events.at[i];
    for (size_t i = 0; i < options->models.count; i++)
        for (size_t k = 0; k < options->models.machines[i]->transition_count; k++)
            if (strchr(options->models.machines[i]->transitions[k].event, ':'))
                *GW_PUSH(record->user_events) = options->models.machines[i]->transitions[k].event;
    if (settings->without_kernel && !record->user_events.len)
        *GW_PUSH(record->user_events) = "*";
    record->name = settings->session ? gw_strdup(settings->session) : gw_format("gapwatch-%d", getpid());
    record->plan = (struct gw_recording_plan){ .name = record->name,
                                               .has_kernel = !settings->without_kernel,
                                               .has_syscalls = !settings->without_syscalls,
                                               .user_events = record->user_events.at,
                                               .user_event_count = record->user_events.len,
                                               .subbuf_bytes = settings->subbuf_bytes,
                                               .subbuf_count = settings->subbuf_count,
                                               .read_timer_us = settings->read_timer_us,
                                               .live_timer_us = settings->live_timer_us,
                                               .disk_bytes = settings->disk_bytes };
}

static int start(void *ctx, struct gw_app *app, struct gw_error *err)
{
    struct record *record = ctx;
    const struct gw_control_settings *settings = &app->options->control;
    record->app = app;
    record->has_terminal = isatty(STDERR_FILENO);
    record->worker = app->control->worker;
    record->watcher = gw_watcher_new(app);
    go_to(record, AWAITING_RELAY);
    if (!record->worker)
        return GW_FAIL(err, "record needs the session daemon, which GAPWATCH_NO_SESSIOND forbids");
    if (app->control->survey.err.text[0])
        return GW_FAIL(err, "%s", app->control->survey.err.text);
    plan(record, app->options);
    if (gw_own_relay_start(&record->relay, settings->ports, settings->trace_dir, err) < 0)
        return -1;
    if (!record->relay.pid)
        gw_say("using the relay on port %u, which keeps the trace", record->relay.ports[GW_PORT_LIVE]);
    record->plan.control_port = record->relay.ports[GW_PORT_CONTROL];
    record->plan.data_port = record->relay.ports[GW_PORT_DATA];
    return 0;
}

static void stop(void *ctx)
{
    struct record *record = ctx;
    record->is_stopped = true;
    gw_watcher_stop(record->watcher);
    if (record->is_command_running) {
        uv_process_kill(&record->command, SIGTERM);
        uv_close((uv_handle_t *)&record->command, NULL);
    }
    if (record->step == ATTACHING || record->step == RECORDING)
        begin_ending(record);
}

static enum gw_exit_status finish(void *ctx)
{
    struct record *record = ctx;
    const enum gw_exit_status status = gw_watcher_free(record->watcher);
    if (record->step == CREATING || record->step == ENDING)
        gw_worker_wait(record->worker, END_PATIENCE_MS);
    gw_own_relay_end(&record->relay);
    return record->has_failed ? GW_EXIT_FAILED : status;
}

enum gw_exit_status gw_record(struct gw_options *options)
{
    struct record *record = GW_NEW(struct record);
    options->until_end = true;
    const enum gw_exit_status status =
        gw_app_run(options, &(struct gw_work){ record, start, tick, is_done, stop, finish, on_signal });
    if (record->step == CREATING || record->step == ENDING) {
        gw_say("the session daemon does not answer; run \"lttng destroy %s\" once it does", record->name);
        return GW_EXIT_FAILED; /* NOLINT(clang-analyzer-unix.Malloc): the worker still has it. */
    }
    free(record->user_events.at);
    free(record->name);
    free(record);
    return status;
}
