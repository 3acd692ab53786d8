#include "monitor/app.h"
#include "monitor/commands/commands.h"
#include "monitor/commands/relay.h"

#include <stdlib.h>
#include <sys/stat.h>

struct watch {
    GW_VECTOR(struct gw_relay *) relays;
};

static int start(void *ctx, struct gw_app *app, struct gw_error *err)
{
    struct watch *watch = ctx;
    const struct gw_options *options = app->options;
    for (size_t i = 0; i < options->operands.len; i++) {
        const char *operand = options->operands.at[i];
        struct stat status;
        struct gw_url url;
        if (stat(operand, &status) == 0 && S_ISDIR(status.st_mode))
            return GW_FAIL(err, "\"%s\" is a folder, and watch follows a relay; use \"gapwatch analyze\"", operand);
        if (gw_url_parse(operand, &url, err) < 0)
            return -1;
        size_t at = 0;
        while (at < watch->relays.len && !gw_relay_add_url(watch->relays.at[at], &url))
            at++;
        if (at == watch->relays.len)
            *GW_PUSH(watch->relays) = gw_relay_new(&(struct gw_relay_opts){ app->loop, options, &app->analysis }, &url);
    }
    return 0;
}

static void tick(void *ctx)
{
    const struct watch *watch = ctx;
    for (size_t i = 0; i < watch->relays.len; i++)
        gw_relay_tick(watch->relays.at[i]);
}

static bool is_done(void *ctx)
{
    const struct watch *watch = ctx;
    for (size_t i = 0; i < watch->relays.len; i++)
        if (!gw_relay_is_done(watch->relays.at[i]))
            return false;
    return true;
}

static void stop(void *ctx)
{
    const struct watch *watch = ctx;
    for (size_t i = 0; i < watch->relays.len; i++)
        gw_relay_stop(watch->relays.at[i]);
}

static enum gw_exit_status finish(void *ctx)
{
    struct watch *watch = ctx;
    enum gw_exit_status status = GW_EXIT_CLEAN;
    for (size_t i = 0; i < watch->relays.len; i++) {
        const enum gw_exit_status of_relay = gw_relay_free(watch->relays.at[i]);
        status = GW_MAX(status, of_relay);
    }
    free(watch->relays.at);
    return status;
}

enum gw_exit_status gw_watch(struct gw_options *options)
{
    struct watch watch = { 0 };
    return gw_app_run(options, &(struct gw_work){ &watch, start, tick, is_done, stop, finish });
}
