/* The web server of --listen and `serve`. */
#include "monitor/alert/outputs.h"
#include "monitor/analysis/presence.h"
#include "monitor/app/app.h"
#include "monitor/session/service.h"
#include "monitor/store/service.h"
#include "monitor/web/api/api.h"
#include "monitor/web/server.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

static int check_settings(struct gw_options *options, struct gw_error *err)
{
    options->store.is_wanted |= options->web.listen && options->args.command & GW_FOR_SERVICES;
    return gw_web_settings_check(&options->web, options->args.command, err);
}

/* Another process may be writing the store, through its write-ahead log. */
static uint64_t version_on_disk(const char *path)
{
    uint64_t version = 0;
    for (int is_log = 0; is_log < 2; is_log++) {
        char *name = gw_format("%s%s", path, is_log ? "-wal" : "");
        struct stat status;
        if (stat(name, &status) == 0)
            version = gw_hash(gw_hash(version, (uint64_t)status.st_mtim.tv_sec), (uint64_t)status.st_mtim.tv_nsec);
        free(name);
    }
    return version;
}

static int start(struct gw_app *app, struct gw_error *err)
{
    const struct gw_options *options = app->options;
    if (!options->web.listen || !(options->args.command & (GW_FOR_SERVICES | GW_FOR_SERVE)))
        return 0;
    struct gw_web_service *web = app->web = GW_NEW(struct gw_web_service);
    web->settings = &options->web;
    web->is_live = options->args.command != GW_FOR_SERVE;
    web->store_fd = web->is_live ? -1 : open(options->args.operands.at[0], O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (web->is_live) {
        app->presence = web->presence = gw_presence_new(options->args.command == GW_FOR_COLLECT);
        gw_presence_update(web->presence, &app->analysis);
    }
    gw_mailbox_init(&web->mailbox);
    gw_feed_init(&web->feed);
    gw_subscribe(&app->subscribers,
                 &(struct gw_subscriber){ 1U << GW_OUT_GAP | 1U << GW_OUT_ALERT, &web->feed, gw_feed_on_record });
    gw_readers_init(&web->readers, web->is_live ? gw_store_path(app->store) : options->args.operands.at[0]);
    struct gw_store_reader *reader = gw_readers_take(&web->readers, err);
    if (!reader)
        return -1;
    gw_readers_return(&web->readers, reader);
    return gw_server_start(web, err);
}

static bool write_topic(void *ctx, enum gw_topic topic, struct gw_text *out)
{
    struct gw_app *app = ctx;
    if (topic == GW_TOPIC_HEALTH)
        return gw_health_write(app->alerts, out);
    if (topic == GW_TOPIC_METRICS)
        gw_metrics_write(app->alerts, out);
    for (size_t i = 0; topic == GW_TOPIC_ADVICE && i < app->analysis.sources.len; i++) {
        struct gw_source *source = app->analysis.sources.at[i];
        struct gw_text json = { 0 };
        gw_advice_json(&json, gw_advice_for(app->control, source));
        gw_api_advice_line(out, source->name, gw_text_string(&json));
        free(json.at);
    }
    return true;
}

static void tick(struct gw_app *app, uint64_t now_ms)
{
    (void)now_ms;
    struct gw_web_service *web = app->web;
    if (!web)
        return;
    web->version = web->is_live ? gw_store_status(app->store).commits : version_on_disk(web->readers.path);
    gw_outputs_report(app->alerts, &(struct gw_output_report){ GW_OUTPUT_PAGE, "/api/events",
                                                               .dropped = gw_feed_dropped(&web->feed) });
    if (web->presence)
        gw_presence_update(web->presence, &app->analysis);
    gw_mailbox_answer(&web->mailbox, write_topic, app);
}

static void stop(struct gw_app *app)
{
    if (!app->web)
        return;
    gw_mailbox_close(&app->web->mailbox);
    gw_feed_close(&app->web->feed);
}

static bool finish(struct gw_app *app)
{
    struct gw_web_service *web = app->web;
    if (web) {
        gw_server_stop(web);
        gw_readers_fini(&web->readers);
        /* Only now, since closing it drops SQLite's locks. */
        if (web->store_fd >= 0)
            close(web->store_fd);
        gw_presence_free(web->presence);
        app->presence = NULL;
        gw_unsubscribe(&app->subscribers, &web->feed);
        gw_feed_fini(&web->feed);
        gw_mailbox_fini(&web->mailbox);
        free(web);
        app->web = NULL;
    }
    return true;
}

const struct gw_part gw_web_part = {
    .check_settings = check_settings, .start = start, .tick = tick, .stop = stop, .finish = finish
};
