/* `gapwatch record`: makes a session, follows its folder or its relay while a command runs, and takes them away again.
 */
#include "core/file.h"
#include "monitor/alert/service.h"
#include "monitor/analysis/resized.h"
#include "monitor/app/app.h"
#include "monitor/commands/commands.h"
#include "monitor/commands/follow.h"
#include "monitor/commands/record_plan.h"
#include "monitor/commands/traced.h"
#include "monitor/commands/watch.h"
#include "monitor/format/words.h"
#include "monitor/session/own_relay.h"
#include "monitor/session/recover.h"
#include "monitor/session/trace_folder.h"
#include "transport/folder/timer_mark.h"
#include "transport/status.h"

#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define STEP_PATIENCE_MS 60000
#define END_PATIENCE_MS 20000
#define FLUSHES_MISSED 3
#define SILENCE_MS_MIN 1000

enum step { PREPARING, CREATING, ATTACHING, RECORDING, ENDING, DRAINING, OVER };

/* It stays allocated if the worker is still held up by the daemon at the end. */
struct record {
    struct gw_job job;
    struct gw_recording_plan plan;
    gw_texts user_events;
    struct gw_recording_session recording; /* These two are the worker's while the step is CREATING or ENDING. */
    struct gw_error err;

    struct gw_app *app;
    struct gw_worker *worker;
    enum step step;
    uint64_t step_ms;
    bool is_leaving, has_failed, is_stopped, has_terminal;
    char *source_name;
    struct gw_traced command;

    /* By default. */
    struct gw_follow *follow;
    struct gw_controlled *controlled; /* From the session's creation until the follow is stopped. */
    bool was_listed, was_closed;      /* By the daemon, and by the consumer before the session was ended. */

