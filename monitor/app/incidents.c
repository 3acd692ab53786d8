/* The raw trace around each alert. */
#include "monitor/incidents/incidents.h"
#include "monitor/app/app.h"

static int check_settings(struct gw_options *options, struct gw_error *err)
{
    if (options->incidents.folder &&
        (options->uses_babeltrace || (options->control.counters && options->args.command == GW_FOR_WATCH)))
        return GW_FAIL(err, "--incidents needs the packets, which %s does not read",
                       options->uses_babeltrace ? "--reader babeltrace" : "--counters");
    return 0;
}

static int start(struct gw_app *app, struct gw_error *err)
{
    const struct gw_options *options = app->options;
    if (!options->incidents.folder || !(options->args.command & GW_FOR_ANALYSES))
        return 0;
    app->incidents = gw_incidents_new(&options->incidents, &app->analysis, !app->loop, err);
    return app->incidents ? 0 : -1;
}

static void tick(struct gw_app *app, uint64_t now_ms)
{
    if (app->incidents)
        gw_incidents_tick(app->incidents, now_ms);
}

static bool finish(struct gw_app *app)
{
    return !app->incidents || gw_incidents_finish(app->incidents, gw_app_deadline_ms(app));
}

const struct gw_part gw_incidents_part = {
    .check_settings = check_settings, .start = start, .tick = tick, .finish = finish
};
