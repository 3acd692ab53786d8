/* Advice, `record`, and the link to a local session daemon. */
#include "monitor/alert/service.h"
#include "monitor/session/commands.h"
#include "monitor/session/service.h"

#include <stdlib.h>

#define SHUTDOWN_PATIENCE_MS 3000
#define TIMER_US_MAX 60000000

static const struct gw_command commands[] = {
    { "record", "[-- COMMAND]", "Trace this host, or a command, and watch the trace.",
      "It creates a session that writes to a private folder, and follows that. When the command ends, or at Ctrl-C, "
      "it\n"
      "removes what it made. It traces the kernel's scheduler, interrupts and system calls, and the user-space events\n"
      "of --userspace and of each --model.\n\n",
      GW_FOR_RECORD, gw_record },
    { 0 },
};

#define FLAG(function, member)                                                               \
    static int function(struct gw_options *options, const char *value, struct gw_error *err) \
    {                                                                                        \
        (void)value, (void)err;                                                              \
        options->control.member = true;                                                      \
        return 0;                                                                            \
    }

FLAG(set_no_sessiond, without_daemon)
FLAG(set_counters, counters)
FLAG(set_compare_counters, compares_counters)
FLAG(set_regenerate, regenerates_statedump)
FLAG(set_no_kernel, without_kernel)
FLAG(set_no_syscalls, without_syscalls)

static int check_name(const char *value, struct gw_error *err)
{
    const size_t len = strlen(value);
    return len && len < GW_LTTNG_NAME_BYTES - 1 ? 0 : GW_FAIL(err, "a name has 1 to %d bytes", GW_LTTNG_NAME_BYTES - 2);
}

static int set_group(struct gw_options *options, const char *value, struct gw_error *err)
{
    return check_name(options->control.group = value, err);
}

static int set_statedump_interval(struct gw_options *options, const char *value, struct gw_error *err)
{
    if (gw_parse_duration(value, &options->control.statedump_interval_ns, err) < 0)
        return -1;
    return options->control.statedump_interval_ns >= GW_NS_PER_S ? 0 : GW_FAIL(err, "%s is less than 1s", value);
}

static int set_session(struct gw_options *options, const char *value, struct gw_error *err)
{
    if (strchr(value, '/'))
        return GW_FAIL(err, "a session's name cannot have a slash");
    return check_name(options->control.session = value, err);
}

static int add_user_events(struct gw_options *options, const char *value, struct gw_error *err)
{
    if (strchr(value, ','))
        return GW_FAIL(err, "\"%s\" is a list; give the option once for each pattern", value);
    return check_name(*GW_PUSH(options->control.user_events) = value, err);
}

static int set_trace_dir(struct gw_options *options, const char *value, struct gw_error *err)
{
    options->control.trace_dir = value;
    return value[0] ? 0 : GW_FAIL(err, "it needs a folder");
}

static int set_trace_size(struct gw_options *options, const char *value, struct gw_error *err)
{
    return gw_parse_size(value, &options->control.disk_bytes, err);
}

static int set_ports(struct gw_options *options, const char *value, struct gw_error *err)
{
    uint16_t *ports = options->control.ports;
    char *end = NULL;
    for (size_t i = 0; i < 3; i++) {
        const long port = strtol(end ? end + 1 : value, &end, 10);
        ports[i] = (uint16_t)port;
        if (port < 1 || port > UINT16_MAX || *end != (i < 2 ? ',' : '\0') ||
            (i && (port == ports[0] || port == ports[i - 1])))
            return GW_FAIL(err, "\"%s\" is not three different ports, as in 5342,5343,5344", value);
    }
    return 0;
}

static int check_power(uint64_t number, uint64_t min, const char *value, struct gw_error *err)
{
    if (number >= min && number <= GW_PACKET_BYTES_MAX && number == gw_power_of_two(number))
        return 0;
    return GW_FAIL(err, "%s is not a power of two from %u to 2^30", value, (unsigned)min);
}

static int set_subbuf_size(struct gw_options *options, const char *value, struct gw_error *err)
{
    if (gw_parse_size(value, &options->control.subbuf_bytes, err) < 0)
        return -1;
    return check_power(options->control.subbuf_bytes, GW_PAGE_BYTES, value, err);
}

static int set_subbuf_count(struct gw_options *options, const char *value, struct gw_error *err)
{
    if (gw_parse_count(value, 0, UINT64_MAX, &options->control.subbuf_count, err) < 0)
        return -1;
    return check_power(options->control.subbuf_count, 2, value, err);
}

static int set_read_timer(struct gw_options *options, const char *value, struct gw_error *err)
{
    return gw_parse_count(value, 1000, TIMER_US_MAX, &options->control.read_timer_us, err);
}

static int set_live_timer(struct gw_options *options, const char *value, struct gw_error *err)
{
    return gw_parse_count(value, 1000, TIMER_US_MAX, &options->control.live_timer_us, err);
}

