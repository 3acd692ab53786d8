#include "monitor/app.h"

#include "core/clock.h"
#include "core/queue.h"

#include <stdlib.h>

#define STOP_MS 3000 /* Leaves each output a last turn within five seconds. */
#define LAST_TURN_MS 300

int gw_app_start(struct gw_app *app, struct gw_options *options, uv_loop_t *loop, struct gw_error *err)
{
    *app = (struct gw_app){ .loop = loop, .options = options, .analysis = options->analysis };
    app->analysis.output = &app->output;
    options->output.in_background = loop != NULL;
    options->output.has_others =
        options->store.path || options->store.is_wanted || (loop && options->alerts.destinations.len);
    if (gw_output_open(&app->output, &options->output, err) < 0)
        return -1;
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
    return app->interrupted_ms ? GW_MAX(app->interrupted_ms + STOP_MS, gw_monotonic_ms() + LAST_TURN_MS) : GW_NEVER;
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
    return gw_output_close(&app->output, gw_app_deadline_ms(app)) && is_whole;
}
