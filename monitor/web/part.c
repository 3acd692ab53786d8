/* --listen, and the command serve. */
#include "core/file.h"
#include "monitor/app.h"
#include "monitor/web/access.h"
#include "monitor/web/server.h"

#include <stdlib.h>

#define LISTENERS (GW_FOR_SERVICES | GW_FOR_SERVE)
#define TOKEN_VARIABLE "GAPWATCH_TOKEN"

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
    if (!web->listen)
        return 0;
    if (read_token(web, err) < 0)
        return -1;
    if (!web->token[0] && !gw_address_is_loopback(&web->address))
        return GW_FAIL(err,
                       "--listen %s is open to other hosts, so it needs a token: give --token-file FILE, or set %s",
                       web->listen, TOKEN_VARIABLE);
    return 0;
}

static void fini_settings(struct gw_options *options)
{
    free(options->web.hosts.at);
}

static int start(struct gw_app *app, struct gw_error *err)
{
    const struct gw_options *options = app->options;
    if (!options->web.listen || !(options->command & LISTENERS))
        return 0;
    struct gw_web_service *web = app->web = GW_NEW(struct gw_web_service);
    web->settings = &options->web;
    web->is_live = options->command != GW_FOR_SERVE;
    gw_mailbox_init(&web->mailbox);
    gw_feed_init(&web->feed);
    gw_output_add_tap(&app->output,
                      &(struct gw_tap){ 1U << GW_OUT_GAP | 1U << GW_OUT_ALERT, &web->feed, gw_feed_on_record });
    return gw_server_start(web, err);
}

static bool write_topic(void *ctx, enum gw_topic topic, struct gw_text *out)
{
    if (topic == GW_TOPIC_HEALTH)
        return gw_health_write(ctx, out);
    gw_metrics_write(ctx, out);
    return true;
}

static void tick(struct gw_app *app, uint64_t now_ms)
{
    (void)now_ms;
    if (app->web)
        gw_mailbox_answer(&app->web->mailbox, write_topic, app);
}

static void stop(struct gw_app *app)
{
    if (app->web)
        gw_mailbox_close(&app->web->mailbox);
}

static bool finish(struct gw_app *app)
{
    struct gw_web_service *web = app->web;
    if (web) {
        gw_server_stop(web);
        gw_feed_fini(&web->feed);
        gw_mailbox_fini(&web->mailbox);
        free(web);
    }
    return true;
}

const struct gw_part gw_web_part = { .options = table,
                                     .check_settings = check_settings,
                                     .fini_settings = fini_settings,
                                     .start = start,
                                     .tick = tick,
                                     .stop = stop,
                                     .finish = finish };
