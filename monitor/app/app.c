#include "monitor/app/app.h"

#include "core/clock.h"
#include "core/queue.h"

#define STOP_MS 3000 /* Leaves each output a last turn within five seconds. */

const struct gw_part *const gw_parts[] = {
#define GW_PART(name) &gw_##name##_part,
#include "monitor/app/parts.h"
#undef GW_PART
    NULL,
};

int gw_app_start(struct gw_app *app, struct gw_options *options, uv_loop_t *loop, struct gw_error *err)
{
    const struct gw_selection *selection = &options->selection;
    struct gw_style *style = &options->output.style;
    style->comms = selection->comms.at;
    style->comm_count = selection->comms.len;
    style->tids = selection->tids.at;
    style->tid_count = selection->tids.len;
    *app = (struct gw_app){ .loop = loop,
                            .options = options,
                            .analysis = { .settings = &options->analysis,
                                          .subscribers = &app->subscribers,
                                          .tallies_threads = style->has_tables,
                                          .tallies_all_threads = style->comm_count || style->tid_count } };
    options->output.in_background = loop != NULL;
    options->output.has_others =
        options->store.path || options->store.is_wanted || (loop && options->notify.destinations.len);
    if (gw_output_open(&app->output, &options->output, err) < 0)
        return -1;
    gw_output_subscribe(&app->output, &app->subscribers);
    for (const struct gw_part *const *part = gw_parts; *part; part++)
        if ((*part)->start && (*part)->start(app, err) < 0)
            return -1;
    return 0;
}

void gw_app_stop(struct gw_app *app)
{
    for (const struct gw_part *const *part = gw_parts; *part; part++)
        if ((*part)->stop)
            (*part)->stop(app);
}

uint64_t gw_app_deadline_ms(const struct gw_app *app)
{
    return app->interrupted_ms ? gw_last_turn_ms(app->interrupted_ms + STOP_MS) : GW_NEVER;
}

bool gw_app_finish(struct gw_app *app)
{
    bool is_whole = true;
    const struct gw_part *const *part = gw_parts;
    while (*part)
        part++;
    while (part-- > gw_parts)
        if ((*part)->finish)
            is_whole &= (*part)->finish(app);
    gw_analysis_fini(&app->analysis);
    gw_subscribers_fini(&app->subscribers);
    return gw_output_close(&app->output, gw_app_deadline_ms(app)) && is_whole;
}
