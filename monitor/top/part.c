#include "monitor/top/top.h"

static const struct gw_command commands[] = {
    { "top", "URL", "Show loss, threads and alerts in the terminal.",
      "URL is the address of \"gapwatch watch --listen\" or \"gapwatch serve\": http://HOST:PORT, or a port on this\n"
      "host. Press ? for the keys, and q to leave.\n\n",
      GW_FOR_TOP, gw_top },
    { 0 },
};

static int set_source(struct gw_options *options, const char *value, struct gw_error *err)
{
    options->top.source = value;
    return value[0] ? 0 : GW_FAIL(err, "the name is empty");
}

static int set_token_file(struct gw_options *options, const char *value, struct gw_error *err)
{
    (void)err;
    options->top.token_path = value;
    return 0;
}

static int parse_period(const char *value, int64_t *ns, struct gw_error *err)
{
    if (gw_parse_duration(value, ns, err) < 0)
        return -1;
    return *ns >= 100 * GW_NS_PER_MS ? 0 : GW_FAIL(err, "\"%s\" is less than 100ms", value);
}

static int set_last(struct gw_options *options, const char *value, struct gw_error *err)
{
    return parse_period(value, &options->top.last_ns, err);
}

static int set_refresh(struct gw_options *options, const char *value, struct gw_error *err)
{
    return parse_period(value, &options->top.refresh_ns, err);
}

static const struct gw_option table[] = {
    { "source", "NAME", GW_FOR_TOP, "show this hostname/session, and not the one that fares worst", set_source },
    { "last", "DURATION", GW_FOR_TOP, "the stretch that rates and threads cover (1m)", set_last },
    { "refresh", "DURATION", GW_FOR_TOP, "the pause between two updates (1s)", set_refresh },
    { "token-file", "FILE", GW_FOR_TOP, "the server's token; also $GAPWATCH_TOKEN", set_token_file },
    { 0 },
};

static void init_settings(struct gw_options *options)
{
    options->top = (struct gw_top_settings){ .last_ns = 60 * GW_NS_PER_S, .refresh_ns = GW_NS_PER_S };
}

const struct gw_part gw_top_part = { .commands = commands, .options = table, .init_settings = init_settings };
