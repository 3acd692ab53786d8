/* --publish. */
#include "monitor/app/app.h"
#include "monitor/fleet/bus.h"
#include "monitor/fleet/publish.h"

#define FINDINGS (1U << GW_OUT_SOURCE | 1U << GW_OUT_GAP | 1U << GW_OUT_ALERT | 1U << GW_OUT_SUMMARY)

static int check_collect(struct gw_options *options, struct gw_error *err)
{
    if (options->args.operands.len > 1)
        return GW_FAIL(err, "collect reads one bus; put commas between the URLs of its servers");
    if (options->args.operands.len &&
        gw_bus_check_urls(options->fleet.collect_url = options->args.operands.at[0], err) < 0)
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
    if (options->args.command == GW_FOR_COLLECT)
        return check_collect(options, err);
    if (!settings->publish_url)
        return settings->timelines.len ? GW_FAIL(err, "--publish-timeline needs --publish") : 0;
    options->store.spool_records = settings->timelines.len ? GW_ALL_RECORDS : FINDINGS;
    options->store.spool_sources = settings->timelines.at;
    options->store.spool_source_count = settings->timelines.len;
    return options->store.path ? 0 : GW_FAIL(err, "--publish needs --store, where batches wait while the bus is away");
}

static int start(struct gw_app *app, struct gw_error *err)
{
    const struct gw_fleet_opts opts = { &app->options->fleet, app->store, app->alerts, &app->subscribers };
    if (!opts.settings->publish_url || !(app->options->args.command & GW_FOR_LIVE))
        return 0;
    return gw_publish_start(&app->fleet, &opts, err);
}

static void tick(struct gw_app *app, uint64_t now_ms)
{
    (void)now_ms;
    if (app->fleet)
        gw_publish_tick(app->fleet);
}

static bool finish(struct gw_app *app)
{
    if (app->fleet)
        gw_publish_finish(app->fleet, gw_app_deadline_ms(app));
    app->fleet = NULL;
    return true;
}

const struct gw_part gw_fleet_part = {
    .check_settings = check_settings, .start = start, .tick = tick, .finish = finish
};
