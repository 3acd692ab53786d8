#include "monitor/commands/watch.h"

#include "monitor/commands/commands.h"
#include "monitor/commands/follow.h"
#include "monitor/commands/relay.h"
#include "monitor/store/service.h"
#include "transport/live/viewer.h"

#include <stdlib.h>
#include <sys/stat.h>

struct gw_watcher {
    struct gw_app *app;
    struct gw_fetch_buffer buffer;
    GW_VECTOR(struct gw_relay *) relays;
    GW_VECTOR(struct gw_follow *) folders;
    bool has_settled; /* The store has been told which sessions there are. */
};

struct gw_watcher *gw_watcher_new(struct gw_app *app)
{
    struct gw_watcher *watcher = GW_NEW(struct gw_watcher);
    watcher->app = app;
    return watcher;
}

/* One that does not exist yet is told from a URL with no scheme by having no colon. */
static bool is_folder(const char *operand)
{
    struct stat status;
    if (stat(operand, &status) == 0)
        return S_ISDIR(status.st_mode);
    return strchr(operand, '/') && !strchr(operand, ':') && (operand[0] == '/' || !strstr(operand, "/host/"));
}

int gw_watcher_add(struct gw_watcher *watcher, const char *operand, struct gw_error *err)
{
    struct gw_app *app = watcher->app;
    struct gw_url url;
    if (is_folder(operand)) {
        *GW_PUSH(watcher->folders) =
            gw_follow_new(&(struct gw_follow_opts){ app->loop, app->options, &app->analysis }, operand);
        return 0;
    }
    if (gw_url_parse(operand, &url, err) < 0)
        return -1;
    for (size_t i = 0; i < watcher->relays.len; i++)
        if (gw_relay_add_url(watcher->relays.at[i], &url))
            return 0;
    *GW_PUSH(watcher->relays) = gw_relay_new(app, &watcher->buffer, &url);
    return 0;
}

static bool claim(void *ctx, const char *source)
{
    const struct gw_watcher *watcher = ctx;
    bool is_claimed = false;
    for (size_t i = 0; i < watcher->relays.len; i++)
        is_claimed |= gw_relay_claim(watcher->relays.at[i], source);
    return is_claimed;
}

void gw_watcher_tick(struct gw_watcher *watcher)
{
    for (size_t i = 0; i < watcher->folders.len; i++)
        gw_follow_tick(watcher->folders.at[i]);
    bool can_settle = !watcher->has_settled && watcher->relays.len;
    for (size_t i = 0; i < watcher->relays.len; i++) {
        gw_relay_tick(watcher->relays.at[i]);
        can_settle = can_settle && gw_relay_is_surveyed(watcher->relays.at[i]);
    }
    if (can_settle)
        gw_store_settle(watcher->app->store, claim, watcher);
    watcher->has_settled |= can_settle;
}

size_t gw_watcher_attached(const struct gw_watcher *watcher)
{
    return watcher->app->analysis.sources.len;
}

bool gw_watcher_is_done(const struct gw_watcher *watcher)
{
    for (size_t i = 0; i < watcher->relays.len; i++)
        if (!gw_relay_is_done(watcher->relays.at[i]))
            return false;
    for (size_t i = 0; i < watcher->folders.len; i++)
        if (!gw_follow_is_done(watcher->folders.at[i]))
            return false;
    const struct gw_store_service *store = watcher->app->store;
    return !store || !watcher->relays.len || (watcher->has_settled && !gw_store_is_settling(store));
}

void gw_watcher_stop(struct gw_watcher *watcher)
{
    for (size_t i = 0; i < watcher->relays.len; i++)
        gw_relay_stop(watcher->relays.at[i]);
    for (size_t i = 0; i < watcher->folders.len; i++)
        gw_follow_stop(watcher->folders.at[i]);
}

enum gw_exit_status gw_watcher_free(struct gw_watcher *watcher)
{
    enum gw_exit_status status = gw_store_settled_status(watcher->app->store);
    for (size_t i = 0; i < watcher->relays.len; i++) {
        const enum gw_exit_status of_relay = gw_relay_free(watcher->relays.at[i]);
        status = GW_MAX(status, of_relay);
    }
    for (size_t i = 0; i < watcher->folders.len; i++) {
        const enum gw_exit_status of_folder = gw_follow_free(watcher->folders.at[i]);
        status = GW_MAX(status, of_folder);
    }
    free(watcher->folders.at);
    free(watcher->relays.at);
    free(watcher);
    return status;
}

/* The work's context is where its watcher is kept. */
static struct gw_watcher *watcher_of(void *ctx)
{
    return *(struct gw_watcher **)ctx;
}

static int start(void *ctx, struct gw_app *app, struct gw_error *err)
{
    *(struct gw_watcher **)ctx = gw_watcher_new(app);
    for (size_t i = 0; i < app->options->args.operands.len; i++)
        if (gw_watcher_add(watcher_of(ctx), app->options->args.operands.at[i], err) < 0)
            return -1;
    return 0;
}

static void tick(void *ctx)
{
    gw_watcher_tick(watcher_of(ctx));
}

static bool is_done(void *ctx)
{
    return gw_watcher_is_done(watcher_of(ctx));
}

static void stop(void *ctx)
{
    gw_watcher_stop(watcher_of(ctx));
}

static enum gw_exit_status finish(void *ctx)
{
    return gw_watcher_free(watcher_of(ctx));
}

enum gw_exit_status gw_watch(struct gw_options *options)
{
    if (options->control.counters)
        return gw_watch_counters(options);
    struct gw_watcher *watcher = NULL;
    return gw_app_run(
        options,
        &(struct gw_work){
            .ctx = &watcher, .start = start, .tick = tick, .is_done = is_done, .stop = stop, .finish = finish });
}
