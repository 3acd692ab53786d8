#include "core/clock.h"
#include "monitor/app/app.h"
#include "monitor/commands/commands.h"
#include "monitor/notify/dispatch.h"

#include <stdio.h>
#include <stdlib.h>

static void on_answer(void *ctx, struct gw_destination *destination, bool is_taken, const char *answer)
{
    enum gw_exit_status *status = ctx;
    struct gw_text line = { 0 };
    gw_text_printable(&line, destination->settings.name, SIZE_MAX);
    gw_text_printf(&line, ": %s%s", is_taken ? "delivered" : "FAILED", answer && answer[0] ? ": " : "");
    gw_text_printable(&line, answer ? answer : "", SIZE_MAX);
    const bool is_printed = puts(gw_text_string(&line)) >= 0 && fflush(stdout) == 0;
    *status = is_taken && is_printed ? *status : GW_EXIT_FAILED;
    free(line.at);
    gw_destination_end(destination, true);
}

/* It is as severe as it must be to pass the destination's filter. */
static void offer(struct gw_dispatch *dispatch, struct gw_destination *destination, struct gw_alert alert)
{
    struct gw_origin origin;
    gw_origin_init(&origin, alert.host, NULL);
    alert.severity = GW_MAX(GW_SEVERITY_WARNING, destination->settings.min_severity);
    struct gw_notice *notice = gw_notice_new(&origin, &alert, gw_text_string(&dispatch->labels));
    gw_destination_offer(destination, notice, true);
    gw_notice_release(notice);
    gw_origin_fini(&origin);
}

enum gw_exit_status gw_test_alert(struct gw_options *options)
{
    if (options->args.operands.len) {
        gw_say("test-alert takes no \"%s\"; name a destination with a flag, such as --webhook URL",
               options->args.operands.at[0]);
        return GW_EXIT_FAILED;
    }
    if (!options->notify.destinations.len) {
        gw_say("there is no destination to test; give one with a flag, such as --slack URL, or with --config FILE");
        return GW_EXIT_FAILED;
    }
    enum gw_exit_status status = GW_EXIT_CLEAN;
    struct gw_dispatch dispatch = { .loop = gw_app_loop(), .shared = { .on_answer = on_answer, .ctx = &status } };
    const int64_t now_ns = gw_wall_clock_ns();
    const struct gw_alert alert = { .id = gw_hash((uint64_t)now_ns, GW_RULE_TEST) | 1,
                                    .rule = GW_RULE_TEST,
                                    .message = "this is a test from \"gapwatch test-alert\", and nothing is wrong",
                                    .host = options->host,
                                    .raised_ns = now_ns };
    gw_dispatch_configure(&dispatch, &options->notify);
    for (size_t i = 0; i < dispatch.destinations.len; i++)
        offer(&dispatch, dispatch.destinations.at[i], alert);
    uv_run(dispatch.loop, UV_RUN_DEFAULT);
    uv_loop_close(dispatch.loop);
    gw_dispatch_fini(&dispatch);
    return status;
}
