/* The store, and what other parts keep in it from one run to the next. */
#include "monitor/alert/outputs.h"
#include "monitor/alert/service.h"
#include "monitor/app/app.h"
#include "monitor/notify/kept.h"
#include "monitor/output/log_tail.h"

#include <malloc.h>
#include <stdlib.h>

#define IMPORT_SPARE_BYTES (64 << 20)
#define MEMORY_BYTES (32 << 20)

static void before_commit(void *ctx)
{
    gw_alerts_save(((struct gw_app *)ctx)->alerts);
}

static void on_committed(void *ctx, uint64_t commit)
{
    gw_dispatch_committed(((struct gw_app *)ctx)->dispatch, commit);
}

static int start(struct gw_app *app, struct gw_error *err)
{
    struct gw_store_settings *settings = &app->options->store;
    if (!(app->options->args.command & (GW_FOR_ANALYSES | GW_FOR_COLLECT)) || !(settings->path || settings->is_wanted))
        return 0;
    if (!settings->path)
        settings->size_max_bytes = GW_MIN(settings->size_max_bytes, MEMORY_BYTES);
    if (settings->age_max_ns && settings->detail_age_max_ns > settings->age_max_ns)
        settings->detail_age_max_ns = 0;
    settings->is_durable = settings->spool_records || app->options->args.command == GW_FOR_COLLECT;
    /* An import frees and fills segment after segment, and would otherwise fault each one's pages in anew. */
    if (settings->path && !app->loop) {
        mallopt(M_TRIM_THRESHOLD, IMPORT_SPARE_BYTES);
        mallopt(M_MMAP_THRESHOLD, IMPORT_SPARE_BYTES / 4);
    }
    const struct gw_selection *selection = &app->options->selection;
    const bool is_resumable = !selection->from.kind && !selection->to.kind && !app->options->uses_babeltrace;
    app->store = gw_store_start(&(struct gw_store_opts){ .settings = settings,
                                                         .loop = app->loop,
                                                         .analysis = &app->analysis,
                                                         .is_resumable = is_resumable,
                                                         .ctx = app,
                                                         .before_commit = before_commit,
                                                         .on_committed = on_committed },
                                err);
    if (!app->store)
        return -1;
    gw_metrics_add_writer(app->alerts, gw_store_write_metrics, app->store);
    if (app->loop && settings->path) {
        gw_log_tail_attach(app->log_tail = GW_NEW(struct gw_log_tail), &app->output);
        gw_dispatch_recall(app->dispatch, app->store);
        gw_alerts_resume(app->alerts, app->store);
    }
    return 0;
}

static void tick(struct gw_app *app, uint64_t now_ms)
{
    if (!app->store)
        return;
    const struct gw_output_report report = gw_store_health(app->store);
    gw_outputs_report(app->alerts, &report);
    gw_store_tick(app->store, now_ms);
}

static void stop(struct gw_app *app)
{
    if (app->store)
        gw_store_stop(app->store);
}

static bool finish(struct gw_app *app)
{
    const bool is_written = !app->store || gw_store_finish(app->store, gw_app_deadline_ms(app));
    app->store = NULL;
    if (app->log_tail)
        gw_log_tail_detach(app->log_tail, &app->output);
    free(app->log_tail);
    return is_written;
}

const struct gw_part gw_store_part = { .start = start, .tick = tick, .stop = stop, .finish = finish };
