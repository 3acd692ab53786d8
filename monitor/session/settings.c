#include "monitor/session/settings.h"

#include "monitor/advice/flow.h"
#include "monitor/settings/spelling.h"
#include "transport/control/survey.h"
#include "transport/ctf/decoder.h"

#include <stdlib.h>
#include <string.h>

#define TIMER_US_MIN 1000
#define TIMER_US_MAX 60000000

static int check_name(const char *value, struct gw_error *err)
{
    const size_t len = strlen(value);
    return len && len < GW_LTTNG_NAME_BYTES - 1 ? 0 : GW_FAIL(err, "a name has 1 to %d bytes", GW_LTTNG_NAME_BYTES - 2);
}

static int set_name(void *name, const char *value, struct gw_error *err)
{
    return check_name(*(const char **)name = value, err);
}

static int set_statedump_interval(void *ctx, const char *value, struct gw_error *err)
{
    struct gw_control_settings *settings = ctx;
    if (gw_parse_duration(value, &settings->statedump_interval_ns, err) < 0)
        return -1;
    return settings->statedump_interval_ns >= GW_NS_PER_S ? 0 : GW_FAIL(err, "%s is less than 1s", value);
}

static int set_recover(void *ctx, const char *value, struct gw_error *err)
{
    static const char *const modes[] = { "none", "scheduler", "all" };
    struct gw_control_settings *settings = ctx;
    for (settings->recover = 0; settings->recover < GW_COUNT(modes); settings->recover++)
        if (gw_spelling_is(value, modes[settings->recover]))
            return 0;
    return GW_FAIL(err, "\"%s\" is not scheduler, all or none", value);
}

static int set_session(void *ctx, const char *value, struct gw_error *err)
{
    struct gw_control_settings *settings = ctx;
    if (strchr(value, '/'))
        return GW_FAIL(err, "a session's name cannot have a slash");
    return check_name(settings->session = value, err);
}

static int add_user_events(void *ctx, const char *value, struct gw_error *err)
{
    struct gw_control_settings *settings = ctx;
    if (strchr(value, ','))
        return GW_FAIL(err, "\"%s\" is a list; give the option once for each pattern", value);
    return check_name(*GW_PUSH(settings->user_events) = value, err);
}

static int set_trace_dir(void *ctx, const char *value, struct gw_error *err)
{
    struct gw_control_settings *settings = ctx;
    settings->trace_dir = value;
    return value[0] ? 0 : GW_FAIL(err, "it needs a folder");
}