static const struct gw_option table[] = {
    { "counters", "", GW_FOR_WATCH, "poll the counters of local sessions, all or those named; needs no relay",
      set_counters, "sessiond.counters" },
    { "compare-counters", "", GW_FOR_LIVE, "also ask the daemon for its counters; it then waits for its consumer",
      set_compare_counters, "sessiond.compare_counters" },
    { "no-sessiond", "", GW_FOR_WATCH, "never talk to the local session daemon", set_no_sessiond, "sessiond.ignore" },
    { "tracing-group", "NAME", GW_FOR_LIVE, "the group that may use root's session daemon (tracing)", set_group,
      "sessiond.group" },
    { "regenerate-statedump", "", GW_FOR_LIVE, "after a loss in a local session, ask for a new state dump",
      set_regenerate, "sessiond.regenerate_statedump" },
    { "statedump-interval", "TIME", GW_FOR_LIVE, "at most this often (60s)", set_statedump_interval,
      "sessiond.statedump_interval" },
    { "session", "NAME", GW_FOR_RECORD, "call the session this (gapwatch-PID)", set_session },
    { "userspace", "PATTERN", GW_FOR_RECORD, "also trace these user-space events", add_user_events, NULL, true },
    { "no-kernel", "", GW_FOR_RECORD, "trace only user space: all of it, unless events are named", set_no_kernel },
    { "no-syscalls", "", GW_FOR_RECORD, "leave out system calls", set_no_syscalls },
    { "trace-dir", "DIR", GW_FOR_RECORD, "keep the trace here", set_trace_dir },
    { "trace-size", "SIZE", GW_FOR_RECORD, "keep only about this much of it, the newest (1G)", set_trace_size },
    { "relay-ports", "C,D,L", GW_FOR_RECORD,
      "record through a relay on these loopback ports, which every local user can read", set_ports },
    { "subbuf-size", "SIZE", GW_FOR_RECORD, "of each sub-buffer (512k)", set_subbuf_size },
    { "num-subbuf", "COUNT", GW_FOR_RECORD, "for each channel and CPU (8)", set_subbuf_count },
    { "read-timer", "MICROSECONDS", GW_FOR_RECORD, "how often buffers are emptied (50000 for the kernel)",
      set_read_timer },
    { "live", "MICROSECONDS", GW_FOR_RECORD, "how often they are flushed (250000)", set_live_timer },
    { 0 },
};

static void init_settings(struct gw_options *options)
{
    options->control.statedump_interval_ns = 60 * GW_NS_PER_S;
    options->control.disk_bytes = GW_BIT(30);
    options->control.live_timer_us = 250000;
}

static int check_settings(struct gw_options *options, struct gw_error *err)
{
    if (!options->control.counters || options->command == GW_FOR_RECORD)
        return 0;
    if (options->control.without_daemon)
        return GW_FAIL(err, "--counters needs the session daemon, which --no-sessiond forbids");
    if (!options->operands.len)
        *GW_PUSH(options->operands) = "*";
    return 0;
}

static void fini_settings(struct gw_options *options)
{
    free(options->control.user_events.at);
}

static int start(struct gw_app *app, struct gw_error *err)
{
    const struct gw_options *options = app->options;
    if (!(options->command & GW_FOR_ANALYSES))
        return 0;
    struct gw_control_service *service = app->control = GW_NEW(struct gw_control_service);
    service->app = app;
    gw_control_observe(service);
    const char *forbidden = getenv("GAPWATCH_NO_SESSIOND");
    if (!(options->command & GW_FOR_LIVE) || (options->control.without_daemon && options->command == GW_FOR_WATCH) ||
        (forbidden && forbidden[0]))
        return 0;
    if (!(service->worker = gw_worker_new(app->loop, options->control.group, err)))
        return -1;
    gw_metrics_add_writer(app, gw_local_write_metrics, service);
    gw_link_to_daemon(service);
    return 0;
}

static void tick(struct gw_app *app, uint64_t now_ms)
{
    if (!app->control)
        return;
    gw_control_tick(app->control, now_ms);
    if (app->control->link)
        gw_daemon_tick(app->control, now_ms);
}

static void stop(struct gw_app *app)
{
    if (!app->control || !app->control->link)
        return;
    gw_daemon_unlink(app->control);
    gw_worker_close(app->control->worker);
}

static bool finish(struct gw_app *app)
{
    struct gw_control_service *service = app->control;
    if (!service)
        return true;
    if (service->worker && gw_worker_wait(service->worker, SHUTDOWN_PATIENCE_MS))
        gw_worker_free(service->worker);
    else if (service->worker)
        gw_say("the session daemon does not answer; gapwatch's triggers will be removed once it does");
    gw_local_survey_fini(&service->survey);
    gw_control_forget(service);
    free(service);
    app->control = NULL;
    return true;
}

const struct gw_part gw_control_part = { .commands = commands,
                                         .options = table,
                                         .init_settings = init_settings,
                                         .check_settings = check_settings,
                                         .fini_settings = fini_settings,
                                         .start = start,
                                         .tick = tick,
                                         .stop = stop,
                                         .finish = finish };
