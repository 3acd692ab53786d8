#include "monitor/fleet/settings.h"

#include "monitor/fleet/bus.h"

#include <stdlib.h>

#define HEARTBEAT_MS_DEFAULT 15000

static int set_urls(void *urls, const char *value, struct gw_error *err)
{
    return gw_bus_check_urls(*(const char **)urls = value, err);
}

static int set_host(void *ctx, const char *value, struct gw_error *err)
{
    struct gw_fleet_settings *settings = ctx;
    settings->host = value;
    return gw_host_is_valid(value)
               ? 0
               : GW_FAIL(err, "\"%.300s\" is not up to %d letters, digits, - and _, with single dots between", value,
                         GW_HOST_BYTES_MAX);
}

static int set_heartbeat(void *ctx, const char *value, struct gw_error *err)
{
    struct gw_fleet_settings *settings = ctx;
    int64_t ns;
    if (gw_parse_duration(value, &ns, err) < 0)
        return -1;
    if (ns < GW_HEARTBEAT_MS_MIN * GW_NS_PER_MS || ns > GW_HEARTBEAT_MS_MAX * GW_NS_PER_MS)
        return GW_FAIL(err, "%s is not from 100ms to 1h", value);
    settings->heartbeat_ms = (uint32_t)(ns / GW_NS_PER_MS);
    return 0;
}

static int set_share(void *ctx, const char *value, struct gw_error *err)
{
    struct gw_fleet_settings *settings = ctx;
    char *end;
    const long share = strtol(value, &end, 10), shares = *end == '/' ? strtol(end + 1, &end, 10) : 0;
    if (*end || share < 1 || share > shares)
        return GW_FAIL(err, "\"%s\" is not K/N with K from 1 to N, as in 1/4", value);
    if (GW_SHARES_MAX % shares)
        return GW_FAIL(err, "the hosts cannot be split in %ld; take a number that divides %d, such as 2 to 6, 8 or 10",
                       shares, GW_SHARES_MAX);
    settings->share = (unsigned)share - 1;
    settings->shares = (unsigned)shares;
    return 0;
}

#define FIELD(member) GW_PLAIN_OPTION(struct gw_fleet_settings, member)
#define MEMBER(member, function) GW_OPTION(struct gw_fleet_settings, member, function)

static const struct gw_option table[] = {
    { "publish", "URL", GW_FOR_LIVE, "send gaps, alerts and totals to NATS, for collect", MEMBER(publish_url, set_urls),
      "fleet.publish" },
    { "publish-timeline", "PATTERN", GW_FOR_LIVE, "also send the timelines of these sources: 'db1/*'", FIELD(timelines),
      "fleet.timelines", true },
    { "host-name", "NAME", GW_FOR_LIVE, "this host's name on the bus (the machine's)", set_host, "fleet.host_name" },
    { "heartbeat", "TIME", GW_FOR_LIVE, "how often an idle host speaks; it is missed after four (15s)", set_heartbeat,
      "fleet.heartbeat" },
    { "bus", "URL", GW_FOR_COLLECT, "the same as the operand", MEMBER(collect_url, set_urls), "fleet.collect" },
    { "share", "K/N", GW_FOR_COLLECT, "take the Kth of N shares of the hosts (1/1)", set_share, "fleet.share" },
    { "bus-ca", "FILE", GW_FOR_SERVICES, "use TLS, and trust these certificates", FIELD(ca_path), "fleet.ca" },
    { "bus-cert", "FILE", GW_FOR_SERVICES, "use TLS, and show this certificate", FIELD(cert_path), "fleet.cert" },
    { "bus-key", "FILE", GW_FOR_SERVICES, "its private key, if that is apart", FIELD(key_path), "fleet.key" },
    { "bus-credentials", "FILE", GW_FOR_SERVICES, "log in with a NATS .creds file", FIELD(credentials_path),
      "fleet.credentials" },
    { "bus-password-file", "FILE", GW_FOR_SERVICES, "log in with the USER:PASSWORD in a file", FIELD(password_path),
      "fleet.password_file" },
    { "bus-token-file", "FILE", GW_FOR_SERVICES, "log in with the token in a file", FIELD(token_path),
      "fleet.token_file" },
    { 0 },
};

static void init(void *ctx, enum gw_command_bit command)
{
    (void)command;
    struct gw_fleet_settings *settings = ctx;
    settings->heartbeat_ms = HEARTBEAT_MS_DEFAULT;
    settings->shares = 1;
}

const struct gw_declaration gw_fleet_declaration = { .options = table, .init = init };