    /* With --relay-ports. */
    struct gw_own_relay relay;
    struct gw_watcher *watcher;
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

/* How long an event can wait before the consumer may take it. */
static uint64_t flush_us(const struct gw_recording_plan *plan)
{
    return plan->flush_timer_us + (plan->read_timer_us ? plan->read_timer_us : GW_RECORDING_READ_TIMER_US);
}

static void end_session(struct gw_job *job)
{
    struct record *record = (struct record *)job;
    record->err.text[0] = '\0';
    gw_recording_end(&record->recording, &record->err);
}

/* Why the folder may lack some of what was traced. NULL if it has everything. */
static const char *folder_fault(const struct record *record)
{
    const struct gw_local_session *session = gw_local_session_of(record->app->control, record->controlled);
    if (record->controlled->has_lost_daemon || record->recording.is_daemon_gone)
        return "its session daemon has ended";
    if (record->was_closed && record->recording.was_there)
        return "its files were closed while it ran, as when its consumer daemon dies";
    if (record->recording.is_unflushed)
        return "its consumer daemon had not written everything when it was destroyed";
    if (session && session->without_rules.text[0] && !record->controlled->traced_ms)
        return "the session daemon does not see gapwatch's temporary folder; set TMPDIR to one that both see";
    return NULL;
}

static void on_session_ended(struct gw_job *job)
{
    struct record *record = (struct record *)job;
    if (record->err.text[0])
        fail(record, &record->err);
    else if (!record->recording.is_unflushed && !record->recording.is_daemon_gone)
        gw_recover_note_flushed(record->app->control->recover);
    if (!record->controlled) {
        go_to(record, record->has_failed ? OVER : DRAINING);
        return;
    }
    struct gw_error fault = { 0 };
    const char *cause = folder_fault(record);
    if (cause)
        gw_error_add(&fault, "%s", cause);
    gw_follow_finish(record->follow, cause ? &fault : NULL);
    go_to(record, DRAINING);
}

static void begin_ending(struct record *record)
{
    record->app->is_ending_session = true;
    gw_enlarge_stop(record->app->control);
    go_to(record, ENDING);
    record->job = (struct gw_job){ end_session, on_session_ended };
    gw_worker_submit(record->worker, &record->job);
}

static void create_session(struct gw_job *job)
{
    struct record *record = (struct record *)job;
    gw_recording_create(&record->recording, &record->plan, record->user_events.at, &record->err);
}

static int watch_session(struct record *record, struct gw_error *err)
{
    struct gw_control_service *service = record->app->control;
    if (record->follow) {
        record->controlled = gw_controlled_of(service, gw_follow_open(record->follow));
        gw_local_adopt(service, record->controlled, record->plan.name, record->recording.created_s);
        return 0;
    }
    char *url = gw_format("net://127.0.0.1:%u/host/%s", record->relay.ports[GW_PORT_LIVE], record->source_name);
    const int rc = gw_watcher_add(record->watcher, url, err);
    free(url);
    return rc;
}

static void on_session_created(struct gw_job *job)
{
    struct record *record = (struct record *)job;
    if (record->recording.without_kernel.text[0])
        gw_say("recording user space only: %s", record->recording.without_kernel.text);
    if (record->err.text[0] || (!record->is_stopped && watch_session(record, &record->err) < 0))
        fail(record, &record->err);
    if (record->has_failed || record->is_stopped)
        begin_ending(record);
    else
        go_to(record, ATTACHING);
}

static void prepare(struct record *record, bool is_late)
{
    struct gw_error err = { 0 };
    int rc = record->follow ? 1 : gw_own_relay_poll(&record->relay, &err);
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

static void begin_recording(struct record *record)
{
    go_to(record, RECORDING);
    gw_say("recording the session %s%s%s%s", record->plan.name, record->follow ? " in " : "", record->plan.folder,
           record->app->options->args.operands.len ? "" : "; Ctrl-C ends it");
    if (record->app->options->args.operands.len && !record->is_leaving &&
        gw_traced_run(&record->command, record->app, &record->err) < 0)
        fail(record, &record->err);
}

static void start_session(struct gw_job *job)
{
    struct record *record = (struct record *)job;
    gw_recording_start(&record->recording, &record->err);
}

static void on_session_started(struct gw_job *job)
{
    struct record *record = (struct record *)job;
    if (record->err.text[0])
        fail(record, &record->err);
    if (record->has_failed || record->is_stopped)
        begin_ending(record);
    else
        begin_recording(record);
}

/* Nothing is run or ended before the viewer is attached, since a relay forgets a session that has none. */
static void await_viewer(struct record *record, bool is_late)
{
    const bool is_attached = record->follow || gw_watcher_attached(record->watcher);
    const bool is_ready =
        is_attached && (is_late || record->is_leaving || !gw_recover_is_preparing(record->app->control->recover));
    if (is_ready && record->plan.is_started_later) {
        go_to(record, CREATING);
        record->job = (struct gw_job){ start_session, on_session_started };
        gw_worker_submit(record->worker, &record->job);
    } else if (is_ready) {
        begin_recording(record);
    } else if (is_late) {
        gw_error_add(&record->err, "the session %s has not appeared on its relay", record->plan.name);
        fail(record, &record->err);
        begin_ending(record);
    }
}

/* A folder has no beacons, but the kernel is never idle while gapwatch runs. */
static void check_kernel(const struct record *record)
{
    const struct gw_source *source = record->controlled->source;
    const struct gw_local_session *session = gw_local_session_of(record->app->control, record->controlled);
    const uint64_t patience_ms = GW_MAX(FLUSHES_MISSED * flush_us(&record->plan) / 1000, SILENCE_MS_MIN);
    uint64_t packet_ms = 0;
    for (size_t i = 0; i < source->followers.len; i++) {
        const struct gw_follower *follower = source->followers.at[i];
        for (size_t k = 0;
             follower->info && gw_is_kernel_trace(follower->info) && k < gw_trace_stream_count(follower->trace); k++)
            packet_ms = GW_MAX(packet_ms, gw_trace_stream_status(follower->trace, k)->packet_ms);
    }
    const uint64_t silent_ms = packet_ms ? uv_now(record->app->loop) - packet_ms : 0;
    if (session && session->is_active && silent_ms >= patience_ms && source->live->lag_ms < patience_ms)
        gw_alerts_raise(record->app->alerts, GW_RULE_STREAM_STALLED, source->name, "kernel",
                        "the consumer daemon has written no packet for %s; any loss stays hidden meanwhile",
                        gw_words_span(silent_ms).text);
    else
        gw_alerts_clear(record->app->alerts, GW_RULE_STREAM_STALLED, source->name, "kernel");
}

/* Whether someone else has destroyed the session, or one of its daemons has died. */
static bool has_session_ended(struct record *record)
{
    if (!record->follow)
        return gw_watcher_is_done(record->watcher);
    const bool is_listed = gw_local_is_listed(record->app->control, record->controlled);
    /* A resize replaces the session, and the survey lags behind that. */
    if (record->controlled->created_s != record->recording.created_s ||
        strcmp(record->controlled->session, record->recording.name) != 0) {
        record->recording.created_s = record->controlled->created_s;
        memcpy(record->recording.name, record->controlled->session, sizeof record->recording.name);
        record->was_listed = false;
    }
    record->was_listed |= is_listed;
    record->was_listed &= !record->app->control->enlargement && !gw_source_is_handing_over(record->controlled->source);
    record->was_closed |= gw_follow_was_closed(record->follow);
    return record->was_closed || record->controlled->has_lost_daemon ||
           (record->was_listed && !is_listed && record->app->control->survey.has_daemon);
}

static void supervise(struct record *record)
{
    struct gw_error err = { 0 };
    if (record->follow)
        check_kernel(record);
    else if (gw_own_relay_poll(&record->relay, &err) < 0)
        fail(record, &err);
    /* A terminal that has hung up is told by this, since SIGHUP alone means a reload. */
    record->is_leaving |= record->command.has_exited || (record->has_terminal && !isatty(STDERR_FILENO));
    const bool has_ended = has_session_ended(record);
    if (record->has_failed || has_ended || (record->is_leaving && !record->command.is_running))
        begin_ending(record);
}

static void tick(void *ctx)
{
    struct record *record = ctx;
    const bool is_late = uv_now(record->app->loop) - record->step_ms > STEP_PATIENCE_MS;
    if (record->follow)
        gw_follow_tick(record->follow);
    else
        gw_watcher_tick(record->watcher);
    if (record->step == PREPARING)
        prepare(record, is_late);
    else if (record->step == ATTACHING)
        await_viewer(record, is_late);
    else if (record->step == RECORDING)
        supervise(record);
    /* The verdict does not wait for a command that outlives the session. */
    if (record->step == DRAINING && record->controlled && gw_follow_is_done(record->follow)) {
        record->controlled = NULL;
        gw_follow_stop(record->follow);
    }
}

static bool on_signal(void *ctx)
{
    struct record *record = ctx;
    record->is_leaving = true;
    gw_traced_end(&record->command);
    return true;
}

static bool is_done(void *ctx)
{
    const struct record *record = ctx;
    return record->step == OVER ||
           (record->step == DRAINING && !record->command.is_running &&
            (record->follow ? gw_follow_is_done(record->follow) : gw_watcher_is_done(record->watcher)));
}

/* It is followed while still empty, so that nothing in it counts as a backlog. */
static int start_folder(struct record *record, struct gw_error *err)
{
    struct gw_app *app = record->app;
    char *path = gw_trace_folder_make(app->options->control.trace_dir, record->plan.name, err);
    if (!path)
        return -1;
    snprintf(record->plan.folder, sizeof record->plan.folder, "%s", path);
    record->plan.is_started_later = app->options->control.recover; /* After its flight recorder. */
    record->plan.is_folder_temporary = !app->options->control.trace_dir;
    if (app->options->control.trace_dir)
        gw_recover_keep(app->control->recover, path);
    record->follow = gw_follow_new(&(struct gw_follow_opts){ .loop = app->loop,
                                                             .options = app->options,
                                                             .analysis = &app->analysis,
                                                             .own_source = record->source_name,
                                                             .flush_ns = 1000 * (int64_t)flush_us(&record->plan) },
                                   path);
    free(path);
    return 0;
}

static int start_relay(struct record *record, struct gw_error *err)
{
    const struct gw_control_settings *settings = &record->app->options->control;
    record->watcher = gw_watcher_new(record->app);
    if (gw_own_relay_start(&record->relay, settings->ports, settings->trace_dir, record->plan.name, err) < 0)
        return -1;
    if (settings->trace_dir)
        gw_recover_keep(record->app->control->recover, record->relay.output);
    if (!record->relay.pid)
        gw_say("using the relay on port %u, which keeps the trace", record->relay.ports[GW_PORT_LIVE]);
    return 0;
}

static int start(void *ctx, struct gw_app *app, struct gw_error *err)
{
    struct record *record = ctx;
    record->app = app;
    record->has_terminal = isatty(STDERR_FILENO);
    record->worker = app->control->worker;
    go_to(record, PREPARING);
    if (!record->worker)
        return GW_FAIL(err, "record needs the session daemon, which GAPWATCH_NO_SESSIOND forbids");
    if (app->control->survey.err.text[0])
        return GW_FAIL(err, "%s", app->control->survey.err.text);
    gw_record_plan(app->options, &record->plan, &record->user_events);
    record->source_name = gw_format("%s/%s", app->options->hostname, record->plan.name);
    return app->options->control.ports[0] ? start_relay(record, err) : start_folder(record, err);
}

static void stop(void *ctx)
{
    struct record *record = ctx;
    record->is_stopped = true;
    record->controlled = NULL;
    if (record->follow)
        gw_follow_stop(record->follow);
    if (record->watcher)
        gw_watcher_stop(record->watcher);
    gw_traced_abandon(&record->command);
    if (record->step == ATTACHING || record->step == RECORDING)
        begin_ending(record);
}

static enum gw_exit_status finish(void *ctx)
{
    struct record *record = ctx;
    const enum gw_exit_status status = record->follow    ? gw_follow_free(record->follow)
                                       : record->watcher ? gw_watcher_free(record->watcher)
                                                         : GW_EXIT_FAILED;
    if (record->step == CREATING || record->step == ENDING)
        gw_worker_wait(record->worker, END_PATIENCE_MS);
    gw_own_relay_end(&record->relay);
    if (record->plan.is_folder_temporary)
        gw_folder_remove(record->plan.folder);
    else if (record->plan.folder[0])
        gw_folder_remove_if_unused(record->plan.folder);
    return record->has_failed || record->command.has_failed ? GW_EXIT_FAILED : status;
}

enum gw_exit_status gw_record(struct gw_options *options)
{
    struct record *record = GW_NEW(struct record);
    options->until_end = true;
    const enum gw_exit_status status = gw_app_run(options, &(struct gw_work){ .ctx = record,
                                                                              .start = start,
                                                                              .tick = tick,
                                                                              .is_done = is_done,
                                                                              .stop = stop,
                                                                              .finish = finish,
                                                                              .on_signal = on_signal,
                                                                              .judges_when_interrupted = true });
    if (record->step == CREATING || record->step == ENDING) {
        gw_say("the session daemon does not answer; the session %s will be destroyed once it does", record->plan.name);
        return GW_EXIT_FAILED; /* NOLINT(clang-analyzer-unix.Malloc): the worker still has it. */
    }
    free(record->user_events.at);
    free(record->source_name);
    free(record);
    return status;
}
