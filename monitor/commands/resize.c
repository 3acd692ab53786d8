/* `gapwatch resize`: takes the steps of a resize one after another. */
#include "monitor/advice/advice.h"
#include "monitor/commands/commands.h"
#include "monitor/format/words.h"
#include "transport/control/consumers.h"
#include "transport/control/helper.h"
#include "transport/control/resizing.h"

#include <stdio.h>
#include <stdlib.h>
#include <uv.h>

static int make_plan(const struct gw_options *options, struct gw_resize_plan *plan, struct gw_error *err)
{
    const struct gw_control_settings *settings = &options->control;
    const char *forbidden = getenv("GAPWATCH_NO_SESSIOND");
    if (options->args.operands.len != 1)
        return GW_FAIL(err, "resize takes one session, and was given %zu", options->args.operands.len);
    if (forbidden && forbidden[0])
        return GW_FAIL(err, "resize needs the session daemon, which GAPWATCH_NO_SESSIOND forbids");
    if (strlen(options->args.operands.at[0]) >= sizeof plan->session)
        return GW_FAIL(err, "a session's name has fewer than %zu bytes", sizeof plan->session);
    *plan = (struct gw_resize_plan){ .channel_count = 1, .live_timer_us = settings->live_timer_us };
    plan->channels[0] = (struct gw_channel_size){
        .doubles =
            !settings->subbuf_bytes && !settings->subbuf_count && !settings->read_timer_us && !settings->live_timer_us,
        .subbuf_bytes = settings->subbuf_bytes,
        .subbuf_count = settings->subbuf_count,
        .read_timer_us = settings->read_timer_us,
    };
    snprintf(plan->session, sizeof plan->session, "%s", options->args.operands.at[0]);
    snprintf(plan->channels[0].name, sizeof plan->channels[0].name, "%s", settings->channel ? settings->channel : "");
    return 0;
}

static int resize(const struct gw_resize_plan *plan, struct gw_resize_status *status, struct gw_error *err)
{
    if (gw_consumers_read().is_paused)
        return GW_FAIL(err, "its consumer daemon is paused, and a request to it would hold up every starting program");
    int rc = gw_resize_begin(plan, status, err);
    while (!status->is_over) {
        uv_sleep((unsigned)status->wait_ms);
        rc = gw_resize_step(status, err);
    }
    return rc;
}

enum gw_exit_status gw_resize_session(struct gw_options *options)
{
    struct gw_resize_plan plan;
    struct gw_resize_status status = { 0 };
    struct gw_error err = { 0 };
    gw_helper_set_group(options->control.group);
    if (make_plan(options, &plan, &err) == 0 && resize(&plan, &status, &err) < 0)
        gw_error_add(&err, "cannot resize the session \"%s\"", plan.session);
    gw_helper_end();
    if (err.text[0]) {
        gw_say("%s", err.text);
        return GW_EXIT_FAILED;
    }
    struct gw_text name = { 0 };
    gw_text_printable(&name, plan.session, SIZE_MAX);
    if (status.is_changed)
        printf("%s: resized from %s to %s of buffers\n", gw_text_string(&name),
               gw_advice_size(status.bytes_before).text, gw_advice_size(status.bytes_after).text);
    else
        printf("%s: it has those settings already, or larger ones\n", gw_text_string(&name));
    free(name.at);
    return GW_EXIT_CLEAN;
}
