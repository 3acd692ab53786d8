#include "monitor/top/settings.h"

static int set_source(void *ctx, const char *value, struct gw_error *err)
{
    struct gw_top_settings *settings = ctx;
    settings->source = value;
    return value[0] ? 0 : GW_FAIL(err, "the name is empty");
}

static int set_period(void *member, const char *value, struct gw_error *err)
{
    int64_t *ns = member;
    if (gw_parse_duration(value, ns, err) < 0)
        return -1;
    return *ns >= 100 * GW_NS_PER_MS ? 0 : GW_FAIL(err, "\"%s\" is less than 100ms", value);
}

#define FIELD(member) GW_PLAIN_OPTION(struct gw_top_settings, member)
#define MEMBER(member, function) GW_OPTION(struct gw_top_settings, member, function)

static const struct gw_option table[] = {
    { "source", "NAME", GW_FOR_TOP, "show this hostname/session, and not the one that fares worst", set_source },
    { "last", "DURATION", GW_FOR_TOP, "the stretch that rates and threads cover (1m)", MEMBER(last_ns, set_period) },
    { "refresh", "DURATION", GW_FOR_TOP, "the pause between two updates (1s)", MEMBER(refresh_ns, set_period) },
    { "token-file", "FILE", GW_FOR_TOP, "the server's token; also $GAPWATCH_TOKEN", FIELD(token_path) },
    { 0 },
};

static void init(void *ctx, enum gw_command_bit command)
{
    (void)command;
    struct gw_top_settings *settings = ctx;
    settings->last_ns = 60 * GW_NS_PER_S;
    settings->refresh_ns = GW_NS_PER_S;
}

const struct gw_declaration gw_top_declaration = { .options = table, .init = init };
