/* The options of --publish and collect. */
#include "monitor/fleet/bus.h"
#include "monitor/fleet/collect.h"
#include "monitor/fleet/publish.h"

#include <stdlib.h>

#define HEARTBEAT_MS_DEFAULT 15000
#define FINDINGS (1U << GW_OUT_SOURCE | 1U << GW_OUT_GAP | 1U << GW_OUT_ALERT | 1U << GW_OUT_SUMMARY)

static const struct gw_command commands[] = {
    { "collect", "[URL]", "Gather what many hosts publish into one store.",
      "URL is nats://HOST[:PORT] or tls://HOST[:PORT], or several servers with commas between.\n"
      "Each host runs \"gapwatch watch --store PATH --publish URL\".\n\n",
      GW_FOR_COLLECT, gw_collect },
    { 0 },
};

static int set_publish(struct gw_options *options, const char *value, struct gw_error *err)
{
    options->fleet.publish_url = value;
    return gw_bus_check_urls(value, err);
}

static int set_collect(struct gw_options *options, const char *value, struct gw_error *err)
{
    options->fleet.collect_url = value;
    return gw_bus_check_urls(value, err);
}

static int add_timeline(struct gw_options *options, const char *value, struct gw_error *err)
{
    (void)err;
    *GW_PUSH(options->fleet.timelines) = value;
    return 0;
}

static int set_host(struct gw_options *options, const char *value, struct gw_error *err)
{
    options->fleet.host = value;
    return gw_host_is_valid(value)
               ? 0
               : GW_FAIL(err, "\"%.300s\" is not up to %d letters, digits, - and _, with single dots between", value,
                         GW_HOST_BYTES_MAX);
}

static int set_heartbeat(struct gw_options *options, const char *value, struct gw_error *err)
{
    int64_t ns;
    if (gw_parse_duration(value, &ns, err) < 0)
        return -1;
    if (ns < GW_HEARTBEAT_MS_MIN * GW_NS_PER_MS || ns > GW_HEARTBEAT_MS_MAX * GW_NS_PER_MS)
        return GW_FAIL(err, "%s is not from 100ms to 1h", value);
    options->fleet.heartbeat_ms = (uint32_t)(ns / GW_NS_PER_MS);
    return 0;
}

static int set_share(struct gw_options *options, const char *value, struct gw_error *err)
{
    char *end;
    const long share = strtol(value, &end, 10), shares = *end == '/' ? strtol(end + 1, &end, 10) : 0;
    if (*end || share < 1 || share > shares)
        return GW_FAIL(err, "\"%s\" is not K/N with K from 1 to N, as in 1/4", value);
    if (GW_SHARES_MAX % shares)
        return GW_FAIL(err, "the hosts cannot be split in %ld; take a number that divides %d, such as 2 to 6, 8 or 10",
                       shares, GW_SHARES_MAX);
    options->fleet.share = (unsigned)share - 1;
    options->fleet.shares = (unsigned)shares;
    return 0;
}

#define PATH_SETTER(name)                                                                      \
    static int set_##name(struct gw_options *options, const char *value, struct gw_error *err) \
    {                                                                                          \
        (void)err;                                                                             \
        options->fleet.name##_path = value;                                                    \
        return 0;                                                                              \
    }

PATH_SETTER(ca)
PATH_SETTER(cert)
PATH_SETTER(key)
PATH_SETTER(credentials)
PATH_SETTER(password)
PATH_SETTER(token)

static const struct gw_option table[] = {
    { "publish", "URL", GW_FOR_LIVE, "send gaps, alerts and totals to NATS, for collect", set_publish,
      "fleet.publish" },
    { "publish-timeline", "PATTERN", GW_FOR_LIVE, "also send the timelines of these sources: 'db1/*'", add_timeline,
      "fleet.timelines", true },
    { "host-name", "NAME", GW_FOR_LIVE, "this host's name on the bus (the machine's)", set_host, "fleet.host_name" },
    { "heartbeat", "TIME", GW_FOR_LIVE, "how often an idle host speaks; it is missed after four (15s)", set_heartbeat,
      "fleet.heartbeat" },
    { "bus", "URL", GW_FOR_COLLECT, "the same as the operand", set_collect, "fleet.collect" },
    { "share", "K/N", GW_FOR_COLLECT, "take the Kth of N shares of the hosts (1/1)", set_share, "fleet.share" },
    { "bus-ca", "FILE", GW_FOR_SERVICES, "use TLS, and trust these certificates", set_ca, "fleet.ca" },
    { "bus-cert", "FILE", GW_FOR_SERVICES, "use TLS, and show this certificate", set_cert, "fleet.cert" },
    { "bus-key", "FILE", GW_FOR_SERVICES, "its private key, if that is apart", set_key, "fleet.key" },
    { "bus-credentials", "FILE", GW_FOR_SERVICES, "log in with a NATS .creds file", set_credentials,
      "fleet.credentials" },
    { "bus-password-file", "FILE", GW_FOR_SERVICES, "log in with the USER:PASSWORD in a file", set_password,
      "fleet.password_file" },
    { "bus-token-file", "FILE", GW_FOR_SERVICES, "log in with the token in a file", set_token, "fleet.token_file" },
    { 0 },
};

static void init_settings(struct gw_options *options)
{
    options->fleet = (struct gw_fleet_settings){ .heartbeat_ms = HEARTBEAT_MS_DEFAULT, .shares = 1 };
}

static int check_collect(struct gw_options *options, struct gw_error *err)
{
    if (options->operands.len > 1)
        return GW_FAIL(err, "collect reads one bus; put commas between the URLs of its servers");
    if (options->operands.len && set_collect(options, options->operands.at[0], err) < 0)
        return -1;
    return options->fleet.collect_url && options->store.path
               ? 0
               : GW_FAIL(err, "usage: gapwatch collect URL --store PATH; --help says more");
}

static int check_settings(struct gw_options *options, struct gw_error *err)
{
    const struct gw_fleet_settings *settings = &options->fleet;
    if (!!settings->credentials_path + !!settings->password_path + !!settings->token_path > 1)
        return GW_FAIL(err, "log in to the bus in one way: with credentials, a password or a token");
    if (settings->key_path && !settings->cert_path)
        return GW_FAIL(err, "--bus-key needs --bus-cert");
    if (options->command == GW_FOR_COLLECT)
        return check_collect(options, err);
    if (!settings->publish_url)
        return settings->timelines.len ? GW_FAIL(err, "--publish-timeline needs --publish") : 0;
    options->store.spool_records = settings->timelines.len ? GW_ALL_RECORDS : FINDINGS;
    options->store.spool_sources = settings->timelines.at;
    options->store.spool_source_count = settings->timelines.len;
    return options->store.path ? 0 : GW_FAIL(err, "--publish needs --store, where batches wait while the bus is away");
}

static void fini_settings(struct gw_options *options)
{
    free(options->fleet.timelines.at);
}

const struct gw_part gw_fleet_part = { .commands = commands,
                                       .options = table,
                                       .init_settings = init_settings,
                                       .check_settings = check_settings,
                                       .fini_settings = fini_settings,
                                       .start = gw_publish_start,
                                       .tick = gw_publish_tick,
                                       .finish = gw_publish_finish };
