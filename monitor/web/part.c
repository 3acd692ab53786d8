/* --listen, and the command serve. */
#include "core/file.h"
#include "monitor/advice/advice.h"
#include "monitor/alert/outputs.h"
#include "monitor/alert/service.h"
#include "monitor/analysis/presence.h"
#include "monitor/app.h"
#include "monitor/store/service.h"
#include "monitor/web/access.h"
#include "monitor/web/api/api.h"
#include "monitor/web/server.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#define LISTENERS (GW_FOR_SERVICES | GW_FOR_SERVE)
#define TOKEN_VARIABLE "GAPWATCH_TOKEN"
#define SERVE_PORT "9464"
#define MADE_TOKEN_BYTES 24

static enum gw_exit_status serve(struct gw_options *options)
{
    if (options->operands.len == 1)
        return gw_app_run(options, &(struct gw_work){ 0 });
    gw_say("serve takes one store, and was given %zu", options->operands.len);
    return GW_EXIT_FAILED;
}

static const struct gw_command commands[] = {
    { "serve", "STORE", "Show a store in a web browser.",
      "It listens on 127.0.0.1:" SERVE_PORT " unless told otherwise, and follows a store that is being written.\n\n",
      GW_FOR_SERVE, serve },
    { 0 },
};

static int set_listen(struct gw_options *options, const char *value, struct gw_error *err)
{
    options->web.listen = value;
    return gw_address_parse(value, &options->web.address, err);
}

static int set_token_file(struct gw_options *options, const char *value, struct gw_error *err)
{
    (void)err;
    options->web.token_path = value;
    return 0;
}

static int add_host(struct gw_options *options, const char *value, struct gw_error *err)
{
    if (!value[0] || strpbrk(value, ":/ *"))
        return GW_FAIL(err, "\"%s\" is not a host's name alone", value);
    *GW_PUSH(options->web.hosts) = value;
    return 0;
}

static const struct gw_option table[] = {
    { "listen", "[ADDRESS:]PORT", LISTENERS, "serve the web page and /metrics; a bare port is on loopback", set_listen,
      "web.listen" },
    { "token-file", "FILE", LISTENERS, "what clients must present; also $" TOKEN_VARIABLE, set_token_file,
      "web.token_file" },
    { "allow-host", "NAME", LISTENERS, "also answer under this host name", add_host, "web.allow_hosts", true },
    { 0 },
};

static int take_token(struct gw_web_settings *web, const char *text, struct gw_error *err)
{
    size_t len = 0;
    while (text[len] > ' ' && text[len] <= '~')
        len++;
    if (text[len + strspn(text + len, " \t\r\n")] || len < GW_TOKEN_BYTES_MIN || len > GW_TOKEN_BYTES_MAX)
        return GW_FAIL(err, "a token is %d to %d ASCII characters with no space; \"openssl rand -hex 24\" makes one",
                       GW_TOKEN_BYTES_MIN, GW_TOKEN_BYTES_MAX);
    memcpy(web->token, text, len);
    web->is_token_given = true;
    return 0;
}

static int make_token(struct gw_web_settings *web, struct gw_error *err)
{
    uint8_t bytes[MADE_TOKEN_BYTES];
    const int rc = uv_random(NULL, NULL, bytes, sizeof bytes, 0, NULL);
    if (rc < 0)
        return GW_FAIL(err, "cannot make a token for the page: %s", uv_strerror(rc));
    for (size_t i = 0; i < sizeof bytes; i++)
        snprintf(web->token + 2 * i, 3, "%02x", bytes[i]);
    return 0;
}

static int read_token(struct gw_web_settings *web, struct gw_error *err)
{
    const char *variable = getenv(TOKEN_VARIABLE);
    if (!web->token_path)
        return !variable || !variable[0] || take_token(web, variable, err) == 0 ? 0 : GW_FAIL(err, TOKEN_VARIABLE);
    size_t len;
    char *text = gw_file_load(web->token_path, 4096, &len, err);
    const int rc = text ? take_token(web, text, err) : -1;
    free(text);
    return rc == 0 ? 0 : GW_FAIL(err, "--token-file \"%s\"", web->token_path);
}

static int check_settings(struct gw_options *options, struct gw_error *err)
{
    struct gw_web_settings *web = &options->web;
    if (!web->listen && options->command == GW_FOR_SERVE && set_listen(options, SERVE_PORT, err) < 0)
        return -1;
    if (!web->listen)
        return 0;
    options->store.is_wanted |= (options->command & GW_FOR_SERVICES) != 0;
    if (read_token(web, err) < 0)
        return -1;
    if (!web->is_token_given && !gw_address_is_loopback(&web->address))
        return GW_FAIL(err,
                       "--listen %s is open to other hosts, so it needs a token: give --token-file FILE, or set %s",
                       web->listen, TOKEN_VARIABLE);
    return web->is_token_given ? 0 : make_token(web, err);
}

static void fini_settings(struct gw_options *options)
{
    free(options->web.hosts.at);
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
    if (!options->web.listen || !(options->command & LISTENERS))
        return 0;
    struct gw_web_service *web = app->web = GW_NEW(struct gw_web_service);
    web->settings = &options->web;
    web->is_live = options->command != GW_FOR_SERVE;
    web->store_fd = web->is_live ? -1 : open(options->operands.at[0], O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (web->is_live) {
        app->presence = web->presence = gw_presence_new(options->command == GW_FOR_COLLECT);
        gw_presence_update(web->presence, &app->analysis);
    }
    gw_mailbox_init(&web->mailbox);
    gw_feed_init(&web->feed);
    gw_output_add_tap(&app->output,
                      &(struct gw_tap){ 1U << GW_OUT_GAP | 1U << GW_OUT_ALERT, &web->feed, gw_feed_on_record });
    gw_readers_init(&web->readers, web->is_live ? gw_store_path(app->store) : options->operands.at[0]);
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
        return gw_health_write(app, out);
    if (topic == GW_TOPIC_METRICS)
        gw_metrics_write(app, out);
    for (size_t i = 0; topic == GW_TOPIC_ADVICE && i < app->analysis.sources.len; i++) {
        struct gw_source *source = app->analysis.sources.at[i];
        struct gw_text json = { 0 };
        gw_advice_json(&json, gw_advice_for(app, source));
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
    gw_outputs_report(
        app, &(struct gw_output_report){ GW_OUTPUT_PAGE, "/api/events", .dropped = gw_feed_dropped(&web->feed) });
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
        gw_output_remove_taps(&app->output, &web->feed);
        gw_feed_fini(&web->feed);
        gw_mailbox_fini(&web->mailbox);
        free(web);
        app->web = NULL;
    }
    return true;
}

const struct gw_part gw_web_part = { .commands = commands,
                                     .options = table,
                                     .check_settings = check_settings,
                                     .fini_settings = fini_settings,
                                     .start = start,
                                     .tick = tick,
                                     .stop = stop,
                                     .finish = finish };
