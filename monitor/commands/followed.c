#include "monitor/commands/followed.h"

#include "monitor/commands/processes.h"

#define LAG_MS_DEFAULT 30000
#define BREAK_NOTICE_MS 60000 /* Between two notices of a broken connection. */

static void on_open(void *ctx, const struct gw_live_status *status)
{
    struct gw_followed *followed = ctx;
    struct gw_app *app = followed->app;
    gw_say("watching %s/host/%s", followed->url->relay, followed->name);
    followed->source = gw_source_new_live(&app->analysis, followed->name, status);
    if (status->withholds_processes)
        followed->processes = gw_processes_new(followed->source, app->options);
    gw_source_tick(followed->source, uv_now(app->loop));
}

static void on_unattached(void *ctx, const struct gw_error *fault)
{
    struct gw_followed *followed = ctx;
    if (!followed->has_said_unattached)
        gw_say("cannot attach to %s, so it is not being watched%s: %s; trying again", followed->name,
               followed->source ? " in full" : "", fault->text);
    followed->has_said_unattached = true;
}

static void on_caught_up(void *ctx)
{
    gw_source_caught_up(((struct gw_followed *)ctx)->source);
}

static void on_connection(void *ctx, const struct gw_error *fault)
{
    struct gw_followed *followed = ctx;
    const uint64_t now_ms = uv_now(followed->app->loop);
    if (!fault && followed->owes_notice)
        gw_say("%s: connected again, and reading on where it broke off", followed->name);
    followed->owes_notice &= fault != NULL;
    if (fault && (!followed->said_broken_ms || now_ms - followed->said_broken_ms >= BREAK_NOTICE_MS)) {
        followed->owes_notice = true;
        gw_say("%s: lost the relay %s: %s; reconnecting", followed->name, followed->url->relay, fault->text);
        followed->said_broken_ms = now_ms;
    }
}

static struct gw_trace *open_trace(void *ctx)
{
    return gw_source_open_trace(((struct gw_followed *)ctx)->source);
}

static void close_trace(void *ctx, struct gw_trace *trace)
{
    gw_source_close_trace(((struct gw_followed *)ctx)->source, trace);
}

static void on_missed(void *ctx, const struct gw_gap *gap)
{
    gw_source_gap(((struct gw_followed *)ctx)->source, gap);
}

static bool on_process(void *ctx, const char *path)
{
    return gw_processes_take(((struct gw_followed *)ctx)->processes, path);
}

void gw_followed_start(struct gw_followed *followed, struct gw_session_opts opts,
                       const struct gw_listed_session *listed)
{
    const struct gw_options *options = followed->app->options;
    opts.loop = followed->app->loop;
    opts.from_now = options->from_now;
    opts.gives_up = options->until_end;
    opts.lag_ms_max = options->lag_ms_max ? options->lag_ms_max : LAG_MS_DEFAULT;
    opts.ctx = followed;
    opts.on_open = on_open;
    opts.on_unattached = on_unattached;
    opts.on_caught_up = on_caught_up;
    opts.on_connection = on_connection;
    opts.open_trace = open_trace;
    opts.close_trace = close_trace;
    opts.on_missed = on_missed;
    opts.on_process = on_process;
    followed->url = opts.url;
    followed->started_ms = uv_now(opts.loop);
    followed->session = gw_session_start(&opts, listed);
}

void gw_followed_tick(struct gw_followed *followed)
{
    if (followed->processes)
        gw_processes_tick(followed->processes, uv_now(followed->app->loop));
    if (followed->source)
        gw_source_tick(followed->source, uv_now(followed->app->loop));
}

enum gw_exit_status gw_followed_finish(struct gw_followed *followed)
{
    gw_processes_free(followed->processes, uv_now(followed->app->loop));
    return followed->source ? gw_source_finish(followed->source) : GW_EXIT_CLEAN;
}
