#include "monitor/notify/status.h"

#include "monitor/records/exposition.h"

#define PATIENCE_MS 3000 /* Beyond an attempt's timeout. */
#define FAILURES_TOLERATED 3

static void write_alerts(const struct gw_dispatch *dispatch, struct gw_text *out)
{
    const char *family;
    gw_metric_family(out, family = "gapwatch_alerts_total", "Alerts that have fired.");
    for (enum gw_rule rule = 0; rule < GW_RULE_COUNT; rule++)
        gw_metric_count(out, family, GW_LABELS("rule", gw_rule_name(rule)), dispatch->raised[rule]);
    gw_metric_family(out, family = "gapwatch_alert_firing", "1 for each alert that is firing.");
    for (size_t i = 0; i < dispatch->shared.firing.len; i++) {
        const struct gw_notice *notice = dispatch->shared.firing.at[i];
        gw_metric_count(out, family,
                        GW_LABELS("rule", gw_rule_name(notice->rule), "severity", gw_severity_name(notice->severity),
                                  "host", notice->host, "source", notice->source, "subject", notice->subject,
                                  "replayed", notice->is_replayed ? "true" : NULL),
                        1);
    }
}

void gw_dispatch_write_metrics(void *ctx, struct gw_text *out)
{
    static const char *const families[][2] = {
        { "gapwatch_notifications_sent_total", "Notifications that the destination took, without repeats." },
        { "gapwatch_notifications_dropped_total", "Notifications that were refused, or found the backlog full." },
        { "gapwatch_notification_failures_total", "Attempts to notify that failed." },
        { "gapwatch_notifications_waiting", "Notifications in the destination's backlog." },
    };
    const struct gw_dispatch *dispatch = ctx;
    write_alerts(dispatch, out);
    for (size_t i = 0; i < GW_COUNT(families); i++) {
        gw_metric_family(out, families[i][0], families[i][1]);
        for (size_t k = 0; k < dispatch->destinations.len; k++) {
            struct gw_destination *to = dispatch->destinations.at[k];
            const uint64_t counts[GW_COUNT(families)] = { to->sent, to->dropped, to->failed_attempts,
                                                          gw_destination_backlog(to) };
            gw_metric_count(out, families[i][0], GW_LABELS("destination", to->settings.name), counts[i]);
        }
    }
}

/* One failure is no news, unless it was an attempt that hung or that lost a notification. */
struct gw_output_report gw_destination_health(struct gw_destination *to)
{
    const bool has_backlog = gw_destination_backlog(to);
    const bool is_failing = to->failures >= FAILURES_TOLERATED || (to->failures && !has_backlog);
    return (struct gw_output_report){ .kind = GW_OUTPUT_DESTINATION,
                                      .name = to->settings.name,
                                      .fault = is_failing ? to->fault.text : NULL,
                                      .dropped = to->dropped,
                                      .has_backlog = has_backlog,
                                      .progress = to->sent,
                                      .patience_ms = to->settings.timeout_ms + PATIENCE_MS };
}