static int set_ports(void *ctx, const char *value, struct gw_error *err)
{
    struct gw_control_settings *settings = ctx;
    uint16_t *ports = settings->ports;
    char *end = NULL;
    for (size_t i = 0; i < GW_PORT_COUNT; i++) {
        const long port = strtol(end ? end + 1 : value, &end, 10);
        ports[i] = (uint16_t)port;
        if (port < 1 || port > UINT16_MAX || *end != (i + 1 < GW_PORT_COUNT ? ',' : '\0') ||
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

static int set_subbuf_size(void *ctx, const char *value, struct gw_error *err)
{
    struct gw_control_settings *settings = ctx;
    if (gw_parse_size(value, &settings->subbuf_bytes, err) < 0)
        return -1;
    return check_power(settings->subbuf_bytes, GW_PAGE_BYTES, value, err);
}

static int set_subbuf_count(void *ctx, const char *value, struct gw_error *err)
{
    struct gw_control_settings *settings = ctx;
    if (gw_parse_count(value, 0, UINT64_MAX, &settings->subbuf_count, err) < 0)
        return -1;
    return check_power(settings->subbuf_count, 2, value, err);
}

#define FIELD(member) GW_PLAIN_OPTION(struct gw_control_settings, member)
#define TIMER(member) GW_COUNT_OPTION(struct gw_control_settings, member, TIMER_US_MIN, TIMER_US_MAX)
#define MEMBER(member, function) GW_OPTION(struct gw_control_settings, member, function)

static const struct gw_option table[] = {
    { "counters", "", GW_FOR_WATCH, "poll the counters of local sessions, all or those named; needs no relay",
      FIELD(counters), "sessiond.counters" },
    { "compare-counters", "", GW_FOR_LIVE, "also ask the daemon for its counters; it then waits for its consumer",
      FIELD(compares_counters), "sessiond.compare_counters" },
    { "no-sessiond", "", GW_FOR_WATCH, "never talk to the local session daemon", FIELD(without_daemon),
      "sessiond.ignore" },
    { "tracing-group", "NAME", GW_FOR_LIVE | GW_FOR_RESIZE, "the group that may use root's session daemon (tracing)",
      MEMBER(group, set_name), "sessiond.group" },
    { "regenerate-statedump", "", GW_FOR_LIVE, "after a loss in a local session, ask for a new state dump",
      FIELD(regenerates_statedump), "sessiond.regenerate_statedump" },
    { "statedump-interval", "TIME", GW_FOR_LIVE, "at most this often (60s)", set_statedump_interval,
      "sessiond.statedump_interval" },
    { "recover", "scheduler|all|none", GW_FOR_LIVE, "get lost events back from a flight recorder (none)", set_recover,
      "sessiond.recover" },
    { "recover-memory", "SIZE", GW_FOR_LIVE, "the most that all recorders take together (256M)", FIELD(recover_bytes),
      "sessiond.recover_memory" },
    { "auto-resize", "MAX", GW_FOR_LIVE,
      "after repeated loss, enlarge a local session's buffers, to at most this in all", FIELD(auto_resize_bytes),
      "sessiond.auto_resize" },
    { "session", "NAME", GW_FOR_RECORD, "call the session this (gapwatch-PID)", set_session },
    { "userspace", "PATTERN", GW_FOR_RECORD, "also trace these user-space events", add_user_events, NULL, true },
    { "no-kernel", "", GW_FOR_RECORD, "trace only user space: all of it, unless events are named",
      FIELD(without_kernel) },
    { "no-syscalls", "", GW_FOR_RECORD, "leave out system calls", FIELD(without_syscalls) },
    { "trace-dir", "DIR", GW_FOR_RECORD, "keep the trace here", set_trace_dir },
    { "trace-size", "SIZE", GW_FOR_RECORD, "keep only about this much of it, the newest (1G)", FIELD(disk_bytes) },
    { "relay-ports", "C,D,L", GW_FOR_RECORD,
      "record through a relay on these loopback ports, which every local user can read", set_ports },
    { "subbuf-size", "SIZE", GW_FOR_RECORD, "of each sub-buffer (512k)", set_subbuf_size },
    { "num-subbuf", "COUNT", GW_FOR_RECORD, "for each channel and CPU (8)", set_subbuf_count },
    { "read-timer", "MICROSECONDS", GW_FOR_RECORD, "how often buffers are emptied (50000 for the kernel)",
      TIMER(read_timer_us) },
    { "live", "MICROSECONDS", GW_FOR_RECORD, "how often they are flushed (250000)", TIMER(live_timer_us) },
    { "channel", "NAME", GW_FOR_RESIZE, "change only this channel", MEMBER(channel, set_name) },
    { "subbuf-size", "SIZE", GW_FOR_RESIZE, "the least size of a sub-buffer", set_subbuf_size },
    { "num-subbuf", "COUNT", GW_FOR_RESIZE, "the least number for each CPU", set_subbuf_count },
    { "read-timer", "MICROSECONDS", GW_FOR_RESIZE, "how often buffers are emptied", TIMER(read_timer_us) },
    { "live", "MICROSECONDS", GW_FOR_RESIZE, "the live timer", TIMER(live_timer_us) },
    { 0 },
};

static void init(void *ctx, enum gw_command_bit command)
{
    struct gw_control_settings *settings = ctx;
    settings->statedump_interval_ns = 60 * GW_NS_PER_S;
    settings->recover_bytes = UINT64_C(256) << 20;
    settings->disk_bytes = GW_BIT(30);
    settings->live_timer_us = command == GW_FOR_RESIZE ? 0 : 250000;
}

static void fini(void *ctx)
{
    struct gw_control_settings *settings = ctx;
    free(settings->user_events.at);
}

const struct gw_declaration gw_control_declaration = { .options = table, .init = init, .fini = fini };
